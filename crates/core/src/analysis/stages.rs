//! The tree of regions.

use serde::Serialize;

use super::tree::{self, Preorder};
use crate::model::{Function, LabelId, Language, Metric, Profile, REGION};

#[derive(Clone, Debug, Serialize)]
pub struct RegionRow<'a> {
    #[serde(skip)]
    pub id: LabelId,
    pub name: &'a str,
    pub parent: Option<&'a str>,
    /// 0 for a pipeline.
    pub depth: usize,
    pub calls: Option<u64>,
    pub self_s: f64,
    pub total_s: f64,
    /// Of one entry. They are missing where that is too short to tell.
    pub p50_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub max_s: Option<f64>,
    pub samples: u64,
    /// The mean number of active threads.
    pub threads: Option<f64>,
    pub allocations: Option<u64>,
    pub peak_heap_bytes: Option<u64>,
    pub stack_bytes: Option<u64>,
    /// CPU time in the allocator, here and below. It is part of the stages' times.
    pub malloc_cpu_s: Option<f64>,
    pub free_cpu_s: Option<f64>,
}

/// The regions that were entered, each followed by those below it.
pub fn rows(profile: &Profile) -> Vec<RegionRow<'_>> {
    let regions = &profile.labels;
    let parents = || regions.iter().map(|region| region.parent);
    let allocator_ns = allocator_time(profile).map(|times| tree::with_descendants(parents(), times));
    let entered = regions.iter().map(|it| it.is_region() && (it.calls > Some(0) || it.total_s > 0.0));
    let entered_within = tree::with_descendants(parents(), entered.map(usize::from).collect());
    let durations = super::entries::durations(profile);
    let mut depths = vec![0; regions.len()];
    let order = Preorder::of(parents()).rows;
    let row = |id: usize| {
        let region = &regions[id];
        depths[id] = region.parent.map_or(0, |parent| depths[parent as usize] + 1);
        let allocator_s =
            |kind: usize| profile.measured.has(Metric::Cpu).then(|| tree::seconds(allocator_ns[kind][id]));
        RegionRow {
            id: id as LabelId,
            name: &region.name,
            parent: region.parent.map(|parent| regions[parent as usize].name.as_str()),
            depth: depths[id],
            calls: region.calls,
            self_s: region.self_s,
            total_s: region.total_s,
            p50_s: durations[id].quantile_s(0.5),
            p99_s: durations[id].quantile_s(0.99),
            max_s: durations[id].longest_s(),
            samples: region.samples,
            threads: (region.total_s > 0.0).then(|| region.active_s / region.total_s),
            allocations: region.allocations,
            peak_heap_bytes: region.peak_heap_bytes,
            stack_bytes: region.stack_bytes,
            malloc_cpu_s: allocator_s(MALLOC),
            free_cpu_s: allocator_s(FREE),
        }
    };
    order.into_iter().filter(|&id| entered_within[id] > 0).map(row).collect()
}

/// The outermost region above each region.
pub fn pipelines(profile: &Profile) -> Vec<LabelId> {
    let mut pipelines = Vec::with_capacity(profile.labels.len());
    for (id, region) in (0..).zip(&profile.labels) {
        pipelines.push(region.parent.map_or(id, |parent| pipelines[parent as usize]));
    }
    pipelines
}

const MALLOC: usize = 0;
const FREE: usize = 1;

fn allocator_time(profile: &Profile) -> [Vec<u64>; 2] {
    let mut times = [MALLOC, FREE].map(|_| vec![0; profile.labels.len()]);
    if profile.labels.is_empty() {
        return times;
    }
    let functions: Vec<_> = profile.functions.iter().map(allocator_kind).collect();
    let kinds = tree::inherit(profile, |caller: Option<Option<usize>>, _, site| {
        caller.flatten().or(functions[profile.function_id(site) as usize])
    });
    for (region, activity) in profile.by_label(REGION) {
        if let Some(kind) = activity.stack.and_then(|id| kinds[id as usize]) {
            times[kind][region as usize] += activity.cost[Metric::Cpu];
        }
    }
    times
}

fn allocator_kind(function: &Function) -> Option<usize> {
    if function.language != Language::Native {
        return None;
    }
    let name = function.name.split(['(', '[', '@']).next().unwrap_or_default();
    let name = name.strip_prefix("__rustc::").unwrap_or(name);
    let prefixes = ["__GI_", "__libc_", "_int_", "__rust_", "__rdl_", "_rjem_", "je_", "mi_", "tc_", "__"];
    let bare = prefixes.iter().fold(name, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    match bare {
        "malloc" | "calloc" | "realloc" | "memalign" | "posix_memalign" | "aligned_alloc"
        | "operator new" => Some(MALLOC),
        "free" | "cfree" | "operator delete" => Some(FREE),
        // Without Rust's prefix, these are common names in users' code.
        "alloc" | "alloc_zeroed" if bare != name => Some(MALLOC),
        "dealloc" if bare != name => Some(FREE),
        _ => None,
    }
}
