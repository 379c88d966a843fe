//! Gives each thread a slot and a timer on its own CPU clock.
//!
//! Such a timer fires only while its thread runs, so it never cuts a sleep short.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use tare_wire::shared::{Shortfall, ThreadSlot, View};

use crate::arch::syscall;
use crate::local::{StackBounds, local};
use crate::{connection, regions, signal, sys};

/// Timers fire on the kernel's tick. This is just under the usual tick of 4 ms, and caps the rate on others.
pub const INTERVAL_NS: i64 = 3_500_000;

static EXIT_KEY: spin::Once<libc::pthread_key_t> = spin::Once::new();

pub fn watch_exits() {
    let mut key = 0;
    // SAFETY: `key` is writable, and the destructor stays loaded for good.
    if unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0 {
        EXIT_KEY.call_once(|| key);
    }
}

/// Has this thread's slot and lane freed when it ends.
pub fn clean_up_at_exit() {
    if let Some(&key) = EXIT_KEY.get() {
        // SAFETY: the key is live, and its value is never read.
        unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) };
    }
}

unsafe extern "C" fn on_exit(_: *mut c_void) {
    if let Some(view) = connection::view().filter(|_| connection::is_owner()) {
        if let Some(slot) = slot_of(view, sys::tid()) {
            remove_timer(slot);
            let tail_ns =
                sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).saturating_sub(slot.last_cpu_ns.load(Relaxed));
            view.shared.header.thread_tails_ns.fetch_add(tail_ns, Relaxed);
            remove(slot);
        }
        regions::release_lane(&view.shared.regions);
    }
    #[cfg(feature = "counting")]
    crate::counting::end_thread();
}

pub fn learn_main_stack() {
    // The kernel keeps at least this much below the stack free of other mappings.
    const GAP: u64 = 64 << 20;
    unsafe extern "C" {
        static __libc_stack_end: u64;
    }
    if sys::tid() == sys::pid() {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable, and the loader sets the static before any library runs.
        let top = unsafe {
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            __libc_stack_end
        };
        local().stack.set(StackBounds { top, size: limit.rlim_cur.min(GAP) });
    }
}

pub fn add_current(view: &View) {
    let tid = sys::tid();
    // The thread may have been adopted already, or a vanished one may have had its id.
    if let Some(stale) = slot_of(view, tid) {
        remove(stale);
    }
    add(view, tid, local().stack.get().top);
    clean_up_at_exit();
}

/// Adds every thread that is already running.
pub fn add_existing(view: &View) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let Some(folder) = sys::open(c"/proc/self/task") else { return };
    let mut buffer = [0u8; 2048];
    // SAFETY: the buffer is writable for its length.
    let read = |buffer: &mut [u8]| unsafe {
        syscall(libc::SYS_getdents64, [folder.0, buffer.as_mut_ptr() as usize, buffer.len()])
    };
    while let filled @ 1.. = read(&mut buffer) {
        let mut entries = buffer.get(..filled as usize).unwrap_or_default();
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let Some(entry) = entries.split_off(..usize::from(u16::from_ne_bytes([low, high]))) else {
                return;
            };
            let digits = entry.iter().skip(NAME_AT).take_while(|byte| byte.is_ascii_digit());
            adopt(view, digits.fold(0, |tid, digit| tid * 10 + u32::from(digit - b'0')));
        }
    }
}

/// Adds the threads that tare found unsampled, such as those that libc starts for itself.
pub fn adopt_orphans(view: &View) {
    for orphan in view.shared.header.orphans.iter().filter(|orphan| orphan.load(Relaxed) != 0) {
        view.shared.used_threads().iter().filter(|slot| slot.gone.swap(0, Relaxed) != 0).for_each(remove);
        adopt(view, orphan.swap(0, Relaxed));
    }
}

pub fn remove_all(view: &View) {
    view.shared.used_threads().iter().for_each(remove);
}

fn slot_of<'a>(view: &View<'a>, tid: u32) -> Option<&'a ThreadSlot> {
    view.shared.used_threads().iter().find(|slot| slot.tid.load(Relaxed) == tid)
}

fn adopt(view: &View, tid: u32) {
    if tid != 0 && slot_of(view, tid).is_none() {
        add(view, tid, 0);
    }
}

fn add(view: &View, tid: u32, stack_top: u64) {
    let claim = |(_, slot): &(usize, &ThreadSlot)| slot.tid.compare_exchange(0, tid, AcqRel, Relaxed).is_ok();
    let Some((index, slot)) = view.shared.threads.iter().enumerate().find(claim) else {
        return view.shared.header.note(Shortfall::Threads);
    };
    // This is the kernel's `MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED)`.
    let clock = (!(tid as i32) << 3) | 6;
    slot.last_cpu_ns.store(sys::clock_ns(clock), Relaxed);
    slot.stack_top.store(stack_top, Relaxed);
    [&slot.rest_until_ns, &slot.python_state].iter().for_each(|field| field.store(0, Relaxed));
    [&slot.gone, &slot.samples, &slot.usual_cost_ns, &slot.python_patience, &slot.python_failures]
        .iter()
        .for_each(|field| field.store(0, Relaxed));
    view.shared.header.threads_used.fetch_max(index as u32 + 1, Release);
    if !start_timer(slot, index, tid, clock) {
        view.shared.header.note(Shortfall::Threads);
    }
}

fn start_timer(slot: &ThreadSlot, index: usize, tid: u32, clock: libc::clockid_t) -> bool {
    // SAFETY: `sigevent` is plain data.
    let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
    event.sigev_value.sival_ptr = index as *mut c_void;
    event.sigev_signo = signal::SIGNAL;
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = tid as i32;
    // A first expiry of one whole interval would miss short threads altogether.
    let [it_value, it_interval] = [1, INTERVAL_NS].map(|tv_nsec| libc::timespec { tv_sec: 0, tv_nsec });
    let times = libc::itimerspec { it_value, it_interval };
    let mut timer = 0u32;
    // SAFETY: all three structures have the kernel's layout and outlive the calls.
    unsafe {
        match syscall(
            libc::SYS_timer_create,
            [clock as usize, &raw const event as usize, &raw mut timer as usize],
        ) {
            0 => slot.timer.store(timer + 1, Relaxed),
            // The thread has ended, which is no shortfall.
            error => return error == -libc::EINVAL as isize,
        }
        syscall(libc::SYS_timer_settime, [timer as usize, 0, &raw const times as usize, 0]);
    }
    true
}

pub fn remove(slot: &ThreadSlot) {
    remove_timer(slot);
    slot.tid.store(0, Release);
}

fn remove_timer(slot: &ThreadSlot) {
    if let Some(timer) = slot.timer.swap(0, Relaxed).checked_sub(1) {
        // SAFETY: takes a number.
        unsafe { syscall(libc::SYS_timer_delete, [timer as usize]) };
    }
}
