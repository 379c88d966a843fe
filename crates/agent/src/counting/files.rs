//! Counts reads, writes and seeks, by stack and by file.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tare_wire::mix;
use tare_wire::record::Record;
use tare_wire::session::COUNT_IO;
use tare_wire::shared::Shortfall;

use super::{flags, rows, stacks};
use crate::{sys, workspace};

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Write,
    Seek,
    Receive {
        flags: c_int,
    },
    Send,
    /// The kernel counts it as both a read and a write.
    Transfer {
        to: c_int,
    },
}

/// One more than a descriptor in the high half, and its file's row in the low. An entry is kept until a hook sees
/// the descriptor closed or replaced.
static DESCRIPTORS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

fn known(file: c_int) -> &'static AtomicU64 {
    &DESCRIPTORS[file as usize % DESCRIPTORS.len()]
}

/// `None` stands for all of them.
pub fn forget_descriptor(file: Option<c_int>) {
    match file {
        Some(file) => known(file).store(0, Relaxed),
        None => DESCRIPTORS.iter().for_each(|known| known.store(0, Relaxed)),
    }
}

#[inline(never)]
pub fn count_io(file: c_int, operation: Operation, result: isize) {
    let is_message = matches!(operation, Operation::Receive { .. } | Operation::Send);
    let file_row =
        flags::measuring(COUNT_IO).and_then(|_| if is_message { messages_row() } else { row(file) });
    let Some(file_row) = file_row else { return };
    // What is peeked at is received again.
    let is_peek = matches!(operation, Operation::Receive { flags } if flags & libc::MSG_PEEK != 0);
    let (stack_row, bytes) = (stacks::row(), if is_peek { 0 } else { result.max(0) as u64 });
    let add = |operation, file_row| {
        for row in [stack_row, file_row].into_iter().filter_map(|row| rows::get(row?)) {
            let (calls, total) = match operation {
                Operation::Read | Operation::Receive { .. } | Operation::Transfer { .. } => {
                    (&row.reads, Some(&row.read_bytes))
                }
                Operation::Write | Operation::Send => (&row.writes, Some(&row.written_bytes)),
                Operation::Seek => (&row.seeks, None),
            };
            calls.fetch_add(1, Relaxed);
            total.into_iter().for_each(|total| _ = total.fetch_add(bytes, Relaxed));
        }
    };
    add(operation, Some(file_row));
    if let Operation::Transfer { to } = operation {
        add(Operation::Write, row(to));
    }
}

#[inline]
fn row(file: c_int) -> Option<u32> {
    let (tag, known) = (u64::try_from(file).ok()? + 1, known(file));
    let entry = known.load(Relaxed);
    if entry >> 32 == tag {
        return Some(entry as u32);
    }
    known_row(file).or_else(|| new_row(file)).inspect(|&row| known.store(tag << 32 | u64::from(row), Relaxed))
}

/// They have a row of their own, since the kernel does not count them as reads and writes.
#[inline(never)]
fn messages_row() -> Option<u32> {
    let path = b"[socket messages]";
    let add = |_: &mut _| rows::find_or_add(key(path), |row| Record::FileRow { row, path });
    rows::find(key(path)).or_else(|| flags::or_note(workspace::with(add), Shortfall::Room)?)
}

/// Most descriptors lead to a short path that has been seen before.
#[inline(never)]
fn known_row(file: c_int) -> Option<u32> {
    const SHORT_BYTES: usize = 160;
    rows::find(key(Some(path(file, &mut [0; SHORT_BYTES])?).filter(|path| path.len() < SHORT_BYTES)?))
}

#[inline(never)]
fn new_row(file: c_int) -> Option<u32> {
    let add = |workspace: &mut workspace::Workspace| {
        let path = path(file, workspace.buffer.bytes())?;
        rows::find_or_add(key(path), |row| Record::FileRow { row, path })
    };
    flags::or_note(workspace::with(add), Shortfall::Room)?
}

fn key(path: &[u8]) -> u64 {
    path.iter().fold(2, |key, &byte| mix(key, byte.into()))
}

/// Each pipe and socket has a number of its own, which would give a server a row for every connection.
fn path(file: c_int, buffer: &mut [u8]) -> Option<&[u8]> {
    match sys::read_link(link_name(file, &mut [0; 32]), buffer) {
        [] => None,
        path if path.starts_with(b"pipe:") => Some(b"[pipe]"),
        path if path.starts_with(b"socket:") => Some(b"[socket]"),
        path => Some(path),
    }
}

fn link_name(file: c_int, buffer: &mut [u8; 32]) -> &CStr {
    let places = (0..=file.checked_ilog10().unwrap_or(0)).rev();
    let digits = places.map(|place| b'0' + (file / 10i32.pow(place) % 10) as u8);
    buffer.iter_mut().zip(b"/proc/self/fd/".iter().copied().chain(digits)).for_each(|(to, from)| *to = from);
    CStr::from_bytes_until_nul(buffer).unwrap_or_default()
}
