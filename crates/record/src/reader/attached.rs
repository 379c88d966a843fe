//! Has the reader follow a process that was running already, and hands its threads to their samplers.

use std::time::{Duration, Instant};

use tare_sys::ptrace::Stops;

use super::image::{Sampler, Target};
use super::{Reader, Source};
use crate::clock::aged;
use crate::source::attach::family::Family;
use crate::source::attach::process::Process;
use crate::source::attach::{Context, Sampling, ThreadSampler};

/// Time enough for a thread to get its core back from the reader, and for the kernel to sample it.
const NAP: Duration = Duration::from_micros(250);
/// For threads that are yet to stop when the recording ends.
const LAST_WAIT: Duration = Duration::from_millis(300);
/// The sink asks the process which libraries it has, and so must not be far behind it: at first, and at last. By then
/// new code is rare, and its first sample is sent at once.
const LONGEST_DELAYS_NS: [u64; 2] = [36_000_000, 250_000_000];

pub struct Attached {
    root: u32,
    family: Box<Family>,
    sampling: Sampling,
    earlier_cpu_s: Option<f64>,
    /// The first poll whose events have not been sent.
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

    /// On the whole machine.
    pub fn ready_threads(&self) -> usize {
        self.family.ready_threads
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
        let keep_up = |target: &mut Target| {
            target.keep_up(has_births, &mut attached.sampling, &mut self.outbox).then_some(target.pid)
        };
        let executed: Vec<u32> = self.targets.iter_mut().filter_map(keep_up).collect();
        for (pid, is_exec) in
            born.into_iter().map(|pid| (pid, false)).chain(executed.into_iter().map(|pid| (pid, true)))
        {
            self.admit(pid, Sampler::Outside(Process::new(pid, now_ns, is_first, pid != root)));
            let Some(target) = self.targets.last_mut() else { continue };
            target.introduce(&mut self.outbox);
            target.list_first_threads(is_first || is_exec);
        }
    }

    /// Sends the events if they cannot wait out this rest. Woken only now, the sink can have the reader's core, and
    /// takes none from a thread that is about to be sampled.
    pub(super) fn hand_over(&mut self, rest: Duration) {
        let Source::Attached(attached) = &mut self.source else { return };
        let now_ns = self.clock.now_ns();
        let delay_ns = now_ns - *attached.unsent_ns.get_or_insert(now_ns) + rest.as_nanos() as u64;
        if std::mem::take(&mut self.outbox.is_urgent) || delay_ns > aged(LONGEST_DELAYS_NS, now_ns) {
            attached.unsent_ns = None;
            self.outbox.flush();
        }
    }

    /// Takes the snapshots that cannot wait for the next poll, for up to this long.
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

    pub(super) fn for_samplers(&mut self, act: fn(&mut ThreadSampler, &mut Context)) {
        let Some(sampling) = self.source.sampling() else { return };
        self.targets.iter_mut().for_each(|target| target.for_samplers(sampling, &mut self.outbox, act));
    }
}

impl Source {
    pub(super) fn sampling(&mut self) -> Option<&mut Sampling> {
        if let Self::Attached(attached) = self { Some(&mut attached.sampling) } else { None }
    }
}
