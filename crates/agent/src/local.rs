//! Each thread's own state, for code that the program calls. The signal handler must not use it.

use core::cell::Cell;

use tare_wire::regions::Lane;

#[cfg(feature = "counting")]
use crate::meter::AllocationMeter;

/// All zeros at first.
#[repr(C)]
pub struct Local {
    pub lane: Cell<Option<&'static Lane>>,
    /// The thread's id and its lane's state at the moment of a fork. The parent goes on changing the lane.
    pub at_fork: Cell<(u32, (u32, u32))>,
    pub stack: Cell<StackBounds>,
    #[cfg(feature = "counting")]
    pub allocation_meter: AllocationMeter,
    #[cfg(feature = "copies")]
    pub copy_meter: crate::meter::Meter<{ tare_wire::shared::COPY_SAMPLE_BYTES }>,
    /// The stack pointer of the hook that is inside the real allocator, or zero.
    #[cfg(feature = "counting")]
    pub allocator_frame: Cell<u64>,
    /// What the last `realloc` inside an allocator returned.
    #[cfg(feature = "counting")]
    pub inner_block: Cell<u64>,
}

crate::arch::thread_local_block!(address: Local);

/// Zeros when unknown.
#[derive(Clone, Copy)]
pub struct StackBounds {
    pub top: u64,
    pub size: u64,
}

impl StackBounds {
    /// How much of the stack is in use, if `pointer` lies in it and not, say, in a coroutine's.
    pub fn depth(self, pointer: u64) -> Option<u64> {
        self.top.checked_sub(pointer).filter(|&depth| depth < self.size)
    }
}

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the block is zeroed, which is a valid `Local`, and outlives all code on its thread. `Local` is
    // not `Sync`, so the reference cannot reach another thread.
    unsafe { &*address() }
}
