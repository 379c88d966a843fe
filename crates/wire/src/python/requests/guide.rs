//! What the agent and tare tell each other of a process's requests, beside records.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::super::layout::BYTES_DATA;
use super::paths::Objects;
use crate::memory::Memory;

/// What tare has found out about a process, which spares the others the search. All zeros is nothing.
#[derive(Clone, Copy, Default)]
pub struct Guide {
    pub has_native_drivers: bool,
    /// For `Objects::running_task`. Zero unless it has tasks, and has been seen to serve a request.
    pub tasks: u64,
    /// The context variable that holds a [`Visit`], where requests are counted.
    pub variable: u64,
}

impl Guide {
    /// All but the variable, which is the agent's to set.
    pub fn store(&self, [drivers, tasks, _]: &[AtomicU64; 3]) {
        drivers.store(self.has_native_drivers.into(), Relaxed);
        tasks.store(self.tasks, Relaxed);
    }

    pub fn store_variable([.., shared]: &[AtomicU64; 3], variable: u64) {
        shared.store(variable, Relaxed);
    }

    pub fn load(shared: &[AtomicU64; 3]) -> Self {
        let [drivers, tasks, variable] = shared.each_ref().map(|word| word.load(Relaxed));
        Self { has_native_drivers: drivers != 0, tasks, variable }
    }
}

/// One request that is being counted. It is the content of a `bytes`, and so lives as long as any context has it.
#[repr(C)]
pub struct Visit {
    /// That of the application. Zero once it has returned.
    pub frame: AtomicU64,
    pub serial: u64,
    pub start_ns: u64,
    /// Not zero once tare has been told its route.
    pub is_routed: AtomicU64,
}

impl Objects<'_> {
    /// The address of the [`Visit`] in a context, unless that has ended.
    pub fn visit_in(self, memory: &mut impl Memory, context: u64, variable: u64) -> Option<u64> {
        let bytes = self.value_in(memory, context, Some(variable).filter(|&it| it != 0)?)?;
        self.visit_of(bytes).filter(|&visit| memory.word(visit).is_some_and(|frame| frame != 0))
    }

    pub fn visit_of(self, bytes: u64) -> Option<u64> {
        self.python.shifted(bytes).checked_add(BYTES_DATA.into())
    }
}
