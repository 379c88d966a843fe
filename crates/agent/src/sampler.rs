//! Takes one sample, inside the signal handler and on a workspace. It waits for nothing, and uses neither libc,
//! nor Python, nor thread-locals. Unwinding and naming are left to the tare process.

use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::{Record, SampleHead};
use tare_wire::shared::{Shortfall, View};

use crate::threads::{self, Thread};
use crate::workspace::Workspace;
use crate::{arch, connection, modules, python, regions, sys, timer};

/// Heavy NumPy code needs up to 32 KiB.
const STACK_COPY_BYTES: u64 = 64 << 10;
/// For a stack whose bounds are unknown, of which the copy may mostly be other memory.
const FOREIGN_STACK_COPY_BYTES: u64 = 32 << 10;
/// A thread runs at least this many times as long as its samples usually take, between two of them.
const REST_FACTOR: u64 = 64;
const LONGEST_REST_NS: u64 = 100_000_000;
/// Only thousands of frames take this long, and the rests must then grow at once.
const COSTLY_NS: u64 = 400_000;
/// A thread may skip one tick for this many samples that it has had, so that little is left unsampled when it ends.
const SAMPLES_PER_SKIP: u32 = 128;
/// Python frames that make no sense are passing, unless they do so this often in a row.
const PYTHON_RETRIES: u32 = 4;

/// A nudged sample stands for its polls, and is paid from a reserve of unsampled time. The time since the last sample
/// would be short after each sleep, and so slight the code that comes first.
const POLLS_IN_RESERVE: u64 = 7;
/// With this much unsampled, the nudges have stopped.
const MOST_OWED_NS: u64 = 250_000_000;

/// `timer_value` is missing for tare's nudge, and for a tick from elsewhere, with which `scripts/soak` speeds sampling up.
pub fn on_tick(workspace: &mut Workspace, timer_value: Option<usize>, context: &mut libc::ucontext_t) {
    let Some(view) = connection::view() else { return };
    let (header, tid) = (&view.shared.header, workspace.peek.tid());
    let thread = timer_value.map_or_else(|| threads::find(tid), threads::at);
    let Some(thread) = thread.filter(|thread| thread.tid() == tid && thread.timer.is_running()) else {
        return;
    };
    if header.stopped.load(Relaxed) != 0 {
        return thread.stop_timer();
    }
    if context.uc_stack.ss_flags & libc::SS_DISABLE != 0 || context.uc_stack.ss_size == 0 {
        // The kernel installs it on the way back.
        let Some(stack) = thread.signal_stack.get() else {
            header.note(Shortfall::Threads);
            return thread.stop_timer();
        };
        context.uc_stack = stack;
    }
    thread.signal_stack.guard();
    header.signals.fetch_add(1, Relaxed);
    let (sampling, start) = (&thread.sampling, sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID));
    let (owed_ns, slot) = (start.saturating_sub(sampling.last_cpu_ns.load(Relaxed)), thread.slot(view));
    let polls = if timer_value.is_none() { u64::from(slot.unanswered_polls.swap(0, Relaxed)) } else { 0 };
    // A thread that is not in step with the tick may get nudges too, which are then only more ticks.
    let is_nudged = slot.is_nudged.load(Relaxed) != 0;
    let is_rested = start >= sampling.rest_until_ns.load(Relaxed);
    let is_due = match timer_value {
        Some(_) => is_rested && (!is_nudged || owed_ns > MOST_OWED_NS),
        None if polls > 0 => is_rested,
        // Ticks from elsewhere can come faster than they are handled, and the thread must still get on.
        None => owed_ns >= u64::from(sampling.usual_cost_ns.load(Relaxed)),
    };
    if !is_due {
        return;
    }
    let cpu_ns = if polls > 0 && is_nudged { owed_ns / (polls + POLLS_IN_RESERVE) * polls } else { owed_ns };
    let is_put_off = header.is_measuring() && take_sample(view, workspace, thread, cpu_ns, context).is_none();
    threads::adopt_orphans(view);
    let skipped = header.skipped_ticks.load(Relaxed).min(sampling.samples.load(Relaxed) / SAMPLES_PER_SKIP);
    if sampling.skipped_ticks.swap(skipped, Relaxed) != skipped {
        let interval_ns = timer::INTERVAL_NS + u64::from(skipped) * timer::USUAL_TICK_NS;
        thread.timer.set(interval_ns, interval_ns);
    }

    let end = sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID);
    let cost = end.saturating_sub(start);
    header.handler_ns.fetch_add(cost, Relaxed);
    // The handler's own time is in no sample. That of a sample which was put off goes to the next one.
    sampling.last_cpu_ns.store(end.saturating_sub(owed_ns - if is_put_off { 0 } else { cpu_ns }), Relaxed);
    // By the usual cost and not this sample's: a rest that followed a costly stack would bill its time to the next.
    let kept = if cost > COSTLY_NS { 3 } else { 31 };
    let usual = (u64::from(sampling.usual_cost_ns.load(Relaxed)) * kept
        + cost.min(LONGEST_REST_NS / REST_FACTOR))
        / (kept + 1);
    sampling.usual_cost_ns.store(usual as u32, Relaxed);
    if usual * REST_FACTOR > timer::INTERVAL_NS {
        sampling.rest_until_ns.store(end + (usual * REST_FACTOR).min(LONGEST_REST_NS), Relaxed);
    }
}

/// `None` if the thread was caught between two Python frames.
fn take_sample(
    view: &View,
    workspace: &mut Workspace,
    thread: &Thread,
    cpu_ns: u64,
    context: &libc::ucontext_t,
) -> Option<()> {
    workspace.peek.fetch_again();
    // A binary without the usual `_init` has not announced itself.
    modules::announce_new(workspace);
    let (sampling, registers) = (&thread.sampling, arch::registers(context));
    let start = registers.sp & !7;
    let depth = thread.stack().depth(start);
    // Each call from C into Python leaves a link there, and fetching hundreds one by one would take a millisecond.
    workspace.peek.own_stack = start..start + depth.unwrap_or(0);
    let python_unreadable = walk_python(view, workspace, thread).is_none();
    if !python_unreadable {
        sampling.python_failures.store(0, Relaxed);
    } else if sampling.python_failures.fetch_add(1, Relaxed) < PYTHON_RETRIES {
        return None;
    } else {
        workspace.frames.clear();
        workspace.notes.clear();
    }

    let Workspace { peek, frames, notes, buffer } = workspace;
    let state = thread.slot(view).python_state.load(Relaxed);
    let head = SampleHead {
        tid: thread.tid(),
        region: regions::open_region(&view.shared.regions, thread.tid(), peek),
        time_ns: sys::clock_ns(libc::CLOCK_MONOTONIC),
        cpu_ns,
        registers,
        stack_bytes: depth.unwrap_or(0),
        #[cfg(feature = "counting")]
        fill_row: crate::counting::fill_row(
            thread.tid(),
            &sampling.faults,
            arch::pointer_registers(context),
            buffer,
        ),
        #[cfg(not(feature = "counting"))]
        fill_row: None,
        is_first: sampling.samples.fetch_add(1, Relaxed) == 0,
        python_unreadable,
        lacks_gil: state != 0 && python::interpreter().is_some_and(|python| !python.holds_gil(peek, state)),
        is_collecting: state != 0
            && python::interpreter().is_some_and(|python| python.is_collecting(peek, state)),
        ticked_ns: timer::TICKED_CLOCKS.map(sys::clock_ns),
    };
    let words = depth.map_or(FOREIGN_STACK_COPY_BYTES, |depth| depth.min(STACK_COPY_BYTES)) as usize / 8;
    let stack = peek.copy_stack(start, depth.is_some(), &mut buffer.0[..words]);
    if !connection::write(&Record::Sample { head, frames: frames.take(), stack, notes: notes.bytes() }) {
        view.shared.header.lost_samples.fetch_add(1, Relaxed);
    }
    Some(())
}

/// `None` if the frames make no sense.
fn walk_python(view: &View, workspace: &mut Workspace, thread: &Thread) -> Option<()> {
    let Some(python) = python::interpreter() else { return Some(()) };
    let state = python::thread_state(python, &mut workspace.peek, &thread.sampling);
    thread.slot(view).python_state.store(state.unwrap_or(0), Relaxed);
    state.map_or(Some(()), |state| python::walk(view, workspace, state))
}
