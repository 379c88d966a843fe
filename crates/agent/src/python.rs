//! Finds the process's Python interpreter, if any, and tells tare about its code objects.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tare_wire::memory::Memory;
use tare_wire::python::{CodeAddresses, CodeParts, Interpreter, Symbols, Text};
use tare_wire::record::Record;

use crate::loader::Find;
use crate::peek::{Peek, Sure};
use crate::space::Pages;
use crate::threads::Sampling;
use crate::workspace::Buffer;
use crate::{connection, sys};

static FOUND: spin::Once<(Symbols, Option<Interpreter>)> = spin::Once::new();

/// Keys of the code objects that tare has been sent. One that is pushed out is simply sent again.
#[unsafe(link_section = ".bss.tables")]
static ANNOUNCED: Pages<[AtomicU64; 1 << 14]> = Pages([const { AtomicU64::new(0) }; 1 << 14]);
static ANY_ANNOUNCED: AtomicBool = AtomicBool::new(false);
static PID: AtomicU32 = AtomicU32::new(0);

/// Says whether there is one.
pub fn discover(find: Find) -> bool {
    let Some(code_type) = find(c"PyCode_Type") else { return false };
    let runtime = find(c"_PyRuntime");
    // SAFETY: `Py_Version` is a constant word, and `inspect` reads only the start of `_PyRuntime`.
    let mut statics = unsafe { Sure::new() };
    let symbols = Symbols {
        version: find(c"Py_Version").and_then(|version| statics.word(version.address as u64)).unwrap_or(0),
        runtime: runtime.map_or(0, |runtime| runtime.address as u64),
        runtime_size: runtime.map_or(0, |runtime| runtime.size),
        code_type: code_type.address as u64,
        is_supported: false,
    };
    let interpreter = Interpreter::inspect(symbols, &mut statics);
    FOUND.call_once(|| (Symbols { is_supported: interpreter.is_some(), ..symbols }, interpreter));
    true
}

pub fn symbols() -> Symbols {
    FOUND.get().map(|(symbols, _)| *symbols).unwrap_or_default()
}

#[inline]
pub fn interpreter() -> Option<&'static Interpreter> {
    FOUND.get()?.1.as_ref()
}

/// The state in which the calling thread runs Python code. The answer is remembered, and a thread that has none is
/// spared from searching hundreds of other threads' states every time.
pub fn thread_state(python: &Interpreter, peek: &mut Peek, sampling: &Sampling) -> Option<u64> {
    let (tid, known, patience) = (peek.tid(), &sampling.python_state, &sampling.python_patience);
    let (state, python) = (known.load(Relaxed), python.in_process(PID.load(Relaxed)));
    if state != 0 && python.is_current_state(peek, state, tid) {
        return Some(state);
    }
    if patience.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        return None;
    }
    let found =
        python.find_state(peek, tid).inspect_err(|searched| patience.store(searched / 16, Relaxed)).ok();
    found.inspect(|&state| known.store(state, Relaxed))
}

/// For each new process and each new recording.
pub fn begin() {
    PID.store(sys::pid(), Relaxed);
    if ANY_ANNOUNCED.swap(false, Relaxed) {
        ANNOUNCED.wipe();
    }
}

/// Sends a code object unless tare has it. `None` if it cannot be read, and else whether tare has it now.
#[inline]
pub fn announce(
    python: &Interpreter,
    peek: &mut Peek,
    buffer: &mut Buffer,
    code: u64,
    key: u64,
) -> Option<bool> {
    announce_with(key, || {
        let parts = python.code_parts(peek, code)?;
        let extents = [parts.name.data, parts.file.data, parts.positions];
        let mut bytes = peek.copy(extents.map(|extent| (extent.address, extent.length)), buffer.bytes());
        let [name, file, positions] = extents.map(|extent| bytes.split_off(..extent.length));
        let globals = Text { width: parts.file.width, data: file? }.may_name_template().then(|| {
            let tid = peek.tid();
            let state = python.in_process(PID.load(Relaxed)).find_state(peek, tid).ok()?;
            python.globals(peek, state, code)
        });
        let addresses = CodeAddresses { code, globals: globals.flatten().unwrap_or(0) };
        Some(record(key, addresses, &parts, [name?, file?, positions?]))
    })
}

/// `read` is called only if tare lacks the key.
#[inline]
pub fn announce_with<'a>(key: u64, read: impl FnOnce() -> Option<Record<'a>>) -> Option<bool> {
    let announced = &ANNOUNCED.0[(key >> 8) as usize % ANNOUNCED.0.len()];
    if announced.load(Acquire) == key {
        return Some(true);
    }
    let is_sent = connection::write(&read()?);
    if is_sent {
        ANY_ANNOUNCED.store(true, Relaxed);
        announced.store(key, Release);
    }
    Some(is_sent)
}

pub fn record<'a>(
    key: u64,
    addresses: CodeAddresses,
    parts: &CodeParts,
    [name, file, positions]: [&'a [u8]; 3],
) -> Record<'a> {
    let (name, file) =
        (Text { width: parts.name.width, data: name }, Text { width: parts.file.width, data: file });
    Record::Code { key, first_line: parts.first_line, name, file, positions, addresses }
}
