//! Takes one sample of an attached thread. While the thread is stopped, only what would change is read.

use std::sync::atomic::Ordering::Relaxed;

use procfs::process::{MMPermissions, MMapPath};
use tare_wire::record::Registers;

use super::perf::Perf;
use super::stops::Stop;
use super::transfers;
use crate::event::{ImageEvent, Place, Sample};
use crate::reader::Outbox;
use crate::reader::remote::{Footprint, Live, Still};
use crate::reader::target::Target;
use crate::reader::waits::{STACK_COPY_BYTES, Sighting};

/// For so long after it was seen in a transfer that a stop would cut short, a thread is spared.
const SPARED_NS: u64 = 10_000_000_000;
/// A thread that may make such transfers is watched for this long before its first stop.
const SUSPECT_NS: u64 = 1_000_000_000;
/// Python frames that make no sense are passing, unless they do so this often in a row.
const PYTHON_RETRIES: u32 = 4;
/// A thread returns from these after it has been woken.
const WAITS: [i64; 14] = {
    use libc::*;
    [
        SYS_futex,
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_poll,
        SYS_ppoll,
        SYS_select,
        SYS_pselect6,
        SYS_nanosleep,
        SYS_clock_nanosleep,
        SYS_wait4,
        SYS_waitid,
        SYS_accept4,
        SYS_rt_sigtimedwait,
    ]
};

#[derive(Default)]
pub struct Sampled {
    pub slot: usize,
    /// Its CPU time at its last sample. Missing for a new thread, until its first.
    ran_ns: Option<u64>,
    spared_until_ns: u64,
    has_been_judged: bool,
    python_failures: u32,
    footprint: Footprint,
    has_sought_stack: bool,
    /// While it is spared. Its inside is missing if the kernel refused.
    perf: Option<Option<Perf>>,
}

/// What a look asks of a running thread.
#[derive(Clone, Copy)]
pub struct Request {
    pub image: u32,
    /// When the reader woke for it, and how long after the look before.
    pub woke_ns: u64,
    pub interval_ns: u64,
    pub counters: Option<[u64; 3]>,
    /// A dump wants the stack whatever the thread was doing.
    pub is_for_dump: bool,
}

impl Sampled {
    pub fn new(slot: usize, ran_ns: Option<u64>) -> Self {
        Self { slot, ran_ns, ..Self::default() }
    }

    pub fn see(&mut self, pid: u32, sighting: &Sighting, now_ns: u64) {
        if now_ns + SPARED_NS / 2 > self.spared_until_ns
            && let Some(call) = sighting.call
            && call.number.is_some_and(|number| transfers::can_be_cut(pid, number, call.arguments))
        {
            self.spared_until_ns = now_ns + SPARED_NS;
        }
    }
}

impl Target {
    fn sampled(&mut self, tid: u32) -> Option<&mut Sampled> {
        self.attached.as_mut()?.threads.get_mut(&tid)
    }

    /// The state in which a thread runs Python code, or zero.
    pub(super) fn python_state(&mut self, tid: u32) -> u64 {
        let Some((python, slot)) = self.waits.python.zip(self.sampled(tid).map(|thread| thread.slot)) else {
            return 0;
        };
        let (known, inner_id) =
            (&self.mapping.view().shared.threads[slot].python_state, self.waits.inner_id(tid));
        let memory = &mut Live(tid);
        if !python.is_current_state(memory, known.load(Relaxed), inner_id) {
            known.store(python.find_state(&mut Still::new(tid), inner_id).unwrap_or(0), Relaxed);
        }
        known.load(Relaxed)
    }

    /// A thread that has the GIL is in no transfer, since Python lets go of it for those.
    pub(super) fn may_stop(&mut self, tid: u32, now_ns: u64) -> bool {
        let (pid, state) = (self.pid, self.python_state(tid));
        if self.attached.as_mut().is_some_and(|process| process.traces_itself(pid, now_ns)) {
            return false;
        }
        if let Some(thread) = self.sampled(tid)
            && !std::mem::replace(&mut thread.has_been_judged, true)
            && transfers::writes_much(pid, tid)
        {
            thread.spared_until_ns = thread.spared_until_ns.max(now_ns + SUSPECT_NS);
        }
        self.sampled(tid).is_some_and(|thread| now_ns >= thread.spared_until_ns)
            || self.waits.python.is_some_and(|python| python.is_attached(&mut Live(tid), state))
    }

    pub(super) fn sample_stopped(
        &mut self,
        mut stop: Stop,
        request: Request,
        outbox: &mut Outbox,
    ) -> Option<()> {
        let (pid, tid, now_ns) = (self.pid, stop.tid, self.clock.now_ns());
        if let Some(call) =
            stop.call().filter(|&call| transfers::is_short(call, stop.arguments(), stop.result()))
        {
            let only_fills = transfers::only_fills(pid, call, stop.arguments());
            if only_fills || transfers::can_be_cut(pid, call, stop.arguments()) {
                only_fills.then(|| stop.repeat_call());
                self.outside.cut_calls += u64::from(!only_fills);
                self.sampled(tid)?.spared_until_ns = now_ns + SPARED_NS;
            }
        }
        let counters = self.waits.watch(tid)?.counters();
        let is_biased = was_off_core(&stop, &request, counters, now_ns)
            && !is_overdue(&stop, &request, counters, self.sampled(tid)?);
        if !request.is_for_dump && (stop.is_restarting() || is_biased) {
            return None;
        }
        let registers = Registers { ip: stop.registers.rip, sp: stop.registers.rsp, bp: stop.registers.rbp };
        let (shared, thread) = (self.mapping.view().shared, self.attached.as_mut()?.threads.get_mut(&tid)?);
        let slot = &shared.threads[thread.slot];
        let depth = slot.stack_top.load(Relaxed).checked_sub(registers.sp).filter(|&depth| depth < 1 << 30);
        let bytes = depth.unwrap_or(STACK_COPY_BYTES / 2).clamp(8, STACK_COPY_BYTES);
        let stack = Live(tid).words(registers.sp & !7, bytes as usize / 8);
        let python =
            self.waits.python.map(|python| (python, slot.python_state.load(Relaxed))).filter(|it| it.1 != 0);
        let mut memory = Still::like(&thread.footprint, tid);
        let lacks_gil = python.is_some_and(|(python, state)| {
            python.touch_frames(&mut memory, state);
            !python.holds_gil(&mut memory, state)
        });
        drop(stop);
        self.outside.stopped_ns += self.clock.now_ns() - now_ns;

        (thread.footprint, thread.perf) = (memory.footprint(), None);
        if !std::mem::replace(&mut thread.has_sought_stack, true) && thread.ran_ns.is_some() {
            slot.stack_top.store(stack_top(pid, registers.sp).unwrap_or(0), Relaxed);
        }
        let place = Place { registers, stack, stack_bytes: depth.unwrap_or(0), frames: Vec::new() };
        self.send_sample(
            Sample { tid, place, lacks_gil, ..Sample::default() },
            memory,
            request,
            counters,
            outbox,
        )
    }

    /// Without the GIL a thread's Python frames hold still. One that has none gets its native frames from the kernel.
    pub(super) fn sample_running(&mut self, tid: u32, request: Request, outbox: &mut Outbox) -> Option<()> {
        let state = self.python_state(tid);
        let thread = self.sampled(tid)?;
        if state == 0
            && let Some(perf) = thread.perf.get_or_insert_with(|| Perf::open(tid))
        {
            let places = if request.is_for_dump { perf.take_soon() } else { perf.take() };
            let (earlier_ns, ran_ns) = (thread.ran_ns.unwrap_or(0), request.counters?[0]);
            let parts = places.len() as u64;
            for (part, place) in (1..).zip(places) {
                let counters = Some([earlier_ns + ran_ns.saturating_sub(earlier_ns) * part / parts, 0, 0]);
                self.send_sample(
                    Sample { tid, place, ..Sample::default() },
                    Still::new(tid),
                    request,
                    counters,
                    outbox,
                );
            }
            return Some(());
        }
        self.outside.spared_samples += 1;
        let lacks_gil = self.waits.python.is_none_or(|python| !python.holds_gil(&mut Live(tid), state));
        let sample = Sample { tid, lacks_gil, ..Sample::default() };
        self.send_sample(sample, Still::new(tid), request, request.counters, outbox)
    }

    fn send_sample(
        &mut self,
        mut sample: Sample,
        mut memory: Still,
        request: Request,
        counters: Option<[u64; 3]>,
        outbox: &mut Outbox,
    ) -> Option<()> {
        let (python, thread) = (self.waits.python, self.attached.as_mut()?.threads.get_mut(&sample.tid)?);
        let state = self.mapping.view().shared.threads[thread.slot].python_state.load(Relaxed);
        let mut send = |event| {
            outbox.is_urgent |= self.novelty.is_new(&event);
            self.naming.pass_on(python, event, |event| outbox.send(self.image, event));
        };
        if let Some(python) = python.filter(|_| state != 0) {
            let frames = self.waits.code.walk(python, &mut memory, state, &mut send);
            thread.python_failures = if frames.is_some() { 0 } else { thread.python_failures + 1 };
            (frames.is_some() || request.is_for_dump || thread.python_failures > PYTHON_RETRIES)
                .then_some(())?;
            sample.python_unreadable = frames.is_none();
            sample.place.frames = frames.unwrap_or_default();
        }
        let earlier_ns = thread.ran_ns.unwrap_or(0);
        let ran_ns = counters.map_or(earlier_ns + request.interval_ns, |counters| counters[0]);
        (sample.is_first, sample.cpu_ns) = (thread.ran_ns.is_none(), ran_ns.saturating_sub(earlier_ns));
        (thread.ran_ns, sample.time_ns) = (Some(ran_ns), self.clock.now_ns());
        send(ImageEvent::Sample(Box::new(sample)));
        Some(())
    }
}

/// A thread that was only ready at the look's random moment would be caught where it wakes, and not where it works.
fn was_off_core(stop: &Stop, request: &Request, counters: Option<[u64; 3]>, now_ns: u64) -> bool {
    let Some(([_, queued_ns, spells], [_, earlier_ns, earlier_spells])) = counters.zip(request.counters)
    else {
        return false;
    };
    queued_ns.saturating_sub(earlier_ns) > now_ns - request.woke_ns
        || spells > earlier_spells && stop.call().is_some_and(|call| WAITS.contains(&call))
}

/// On a crowded machine a thread can be off its core at look after look. One that is in no system call was preempted
/// at its work, which is a better place for its time than a much later sample, or none.
fn is_overdue(stop: &Stop, request: &Request, counters: Option<[u64; 3]>, thread: &Sampled) -> bool {
    let due_ns = thread.ran_ns.unwrap_or(0) + request.interval_ns;
    stop.call().is_none() && counters.is_some_and(|[ran_ns, ..]| ran_ns > due_ns)
}

/// Nothing for a stack that is part of some larger memory, as a goroutine's is.
fn stack_top(pid: u32, address: u64) -> Option<u64> {
    let maps = crate::native::maps(pid);
    let at = maps.iter().position(|map| (map.address.0..map.address.1).contains(&address))?;
    let (below, map) = (&maps[at.checked_sub(1)?], &maps[at]);
    let is_guard = below.address.1 == map.address.0
        && below.address.1 - below.address.0 <= 1 << 20
        && !below.perms.contains(MMPermissions::READ);
    (map.pathname == MMapPath::Stack || is_guard).then_some(map.address.1)
}
