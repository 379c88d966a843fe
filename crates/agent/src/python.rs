//! Finds the process's Python interpreter, if any, and tells tare about its code objects.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use tare_wire::memory::Memory;
use tare_wire::python::requests::{Finder, Guide, Hints, Objects};
use tare_wire::python::{CodeAddresses, CodeParts, Frame, Interpreter, NestingThreads, Symbols, Text};
use tare_wire::record::Record;
use tare_wire::shared::{Shortfall, View};

use crate::loader::Find;
use crate::peek::{Peek, Sure};
use crate::space::Pages;
use crate::threads::Sampling;
use crate::workspace::{Buffer, Workspace};
use crate::{connection, sys};

static FOUND: spin::Once<(Symbols, Option<Interpreter>)> = spin::Once::new();

/// Keys of the code objects that tare has been sent. One that is pushed out is simply sent again.
#[unsafe(link_section = ".bss.tables")]
static ANNOUNCED: Pages<[AtomicU64; 1 << 14]> = Pages([const { AtomicU64::new(0) }; 1 << 14]);
#[unsafe(link_section = ".bss.tables")]
static HINTS: Hints = Hints::new();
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

#[inline]
pub fn objects() -> Option<Objects<'static>> {
    Some(Objects { python: interpreter()?, hints: &HINTS })
}

/// The same, knowing which process it is in.
pub fn own(python: &Interpreter) -> Interpreter {
    python.in_process(PID.load(Relaxed))
}

/// Leaves the calling thread's frames and the notes on them in the workspace, and sends the code objects that tare lacks.
/// `None` if they make no sense.
pub fn walk(
    view: &View,
    Workspace { peek, frames, notes, buffer }: &mut Workspace,
    state: u64,
) -> Option<()> {
    let (objects @ Objects { python, .. }, header) = (objects()?, &view.shared.header);
    let mut finder = Finder::new(objects, Guide::load(&header.guide), notes);
    python.walk_nested(
        peek,
        state,
        NestingThreads::load(&header.nesting_threads).as_ref(),
        |peek, frame, addresses @ (_, code)| {
            frames.push(frame);
            if let Frame::Code { key, .. } = frame {
                announce(python, peek, buffer, code, key);
                python.is_jitted(peek, code).then(|| header.note(Shortfall::Jit));
                finder.see(peek, frame, addresses);
            }
        },
    )?;
    let is_in_call = python.is_in_call(peek, state);
    finder.finish_thread(peek, state, is_in_call);
    Some(())
}

/// The state in which the calling thread runs Python code. The answer is remembered, and a thread that has none is
/// spared from searching hundreds of other threads' states every time.
pub fn thread_state(python: &Interpreter, peek: &mut Peek, sampling: &Sampling) -> Option<u64> {
    let (tid, known, patience) = (peek.tid(), &sampling.python_state, &sampling.python_patience);
    let (state, python) = (known.load(Relaxed), own(python));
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
            let state = own(python).find_state(peek, tid).ok()?;
            python.globals(peek, state, code)
        });
        let addresses = CodeAddresses { code, globals: globals.flatten().unwrap_or(0) };
        Some(record(key, addresses, &parts, [name?, file?, positions?]))
    })
}

fn announced(key: u64) -> &'static AtomicU64 {
    &ANNOUNCED.0[(key >> 8) as usize % ANNOUNCED.0.len()]
}

#[inline]
pub fn is_announced(key: u64) -> bool {
    announced(key).load(Acquire) == key
}

/// `read` is called only if tare lacks the key.
#[inline]
pub fn announce_with<'a>(key: u64, read: impl FnOnce() -> Option<Record<'a>>) -> Option<bool> {
    if is_announced(key) {
        return Some(true);
    }
    let is_sent = connection::write(&read()?);
    if is_sent {
        ANY_ANNOUNCED.store(true, Relaxed);
        announced(key).store(key, Release);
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
