//! The live Python code objects that tare has been told about, by address.
//!
//! With this a stack can be told from others without reading any code object. An entry goes when its object does,
//! so the agent keeps none of them alive.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tare_wire::mix;
use tare_wire::python::{CodeAddresses, Interpreter};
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
    /// The same for objects with the same name, file and positions, as each `eval` in a loop makes. They share their rows.
    pub shape: u64,
    /// A guess from its file's name, for stacks that must be shortened.
    pub is_installed: bool,
}

static KEYS: Table<(AtomicU64, AtomicU64, AtomicBool)> = Table::new();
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
    let (key, shape, is_installed) = KEYS.find(code).filter(|_| code != 0)?.value;
    Some(Code {
        key: key.load(Relaxed),
        shape: shape.load(Relaxed),
        is_installed: is_installed.load(Relaxed),
    })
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
            return add(code, [HIDDEN; 2], &[], true);
        }
        let is_announced = python::announce(python, peek, buffer, code, key)?;
        let parts = python.code_parts(peek, code)?;
        let extents = [parts.file.data, parts.name.data, parts.positions];
        let bytes = peek.copy(extents.map(|extent| (extent.address, extent.length)), buffer.bytes());
        let is_whole = bytes.len() == extents.iter().map(|extent| extent.length).sum();
        let shape = if is_whole { shape(parts.first_line, &[bytes]) } else { key };
        add(code, [key, shape], bytes.get(..parts.file.data.length).unwrap_or_default(), is_announced)
    })
}

/// # Safety
/// `code` must be a code object that stays alive meanwhile.
pub unsafe fn learn_live(python: &Interpreter, code: u64) -> Option<Code> {
    // SAFETY: the caller vouches for the object, which keeps its file, its name and its positions alive.
    known(code).or_else(|| unsafe {
        let key = python.code_key(&mut Sure::new(), code)?;
        if python.is_hidden(&mut Sure::new(), code)? {
            return add(code, [HIDDEN; 2], &[], true);
        }
        let parts = python.code_parts(&mut Sure::new(), code)?;
        let texts @ [file, name, positions] = [parts.file.data, parts.name.data, parts.positions]
            .map(|at| core::slice::from_raw_parts(at.address as *const u8, at.length));
        let addresses = CodeAddresses { code, globals: 0 };
        let record = || Some(python::record(key, addresses, &parts, [name, file, positions]));
        add(code, [key, shape(parts.first_line, &texts)], file, python::announce_with(key, record)?)
    })
}

fn shape(first_line: u32, texts: &[&[u8]]) -> u64 {
    texts.iter().copied().flatten().fold(mix(1, first_line.into()), |hash, &byte| mix(hash, byte.into()))
}

fn add(code: u64, [key, shape]: [u64; 2], file: &[u8], is_announced: bool) -> Option<Code> {
    or_note(is_announced.then_some(()), Shortfall::Behind)?;
    let is_installed =
        file.starts_with(b"<") || file.windows(10).any(|part| part == b"-packages/" || part == b"ib/python3");
    let fill = |value: &(AtomicU64, AtomicU64, AtomicBool)| {
        value.0.store(key, Relaxed);
        value.1.store(shape, Relaxed);
        value.2.store(is_installed, Relaxed);
    };
    KEYS.insert(code, fill).map(|()| Code { key, shape, is_installed })
}
