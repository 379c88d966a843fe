//! Hooks for the `malloc` family. They pass on to whichever allocator comes next.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use tare_wire::session::COUNT_MEMORY;

use super::{Hook, backtrace, blocks, real_functions};
use crate::arch::with_caller;

real_functions! {
    MALLOC = c"malloc": fn(usize) -> *mut c_void;
    CALLOC = c"calloc": fn(usize, usize) -> *mut c_void;
    REALLOC = c"realloc": fn(*mut c_void, usize) -> *mut c_void;
    FREE = c"free": fn(*mut c_void);
    MEMALIGN = c"memalign": fn(usize, usize) -> *mut c_void;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> *mut c_void;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut *mut c_void, usize, usize) -> c_int;
    VALLOC = c"valloc": fn(usize) -> *mut c_void;
}

/// Serves `dlsym`, which in some versions of glibc allocates while it looks the real allocator up.
#[repr(align(16))]
struct Bootstrap([AtomicU8; 8192]);

static BOOTSTRAP: Bootstrap = Bootstrap([const { AtomicU8::new(0) }; 8192]);
static BOOTSTRAP_USED: AtomicUsize = AtomicUsize::new(0);
static IS_LOOKING_UP: AtomicBool = AtomicBool::new(false);

#[cold]
fn before_look_up(size: usize) -> *mut c_void {
    if !IS_LOOKING_UP.swap(true, Relaxed) {
        prepare();
        IS_LOOKING_UP.store(false, Relaxed);
        // SAFETY: any size may be asked for.
        return CALLOC.known().map_or(null_mut(), |real| unsafe { real(size, 1) });
    }
    let size = size.min(BOOTSTRAP.0.len()).next_multiple_of(16) + 16;
    let start = BOOTSTRAP_USED.fetch_add(size, Relaxed);
    BOOTSTRAP.0.get(start..start + size).map_or(null_mut(), |block| block.as_ptr() as *mut c_void)
}

/// The bytes from a bootstrap block to the end of the buffer.
#[inline(always)]
fn bootstrap_room(block: *mut c_void) -> Option<usize> {
    BOOTSTRAP.0.len().checked_sub(block.addr().wrapping_sub(BOOTSTRAP.0.as_ptr().addr()))
}

/// The real allocator runs inside the hook, so that its own calls of `mmap` are not counted a second time.
#[inline(always)]
fn counted(size: usize, allocate: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let hook = Hook::enter(COUNT_MEMORY);
    let block = allocate();
    if let Some(hook) = hook.filter(|_| !block.is_null()) {
        blocks::allocated(hook.view, block as u64, size as u64, 0);
    }
    block
}

with_caller!(malloc(size: usize) -> *mut c_void => malloc_from, "rsi");

unsafe extern "C" fn malloc_from(size: usize, caller: u64) -> *mut c_void {
    let Some(real) = MALLOC.known() else { return before_look_up(size) };
    // SAFETY: the argument is passed on as it came.
    let allocate = || unsafe { real(size) };
    if backtrace::is_in_unwinder(caller) { allocate() } else { counted(size, allocate) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, each: usize) -> *mut c_void {
    let size = count.saturating_mul(each);
    // SAFETY: the arguments are passed on as they came.
    CALLOC.known().map_or_else(|| before_look_up(size), |real| counted(size, || unsafe { real(count, each) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the arguments are passed on as they came.
    MEMALIGN.get().map_or(null_mut(), |real| counted(size, || unsafe { real(alignment, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the arguments are passed on as they came.
    ALIGNED_ALLOC.get().map_or(null_mut(), |real| counted(size, || unsafe { real(alignment, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn valloc(size: usize) -> *mut c_void {
    // SAFETY: the argument is passed on as it came.
    VALLOC.get().map_or(null_mut(), |real| counted(size, || unsafe { real(size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    let Some(real) = POSIX_MEMALIGN.get() else { return libc::ENOMEM };
    let mut error = 0;
    // SAFETY: the arguments are passed on as they came, and `result` is set on success.
    counted(size, || unsafe {
        error = real(result, alignment, size);
        if error == 0 { *result } else { null_mut() }
    });
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut c_void, size: usize) -> *mut c_void {
    if let Some(room) = bootstrap_room(old) {
        // SAFETY: the new block has `size` bytes, and the old one's buffer `room`.
        return unsafe {
            let block = calloc(size, 1);
            crate::arch::move_bytes(
                block.cast(),
                old.cast(),
                if block.is_null() { 0 } else { size.min(room) },
            );
            block
        };
    }
    let Some(real) = REALLOC.get() else { return null_mut() };
    let hook = Hook::enter(COUNT_MEMORY);
    let before = hook
        .as_ref()
        .filter(|_| blocks::may_be_live(old as u64))
        .and_then(|hook| blocks::remove(hook.view, old as u64));
    // SAFETY: the arguments are passed on as they came.
    let block = unsafe { real(old, size) };
    match (hook, before) {
        (Some(hook), _) if !block.is_null() => {
            blocks::allocated(hook.view, block as u64, size as u64, before.map_or(0, |before| before.size))
        }
        (Some(hook), Some(before)) if size != 0 => blocks::insert(hook.view, old as u64, before),
        _ => {}
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    if blocks::may_be_live(block as u64)
        && let Some(hook) = Hook::enter(COUNT_MEMORY)
    {
        blocks::remove(hook.view, block as u64);
    }
    if let Some(real) = FREE.known().filter(|_| bootstrap_room(block).is_none()) {
        // SAFETY: the block came from the real allocator.
        unsafe { real(block) }
    }
}
