//! Hooks for the `malloc` family. Blocks are plain numbers here, since nothing reads them.

use core::ffi::c_int;

use crate::counting;

crate::loader::real_functions! {
    MALLOC = c"malloc": fn(usize) -> usize;
    CALLOC = c"calloc": fn(usize, usize) -> usize;
    REALLOC = c"realloc": fn(usize, usize) -> usize;
    FREE = c"free": fn(usize);
    MEMALIGN = c"memalign": fn(usize, usize) -> usize;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> usize;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut usize, usize, usize) -> c_int;
    VALLOC = c"valloc": fn(usize) -> usize;
}

macro_rules! allocators {
    ($($name:ident($($argument:ident),*) => $real:ident, $size:expr;)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> usize {
            #[inline(never)]
            extern "C" fn counted($($argument: usize),*) -> usize {
                // SAFETY: the arguments are passed on as they came.
                $real.get().map_or(0, |real| counting::allocate($size, || unsafe { real($($argument),*) }))
            }
            match $real.known() {
                // SAFETY: as above.
                Some(real) if counting::lets_pass($size) => unsafe { real($($argument),*) },
                _ => counted($($argument),*),
            }
        })*
    };
}

allocators! {
    malloc(size) => MALLOC, size;
    calloc(count, each) => CALLOC, count.saturating_mul(each);
    memalign(alignment, size) => MEMALIGN, size;
    aligned_alloc(alignment, size) => ALIGNED_ALLOC, size;
    valloc(size) => VALLOC, size;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut usize, alignment: usize, size: usize) -> c_int {
    let Some(real) = POSIX_MEMALIGN.get() else { return libc::ENOMEM };
    let mut error = 0;
    // SAFETY: the arguments are passed on as they came, and `result` is set on success.
    counting::allocate(size, || unsafe {
        error = real(result, alignment, size);
        if error == 0 { *result } else { 0 }
    });
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: usize, size: usize) -> usize {
    // SAFETY: the arguments are passed on as they came.
    REALLOC.get().map_or(0, |real| counting::reallocate(old, size, || unsafe { real(old, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: usize) {
    #[cold]
    #[inline(never)]
    fn free_counted(block: usize) {
        counting::freeing(block);
        // SAFETY: the argument is passed on as it came.
        FREE.get().into_iter().for_each(|real| unsafe { real(block) });
    }
    match FREE.known() {
        // SAFETY: as above.
        Some(real) if !counting::may_be_block(block) => unsafe { real(block) },
        _ => free_counted(block),
    }
}
