//! Ends one file of a continuous recording, and begins the next with only what is still of use.

use tare_core::analysis::bounds::trimming::trimmed;
use tare_core::model::{Home, Label, ProcessId, Profile, StackId, TRUNCATED};

use super::image::Image;
use super::{Common, CpuClock, Ending, Sink};
use crate::event::{Cut, Outside, Progress, Tally};
use crate::seconds;

/// Code is named afresh once the tables hold twice the sites that a file needs, and this many more.
const SPARE_SITES: usize = if cfg!(test) { 100 } else { 10_000 };
/// And once in this time, since the source text of a replaced release weighs more than its sites.
const KEPT_NS: u64 = 3_600_000_000_000;
/// The kernel's total counts in ticks, so the clocks may be this far ahead of it.
const TICKS_S: f64 = 0.1;

/// The file that is being recorded.
#[derive(Default)]
pub struct Current {
    start_ns: u64,
    start_unix_s: Option<f64>,
    /// The reader's running totals: at its start, and the latest.
    earlier: Progress,
    latest: Progress,
}

impl Current {
    /// The figures of this file alone.
    pub fn own_part(&mut self, mut all: Progress) -> Progress {
        let mut timeline = std::mem::take(&mut all.timeline);
        timeline.iter_mut().for_each(|it| it.time_s = (it.time_s - seconds(self.start_ns)).max(0.0));
        self.latest = all.clone();
        let Progress {
            wall_ns,
            recorder_cpu_ns,
            attached_cpu_s,
            tally,
            mut regions,
            timeline: _,
            peaks,
            is_last,
        } = all;
        let earlier = &self.earlier;
        for (id, now) in &mut regions {
            earlier.regions.get(id).into_iter().for_each(|then| subtract(now, then));
        }
        Progress {
            wall_ns: wall_ns.saturating_sub(self.start_ns),
            recorder_cpu_ns: recorder_cpu_ns
                .map(|ns| ns.saturating_sub(earlier.recorder_cpu_ns.unwrap_or(0))),
            attached_cpu_s: attached_cpu_s
                .map(|cpu_s| (cpu_s - earlier.attached_cpu_s.unwrap_or(0.0)).max(0.0)),
            tally: since(tally, &earlier.tally),
            regions,
            timeline,
            peaks,
            is_last,
        }
    }
}

fn subtract(now: &mut Label, then: &Label) {
    now.calls = now.calls.map(|calls| calls.saturating_sub(then.calls.unwrap_or(0)));
    now.samples -= then.samples;
    now.self_s -= then.self_s;
    now.total_s -= then.total_s;
    now.active_s -= then.active_s;
}

/// It names every field, so that a new total does not compile until it is split too.
fn since(now: Tally, then: &Tally) -> Tally {
    let outside = |now: Outside, then: Outside| Outside {
        interrupted_ns: now.interrupted_ns.saturating_sub(then.interrupted_ns),
        forbidden_samples: now.forbidden_samples.saturating_sub(then.forbidden_samples),
        kernel_samples: now.kernel_samples.saturating_sub(then.kernel_samples),
        refusals: now.refusals.saturating_sub(then.refusals),
        unfollowed: now.unfollowed.saturating_sub(then.unfollowed),
    };
    Tally {
        images: now.images,
        signals: now.signals.saturating_sub(then.signals),
        handler_ns: now.handler_ns.saturating_sub(then.handler_ns),
        start_ns: now.start_ns.saturating_sub(then.start_ns),
        running_ns: now.running_ns.saturating_sub(then.running_ns),
        aliased_ns: now.aliased_ns.saturating_sub(then.aliased_ns),
        lost_samples: now.lost_samples.saturating_sub(then.lost_samples),
        shortfalls: now.shortfalls,
        waits_unreadable: now.waits_unreadable,
        has_queueing: now.has_queueing,
        own_resident_bytes: now.own_resident_bytes,
        outside: now.outside.map(|now| outside(now, then.outside.unwrap_or_default())),
    }
}

impl Sink {
    /// Makes it a continuous recording, before its first event.
    pub fn leave_on(&mut self) {
        let start_unix_s = self.common.tables.builder.profile.started_unix_s;
        self.current = Some(Current { start_unix_s, ..Current::default() });
    }

    /// The file that ends here.
    pub fn cut(&mut self, Cut { at_ns, unix_s }: Cut) -> Profile {
        self.progress.wall_ns = at_ns.saturating_sub(self.current.get_or_insert_default().start_ns);
        self.images.values().for_each(|image| image.mark_left_running(&mut self.common));
        let profile = Profile { partial: false, ..self.current_file(None) };

        let Current { start_ns, mut latest, earlier, .. } = self.current.take().unwrap_or_default();
        let billed_s = earlier.attached_cpu_s.unwrap_or(0.0) + profile.cpu_s.unwrap_or(0.0);
        latest.attached_cpu_s =
            Some(latest.attached_cpu_s.map_or(billed_s, |all_s| billed_s.min(all_s + TICKS_S)));
        let mut current =
            Current { start_ns: at_ns, start_unix_s: Some(unix_s), earlier: latest.clone(), latest };
        self.progress = current.own_part(Progress { peaks: None, ..current.latest.clone() });
        self.current = Some(current);

        self.start_over(at_ns);
        let has_changed = profile.warnings.iter().any(|warning| warning.code == "source_changed");
        if has_changed
            || at_ns / KEPT_NS > start_ns / KEPT_NS
            || self.common.tables.builder.profile.sites.len() > 2 * profile.sites.len() + SPARE_SITES
        {
            self.common.tables.forget_unused_code(self.images.values_mut().map(|image| &mut image.resolver));
            // SAFETY: it only gives free pages back. The allocator would keep those of each deployment.
            unsafe { libc::malloc_trim(0) };
        }
        profile
    }

    /// The kernel's totals at the program's end are of all files together.
    pub(super) fn last_file(&self, ending: Ending) -> Profile {
        let is_only = self.current.as_ref().is_none_or(|current| current.start_ns == 0);
        let ending =
            if is_only { ending } else { Ending { exit_code: ending.exit_code, ..Ending::default() } };
        self.current_file(Some(&ending))
    }

    fn current_file(&self, ending: Option<&Ending>) -> Profile {
        let mut profile = trimmed(&self.snapshot(ending));
        let (start_ns, start_unix_s) =
            self.current.as_ref().map_or((0, None), |it| (it.start_ns, it.start_unix_s));
        (profile.is_continuous, profile.started_unix_s) = (true, start_unix_s);
        // An entry is in the file in which it ended.
        profile.slowest.iter_mut().for_each(|entry| entry.start_ns = entry.start_ns.saturating_sub(start_ns));
        if self.progress.tally.images == 0 && ending.is_none_or(|ending| ending.cpu_s.is_none()) {
            profile.cpu_s = None;
            profile.processes.iter_mut().for_each(|process| process.cpu_s = None);
        }
        profile
    }

    /// Keeps the processes that are alive, and the stacks that their threads are at.
    fn start_over(&mut self, at_ns: u64) {
        let Common { tables, totals, clocks, entries, thinning, folding, tails, stack_bytes, .. } =
            &mut self.common;
        let builder = &mut tables.builder;
        builder.start_over(at_ns);
        let mut alive: Vec<ProcessId> = self.images.values().map(|image| image.process).collect();
        alive.sort_unstable();
        alive.dedup();
        builder.profile.processes =
            alive.iter().map(|&id| builder.profile.processes[id as usize].clone()).collect();
        // Where the samples are ahead of a clock, the next file has that much less of it.
        let carried =
            |clock: CpuClock| CpuClock { start_ns: clock.start_ns + clock.used_ns(), sampled_ns: 0, ..clock };
        *clocks = alive.iter().map(|&id| carried(clocks[id as usize])).collect();
        (*totals, *entries, *thinning, *folding, *stack_bytes) = Default::default();
        tails.start_over();

        let marker = builder.marker(TRUNCATED, Home::Marker);
        let unused = builder.push(None, marker);
        let mut stand_ins: Vec<StackId> = vec![unused; builder.profile.stacks.len()];
        self.images
            .values_mut()
            .flat_map(Image::stacks_remembered)
            .for_each(|id| stand_ins[id as usize] = id);
        let (stacks, _) = builder.replace_stacks(&stand_ins);
        self.common.unreadable_python_samples = 0;
        for image in self.images.values_mut() {
            image.renumber(&stacks);
            image.start_over(alive.partition_point(|&id| id < image.process) as ProcessId, &mut self.common);
        }
    }
}
