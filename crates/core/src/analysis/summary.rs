//! All that reports say about one profile. The rows serialise as they stand in the JSON report.

use std::cmp::Reverse;

use serde::Serialize;

use super::lines::{self, Callees, Line};
use super::stages::{self, RegionRow};
use super::tree::{self, Cost, Tree};
use super::{Finding, Place, findings, waits};
use crate::analysis::Origin;
use crate::model::{FunctionId, Language, Metric, Note, Profile, SiteId, Stack, StackId};

pub struct Summary<'a> {
    pub profile: &'a Profile,
    pub tree: Tree,
    /// With the most total CPU time first. Totals count recursion once.
    pub functions: Vec<FunctionRow<'a>>,
    pub sites: Vec<SiteRow<'a>>,
    /// All cost, each part billed to one line of the user's.
    pub lines: Vec<Line>,
    /// For each of those lines, how fast its memory grows, in bytes a second.
    pub growth: Vec<Option<f64>>,
    line_of_stack: Vec<Option<usize>>,
    waits: Vec<Line>,
    pub regions: Vec<RegionRow<'a>>,
    /// Those of the recording, then those of the analysis.
    pub warnings: Vec<Note>,
    pub findings: Vec<Finding>,
}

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

impl<'a> Summary<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let tree = Tree::of(profile);
        let lines = lines::billed(profile, &tree, lines::USER_LINE);
        let rows: rustc_hash::FxHashMap<_, _> = lines.iter().map(|line| line.site).zip(0..).collect();
        let owners = lines::owners(profile, lines::USER_LINE).into_iter().map(|owner| Some(owner.site));
        let mut summary = Self {
            line_of_stack: owners.chain([None]).map(|site| rows.get(&site).copied()).collect(),
            growth: Vec::new(),
            profile,
            functions: functions(profile, &tree),
            sites: sites(profile, &tree),
            lines,
            waits: waits::lines(profile),
            regions: stages::rows(profile),
            warnings: Vec::new(),
            findings: Vec::new(),
            tree,
        };
        summary.growth = super::memory::growth(&summary);
        summary.warnings = findings::warnings(&summary);
        summary.findings = findings::all(&summary);
        summary
    }

    /// The row of [`lines`](Self::lines) that pays for a stack, unless that line has no cost at all.
    pub fn line_of(&self, stack: Option<StackId>) -> Option<usize> {
        self.line_of_stack[stack.map_or(self.profile.stacks.len(), |stack| stack as usize)]
    }

    /// The number of CPU samples.
    pub fn samples(&self) -> Option<u64> {
        self.profile.measured.has(Metric::Samples).then_some(self.tree.all[Metric::Samples])
    }

    /// The kernel's figure, or else the sum over the samples.
    pub fn cpu_s(&self) -> Option<f64> {
        self.profile.cpu_s.or(self.profile.measured.has(Metric::Cpu).then(|| self.tree.all.cpu_s()))
    }

    /// Waiting, summed over threads, without that of libraries' idle helpers.
    pub fn waiting_lines(&self) -> impl Iterator<Item = &Line> {
        self.waits.iter()
    }

    pub fn is_users(&self, site: SiteId) -> bool {
        self.profile.function_of(site).origin() == Origin::User
    }

    pub fn place(&self, site: Option<SiteId>) -> Place<'a> {
        Place::of(self.profile, site)
    }

    /// Nothing unless the site is the user's.
    pub fn users_place(&self, site: Option<SiteId>) -> Option<Place<'a>> {
        site.filter(|&site| self.is_users(site)).map(|site| self.place(Some(site)))
    }

    /// A cost's share of the CPU time that was sampled.
    pub fn share(&self, cost: &Cost) -> f64 {
        cost.size(self.profile) as f64 / self.tree.all.size(self.profile).max(1) as f64
    }

    /// How far sampling may have moved a share, at 95% confidence (Agresti and Coull).
    pub fn margin(&self, share: f64) -> Option<f64> {
        let samples = self.samples().filter(|&samples| samples > 0)? as f64;
        let centre = (share * samples + 2.0) / (samples + 4.0);
        Some(1.96 * (centre * (1.0 - centre) / (samples + 4.0)).sqrt())
    }
}

fn functions<'a>(profile: &'a Profile, tree: &Tree) -> Vec<FunctionRow<'a>> {
    let function_of = |site: SiteId| profile.sites[site as usize].function;
    let outermost = tree::outermost(profile, profile.functions.len(), function_of);
    let mut costs = vec![(Cost::default(), Cost::default()); profile.functions.len()];
    for (id, &Stack(_, site)) in profile.stacks.iter().enumerate() {
        let (own, total) = &mut costs[function_of(site) as usize];
        *own += tree.own[id];
        if outermost[id] {
            *total += tree.total[id];
        }
    }
    let measured = profile.measured;
    let mut rows: Vec<_> = ((0..).zip(&profile.functions).zip(costs))
        .filter(|((_, function), (_, total))| *total != Cost::default() || function.calls > Some(0))
        .map(|((id, function), (own, total))| FunctionRow {
            id,
            total,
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
        })
        .collect();
    rows.sort_by_cached_key(|row| Reverse((row.total.size(profile), row.total[Metric::Wait], row.calls)));
    rows
}

fn sites<'a>(profile: &'a Profile, tree: &Tree) -> Vec<SiteRow<'a>> {
    let outermost = tree::outermost(profile, profile.sites.len(), |site| site);
    let mut totals = vec![Cost::default(); profile.sites.len()];
    let mut callees = Callees::default();
    for (id, &Stack(caller, site)) in profile.stacks.iter().enumerate() {
        if outermost[id] {
            totals[site as usize] += tree.total[id];
        }
        if let Some(caller) = caller.map(|caller| caller as usize).filter(|&caller| outermost[caller]) {
            callees.add(
                profile,
                profile.stacks[caller].1,
                profile.sites[site as usize].function,
                &tree.total[id],
            );
        }
    }
    let callees = callees.dominant(profile, &totals);
    let measured = profile.measured;
    let mut rows: Vec<_> = ((0..).zip(&profile.sites).zip(totals))
        .filter(|((_, site), total)| *total != Cost::default() || site.calls > Some(0))
        .map(|((id, site), total)| {
            let (place, io) = (Place::of(profile, Some(id)), total.io());
            SiteRow {
                id,
                total,
                function: place.function,
                file: place.file,
                line: place.line,
                expression: place.expression,
                callee: callees[id as usize].map(|callee| profile.functions[callee as usize].name.as_str()),
                total_cpu_s: measured.has(Metric::Cpu).then(|| total.cpu_s()),
                total_wait_s: measured.has(Metric::Wait).then(|| total.wait_s()),
                total_samples: measured.has(Metric::Samples).then_some(total[Metric::Samples]),
                calls: site.calls,
                allocated_bytes: measured.has(Metric::Allocated).then_some(total[Metric::Allocated]),
                peak_resident_bytes: measured.has(Metric::Allocated).then_some(total[Metric::PeakResident]),
                copied_bytes: measured.has(Metric::Allocated).then_some(total[Metric::Copied]),
                reads: measured.has(Metric::Reads).then_some(io.reads),
                writes: measured.has(Metric::Reads).then_some(io.writes),
                seeks: measured.has(Metric::Reads).then_some(io.seeks),
                read_bytes: measured.has(Metric::Reads).then_some(io.read_bytes),
                written_bytes: measured.has(Metric::Reads).then_some(io.written_bytes),
            }
        })
        .collect();
    rows.sort_by_cached_key(|row| Reverse((row.total.size(profile), row.total[Metric::Wait], row.calls)));
    rows
}
