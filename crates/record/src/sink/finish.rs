//! From the sink's tables to a whole profile.

use std::collections::BTreeMap;

use tare_core::model::{Function, Io, Memory, Metric, Omit, Profile, ProfileBuilder, REQUEST, UNKNOWN_CODE};
use tare_core::secrets::Mask;
use tare_wire::session;
use tare_wire::shared::Shortfall;

use super::Sink;
use super::tails::Shares;
use super::warnings::Unsampled;
use crate::{cost, seconds};

/// What only the one who started the program knows.
#[derive(Default)]
pub struct Ending {
    pub pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub wall_s: Option<f64>,
    /// The kernel's totals for the program and the children that it waited for.
    pub cpu_s: Option<f64>,
    pub max_rss_bytes: Option<u64>,
    pub page_faults: Option<u64>,
    pub io: Option<Io>,
    /// The text of files that are not on disk.
    pub sources: BTreeMap<String, String>,
}

fn count_requests(profile: &mut Profile) {
    profile.measured.set([Metric::Executions], true);
    profile.labels.iter_mut().filter(|label| label.key == REQUEST).for_each(|label| label.calls = Some(0));
    for group in &profile.entries {
        let label = &mut profile.labels[group.region as usize];
        label.calls.iter_mut().filter(|_| label.key == REQUEST).for_each(|calls| *calls += group.count);
    }
}

impl Sink {
    pub fn finish(mut self, mut ending: Ending) -> Profile {
        for (file, text) in std::mem::take(&mut ending.sources) {
            self.common.tables.sources.supply(file, &text);
        }
        let processes = &self.common.tables.builder.profile.processes;
        if let Some(pid) = ending.pid.filter(|_| processes.is_empty()) {
            self.add_process(pid);
        }
        if self.current.is_some() { self.last_file(ending) } else { self.snapshot(Some(&ending)) }
    }

    /// Without an ending, the profile so far.
    pub fn snapshot(&self, ending: Option<&Ending>) -> Profile {
        let mut builder = self.common.tables.builder.clone();
        let unsampled = self
            .fill_cpu(&mut builder, ending.and_then(|ending| ending.cpu_s).or(self.progress.attached_cpu_s));
        let mut profile = builder.finish();
        let (tally, has_agent) = (&self.progress.tally, self.progress.tally.images > 0);
        profile.command =
            profile.processes.first().map(|process| process.command.clone()).unwrap_or_default();
        profile.partial = ending.is_none() || self.is_cut_short;
        profile.exit_code = ending.and_then(|ending| ending.exit_code);
        profile.wall_s = ending.and_then(|ending| ending.wall_s).or(Some(seconds(self.progress.wall_ns)));
        profile.lost_samples = Some(tally.lost_samples.min(u32::MAX.into()));
        profile.timeline.clone_from(&self.progress.timeline);

        let has_counts = has_agent
            && !self.is_cut_short
            && !tally.shortfalls.iter().any(|shortfall| shortfall.spoils_counts());
        (profile.agent_loaded, profile.has_rare_calls) = (has_agent, true);
        profile.measured.set([Metric::Cpu, Metric::Samples], true);
        profile.measured.set(Metric::WAITING, has_agent);
        profile.measured.set([Metric::GilHeld], has_agent);
        let has_tasks = profile.activities.iter().any(|activity| activity.cost[Metric::Await] > 0);
        let sees_tasks = has_agent && !tally.waits_unreadable && self.common.unsupported_python.is_none();
        profile.measured.set(Metric::ASYNCIO, has_tasks || sees_tasks);
        profile.measured.set(Metric::LOCKS, sees_tasks);
        profile.measured.set([Metric::System], self.common.has_ticks);
        profile.page_faults = ending.and_then(|ending| ending.page_faults);
        profile.measured.set([Metric::Queued], tally.has_queueing);
        let has_memory = has_counts && self.session.has(session::COUNT_MEMORY);
        profile.measured.set([Metric::Allocated], has_memory);
        profile.measured.set(
            [Metric::PeakResident, Metric::Live],
            has_memory && !self.session.has(session::EVERY_ALLOCATION),
        );
        profile.measured.set([Metric::Copied], has_memory && self.session.has(session::COUNT_COPIES));
        profile.measured.set(Metric::IO, has_counts && self.session.has(session::COUNT_IO));
        let peaks = self.progress.peaks;
        let kernel_peak = ending
            .and_then(|ending| ending.max_rss_bytes)
            .map(|bytes| bytes.saturating_sub(tally.own_resident_bytes));
        profile.memory = Memory {
            max_rss_bytes: peaks
                .map(|peaks| peaks.largest_process_bytes)
                .max(kernel_peak)
                .filter(|&bytes| bytes > 0),
            peak_anonymous_bytes: peaks.map(|peaks| peaks.anonymous_bytes),
            peak_file_bytes: peaks.map(|peaks| peaks.file_bytes),
            peak_heap_bytes: peaks.map(|peaks| peaks.heap_bytes).filter(|_| has_memory),
            limit_bytes: peaks.and_then(|peaks| peaks.limit_bytes),
            ..Memory::default()
        };
        let mut totals = self.common.totals.clone();
        self.images.values().for_each(|image| image.counted.add_to(&mut totals, image.process));
        totals.fill(&mut profile, ending.and_then(|ending| ending.io));
        if !has_counts || tally.shortfalls.contains(&Shortfall::Calls) {
            profile.functions.iter_mut().for_each(|function| function.calls = None);
            profile.sites.iter_mut().for_each(|site| site.calls = None);
        }
        if tally.shortfalls.contains(&Shortfall::Jit) {
            // No map would name it, and its Python function is known.
            let unknown = profile.functions.iter_mut().filter(|function| function.name == UNKNOWN_CODE);
            unknown.for_each(|function| "[JIT code]".clone_into(&mut function.name));
        }
        profile.slowest = self.common.entries.slowest();
        self.fill_regions(&mut profile);
        if has_agent
            && self.session.has(session::COUNT_REQUESTS)
            && !tally.shortfalls.contains(&Shortfall::Requests)
        {
            count_requests(&mut profile);
        }
        profile.recorder_cpu_s = self.progress.recorder_cpu_ns.map(seconds);
        profile.was_attached = tally.outside.is_some();
        profile.overhead = self.overhead(&profile).filter(|_| has_agent);
        profile.warnings = self.warnings(&profile, unsampled);
        profile.warnings.extend(self.common.thinning.warning(&profile, "record a shorter run"));
        let is_marked = |function: &Function| {
            let mark = || Some((function.name.clone(), function.file.clone()?, function.line?));
            !self.common.no_profiling.is_empty()
                && mark().is_some_and(|mark| self.common.no_profiling.contains(&mark))
        };
        profile.functions.iter_mut().for_each(|function| function.no_profiling = is_marked(function));
        let mut profile = profile.copy(Omit::NOTHING);
        self.common.tables.sources.fill(&mut profile);
        profile.mask();
        profile
    }

    fn fill_cpu(&self, builder: &mut ProfileBuilder, kernel_cpu_s: Option<f64>) -> Unsampled {
        let is_gated = self.session.has(session::GATED);
        let profile = &mut builder.profile;
        for (process, clock) in profile.processes.iter_mut().zip(&self.common.clocks) {
            let used_ns = if is_gated { clock.sampled_ns } else { clock.used_ns() };
            process.cpu_s = Some(seconds(used_ns / 1000 * 1000));
        }
        if let ([only], Some(kernel_s), 0) =
            (&mut profile.processes[..], kernel_cpu_s, self.progress.tally.images)
        {
            only.cpu_s = Some(kernel_s);
        }
        let cpu_s = profile
            .processes
            .iter()
            .filter_map(|process| process.cpu_s)
            .sum::<f64>()
            .max(kernel_cpu_s.unwrap_or(0.0))
            + 0.0;
        profile.cpu_s = Some(cpu_s);

        let sampled_ns = self.common.clocks.iter().map(|clock| clock.sampled_ns).sum::<u64>();
        let unsampled_ns =
            ((cpu_s * 1e9) as u64).saturating_sub(sampled_ns).saturating_sub(self.progress.tally.handler_ns);
        let Shares { amounts, missed_ns } = self.common.tails.share(unsampled_ns);
        let all_s = seconds(unsampled_ns - amounts.values().sum::<u64>());
        builder.top_up(Metric::Cpu, amounts.into_iter());
        Unsampled { all_s, between_ticks_s: seconds(missed_ns) }
    }

    fn fill_regions(&self, profile: &mut Profile) {
        for (id, region) in (0..).zip(&mut profile.labels) {
            // A reader that failed may not have reported on its last regions.
            self.progress.regions.get(&id).into_iter().for_each(|figures| region.clone_from(figures));
            let sampled_bytes = self.common.stack_bytes.get(&id).copied().filter(|&bytes| bytes > 0);
            region.stack_bytes = region.stack_bytes.max(sampled_bytes);
            if !profile.measured.has(Metric::Allocated) {
                (region.allocations, region.peak_heap_bytes, region.stack_bytes) = (None, None, None);
            }
        }
    }

    /// All that profiling took, in the program and beside it, over the program's own CPU time.
    fn overhead(&self, profile: &Profile) -> Option<f64> {
        if self.session.has(session::COUNT_CALLS | session::COUNT_MEMORY | session::COUNT_IO | session::GATED)
        {
            return None;
        }
        let tally = &self.progress.tally;
        let probes_s: f64 = profile
            .labels
            .iter()
            .map(|region| region.calls.unwrap_or(0) as f64 * region.probe_s.unwrap_or(0.0))
            .sum();
        let inside_s = seconds(tally.handler_ns)
            + tally.signals as f64 * seconds(cost::signal_ns())
            + probes_s
            + cost::starts_s(tally.images, seconds(tally.start_ns), profile.cpu_s?, !profile.partial);
        let beside_s =
            profile.recorder_cpu_s.unwrap_or(0.0) + seconds(tally.outside.map_or(0, |it| it.interrupted_ns));
        // The costs inside are estimates, and may come to more than the whole.
        let own_s =
            profile.cpu_s.map(|cpu_s| (cpu_s - inside_s).max(cpu_s / 2.0)).filter(|&own_s| own_s > 0.0)?;
        // More can only come of a program that has scribbled on the counters, and no file could hold it.
        Some((inside_s + beside_s) / own_s).filter(|&share| share < 1e9)
    }
}
