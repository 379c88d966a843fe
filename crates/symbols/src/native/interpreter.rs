//! Finds a running process's Python interpreter in its binaries.

use tare_wire::memory::Memory;
use tare_wire::python::Symbols;

use super::binary::Binaries;
use super::mappings::Mappings;

/// From 3.14 on, each thread and each interpreter heads a ring of tasks.
#[derive(Clone, Copy)]
pub struct TaskLists {
    /// The place of the link in a task, and of the heads.
    pub node: u64,
    pub in_interpreter: u64,
    pub in_thread: u64,
    /// Where a thread's state has the task that it is running.
    pub running: u64,
}

/// All zeros if it has none.
pub fn symbols(pid: u32, memory: &mut impl Memory) -> Symbols {
    // The executable comes first, since it may have its own copy of a library's variable.
    let binaries = Mappings::new(pid).executable_and("libpython", &mut Binaries::default());
    let find = |name| {
        binaries
            .iter()
            .find_map(|(bias, binary)| binary.variable(name).map(|(at, size)| (at.wrapping_add(*bias), size)))
    };
    let Some((code_type, _)) = find("PyCode_Type") else { return Symbols::default() };
    let (runtime, runtime_size) = find("_PyRuntime").unwrap_or_default();
    let version = find("Py_Version").and_then(|(address, _)| memory.word(address)).unwrap_or(0);
    Symbols { version, runtime, runtime_size, code_type, is_supported: false }
}

/// `_asyncio` publishes them in a section of constants, whether it is a file of its own or built in.
pub fn task_lists(pid: u32) -> Option<TaskLists> {
    let (mappings, binaries) = (Mappings::new(pid), &mut Binaries::default());
    let candidates =
        ["_asyncio.", "libpython"].into_iter().flat_map(|name| mappings.executable_and(name, binaries));
    let section = candidates.into_iter().find_map(|(_, binary)| binary.section(".AsyncioDebug"))?;
    let word = |index: usize| section.as_chunks().0.get(index).map(|&bytes| u64::from_ne_bytes(bytes));
    Some(TaskLists { node: word(6)?, in_interpreter: word(8)?, in_thread: word(12)?, running: word(11)? })
}
