//! Tells tare which binaries are loaded, since the process may be gone before tare could look.
//!
//! This follows the loader's list for debuggers without its lock, so that a signal handler can do it. Another thread
//! may be unloading any entry, so all of it is read through the kernel, except while the agent starts.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use tare_wire::memory::Memory;
use tare_wire::record::Record;
use tare_wire::{build, mix};

use crate::loader::{self, Binary};
use crate::peek::{Peek, Sure};
use crate::workspace::Workspace;
use crate::{arch, connection, sys};

// Fields of `r_debug` and of `link_map`.
const FIRST: u16 = 8;
pub const BIAS: u16 = 0;
const NAME: u16 = 8;
const DYNAMIC: u16 = 16;
pub const NEXT: u16 = 24;
const PREVIOUS: u16 = 32;

pub const MOST_MODULES: usize = 1 << 14;

/// The last entry that was sent, and its fingerprint. New ones are always appended. Threads that race here send
/// some twice, which does no harm.
static LAST: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// The program was sent without its path, which takes as long to ask for as all the rest. tare asks for it if it finds
/// the process alive, and it goes ahead of the first sample.
static OWES_PATH: AtomicBool = AtomicBool::new(false);

pub fn first(peek: &mut impl Memory) -> Option<u64> {
    peek.field(arch::loader_state(), FIRST)
}

/// The bias and the dynamic section of the binary that has this code, which lies between the two.
pub fn around(peek: &mut Peek, code: u64) -> Option<Range<u64>> {
    let mut entry = first(peek)?;
    let mut closest = 0..u64::MAX;
    for _ in 0..MOST_MODULES {
        let Some((bias, dynamic)) = peek.field(entry, BIAS).zip(peek.field(entry, DYNAMIC)) else { break };
        if (bias..dynamic).contains(&code) && dynamic - bias < closest.end - closest.start {
            closest = bias..dynamic;
        }
        entry = peek.field(entry, NEXT)?;
    }
    Some(closest).filter(|closest| closest.end != u64::MAX)
}

/// As [`announce_all`], without the page faults and the system calls of a workspace.
///
/// # Safety
/// The loader's list must hold still.
pub unsafe fn announce_at_start(buffer: &mut [u8]) {
    // SAFETY: only the list's entries and their names are read through it.
    let memory = &mut unsafe { Sure::new() };
    let mut entry = first(memory);
    let mut announce = |info: &libc::dl_phdr_info| {
        // SAFETY: it comes from `dl_iterate_phdr`.
        let (bias, end) = (info.dlpi_addr, unsafe { Binary::of(info) }?.end());
        let own = entry.filter(|&entry| memory.field(entry, DYNAMIC) == Some(end))?;
        let build = loader::head(info).and_then(build::fingerprint).unwrap_or(0);
        let path = if Some(own) == first(memory) && loader::is_program(info) && build != 0 {
            OWES_PATH.store(true, Relaxed);
            &[]
        } else {
            full_path(memory, info.dlpi_name as u64, buffer)?
        };
        connection::write(&Record::Module { bias, end, build, path }).then_some(())?;
        entry = note_sent(memory, own);
        entry
    };
    // The first tick sends any that are left.
    loader::iterate(|info| announce(info).is_none().then_some(()));
}

pub fn announce_all(workspace: &mut Workspace) {
    LAST[0].store(0, Relaxed);
    OWES_PATH.store(false, Relaxed);
    announce_new(workspace);
}

pub fn announce_new(Workspace { peek, buffer, .. }: &mut Workspace) -> Option<()> {
    if OWES_PATH.load(Relaxed) && first(peek).and_then(|entry| send(peek, entry, buffer.bytes())).is_some() {
        OWES_PATH.store(false, Relaxed);
    }
    let [last, print] = LAST.each_ref().map(|word| word.load(Relaxed));
    let mut entry =
        if fingerprint(peek, last) == Some(print) { peek.field(last, NEXT)? } else { first(peek)? };
    for _ in 0..MOST_MODULES {
        send(peek, entry, buffer.bytes())?;
        entry = note_sent(peek, entry)?;
    }
    Some(())
}

fn send(peek: &mut Peek, entry: u64, buffer: &mut [u8]) -> Option<()> {
    // The loader lists an object before it has mapped it.
    let end = peek.field(entry, DYNAMIC).filter(|&dynamic| dynamic != 0)?;
    let (name, bias) = (peek.field(entry, NAME)?, peek.field(entry, BIAS)?);
    let build = build_at(peek, bias, end, buffer).unwrap_or(0);
    connection::write(&Record::Module { bias, end, build, path: full_path(peek, name, buffer)? })
        .then_some(())
}

/// Returns the next entry.
fn note_sent(memory: &mut impl Memory, entry: u64) -> Option<u64> {
    LAST[1].store(fingerprint(memory, entry)?, Relaxed);
    LAST[0].store(entry, Relaxed);
    memory.field(entry, NEXT)
}

/// For a binary that was just loaded. Another build under the same name may have had its entry and its addresses.
pub fn announce_loaded(workspace: &mut Workspace, bias: u64) {
    if workspace.peek.field(LAST[0].load(Relaxed), BIAS) == Some(bias) {
        LAST[0].store(0, Relaxed);
    }
    announce_new(workspace);
}

/// By the time that tare opens the file, another build may have taken its place.
fn build_at(peek: &mut Peek, bias: u64, dynamic: u64, buffer: &mut [u8]) -> Option<u64> {
    let head = peek.copy([(if bias == 0 { arch::PROGRAM_BASE } else { bias }, build::HEAD_BYTES)], buffer);
    (build::dynamic_section(head)?.wrapping_add(bias) == dynamic).then(|| build::fingerprint(head))?
}

/// Changes when the entry is unloaded, even if another takes its address.
fn fingerprint(peek: &mut impl Memory, entry: u64) -> Option<u64> {
    let previous = peek.field(entry, PREVIOUS)?;
    let is_linked = previous == 0 || peek.field(previous, NEXT)? == entry;
    let (name, dynamic) = (peek.field(entry, NAME)?, peek.field(entry, DYNAMIC)?);
    is_linked.then(|| text(peek, name).fold(dynamic, |hash, byte| mix(hash, byte.into())))
}

fn full_path<'a>(peek: &mut impl Memory, name: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    peek.word(name & !7)?;
    let first = text(peek, name).next();
    let start = match first {
        None => return Some(sys::read_link(c"/proc/self/exe", buffer)),
        // Only the vDSO has a name without a slash.
        Some(first) if first == b'/' || text(peek, name).all(|byte| byte != b'/') => 0,
        Some(_) => {
            let folder = sys::current_folder(buffer).len();
            *buffer.get_mut(folder)? = b'/';
            folder + 1
        }
    };
    let length =
        buffer.get_mut(start..)?.iter_mut().zip(text(peek, name)).map(|(to, from)| *to = from).count();
    buffer.get(..start + length)
}

/// The bytes at an address that come before a NUL.
fn text(memory: &mut impl Memory, address: u64) -> impl Iterator<Item = u8> {
    let byte =
        move |at: u64| Some((memory.aligned_word(at & !7)? >> (at % 8 * 8)) as u8).filter(|&byte| byte != 0);
    (address..address.saturating_add(libc::PATH_MAX as u64)).map_while(byte)
}
