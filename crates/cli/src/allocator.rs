//! The heap. Where memory runs out, as under `ulimit -v`, it ends with a clear error: Rust would abort with a backtrace.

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

/// Has all threads share one heap whose first megabytes are huge pages, which saves an eighth of a short recording's cost.
/// It must come before any thread starts, and after any fork that lasts, which would copy the pages.
pub fn use_huge_pages() {
    const HUGE_PAGE: usize = 2 << 20;
    const HUGE_BYTES: usize = 4 * HUGE_PAGE;
    // SAFETY: the settings only change where blocks come from, and the advice keeps the contents of the pages.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, HUGE_PAGE as i32);
        libc::mallopt(libc::M_TOP_PAD, (HUGE_BYTES + HUGE_PAGE) as i32);
        let block = libc::malloc(HUGE_PAGE / 2);
        let start = block.addr().next_multiple_of(HUGE_PAGE);
        libc::madvise(block.with_addr(start), HUGE_BYTES, libc::MADV_HUGEPAGE);
        // What lies below the first huge page is never used, and so never touched.
        std::hint::black_box(libc::realloc(block, start - block.addr()));
        libc::mallopt(libc::M_TOP_PAD, 128 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * HUGE_BYTES as i32);
    }
}
