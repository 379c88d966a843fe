//! The live Python code objects that tare has been told about, by address.
//!
//! With this a stack can be told from others without reading any code object. An entry goes when its object does,
//! so the agent keeps none of them alive.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::python::Interpreter;
use tare_wire::shared::Shortfall;

use super::flags::or_note;
use super::table::Table;
use crate::peek::{Peek, Sure};
use crate::python;
use crate::workspace::Buffer;

/// In place of the key of one of the interpreter's own trampolines.
pub const HIDDEN: u64 = 1;

static KEYS: Table<AtomicU64> = Table::new();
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
pub fn known(code: u64) -> Option<u64> {
    KEYS.find(code).filter(|_| code != 0).map(|entry| entry.value.load(Relaxed))
}

pub fn remove(code: u64) {
    while let Some(entry) = KEYS.find(code) {
        entry.remove();
        EPOCH.fetch_add(1, Relaxed);
    }
}

/// `None` if there is no code object at the address.
pub fn learn(python: &Interpreter, peek: &mut Peek, buffer: &mut Buffer, code: u64) -> Option<u64> {
    known(code).or_else(|| {
        let key = python.code_key(peek, code)?;
        if python.is_hidden(peek, code)? {
            return add(code, HIDDEN, true);
        }
        add(code, key, python::announce(python, peek, buffer, code, key)?)
    })
}

/// # Safety
/// `code` must be a code object that stays alive meanwhile.
pub unsafe fn learn_live(python: &Interpreter, code: u64) -> Option<u64> {
    // SAFETY: the caller vouches for the object.
    known(code).or_else(|| unsafe {
        let key = python.code_key(&mut Sure::new(), code)?;
        if python.is_hidden(&mut Sure::new(), code)? {
            return add(code, HIDDEN, true);
        }
        add(code, key, python::announce_live(python, code, key)?)
    })
}

fn add(code: u64, key: u64, is_announced: bool) -> Option<u64> {
    or_note(is_announced.then_some(()), Shortfall::Behind)?;
    KEYS.insert(code, |value| value.store(key, Relaxed)).map(|()| key)
}
