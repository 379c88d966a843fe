//! Takes one sample, inside the signal handler: no lock is waited for, nothing is allocated, and neither
//! libc nor Python is called. Unwinding and naming are left to the tare process.

use core::sync::atomic::Ordering::Relaxed;

use tare_wire::python::{Excerpt, Frame, Interpreter};
use tare_wire::record::SampleHead;
use tare_wire::ring::Entry;
use tare_wire::shared::{ThreadSlot, View};

use crate::local::local;
use crate::memory::{Pages, copy_foreign};
use crate::{arch, connection, modules, python, sys, threads};

/// Heavy NumPy code needs up to 32 KiB.
const STACK_COPY_BYTES: u64 = 64 << 10;
/// A stack whose bounds are unknown is copied through the kernel, which is slower.
const FOREIGN_STACK_COPY_BYTES: u64 = 32 << 10;
/// A thread runs at least this many times as long as its samples usually take, between two of them.
const REST_FACTOR: u64 = 64;
const LONGEST_REST_NS: u64 = 100_000_000;
/// Python frames that make no sense are passing, unless they do so this often in a row.
const PYTHON_RETRIES: u32 = 4;

type HandlerPages = Pages<64>;

pub fn on_tick(slot_index: usize, context: &libc::ucontext_t) {
    let Some(view) = connection::view() else { return };
    let Some(slot) = view.shared.threads.get(slot_index) else { return };
    let header = &view.shared.header;
    if header.stopped.load(Relaxed) != 0 {
        return threads::remove(slot);
    }
    #[cfg(feature = "counting")]
    let _suspended = crate::counting::suspend();
    header.signals.fetch_add(1, Relaxed);
    let start = sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID);
    if start < slot.rest_until_ns.load(Relaxed) {
        return;
    }
    let cpu_ns = start.saturating_sub(slot.last_cpu_ns.load(Relaxed));
    let is_put_off = header.is_measuring() && take_sample(view, slot, cpu_ns, context).is_none();
    threads::adopt_orphans(view);

    let end = sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID);
    let cost = end.saturating_sub(start);
    header.handler_ns.fetch_add(cost, Relaxed);
    // The handler's own time is in no sample. That of a sample which was put off goes to the next one.
    slot.last_cpu_ns.store(if is_put_off { end.saturating_sub(cpu_ns) } else { end }, Relaxed);
    // By the usual cost and not this sample's: a rest that followed a costly stack would bill its time to the next.
    let usual =
        (u64::from(slot.usual_cost_ns.load(Relaxed)) * 31 + cost.min(LONGEST_REST_NS / REST_FACTOR)) / 32;
    slot.usual_cost_ns.store(usual as u32, Relaxed);
    if usual * REST_FACTOR > threads::INTERVAL_NS as u64 {
        slot.rest_until_ns.store(end + (usual * REST_FACTOR).min(LONGEST_REST_NS), Relaxed);
    }
}

/// `None` if the thread was caught between two Python frames.
fn take_sample(view: &View, slot: &ThreadSlot, cpu_ns: u64, context: &libc::ucontext_t) -> Option<()> {
    let pages = &HandlerPages::new();
    modules::announce_new(view, pages);
    let mut head = SampleHead {
        tid: slot.tid.load(Relaxed),
        cpu_ns,
        registers: arch::registers(context),
        ..Default::default()
    };

    let running =
        python::interpreter().and_then(|python| Some((python, python::thread_state(python, pages, slot)?)));
    let frames = running.map_or(Some(0), |(python, state)| count_frames(view, pages, python, state));
    match frames {
        Some(_) => slot.python_failures.store(0, Relaxed),
        None if slot.python_failures.fetch_add(1, Relaxed) < PYTHON_RETRIES => return None,
        None => head.python_unreadable = true,
    }

    let stack = StackCopy::plan(head.registers.sp);
    head.stack_bytes = stack.depth;
    head.is_first = slot.samples.fetch_add(1, Relaxed) == 0;
    head.region = local().lane.get().map_or(0, |lane| view.shared.regions.open_region(lane, &mut { pages }));
    #[cfg(feature = "counting")]
    {
        head.fill_row = crate::counting::fill_row(view, arch::pointer_registers(context));
    }

    let mut excerpt = Excerpt::of(frames.unwrap_or(0));
    let Some(mut entry) = head.begin(&view.ring, excerpt.frames(), stack.words) else {
        view.shared.header.lost_samples.fetch_add(1, Relaxed);
        return Some(());
    };
    if let Some((python, state)) = running.filter(|_| frames.is_some()) {
        python.walk(&mut { pages }, state, |_, frame, _| {
            excerpt.keep(frame).into_iter().flat_map(Frame::to_words).for_each(|word| entry.push(word));
        });
    }
    entry.pad(stack.words);
    stack.write(&mut entry);
    Some(())
}

/// The first of two walks, which also sends the code objects that tare lacks.
fn count_frames(view: &View, mut pages: &HandlerPages, python: &Interpreter, state: u64) -> Option<usize> {
    let mut count = 0;
    python.walk(&mut pages, state, |pages, frame, code| {
        count += 1;
        if let Frame::Code { key, .. } = frame {
            python::announce(python, pages, code, key, |record| record.write(&view.ring));
        }
    })?;
    Some(count)
}

struct StackCopy {
    start: u64,
    words: usize,
    /// Zero if the stack's top is unknown.
    depth: u64,
    is_own: bool,
}

impl StackCopy {
    fn plan(pointer: u64) -> Self {
        let start = pointer & !7;
        if let Some(depth) = local().stack.get().depth(start) {
            return Self { start, words: depth.min(STACK_COPY_BYTES) as usize / 8, depth, is_own: true };
        }
        // glibc keeps a thread's locals just above its stack.
        let to_locals = (arch::local_address() as u64).wrapping_sub(start);
        Self { start, words: to_locals.min(FOREIGN_STACK_COPY_BYTES) as usize / 8, depth: 0, is_own: false }
    }

    fn write(&self, entry: &mut Entry) {
        if self.is_own {
            for index in 0..self.words {
                // SAFETY: the word lies between this thread's stack pointer and the top of its stack.
                entry.push(unsafe { (self.start as *const u64).add(index).read_volatile() });
            }
            return;
        }
        let mut buffer = [0; 64];
        let (mut address, end) = (self.start, self.start + 8 * self.words as u64);
        while address < end {
            // A chunk never crosses a page, so that all of a stack's last page is read.
            let chunk = &mut buffer[..64 - (address / 8 % 64) as usize];
            if !copy_foreign(connection::owner(), address, chunk) {
                return;
            }
            chunk.iter().for_each(|&word| entry.push(word));
            address += size_of_val(chunk) as u64;
        }
    }
}
