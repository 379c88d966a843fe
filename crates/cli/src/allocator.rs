//! Ends with a clear error where memory runs out, as under `ulimit -v`. Rust itself would abort with a backtrace.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const MESSAGE: &[u8] = b"tare: out of memory; raise the limit (`ulimit -v`), or use a smaller profile\n";

pub static EXIT_CODE: AtomicU8 = AtomicU8::new(crate::FAILED);

pub struct Checked;

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        // SAFETY: the message is readable for its length, and neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(EXIT_CODE.load(Relaxed).into());
        }
    }
    block
}

// SAFETY: each call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
