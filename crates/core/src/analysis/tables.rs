//! The totals of every function and site. The rows serialise as they stand in the JSON report.

use std::cmp::Reverse;

use serde::Serialize;

use super::Place;
use super::owners::Callees;
use super::tree::{self, Cost, Tree};
use crate::model::{FunctionId, Language, Metric, Profile, SiteId, Stack};

#[derive(Clone, Debug, Serialize)]
pub struct FunctionRow<'a> {
    #[serde(skip)]
    pub id: FunctionId,
    #[serde(skip)]
    pub total: Cost,
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub language: Language,
    pub self_cpu_s: Option<f64>,
    pub total_cpu_s: Option<f64>,
    pub total_wait_s: Option<f64>,
    pub gil_wait_s: Option<f64>,
    pub calls: Option<u64>,
    pub self_samples: Option<u64>,
    pub total_samples: Option<u64>,
}

/// Every figure includes what the site's callees did.
#[derive(Clone, Debug, Serialize)]
pub struct SiteRow<'a> {
    #[serde(skip)]
    pub id: SiteId,
    #[serde(skip)]
    pub total: Cost,
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub expression: Option<&'a str>,
    pub callee: Option<&'a str>,
    pub total_cpu_s: Option<f64>,
    pub total_wait_s: Option<f64>,
    pub total_samples: Option<u64>,
    pub calls: Option<u64>,
    pub allocated_bytes: Option<u64>,
    pub peak_resident_bytes: Option<u64>,
    pub copied_bytes: Option<u64>,
    pub reads: Option<u64>,
    pub writes: Option<u64>,
    pub seeks: Option<u64>,
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
}

/// With the most total CPU time first. Totals count recursion once.
pub fn functions<'a>(profile: &'a Profile, tree: &Tree) -> Vec<FunctionRow<'a>> {
    let function_of = |site: SiteId| profile.function_id(site);
    let outermost = tree::outermost(profile, profile.functions.len(), function_of);
    let mut costs = vec![(Cost::default(), Cost::default()); profile.functions.len()];
    for (id, &Stack(_, site)) in profile.stacks.iter().enumerate() {
        let (own, total) = &mut costs[function_of(site) as usize];
        *own += &tree.own[id];
        if outermost[id] {
            *total += &tree.total[id];
        }
    }
    let measured = profile.measured;
    let mut rows: Vec<_> = ((0..).zip(&profile.functions).zip(costs))
        .filter(|((_, function), (_, total))| !total.is_zero() || function.calls > Some(0))
        .map(|((id, function), (own, total))| FunctionRow {
            id,
            name: &function.name,
            file: function.file.as_deref(),
            line: function.line,
            language: function.language,
            self_cpu_s: measured.has(Metric::Cpu).then(|| own.cpu_s()),
            total_cpu_s: measured.has(Metric::Cpu).then(|| total.cpu_s()),
            total_wait_s: measured.has(Metric::Wait).then(|| total.wait_s()),
            gil_wait_s: measured.has(Metric::Wait).then(|| tree::seconds(total[Metric::GilWait])),
            calls: function.calls,
            self_samples: measured.has(Metric::Samples).then_some(own[Metric::Samples]),
            total_samples: measured.has(Metric::Samples).then_some(total[Metric::Samples]),
            total,
        })
        .collect();
    rows.sort_by_cached_key(|row| Reverse((row.total.size(profile), row.total[Metric::Wait], row.calls)));
    rows
}

pub fn sites<'a>(profile: &'a Profile, tree: &Tree) -> Vec<SiteRow<'a>> {
    let outermost = tree::outermost(profile, profile.sites.len(), |site| site);
    let mut totals = vec![Cost::default(); profile.sites.len()];
    let mut callees = Callees::default();
    // A thread can lose the GIL anywhere, so that wait says nothing about what it calls.
    let time = |cost: &Cost| cost.size(profile) + cost.exclusive(Metric::Wait);
    for (id, &Stack(caller, site)) in profile.stacks.iter().enumerate() {
        if outermost[id] {
            totals[site as usize] += &tree.total[id];
        }
        if let Some(caller) = caller.map(|caller| caller as usize).filter(|&caller| outermost[caller]) {
            callees.add(profile, profile.stacks[caller].1, profile.function_id(site), time(&tree.total[id]));
        }
    }
    let callees = callees.dominant(totals.iter().map(time).collect());
    let measured = profile.measured;
    let mut rows: Vec<_> = ((0..).zip(&profile.sites).zip(totals))
        .filter(|((_, site), total)| !total.is_zero() || site.calls > Some(0))
        .map(|((id, site), total)| {
            let (place, io) = (Place::of(profile, Some(id)), total.io());
            let amount = |metric| measured.has(metric).then_some(total[metric]);
            SiteRow {
                id,
                function: place.function,
                file: place.file,
                line: place.line,
                expression: place.expression,
                callee: callees[id as usize].map(|callee| profile.functions[callee as usize].name.as_str()),
                total_cpu_s: amount(Metric::Cpu).map(tree::seconds),
                total_wait_s: amount(Metric::Wait).map(tree::seconds),
                total_samples: amount(Metric::Samples),
                calls: site.calls,
                allocated_bytes: amount(Metric::Allocated),
                peak_resident_bytes: amount(Metric::PeakResident),
                copied_bytes: amount(Metric::Copied),
                reads: measured.has(Metric::Reads).then_some(io.reads),
                writes: measured.has(Metric::Reads).then_some(io.writes),
                seeks: measured.has(Metric::Reads).then_some(io.seeks),
                read_bytes: measured.has(Metric::Reads).then_some(io.read_bytes),
                written_bytes: measured.has(Metric::Reads).then_some(io.written_bytes),
                total,
            }
        })
        .collect();
    rows.sort_by_cached_key(|row| Reverse((row.total.size(profile), row.total[Metric::Wait], row.calls)));
    rows
}
