//! Has the reader follow a process that was running already, and hands its threads to their samplers.

mod dump;
mod process;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use dump::dump;
pub use process::Process;
use tare_core::model::ThreadState;
use tare_sys::ptrace::Stops;

use super::inbox::Mapping;
use super::target::Target;
use super::usage::End;
use super::waits::Sighting;
use super::{Outbox, Reader, Round, Source};
use crate::event::ImageEvent;
use crate::source::attach::family::Family;
use crate::source::attach::{Context, Sampling, ThreadSampler};

/// Time enough for a thread to get its core back from the reader, and for the kernel to sample it.
const NAP: Duration = Duration::from_micros(250);
/// For threads that are yet to stop when the recording ends.
const LAST_WAIT: Duration = Duration::from_millis(300);
/// The assembler asks the process which libraries it has, and so must not be far behind it.
const LONGEST_DELAY_NS: u64 = 36_000_000;

pub struct Attached {
    root: u32,
    family: Box<Family>,
    sampling: Sampling,
    earlier_cpu_s: Option<f64>,
    /// The first look whose events have not been sent.
    unsent_ns: Option<u64>,
}

impl Attached {
    pub fn new(root: u32, may_stop: bool) -> Self {
        let mut sampling = Sampling::default();
        sampling.stops = may_stop.then(Stops::default);
        Self { root, family: Family::new(root).into(), sampling, earlier_cpu_s: None, unsent_ns: None }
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
        self.for_samplers(ThreadSampler::collect);
        let Source::Attached(attached) = &mut self.source else { return };
        let (now_ns, is_first, root) = (self.clock.now_ns(), self.images == 0, attached.root);
        let has_births = attached.family.has_births(now_ns);
        let born = attached.family.search(now_ns);
        if is_first {
            attached.earlier_cpu_s = attached.family.cpu_s();
        }
        if let Some(first) = self.targets.first_mut() {
            first.outside.unfollowed += std::mem::take(&mut attached.family.unfollowed);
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
                for mut thread in target.list_threads(false) {
                    target.in_context(&mut attached.sampling, &mut self.outbox, |_, context| {
                        thread.sampler.close(context)
                    });
                }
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

    /// Sends the events if they cannot wait out this rest. Woken only now, the assembler can have the reader's core, and
    /// takes none from a thread that is about to be sampled.
    pub(super) fn hand_over(&mut self, rest: Duration) {
        let Source::Attached(attached) = &mut self.source else { return };
        let now_ns = self.clock.now_ns();
        let delay_ns = now_ns - *attached.unsent_ns.get_or_insert(now_ns) + rest.as_nanos() as u64;
        if std::mem::take(&mut self.outbox.is_urgent) || delay_ns > LONGEST_DELAY_NS {
            attached.unsent_ns = None;
            self.outbox.flush();
        }
    }

    /// Takes the snapshots that cannot wait for the next look, for up to this long.
    pub(super) fn collect(&mut self, patience: Duration) {
        let end = Instant::now() + patience;
        if self.source.sampling().is_some_and(|sampling| std::mem::take(&mut sampling.must_collect_soon)) {
            std::thread::sleep(NAP);
            self.for_samplers(ThreadSampler::collect);
        }
        let Some(sampling) = self.source.sampling() else { return };
        while let Some((stop, image)) = sampling.stops.as_mut().and_then(|stops| stops.next_until(end)) {
            let Some(target) = self.targets.iter_mut().find(|target| target.image == image) else { continue };
            target.in_context(sampling, &mut self.outbox, |process, context| {
                if let Some(thread) = process.threads.get_mut(&stop.tid) {
                    thread.sampler.take_stop(stop, context);
                }
            });
        }
    }

    pub(super) fn let_go(&mut self) {
        self.collect(LAST_WAIT);
        self.for_samplers(ThreadSampler::close);
    }

    fn for_samplers(&mut self, act: fn(&mut ThreadSampler, &mut Context)) {
        let Some(sampling) = self.source.sampling() else { return };
        self.targets.iter_mut().for_each(|target| target.for_samplers(sampling, &mut self.outbox, act));
    }
}

impl Source {
    pub(super) fn sampling(&mut self) -> Option<&mut Sampling> {
        if let Self::Attached(attached) = self { Some(&mut attached.sampling) } else { None }
    }
}

impl Target {
    fn in_context(
        &mut self,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
        act: impl FnOnce(&mut Process, &mut Context),
    ) {
        let (python, Some(process)) = (self.waits.python, &mut self.attached) else { return };
        let send = &mut |event: ImageEvent| {
            outbox.is_urgent |= self.novelty.is_new(&event);
            self.naming.pass_on(python, event, |event| outbox.send(self.image, event));
        };
        let (image, pid, now_ns) = (self.image, self.pid, self.clock.now_ns());
        let (code, outside) = (&mut self.waits.code, &mut self.outside);
        act(process, &mut Context { sampling, image, pid, python, code, now_ns, outside, send });
    }

    fn for_samplers(
        &mut self,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
        act: fn(&mut ThreadSampler, &mut Context),
    ) {
        self.in_context(sampling, outbox, |process, context| {
            process.threads.values_mut().for_each(|thread| act(&mut thread.sampler, context));
        });
    }

    /// Samples the threads that the look has just seen running.
    pub(super) fn sample(
        &mut self,
        sightings: &[Sighting],
        round: &mut Round,
        sampling: &mut Sampling,
        outbox: &mut Outbox,
    ) {
        if sightings.is_empty() {
            return self.for_samplers(sampling, outbox, ThreadSampler::close);
        }
        let image = self.image;
        self.in_context(sampling, outbox, |process, context| {
            for &Sighting { tid, slot, is_running, is_gil, ran_ns, .. } in sightings {
                let waiting = if is_gil { ThreadState::Gil } else { ThreadState::Waiting };
                round.states.push((image, tid, if is_running { ThreadState::Running } else { waiting }));
                let can_be_sampled = process.can_be_sampled();
                let Some(thread) = process.threads.get_mut(&tid).filter(|_| can_be_sampled) else { continue };
                if context.sampling.is_for_dump && is_running && !thread.was_running {
                    (context.send)(ImageEvent::Parked { tid, place: None });
                }
                thread.was_running = is_running;
                thread.sampler.look(is_running, ran_ns, round.since.start, context);
                slot.python_state.store(thread.sampler.python_state(), Relaxed);
                slot.stack_top.store(thread.sampler.stack_top(), Relaxed);
            }
        });
    }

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
