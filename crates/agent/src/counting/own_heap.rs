//! The agent's own memory, straight from the kernel, so that it neither disturbs nor shows in the program's heap.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::arch::syscall;

static BYTES: AtomicU64 = AtomicU64::new(0);

pub fn bytes() -> u64 {
    BYTES.load(Relaxed)
}

/// Only a few large tables are allocated, so a mapping for each costs little.
struct Mappings;

#[global_allocator]
static ALLOCATOR: Mappings = Mappings;

// SAFETY: each block is a fresh mapping, whose page alignment suits every type in the agent.
unsafe impl GlobalAlloc for Mappings {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(block) = crate::sys::map(layout.size(), None) else { return core::ptr::null_mut() };
        BYTES.fetch_add(layout.size() as u64, Relaxed);
        block.as_ptr()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same, and a fresh mapping is zeroed.
        unsafe { self.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.fetch_sub(layout.size() as u64, Relaxed);
        // SAFETY: the block is a whole mapping from `alloc`.
        unsafe { syscall(libc::SYS_munmap, [block as usize, layout.size()]) };
    }
}
