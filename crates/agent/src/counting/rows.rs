//! Finds the row for the calling thread's stack.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::mix;
use tare_wire::python::{Excerpt, Frame, Interpreter};
use tare_wire::record::{Frames, Record};
use tare_wire::shared::{Row, Shortfall, View};

use super::{Map, backtrace, cpython, reset};
use crate::connection::write_patiently;
use crate::memory::Pages;
use crate::sys::Lock;
use crate::{modules, python};

struct Stacks {
    rows: Map<u64, u32>,
    /// Room for a new stack's frames on their way to the ring.
    frames: Vec<[u64; 2]>,
}

const fn empty() -> Stacks {
    Stacks { rows: Map::with_hasher(rustc_hash::FxBuildHasher), frames: Vec::new() }
}

static STACKS: Lock<Stacks> = Lock::new(empty());

/// Kept from one hook to the next. A hook sees live frames, unless a signal handler calls it at a bad moment.
pub static PAGES: Pages<512> = Pages::new();

pub fn forget() {
    reset(&STACKS, empty());
}

pub fn new_row(view: &View) -> Option<u32> {
    let used = &view.shared.header.counting.rows_used;
    let row =
        used.fetch_update(Relaxed, Relaxed, |used| ((used as usize) < view.rows.len()).then(|| used + 1));
    row.inspect_err(|_| view.shared.header.note(Shortfall::Rows)).ok()
}

pub fn get<'a>(view: &View<'a>, row: Option<u32>) -> Option<&'a Row> {
    view.rows.get(row? as usize)
}

/// A thread that runs Python is billed by its Python frames alone, which is far quicker than unwinding.
pub fn of_this_stack(view: &View) -> Option<u32> {
    let in_python = || of_python_stack(view, python::interpreter()?, cpython::this_threads_state()?);
    in_python().or_else(|| backtrace::row(view))
}

fn of_python_stack(view: &View, python: &Interpreter, state: u64) -> Option<u32> {
    let (mut key, mut count) = (0, 0);
    python.walk(&mut &PAGES, state, |_, frame, _| {
        if let Frame::Code { key: code, offset } = frame {
            (key, count) = (mix(key, code.wrapping_add(offset.into())), count + 1);
        }
    })?;
    if count == 0 {
        return None;
    }
    find_or_add(view, key, |row, frames| {
        let mut excerpt = Excerpt::of(count);
        frames.clear();
        frames.try_reserve(Excerpt::MAX_FRAMES).ok()?;
        python.walk(&mut &PAGES, state, |pages, frame, address| {
            if let Frame::Code { key, .. } = frame {
                python::announce(python, pages, address, key, |record| write_patiently(view, record));
                frames.extend(excerpt.keep(frame).map(Frame::to_words));
            }
        })?;
        write_patiently(view, &Record::StackRow { row, frames: Frames(frames), addresses: &[] }).then_some(())
    })
}

pub fn of_native_stack(view: &View, addresses: &[u64]) -> Option<u32> {
    find_or_add(view, addresses.iter().fold(1, |key, &address| mix(key, address)), |row, _| {
        modules::announce_new(view, &Pages::<16>::new());
        write_patiently(view, &Record::StackRow { row, frames: Frames(&[]), addresses }).then_some(())
    })
}

fn find_or_add(
    view: &View,
    key: u64,
    describe: impl FnOnce(u32, &mut Vec<[u64; 2]>) -> Option<()>,
) -> Option<u32> {
    let mut stacks = STACKS.lock();
    if let Some(&row) = stacks.rows.get(&key) {
        return Some(row);
    }
    stacks.rows.try_reserve(1).ok()?;
    let row = new_row(view)?;
    describe(row, &mut stacks.frames)?;
    stacks.rows.insert(key, row);
    Some(row)
}
