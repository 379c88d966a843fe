//! Finds the process's Python interpreter, if any, and tells tare about its code objects.

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

use tare_wire::python::{Interpreter, Symbols, Text};
use tare_wire::record::Record;
use tare_wire::shared::ThreadSlot;

use crate::memory::Pages;
use crate::{connection, sys};

static FOUND: spin::Once<(Symbols, Option<Interpreter>)> = spin::Once::new();

/// Keys of the code objects that tare has been sent. One that is pushed out is simply sent again.
static ANNOUNCED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static ANY_ANNOUNCED: AtomicBool = AtomicBool::new(false);

/// Uses `dlsym`, since the agent must not link to any one Python.
pub fn discover() {
    FOUND.call_once(|| {
        let Some(code_type) = sys::symbol(c"PyCode_Type") else { return (Symbols::default(), None) };
        let runtime = sys::symbol(c"_PyRuntime").map_or(core::ptr::null_mut(), |symbol| symbol.as_ptr());
        let symbols = Symbols {
            // SAFETY: `Py_Version` is a constant `unsigned long`.
            version: sys::symbol(c"Py_Version").map_or(0, |version| unsafe { version.cast().read() }),
            runtime: runtime as u64,
            runtime_size: symbol_size(runtime),
            code_type: code_type.as_ptr() as u64,
            is_supported: false,
        };
        let interpreter = Interpreter::inspect(symbols, &mut &Pages::<4>::new());
        (Symbols { is_supported: interpreter.is_some(), ..symbols }, interpreter)
    });
}

fn symbol_size(address: *const c_void) -> u64 {
    const RTLD_DL_SYMENT: i32 = 1;
    let mut symbol: *const libc::Elf64_Sym = core::ptr::null();
    // SAFETY: both results are writable, and `symbol` stays null or points into a loaded symbol table.
    unsafe {
        libc::dladdr1(address, &mut core::mem::zeroed(), (&raw mut symbol).cast(), RTLD_DL_SYMENT);
        symbol.as_ref().map_or(0, |symbol| symbol.st_size)
    }
}

pub fn symbols() -> Symbols {
    FOUND.get().map(|(symbols, _)| *symbols).unwrap_or_default()
}

#[inline]
pub fn interpreter() -> Option<&'static Interpreter> {
    FOUND.get()?.1.as_ref()
}

/// The state in which a thread runs Python code. Its slot remembers the answer, and spares a thread that has
/// none from searching hundreds of other threads' states every time.
pub fn thread_state<const N: usize>(
    python: &Interpreter,
    mut pages: &Pages<N>,
    slot: &ThreadSlot,
) -> Option<u64> {
    let (tid, known, patience) = (slot.tid.load(Relaxed), &slot.python_state, &slot.python_patience);
    let state = known.load(Relaxed);
    if state != 0 && python.is_running_state(&mut pages, state, tid) {
        return Some(state);
    }
    if patience.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        return None;
    }
    let found = python
        .find_state(&mut pages, tid)
        .inspect_err(|searched| patience.store(searched / 16, Relaxed))
        .ok();
    known.store(found.unwrap_or(0), Relaxed);
    found
}

pub fn forget_announced() {
    if ANY_ANNOUNCED.swap(false, Relaxed) {
        ANNOUNCED.iter().filter(|key| key.load(Relaxed) != 0).for_each(|key| key.store(0, Relaxed));
    }
}

/// Sends a code object unless tare has it. Says whether tare has it now.
#[inline]
pub fn announce<const N: usize>(
    python: &Interpreter,
    mut pages: &Pages<N>,
    code: u64,
    key: u64,
    send: impl FnOnce(&Record) -> bool,
) -> bool {
    let announced = &ANNOUNCED[(key >> 8) as usize % ANNOUNCED.len()];
    if announced.load(Acquire) == key {
        return true;
    }
    let record = python.code_parts(&mut pages, code).and_then(|parts| {
        let text = |text: Text<_>| Some(Text { width: text.width, data: pages.bytes(text.data)? });
        let positions = pages.bytes(parts.positions)?;
        Some(Record::Code {
            key,
            first_line: parts.first_line,
            name: text(parts.name)?,
            file: text(parts.file)?,
            positions,
        })
    });
    let sent = record.is_some_and(|record| send(&record));
    if sent {
        ANY_ANNOUNCED.store(true, Relaxed);
        announced.store(key, Release);
    }
    sent
}

/// Marks a Python function `no_profiling`.
///
/// # Safety
/// Each pointer must be readable for its length.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_agent_fold(
    name: *const u8,
    name_length: usize,
    file: *const u8,
    file_length: usize,
    first_line: u32,
) {
    if let Some(view) = connection::own_view() {
        // SAFETY: the caller vouches for both strings.
        let (name, file) = unsafe {
            (core::slice::from_raw_parts(name, name_length), core::slice::from_raw_parts(file, file_length))
        };
        connection::write_patiently(view, &Record::Folded { first_line, name, file });
    }
}

/// Where a `PyThreadState` keeps the chain of its running generators, or zero if that is unknown.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_generator_chain(state: u64) -> u64 {
    interpreter().map_or(0, |python| python.generator_chain(state))
}
