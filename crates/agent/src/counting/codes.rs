//! The live Python code objects that tare has been told about, by address.
//!
//! With this a stack can be told from others without reading any code object. An entry goes when its object does,
//! so the agent keeps none of them alive.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tare_wire::python::Interpreter;
use tare_wire::shared::Shortfall;

use super::flags::or_note;
use super::table::Table;
use crate::peek::{Peek, Sure};
use crate::python;
use crate::workspace::Buffer;

/// In place of the key of one of the interpreter's own trampolines.
pub const HIDDEN: u64 = 1;

#[derive(Clone, Copy)]
pub struct Code {
    pub key: u64,
    /// A guess from its file's name, for stacks that must be shortened.
    pub is_installed: bool,
}

static KEYS: Table<(AtomicU64, AtomicBool)> = Table::new();
/// Changes whenever an address may have come to mean another object.
static EPOCH: AtomicU32 = AtomicU32::new(0);

pub fn forget() {
    KEYS.wipe();
    EPOCH.fetch_add(1, Relaxed);
}

#[inline(always)]
pub fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

#[inline(always)]
pub fn known(code: u64) -> Option<Code> {
    let (key, is_installed) = KEYS.find(code).filter(|_| code != 0)?.value;
    Some(Code { key: key.load(Relaxed), is_installed: is_installed.load(Relaxed) })
}

pub fn remove(code: u64) {
    while let Some(entry) = KEYS.find(code) {
        entry.remove();
        EPOCH.fetch_add(1, Relaxed);
    }
}

/// `None` if there is no code object at the address.
pub fn learn(python: &Interpreter, peek: &mut Peek, buffer: &mut Buffer, code: u64) -> Option<Code> {
    known(code).or_else(|| {
        let key = python.code_key(peek, code)?;
        if python.is_hidden(peek, code)? {
            return add(code, HIDDEN, &[], true);
        }
        let is_announced = python::announce(python, peek, buffer, code, key)?;
        let file = python.code_parts(peek, code)?.file.data;
        add(code, key, peek.copy([(file.address, file.length)], buffer.bytes()), is_announced)
    })
}

/// # Safety
/// `code` must be a code object that stays alive meanwhile.
pub unsafe fn learn_live(python: &Interpreter, code: u64) -> Option<Code> {
    // SAFETY: the caller vouches for the object.
    known(code).or_else(|| unsafe {
        let key = python.code_key(&mut Sure::new(), code)?;
        if python.is_hidden(&mut Sure::new(), code)? {
            return add(code, HIDDEN, &[], true);
        }
        let file = python.code_parts(&mut Sure::new(), code)?.file.data;
        let file = core::slice::from_raw_parts(file.address as *const u8, file.length);
        add(code, key, file, python::announce_live(python, code, key)?)
    })
}

fn add(code: u64, key: u64, file: &[u8], is_announced: bool) -> Option<Code> {
    or_note(is_announced.then_some(()), Shortfall::Behind)?;
    let is_installed =
        file.starts_with(b"<") || file.windows(10).any(|part| part == b"-packages/" || part == b"ib/python3");
    let fill = |value: &(AtomicU64, AtomicBool)| {
        value.0.store(key, Relaxed);
        value.1.store(is_installed, Relaxed);
    };
    KEYS.insert(code, fill).map(|()| Code { key, is_installed })
}
