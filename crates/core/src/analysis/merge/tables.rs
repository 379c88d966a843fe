//! Copies one profile's tables into another's, joining the rows that mean the same.

use rustc_hash::FxHashMap;

use crate::analysis::tree;
use crate::model::{
    ProcessId, Profile, ProfileBuilder, Region, RegionId, Sample, Site, StackId, StackUsage, Thread,
};

#[derive(Default)]
pub struct Tables {
    pub builder: ProfileBuilder,
    regions: FxHashMap<(Option<RegionId>, String), RegionId>,
}

impl Tables {
    /// Functions and regions with a `hidden` name hand their cost to their caller or parent.
    pub fn add(&mut self, source: &Profile, hidden: impl Fn(&str) -> bool) {
        let stacks = self.add_stacks(source, &hidden);
        let regions = self.add_regions(source, &hidden);
        let stack = |id: Option<StackId>| id.and_then(|id| stacks[id as usize]);
        let target = &mut self.builder.profile;
        let (first_process, first_thread) =
            (target.processes.len() as ProcessId, target.threads.len() as u32);
        target.processes.extend_from_slice(&source.processes);
        let moved = |thread: &Thread| Thread { process: first_process + thread.process, ..thread.clone() };
        target.threads.extend(source.threads.iter().map(moved));
        target.usage.extend(source.usage.iter().map(|row| StackUsage {
            process: row.process.map(|process| first_process + process),
            stack: stack(row.stack),
            usage: row.usage,
        }));
        target.samples.extend(source.samples.iter().map(|sample| Sample {
            thread: first_thread + sample.thread,
            stack: stack(sample.stack),
            region: sample.region.and_then(|region| regions[region as usize]),
            weight: sample.weight,
        }));
    }

    fn add_stacks(&mut self, source: &Profile, hidden: impl Fn(&str) -> bool) -> Vec<Option<StackId>> {
        let builder = &mut self.builder;
        let functions: Vec<_> = (source.functions.iter())
            .map(|function| (!hidden(&function.name)).then(|| builder.function(function.clone())))
            .collect();
        let sites: Vec<_> = (source.sites.iter())
            .map(|site| {
                Some(builder.site(Site { function: functions[site.function as usize]?, ..site.clone() }))
            })
            .collect();
        tree::inherit(source, |caller: Option<Option<StackId>>, _, site| {
            let caller = caller.flatten();
            sites[site as usize].map(|site| builder.push(caller, site)).or(caller)
        })
    }

    fn add_regions(&mut self, source: &Profile, hidden: impl Fn(&str) -> bool) -> Vec<Option<RegionId>> {
        let rows = &mut self.builder.profile.regions;
        let mut ids: Vec<Option<RegionId>> = Vec::new();
        for region in &source.regions {
            let parent = region.parent.and_then(|parent| ids[parent as usize]);
            if hidden(&region.name) {
                if let Some(parent) = parent.map(|parent| &mut rows[parent as usize]) {
                    parent.self_s += region.self_s;
                    parent.stack_bytes = parent.stack_bytes.max(region.stack_bytes);
                }
                ids.push(parent);
                continue;
            }
            let id = *self.regions.entry((parent, region.name.clone())).or_insert_with(|| {
                rows.push(Region { name: region.name.clone(), parent, ..Region::default() });
                rows.len() as RegionId - 1
            });
            add_region(&mut rows[id as usize], region);
            ids.push(Some(id));
        }
        ids
    }
}

fn add_region(row: &mut Region, more: &Region) {
    row.calls = row.calls.saturating_add(more.calls);
    row.samples = row.samples.saturating_add(more.samples);
    row.self_s += more.self_s;
    row.total_s += more.total_s;
    row.active_s += more.active_s;
    row.probe_s = row.probe_s.or(more.probe_s);
    row.allocations = [row.allocations, more.allocations].into_iter().flatten().reduce(u64::saturating_add);
    row.peak_heap_bytes = row.peak_heap_bytes.max(more.peak_heap_bytes);
    row.stack_bytes = row.stack_bytes.max(more.stack_bytes);
}
