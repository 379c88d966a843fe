//! Hooks for anonymous mappings, and for an exit that skips the exit handlers.

use core::ffi::{c_int, c_void};

use tare_wire::session::{COUNT_IO, COUNT_MEMORY};

use super::blocks::{self, Block};
use super::{Hook, peak, real_functions, rows};

real_functions! {
    MMAP = c"mmap": fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void;
    MUNMAP = c"munmap": fn(*mut c_void, usize) -> c_int;
    MREMAP = c"mremap": fn(*mut c_void, usize, usize, c_int, *mut c_void) -> *mut c_void;
    EXIT = c"_exit": fn(c_int) -> !;
}

const LARGE_MAPPING: usize = 4 << 20;

/// Allocators that tare cannot see into reserve their arenas like this, and stacks are not the heap. Billing
/// either to the line that happened to need more would mislead.
const NOT_A_BLOCK: c_int =
    libc::MAP_NORESERVE | libc::MAP_STACK | libc::MAP_GROWSDOWN | libc::MAP_FIXED | libc::MAP_SHARED;

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the arguments are passed on as they came. Before the look-up, an allocator may be starting up.
    let block = unsafe {
        match MMAP.known() {
            Some(real) => real(hint, size, access, flags, file, offset),
            None => libc::syscall(libc::SYS_mmap, hint, size, access, flags, i64::from(file), offset)
                as *mut c_void,
        }
    };
    let is_block =
        flags & libc::MAP_ANONYMOUS != 0 && flags & NOT_A_BLOCK == 0 && access & libc::PROT_WRITE != 0;
    if is_block
        && block != libc::MAP_FAILED
        && let Some(hook) = Hook::enter(COUNT_MEMORY)
    {
        blocks::allocated(hook.view, block as u64, size as u64, 0);
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    hint: *mut c_void,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the two are the same function on a 64-bit system.
    unsafe { mmap(hint, size, access, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: *mut c_void, size: usize) -> c_int {
    if let Some(hook) = Hook::enter(COUNT_MEMORY | COUNT_IO) {
        // It may be a file, whose peak would end here unseen.
        if size >= LARGE_MAPPING && hook.view.shared.header.is_measuring() {
            peak::anonymous_bytes(hook.view);
        }
        let block =
            blocks::may_be_live(start as u64).then(|| blocks::remove(hook.view, start as u64)).flatten();
        if let Some((block, rest @ 1..)) = block.map(|block| (block, block.size.saturating_sub(size as u64)))
        {
            blocks::insert(
                hook.view,
                start as u64 + size as u64,
                Block { size: rest, weight: rest.min(block.weight), ..block },
            );
        }
        rows::PAGES.forget();
    }
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        MUNMAP
            .known()
            .map_or_else(|| libc::syscall(libc::SYS_munmap, start, size) as c_int, |real| real(start, size))
    }
}

/// Variadic in C, where the fifth argument arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(
    old: *mut c_void,
    old_size: usize,
    size: usize,
    flags: c_int,
    target: *mut c_void,
) -> *mut c_void {
    let Some(real) = MREMAP.get() else { return libc::MAP_FAILED };
    let tracked =
        Hook::enter(COUNT_MEMORY).and_then(|hook| Some((blocks::remove(hook.view, old as u64)?, hook)));
    // SAFETY: the arguments are passed on as they came.
    let block = unsafe { real(old, old_size, size, flags, target) };
    match tracked {
        Some((before, hook)) if block == libc::MAP_FAILED => blocks::insert(hook.view, old as u64, before),
        Some((before, hook)) => blocks::allocated(hook.view, block as u64, size as u64, before.size),
        None => {}
    }
    block
}

/// Workers of `multiprocessing` end this way, often with their memory still in use.
#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(code: c_int) -> ! {
    crate::lifecycle::before_exit();
    // SAFETY: either call ends the process.
    unsafe {
        if let Some(real) = EXIT.known() {
            real(code);
        }
        loop {
            crate::arch::syscall(libc::SYS_exit_group, [code as usize]);
        }
    }
}
