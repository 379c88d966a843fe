//! Samples one thread.
//!
//! Python frames are read at the reader's random moments, and count only if the thread had a core just then. At the same
//! moment the kernel is asked for a snapshot of its native stack. A thread without Python frames is left to [`Periodic`].

use std::time::{Duration, Instant};

use procfs::process::{MMPermissions, MMapPath};
use tare_sys::Snapshot;
use tare_sys::perf::StackSampler;
use tare_sys::proc::is_gone;
use tare_sys::ptrace::Stop;
use tare_sys::sched::{Mark, Placement, Watch};

use super::Context;
use super::frames::{FrameCopy, FrameReader, PythonStack};
use super::periodic::Periodic;
use crate::event::{Capture, ImageEvent, Native, Place, Sample};
use crate::source::known_code::Walked;

/// A thread that so many polls in a row saw run, and none caught on a core, is taken where it is.
const OVERDUE_POLLS: u32 = 128;
/// A thread on another core has its snapshot within this, unless it is in the kernel or has begun to wait.
const SPIN: Duration = Duration::from_micros(60);
/// A timer that the kernel does not let sample it slows a system call, so it is tried only at one poll in this many.
const POLLS_IN_KERNEL: u8 = 4;
/// Rings take locked memory, so a thread that has not run for this long gives its own up.
const IDLE_NS: u64 = 2_000_000_000;
/// An instruction that so many reads in a row found is a long call, whatever the snapshot holds.
const LONG_CALL_READS: u32 = 8;
/// Python frames that make no sense are passing, unless they do so this often in a row.
const PYTHON_RETRIES: u32 = 4;
/// A thread without Python frames is searched for them at each of its first polls, and then at one in this many.
const YOUNG_POLLS: u32 = 128;
const SEARCH_POLLS: u32 = 8;
const STOP_STACK_WORDS: usize = 8 << 10;

#[derive(Default)]
enum Timer {
    #[default]
    Closed,
    OnDemand(StackSampler),
    Periodic(Periodic),
    Forbidden,
}

/// A sample whose native stack has been asked for.
struct Pending {
    python: Option<PythonStack>,
    ran_ns: u64,
    time_ns: u64,
}

#[derive(Default)]
pub struct ThreadSampler {
    tid: u32,
    /// What Python calls it.
    inner_id: u32,
    /// Its CPU time that samples stand for, or that came before the recording. Missing for a new thread, until its first.
    billed_ns: Option<u64>,
    frames: FrameReader,
    watch: Option<Watch>,
    timer: Timer,
    pending: Option<Pending>,
    /// Zero if it is unknown, and missing until it has been sought.
    stack_top: Option<u64>,
    /// Whether its last sample has all the frames that can be had.
    pub is_known: bool,
    /// When that sample was taken, if it had the GIL then.
    pub had_gil_ns: Option<u64>,
    /// The last poll found it ready to run without a core.
    pub is_queued: bool,
    last: Walked,
    /// Its CPU time at the last poll.
    ran_ns: u64,
    ran_at_ns: u64,
    polls: u32,
    polls_to_skip: u8,
    /// The polls since its last sample at which it had run.
    missed: u32,
    python_failures: u32,
    /// The instruction of the last read, and how many in a row had it.
    streak: (u64, u32),
}

impl ThreadSampler {
    pub fn new(tid: u32, inner_id: u32, ran_ns: Option<u64>) -> Self {
        Self { tid, inner_id, billed_ns: ran_ns, ..Self::default() }
    }

    pub fn python_state(&self) -> u64 {
        self.frames.state
    }

    pub fn stack_top(&self) -> u64 {
        self.stack_top.unwrap_or(0)
    }

    pub fn is_periodic(&self) -> bool {
        matches!(self.timer, Timer::Periodic(_))
    }

    /// For each poll. `mark` is the scheduler's count, where the kernel keeps one.
    pub fn poll(&mut self, is_running: bool, mark: Option<Mark>, since_ns: u64, context: &mut Context) {
        let ran_ns = mark.map(|[ran_ns, ..]| ran_ns);
        self.drain(ran_ns, context);
        self.is_queued = false;
        let guess_ns = if is_running { context.now_ns.saturating_sub(since_ns) } else { 0 };
        let earlier_ns = self.ran_ns;
        self.ran_ns = ran_ns.unwrap_or(earlier_ns + guess_ns);
        if !is_running {
            self.is_known = false;
            if context.now_ns > self.ran_at_ns + IDLE_NS && self.pending.is_none() {
                (self.timer, self.watch) = (Timer::Closed, None);
            }
            return;
        }
        (self.ran_at_ns, self.polls) = (context.now_ns, self.polls.wrapping_add(1));
        let is_periodic = self.is_periodic();
        if self.pending.is_some()
            || context.sampling.is_for_dump && self.is_known
            || is_periodic && self.polls > YOUNG_POLLS && !self.polls.is_multiple_of(SEARCH_POLLS)
        {
            return;
        }
        if is_periodic {
            if self.copy(context).is_none() {
                return;
            }
            self.timer = Timer::Closed;
        }
        self.missed += u32::from(self.ran_ns > earlier_ns);
        let is_due = context.sampling.is_for_dump || self.missed >= OVERDUE_POLLS;
        // The first sample of a native thread only starts its timer.
        let may_be_native = self.frames.state == 0 && !matches!(self.timer, Timer::Forbidden);
        let watch = self.watch.get_or_insert_with(|| Watch::open(context.pid, self.tid));
        // Before the copy, during which a thread that talks to a database may leave its core and come back.
        let placement = mark.and_then(|mark| watch.placement_since(mark, &mut context.sampling.sleeper));
        let is_queued = placement == Some(Placement::Queued);
        self.is_queued = is_queued;
        context.sampling.queued_threads += usize::from(is_queued);
        if is_queued && !is_due && !may_be_native {
            return;
        }
        let copy = self.copy(context);
        if is_due || may_be_native && copy.is_none() || !is_queued {
            self.missed = 0;
            self.sample(copy, placement.is_none_or(|it| it == Placement::OnCore), context);
        }
    }

    fn copy(&mut self, context: &Context) -> Option<FrameCopy> {
        self.frames.copy(context.python?, self.tid, self.inner_id)
    }

    fn open(&mut self) {
        self.timer = match StackSampler::on_demand(self.tid) {
            Ok(sampler) => Timer::OnDemand(sampler),
            Err(error) if is_gone(&error) => Timer::Closed,
            Err(_) => Timer::Forbidden,
        };
    }

    fn sample(&mut self, mut copy: Option<FrameCopy>, is_on_core: bool, context: &mut Context) {
        let ran_ns = self.ran_ns;
        let is_skipped = self.polls_to_skip > 0 && !context.sampling.is_for_dump;
        self.polls_to_skip = self.polls_to_skip.saturating_sub(1);
        if matches!(self.timer, Timer::Closed) && !is_skipped {
            self.open();
        }
        let (mut is_awaited, mut stop) = (false, None);
        match (&self.timer, &mut context.sampling.stops) {
            (Timer::OnDemand(sampler), _) => {
                // In a long call the frames hold still anyway, and the snapshot can be fetched at the next poll.
                let is_spun_for =
                    is_on_core && !(sampler.has_kernel_time && self.streak.1 >= LONG_CALL_READS);
                let start = Instant::now();
                sampler.arm();
                let end = Instant::now() + SPIN;
                // The thread holds still in the timer's interrupt, so the copy that spans the snapshot is the best.
                let (python, mut later) = (context.python.filter(|_| copy.is_some()), None);
                while is_spun_for && !sampler.has_snapshot() && Instant::now() < end {
                    later = python.map(|python| self.frames.copy(python, self.tid, self.inner_id));
                }
                if is_spun_for && sampler.has_snapshot() {
                    context.sampling.snapshot_ns = start.elapsed().min(SPIN).as_nanos() as u64;
                    // A reader that lost its core meanwhile has it back at a moment that is not random.
                    copy = later.filter(|_| Instant::now() < end + SPIN).unwrap_or(copy);
                } else if !is_on_core || sampler.has_kernel_time {
                    context.sampling.must_collect_soon |= !sampler.has_kernel_time;
                    is_awaited = true;
                } else {
                    self.give_up_on_kernel();
                }
            }
            (Timer::Forbidden, Some(stops)) => {
                is_awaited = stops.request(self.tid, context.image);
                if is_awaited && is_on_core {
                    stop = stops.soon(self.tid);
                }
                context.outside.refusals +=
                    u64::from(!is_awaited && !is_gone(&std::io::Error::last_os_error()));
            }
            _ => {}
        }
        if let Some(stop) = stop {
            self.pending = Some(Pending { python: None, ran_ns, time_ns: context.now_ns });
            return self.take_stop(stop, context);
        }
        let has_frames = copy.is_some();
        let python = copy.and_then(|copy| self.frames.read(copy, (self.tid, self.inner_id), context));
        self.python_failures = if has_frames && python.is_none() { self.python_failures + 1 } else { 0 };
        self.pending = Some(Pending { python, ran_ns, time_ns: context.now_ns });
        if !is_awaited {
            self.collect_now(context);
        }
    }

    /// A timer that has not gone off cannot be armed afresh.
    fn give_up_on_kernel(&mut self) {
        if let Timer::OnDemand(sampler) = std::mem::take(&mut self.timer) {
            self.polls_to_skip = if sampler.has_kernel_time { 0 } else { POLLS_IN_KERNEL - 1 };
        }
    }

    /// Sends the sample that waits for the kernel's snapshot, with it or without.
    pub fn collect(&mut self, context: &mut Context) {
        if matches!(self.timer, Timer::OnDemand(_)) {
            self.collect_now(context);
        }
    }

    fn collect_now(&mut self, context: &mut Context) {
        let Some(pending) = self.pending.take() else { return };
        let snapshot = if let Timer::OnDemand(sampler) = &mut self.timer {
            sampler.take(self.stack_top.unwrap_or(0)).pop()
        } else {
            None
        };
        match snapshot {
            Some(_) => context.outside.interrupted_ns += context.sampling.snapshot_ns,
            None if matches!(self.timer, Timer::OnDemand(_)) => self.give_up_on_kernel(),
            None => {}
        }
        let is_native = self.frames.state == 0 && !matches!(self.timer, Timer::Forbidden);
        self.send(pending, snapshot, context);
        if is_native && !context.sampling.is_for_dump {
            self.timer = Periodic::open(self.tid).map_or(Timer::Closed, Timer::Periodic);
        }
    }

    /// The thread goes on as soon as all that would change has been copied.
    pub fn take_stop(&mut self, stop: Stop, context: &mut Context) {
        let Some(mut pending) = self.pending.take() else { return };
        if stop.is_restarting() && !context.sampling.is_for_dump {
            drop(stop);
            return self.send(pending, None, context);
        }
        let start = Instant::now();
        let (snapshot, copy) = (stop.snapshot(STOP_STACK_WORDS), self.copy(context));
        drop(stop);
        context.outside.interrupted_ns += start.elapsed().as_nanos() as u64;
        pending.python = copy.and_then(|copy| self.frames.read(copy, (self.tid, self.inner_id), context));
        self.send(pending, Some(snapshot), context);
    }

    /// Sends all that is left, once the thread or the recording has ended.
    pub fn close(&mut self, context: &mut Context) {
        self.drain(None, context);
        self.collect_now(context);
        // On a crowded machine its last sample can be tens of milliseconds back, and is the nearest there is.
        let cpu_ns = self.ran_ns.saturating_sub(self.billed_ns.unwrap_or(0));
        if cpu_ns > 0 && !self.last.frames.is_empty() && !context.sampling.is_for_dump {
            let Walked { frames, notes } = std::mem::take(&mut self.last);
            let place = Place { frames, notes, ..Place::default() };
            let lacks_gil = self.had_gil_ns.is_none();
            let capture = Capture { place, lacks_gil, native: Native::Unseen, ..Capture::default() };
            self.bill(capture, self.ran_at_ns, cpu_ns, context);
        }
    }

    fn drain(&mut self, ran_ns: Option<u64>, context: &mut Context) {
        let Timer::Periodic(periodic) = &mut self.timer else { return };
        let unbilled_ns = ran_ns.map(|ran_ns| ran_ns.wrapping_sub(self.billed_ns.unwrap_or(0)) as i64);
        let samples: Vec<_> = periodic.take(unbilled_ns, self.stack_top.unwrap_or(0)).collect();
        let mut time_ns = context.now_ns.saturating_sub(samples.iter().map(|sample| sample.1).sum());
        for (snapshot, cpu_ns) in samples {
            time_ns += cpu_ns;
            let mut capture = Capture { native: Native::InKernel, ..Capture::default() };
            match snapshot {
                Some(snapshot) => {
                    context.outside.interrupted_ns += context.sampling.snapshot_ns;
                    self.add_native(&mut capture, snapshot, None, context.pid);
                }
                None => context.outside.kernel_samples += 1,
            }
            self.ran_at_ns = context.now_ns;
            self.bill(capture, time_ns, cpu_ns, context);
        }
    }

    fn send(&mut self, pending: Pending, snapshot: Option<Snapshot>, context: &mut Context) {
        let Pending { python, ran_ns, time_ns } = pending;
        let is_forbidden = matches!(self.timer, Timer::Forbidden) && context.sampling.stops.is_none();
        let cpu_ns = ran_ns.saturating_sub(self.billed_ns.unwrap_or(0));
        let mut capture = Capture { native: Native::Unseen, ..Capture::default() };
        let (was_stopped, mut instruction) = (matches!(self.timer, Timer::Forbidden), None);
        match python {
            Some(python) => {
                let (last, reads) = self.streak;
                self.streak = (python.instruction, if last == python.instruction { reads + 1 } else { 1 });
                instruction =
                    Some(python.instruction).filter(|_| !was_stopped && self.streak.1 < LONG_CALL_READS);
                Walked { frames: capture.place.frames, notes: capture.place.notes } = python.walked;
                (capture.lacks_gil, capture.is_collecting) = (python.lacks_gil, python.is_collecting);
            }
            // Its time goes to the next sample.
            None if (1..=PYTHON_RETRIES).contains(&self.python_failures) => return,
            None if snapshot.is_none() && !is_forbidden => return,
            None => capture.python_unreadable = self.python_failures > 0,
        }
        self.had_gil_ns = (!capture.lacks_gil && !capture.place.frames.is_empty()).then_some(time_ns);
        self.last = Walked { frames: capture.place.frames.clone(), notes: capture.place.notes.clone() };
        self.is_known = snapshot.is_some() || is_forbidden;
        context.outside.forbidden_samples += u64::from(is_forbidden);
        snapshot
            .into_iter()
            .for_each(|snapshot| self.add_native(&mut capture, snapshot, instruction, context.pid));
        self.bill(capture, time_ns, cpu_ns, context);
    }

    /// `instruction` is that of Python frames which may be of another moment.
    fn add_native(&mut self, capture: &mut Capture, snapshot: Snapshot, instruction: Option<u64>, pid: u32) {
        let Snapshot { registers, callee_saved, mut stack } = snapshot;
        // A short thread is not worth a reading of all mappings.
        if self.stack_top.is_none() && self.billed_ns.is_some() {
            self.stack_top = Some(stack_top(pid, registers.sp).unwrap_or(0));
        }
        let depth = self.stack_top().checked_sub(registers.sp).filter(|&depth| depth < 1 << 30);
        stack.truncate(depth.map_or(usize::MAX, |bytes| bytes as usize / 8));
        capture.native =
            instruction.map_or(Native::Copied, |instruction| Native::Nearby { instruction, callee_saved });
        capture.place.registers = registers;
        (capture.place.stack, capture.place.stack_bytes) = (stack, depth.unwrap_or(0));
    }

    fn bill(&mut self, capture: Capture, time_ns: u64, cpu_ns: u64, context: &mut Context) {
        let is_first = self.billed_ns.replace(self.billed_ns.unwrap_or(0) + cpu_ns).is_none();
        let sample = Sample::running(self.tid, time_ns, cpu_ns, Capture { is_first, ..capture });
        (context.send)(ImageEvent::Sample(sample));
    }
}

/// Nothing for a stack that is part of some larger memory, as a goroutine's is.
fn stack_top(pid: u32, address: u64) -> Option<u64> {
    let maps = tare_symbols::native::maps(pid);
    let at = maps.iter().position(|map| (map.address.0..map.address.1).contains(&address))?;
    let (below, map) = (&maps[at.checked_sub(1)?], &maps[at]);
    let is_guard = below.address.1 == map.address.0
        && below.address.1 - below.address.0 <= 1 << 20
        && !below.perms.contains(MMPermissions::READ);
    (map.pathname == MMapPath::Stack || is_guard).then_some(map.address.1)
}
