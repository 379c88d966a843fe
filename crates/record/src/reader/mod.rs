//! Drains the agents' rings, and polls at random moments what holds still: regions and waiting threads.

mod attached;
mod cuts;
mod dump;
mod image;
mod interval;
mod stride;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use tare_wire::ledger::CLOCK_SHIFT;
use tare_wire::session::{self, Session};

use self::attached::Attached;
pub use self::cuts::Cuts;
pub use self::dump::dump;
use self::image::{Agent, Sampler, Target};
pub use self::interval::LONG_POLL_NS;
use self::interval::{Interval, SHORT_POLL_NS, Signs};
use self::stride::Stride;
use crate::clock::{Clock, aged, clock_ns, monotonic_ns as now_ns, thread_cpu_ns, tick_ns};
use crate::event::{Event, ImageEvent, ImageId, Progress, Tally};
use crate::observe::memory::{End, Memory, Timeline};
use crate::observe::pacing::Aliasing;
use crate::observe::regions::RegionTree;
use crate::observe::{Round, YOUNG_NS};
use crate::outbox::Outbox;
use crate::source::agent::Inbox;

const MILLISECOND: u64 = 1_000_000;
/// The reader rests this many times as long as it took to send the counts.
const REST_FACTOR: u64 = 25;
const PUNCTUAL_NS: u64 = MILLISECOND / 4;
/// The rings hold samples of 40 KiB from every core for this long.
const DRAIN_NS: u64 = 48 * MILLISECOND;
const COUNTING_DRAIN_NS: u64 = 12 * MILLISECOND;
/// At first, and at last.
const USAGE_NS: [u64; 2] = [16 * MILLISECOND, 64 * MILLISECOND];
const ORPHANS_NS: [u64; 2] = [100 * MILLISECOND, 500 * MILLISECOND];
const PROGRESS_NS: u64 = 250 * MILLISECOND;

/// How processes come to be known, and who samples them.
enum Source {
    Agents(Inbox),
    Attached(Attached),
}

pub struct Reader {
    pub cuts: Option<Cuts>,
    source: Source,
    outbox: Outbox,
    targets: Vec<Target>,
    images: ImageId,
    tree: RegionTree,
    timeline: Timeline,
    memory: Memory,
    aliasing: Aliasing,
    stride: Stride,
    /// Of the images that have ended.
    tally: Tally,
    clock: Clock,
    is_counting: bool,
    is_dense: bool,
    has_ledgers: bool,
    drain_ns: u64,
    /// The CPU time of tare's own process when the recording began.
    earlier_cpu_ns: Option<u64>,
}

/// A job that is due now and then.
struct Every(u64);

impl Every {
    fn is_due(&mut self, now: u64, period: u64) -> bool {
        let is_due = now >= self.0;
        if is_due {
            self.0 = now + period;
        }
        is_due
    }
}

impl Reader {
    pub fn listen(session: Session, is_dense: bool, sender: SyncSender<Vec<Event>>) -> io::Result<Self> {
        let is_counting = session.has(session::COUNT_CALLS | session::COUNT_MEMORY | session::COUNT_IO);
        let has_ledgers = session.has(session::COUNT_MEMORY) && !session.has(session::EVERY_ALLOCATION);
        // A counting run writes in bursts, and loses its counts if both rings fill. One for leaks alone writes less.
        let is_hurried = session.has(session::COUNT_CALLS | session::COUNT_COPIES | session::COUNT_IO);
        Ok(Self {
            is_counting,
            is_dense,
            has_ledgers,
            memory: Memory::new(has_ledgers, std::process::id()),
            drain_ns: match () {
                _ if is_hurried => SHORT_POLL_NS,
                _ if is_counting || session.has(session::COUNT_REQUESTS) => COUNTING_DRAIN_NS,
                _ => DRAIN_NS,
            },
            ..Self::new(Source::Agents(Inbox::open(&session)?), Outbox::new(sender, is_counting))
        })
    }

    /// Its outbox never waits for the sink, since a timer may be armed or a thread stopped meanwhile.
    pub fn attach(pid: u32, may_stop: bool, sender: SyncSender<Vec<Event>>) -> Self {
        Self {
            memory: Memory::new(false, pid),
            ..Self::new(Source::Attached(Attached::new(pid, may_stop)), Outbox::new(sender, true))
        }
    }

    fn new(source: Source, outbox: Outbox) -> Self {
        Self {
            source,
            outbox,
            cuts: None,
            targets: Vec::new(),
            images: 0,
            tree: RegionTree::default(),
            timeline: Timeline::default(),
            aliasing: Aliasing::default(),
            stride: Stride::default(),
            tally: Tally::default(),
            clock: Clock::start(),
            is_counting: false,
            is_dense: false,
            has_ledgers: false,
            memory: Memory::default(),
            drain_ns: u64::MAX,
            earlier_cpu_ns: clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID),
        }
    }

    /// Sets `stop` itself when an attached process has ended.
    pub fn run(mut self, stop: &AtomicBool) {
        let start_ns = now_ns();
        let mut random = SmallRng::seed_from_u64(start_ns);
        let mut interval = Interval::new(std::thread::available_parallelism().map_or(1, usize::from));
        let tick_ns = tick_ns().max(1);
        let (mut usage, mut orphans, mut progress) = (Every(0), Every(0), Every(start_ns + PROGRESS_NS));
        let (mut last_poll, mut next_poll, mut is_aliased) = (start_ns, 0, false);
        let mut next_counts = start_ns + PROGRESS_NS;
        let (mut cycle_began_ns, mut earlier_images) = (thread_cpu_ns(), 1);
        let mut needs_every_tick = false;
        let is_attached = matches!(self.source, Source::Attached(_));
        tare_sys::sched::ask_to_be_punctual();
        while !stop.load(Relaxed) {
            let now = now_ns();
            self.drain();
            if now >= next_poll {
                let since = self.clock.at(last_poll)..self.clock.at(now);
                // A late poll was let in by the scheduler, at a moment that is not random.
                let is_punctual = now - next_poll < PUNCTUAL_NS;
                let tells_activities = is_punctual && (since.end < YOUNG_NS || random.random_ratio(1, 4));
                let mut round = Round {
                    since,
                    is_punctual,
                    tells_activities,
                    is_aliased,
                    is_dense: self.is_dense,
                    ..Round::default()
                };
                let before_ns = thread_cpu_ns();
                self.poll(&mut round);
                let after_ns = thread_cpu_ns();
                // The first poll reads every stack of an attached program.
                let cost_since = |ns: u64| {
                    if last_poll == start_ns { 0 } else { after_ns.saturating_sub(ns + round.paced_ns) }
                };
                let signs = Signs {
                    running_threads: round.activities.len() + round.running().count(),
                    queued_threads: (self.source.sampling())
                        .map_or(0, |sampling| std::mem::take(&mut sampling.queued_threads)),
                    has_changes: round.has_pauses || !is_attached && self.images > earlier_images,
                    has_regions: !self.tree.is_empty(),
                    has_nudges: round.has_nudges,
                    must_keep_up: self.is_counting || round.must_keep_up,
                    has_steps: round.has_steps,
                    other_threads: match &self.source {
                        // The reader is one of them.
                        Source::Attached(it) => {
                            it.ready_threads().saturating_sub(1 + round.running().count())
                        }
                        Source::Agents(_) => 0,
                    },
                    is_attached,
                    has_many_tasks: round.has_many_tasks,
                    poll_ns: cost_since(before_ns),
                    cycle_ns: cost_since(cycle_began_ns),
                };
                // Single entries and steps are explained by the samples within them.
                needs_every_tick = signs.has_regions || signs.must_keep_up;
                (cycle_began_ns, earlier_images) = (after_ns, self.images.max(1));
                let mean_ns = interval.next_ns(signs, round.since.end);
                if tells_activities {
                    self.aliasing.add_round((now % tick_ns) as f64 / tick_ns as f64, &mut round.activities);
                }
                (last_poll, next_poll) = (now, now + random.random_range(mean_ns / 2..=mean_ns * 3 / 2));
                self.cut_if_due(now);
            }
            // The ledgers' readings keep their own pace.
            let age_ns = if self.is_counting { 0 } else { now - start_ns };
            if usage.is_due(now, aged(USAGE_NS, age_ns)) {
                self.read_usage(now);
            }
            if orphans.is_due(now, aged(ORPHANS_NS, age_ns) * (1 + self.targets.len() as u64 / 16)) {
                self.targets.iter().for_each(Target::report_orphans);
            }
            if self.is_counting && now >= next_counts {
                self.targets.iter_mut().for_each(|target| target.usage.send_counts(&mut self.outbox));
                next_counts = now + PROGRESS_NS.max(REST_FACTOR * (now_ns() - now).min(PROGRESS_NS / 4));
            }
            let is_settled = now - start_ns > YOUNG_NS && !self.is_counting;
            if progress.is_due(now, if is_settled { 2 * PROGRESS_NS } else { PROGRESS_NS }) {
                self.report_progress(false);
                is_aliased = self.aliasing.is_detected();
                let skipped = self.stride.skipped_ticks(now - start_ns) * u32::from(!needs_every_tick);
                self.agents().for_each(|agent| agent.header().skipped_ticks.store(skipped, Relaxed));
            }
            if matches!(&self.source, Source::Attached(attached) if attached.is_over(&self.targets)) {
                stop.store(true, Relaxed);
            }
            let rest = || Duration::from_nanos(next_poll.saturating_sub(now_ns()));
            self.hand_over(rest());
            self.collect(rest());
            let has_room = is_settled && interval.has_spare_room();
            let drain_ns = self.drain_ns.saturating_mul(1 + u64::from(has_room));
            let sleep = || std::thread::park_timeout(rest().min(Duration::from_nanos(drain_ns)));
            match self.source.sampling() {
                Some(sampling) => sampling.sleeper.sleep(sleep),
                None => sleep(),
            }
        }
        self.let_go();
        self.drain();
        self.targets.iter_mut().for_each(|target| target.usage.end = Some(End::Recording));
        self.read_usage(now_ns());
        self.outbox.push(Event::Stopping);
        for target in std::mem::take(&mut self.targets) {
            target.close(&mut self.tree, &mut self.tally, &mut self.outbox);
        }
        self.report_progress(true);
    }

    fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.targets.iter().filter_map(Target::agent)
    }

    fn drain(&mut self) {
        self.follow_family();
        // A bound, so that a storm of new processes cannot starve the rest.
        for _ in 0..4096 {
            let Source::Agents(inbox) = &mut self.source else { break };
            let Some((pid, mapping)) = inbox.next() else { break };
            self.admit(pid, Sampler::Agent(Box::new(Agent::new(pid, mapping, self.clock.now_ns()))));
        }
        if self.has_ledgers {
            let now = (self.clock.now_ns() >> CLOCK_SHIFT).min(u32::MAX.into()) as u32;
            self.agents().for_each(|agent| agent.mapping.totals().now.store(now, Relaxed));
        }
        self.drain_rings();
    }

    /// Adds a target, in place of any that its process had before an exec.
    fn admit(&mut self, pid: u32, sampler: Sampler) {
        if let Some(earlier) = self.targets.iter_mut().find(|target| target.pid == pid) {
            earlier.usage.end = Some(End::Exec);
            if earlier.usage.has_unread_peak() {
                self.read_usage(now_ns());
            }
        }
        let earlier =
            self.targets.iter().position(|target| target.pid == pid).map(|index| self.targets.remove(index));
        let after_exec = earlier.as_ref().map(|target| target.image);
        self.outbox.send(self.images, ImageEvent::Began { pid, after_exec });
        if let Some(earlier) = earlier {
            earlier.close(&mut self.tree, &mut self.tally, &mut self.outbox);
        }
        let mut target = Target::new(self.images, pid, sampler, self.clock);
        if self.has_ledgers {
            target.usage.follow_blocks(self.clock.now_ns());
        }
        self.targets.push(target);
        self.images += 1;
    }

    fn drain_rings(&mut self) {
        self.targets.iter_mut().for_each(|target| target.drain(&mut self.tree, &mut self.outbox));
        if std::mem::take(&mut self.outbox.is_urgent) {
            self.outbox.flush();
        }
    }

    fn poll(&mut self, round: &mut Round) {
        self.targets.iter_mut().for_each(|target| target.read_early(round));
        for target in &mut self.targets {
            target.poll(round, self.source.sampling(), &mut self.tree, &mut self.outbox);
        }
        self.tree.end_round(&round.since);
    }

    fn read_usage(&mut self, now: u64) {
        let (now_ns, mut events) = (self.clock.at(now), Vec::new());
        let cpu_ns: u64 =
            self.targets.iter_mut().map(|target| target.read_usage(now_ns, &mut self.outbox)).sum();
        self.stride.cpu_ns += cpu_ns;
        self.tree.flush(&mut self.outbox);
        let mut usages: Vec<_> = self.targets.iter_mut().map(|target| &mut target.usage).collect();
        if let Some((anonymous_bytes, file_bytes)) =
            self.memory.follow(&mut usages, (now_ns, cpu_ns > 0), &mut events)
        {
            self.timeline.add(now_ns, cpu_ns, anonymous_bytes, file_bytes);
        }
        if !events.is_empty() {
            // The records of the blocks' rows were written before the blocks were.
            self.drain_rings();
            events.into_iter().for_each(|(image, event)| self.outbox.send(image, ImageEvent::Count(event)));
        }
        for target in self.targets.extract_if(.., |target| target.usage.has_ended) {
            target.close(&mut self.tree, &mut self.tally, &mut self.outbox);
        }
    }

    fn report_progress(&mut self, is_last: bool) {
        self.tree.flush(&mut self.outbox);
        let mut tally = self.tally.clone();
        for target in &mut self.targets {
            target.flush(&mut self.outbox);
            target.add_to(&mut tally);
        }
        tally.lost_samples = tally.lost_samples.saturating_add(self.outbox.dropped_samples);
        let regions = self.tree.snapshot(self.agents().map(|agent| (&*agent.mapping, &agent.region_ids)));
        self.outbox.push(Event::Progress(Box::new(Progress {
            wall_ns: self.clock.now_ns(),
            recorder_cpu_ns: clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
                .zip(self.earlier_cpu_ns)
                .map(|(now, then)| now - then),
            attached_cpu_s: if let Source::Attached(attached) = &self.source {
                attached.cpu_s()
            } else {
                None
            },
            tally,
            regions,
            timeline: self.timeline.moments(),
            peaks: self.memory.peaks,
            is_last,
        })));
        if is_last { self.outbox.close() } else { self.outbox.flush() }
    }
}
