//! Each thread's own state.

use core::cell::Cell;

use tare_wire::regions::Lane;

/// All zeros at first.
#[repr(C)]
pub struct Local {
    pub lane: Cell<Option<&'static Lane>>,
    /// The last region id and the lane's state at the moment of a fork. The parent goes on changing both.
    pub at_fork: Cell<(u32, (u32, u32))>,
    pub stack: Cell<StackBounds>,
    #[cfg(feature = "counting")]
    pub counting: crate::counting::Local,
}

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
    unsafe { &*crate::arch::local_address() }
}
