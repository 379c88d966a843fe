//! Fills a profile's tables without repeating a row.

use rustc_hash::FxHashMap;

use super::{
    Function, FunctionId, Profile, RegionId, Sample, Site, SiteId, Stack, StackId, ThreadId, Weight,
};

#[derive(Clone, Default)]
pub struct ProfileBuilder {
    /// Add functions, sites, stacks and samples through the methods; set the rest directly.
    pub profile: Profile,
    functions: FxHashMap<Function, FunctionId>,
    sites: FxHashMap<Site, SiteId>,
    stacks: FxHashMap<Stack, StackId>,
    samples: FxHashMap<(ThreadId, Option<StackId>, Option<RegionId>), usize>,
}

impl ProfileBuilder {
    /// The row for this function. Its `calls` are added to the row's and are no part of its identity.
    pub fn function(&mut self, mut function: Function) -> FunctionId {
        let calls = function.calls.take();
        let id = intern(&mut self.functions, &mut self.profile.functions, function);
        add_calls(&mut self.profile.functions[id as usize].calls, calls);
        id
    }

    /// The row for this site. Its `calls` are added to the row's and are no part of its identity.
    pub fn site(&mut self, mut site: Site) -> SiteId {
        let calls = site.calls.take();
        let id = intern(&mut self.sites, &mut self.profile.sites, site);
        add_calls(&mut self.profile.sites[id as usize].calls, calls);
        id
    }

    /// The stack in which `caller` goes on to `site`.
    pub fn push(&mut self, caller: Option<StackId>, site: SiteId) -> StackId {
        intern(&mut self.stacks, &mut self.profile.stacks, Stack(caller, site))
    }

    /// The stack of these sites, outermost first.
    pub fn stack(&mut self, sites: impl IntoIterator<Item = SiteId>) -> Option<StackId> {
        sites.into_iter().fold(None, |caller, site| Some(self.push(caller, site)))
    }

    pub fn add(&mut self, sample: Sample) {
        let samples = &mut self.profile.samples;
        let row = *self.samples.entry((sample.thread, sample.stack, sample.region)).or_insert_with(|| {
            samples.push(Sample { weight: Weight::default(), ..sample });
            samples.len() - 1
        });
        samples[row].weight += sample.weight;
    }

    pub fn finish(self) -> Profile {
        self.profile
    }
}

fn intern<T: Clone + Eq + std::hash::Hash>(ids: &mut FxHashMap<T, u32>, rows: &mut Vec<T>, row: T) -> u32 {
    *ids.entry(row).or_insert_with_key(|row| {
        rows.push(row.clone());
        rows.len() as u32 - 1
    })
}

fn add_calls(total: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *total = Some(total.unwrap_or(0).saturating_add(more));
    }
}
