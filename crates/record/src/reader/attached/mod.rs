//! Does the agent's work from outside, for a process that was running already.

mod dump;
mod family;
mod leak_checker;
mod perf;
mod process;
mod sampler;
mod stops;
mod transfers;

use std::time::{Duration, Instant};

pub use dump::{Seen, dump};
pub use process::Process;
pub use stops::prepare;

use super::inbox::Mapping;
use super::target::Target;
use super::usage::End;
use super::{Reader, Round, Source};
use family::Family;
use sampler::Request;
use stops::{Stop, Stops};

/// At first the threads are only watched, to learn which of them a stop would harm.
pub const PROBATION_NS: u64 = 40_000_000;
/// A process that is about to execute a setuid program would run it without the privilege while it is traced.
const YOUNG_NS: u64 = 10_000_000;
/// For threads that are yet to stop when the recording ends.
const LAST_WAIT: Duration = Duration::from_millis(300);

pub struct Attached {
    root: u32,
    family: Family,
    stops: Stops<Request>,
    earlier_cpu_s: Option<f64>,
}

impl Attached {
    pub fn new(root: u32) -> Self {
        Self { root, family: Family::new(root), stops: Stops::default(), earlier_cpu_s: None }
    }

    pub fn is_over(&self, targets: &[Target]) -> bool {
        !targets.iter().any(|target| target.pid == self.root)
    }

    /// The kernel's figure since the recording began.
    pub fn cpu_s(&self) -> Option<f64> {
        Some((self.family.cpu_s()? - self.earlier_cpu_s?).max(0.0))
    }
}

impl Reader {
    /// Takes in new processes and threads, and the programs that processes have executed.
    pub(super) fn follow_family(&mut self) {
        let Source::Attached(attached) = &mut self.source else { return };
        let (now_ns, is_first, root) = (self.clock.now_ns(), self.images == 0, attached.root);
        let has_births = attached.family.has_births(now_ns);
        let born = attached.family.search(now_ns);
        if is_first {
            attached.earlier_cpu_s = attached.family.cpu_s();
        }
        let mut executed = Vec::new();
        for target in &mut self.targets {
            let Some(process) = &mut target.attached else { continue };
            process.is_roster_stale |= has_births;
            if !target.has_run {
                continue;
            }
            executed.extend(process.has_executed(target.pid).then_some(target.pid));
            if process.is_roster_stale {
                target.list_threads(false);
            }
            target.look_for_python(now_ns, &mut self.outbox);
        }
        for (pid, is_exec) in
            born.into_iter().map(|pid| (pid, false)).chain(executed.into_iter().map(|pid| (pid, true)))
        {
            let Some(mapping) = Mapping::blank(if pid == root { 0 } else { process::inherited_bytes(pid) })
            else {
                continue;
            };
            self.admit(pid, mapping);
            let Some(target) = self.targets.last_mut() else { continue };
            target.attached = Some(Process::new(pid, now_ns, is_first, pid != root));
            target.introduce(&mut self.outbox);
            target.list_threads(is_first || is_exec);
        }
    }

    /// Samples the threads that the look saw running.
    pub(super) fn sample_attached(&mut self, round: &Round, is_for_dump: bool) {
        for (image, tid) in round.running() {
            let Source::Attached(attached) = &mut self.source else { return };
            let Some(target) = self.targets.iter_mut().find(|target| target.image == image) else { continue };
            let is_ready = |process: &Process| {
                process.can_be_sampled() && round.since.end >= PROBATION_NS.max(process.began_ns + YOUNG_NS)
            };
            if !target.attached.as_ref().is_some_and(is_ready) || attached.stops.is_pending(tid) {
                continue;
            }
            let request = Request {
                image,
                woke_ns: round.since.end,
                interval_ns: round.since.end - round.since.start,
                counters: target.waits.watch(tid).and_then(|watch| watch.last_counters()),
                is_for_dump,
            };
            if !target.may_stop(tid, round.since.end) {
                target.sample_running(tid, request, &mut self.outbox);
            } else if !attached.stops.request(tid, request) {
                target.outside.refusals +=
                    u64::from(std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM));
            } else if let Some((stop, request)) = attached.stops.next_soon() {
                self.take_sample(stop, request);
            }
        }
        self.serve_stops(Duration::ZERO);
    }

    /// Samples threads as they stop, for up to this long, and returns when none is left to.
    pub(super) fn serve_stops(&mut self, patience: Duration) {
        let end = Instant::now() + patience;
        while let Source::Attached(attached) = &mut self.source
            && !attached.stops.is_empty()
            && let Some((stop, request)) = attached.stops.next_until(end)
        {
            self.take_sample(stop, request);
        }
    }

    pub(super) fn let_go(&mut self) {
        self.serve_stops(LAST_WAIT);
    }

    fn take_sample(&mut self, stop: Stop, request: Request) {
        if let Some(target) = self.targets.iter_mut().find(|target| target.image == request.image) {
            target.sample_stopped(stop, request, &mut self.outbox);
        }
    }
}

impl Target {
    /// A process that has ended stays listed until its parent has waited for it.
    pub(super) fn note_sightings(&mut self, count: usize) {
        let Some(process) = &mut self.attached else { return };
        let before = std::mem::replace(&mut process.sighted, count);
        process.is_roster_stale |= before > count;
        if before + count == 0 && !process.has_executed(self.pid) {
            self.usage.end = Some(End::Exit);
        }
        self.has_run |= count == 0;
    }
}
