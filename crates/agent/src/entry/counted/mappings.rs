//! Hooks for mappings of memory, for unloading a library, and for an exit that skips the exit handlers.

use core::ffi::c_int;

use crate::arch::with_caller;
use crate::{counting, lifecycle};

crate::loader::real_functions! {
    MMAP = c"mmap": fn(usize, usize, c_int, c_int, c_int, i64) -> usize;
    MUNMAP = c"munmap": fn(usize, usize) -> c_int;
    MADVISE = c"madvise": fn(usize, usize, c_int) -> c_int;
    MREMAP = c"mremap": fn(usize, usize, usize, c_int, usize) -> usize;
    SHMAT = c"shmat": fn(c_int, usize, c_int) -> usize;
    SHMDT = c"shmdt": fn(usize) -> c_int;
    DLCLOSE = c"dlclose": fn(usize) -> c_int;
    EXIT = c"_exit": fn(c_int) -> !;
}

const FAILED: usize = usize::MAX;

/// Stacks are not the heap, and a fixed mapping takes the place of one that is known.
const NOT_THE_HEAP: c_int = libc::MAP_STACK | libc::MAP_GROWSDOWN | libc::MAP_FIXED;
/// Allocators that tare cannot see into reserve their arenas like this. Billing one to the line that happened to need
/// it would mislead.
const AN_ARENA: c_int = libc::MAP_NORESERVE;

with_caller!(mmap(6) => map);
with_caller!(mmap64(6) => map);

unsafe extern "C" fn map(
    hint: usize,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
    caller: u64,
) -> usize {
    // SAFETY: the arguments are passed on as they came.
    let start = MMAP.get().map_or(FAILED, |real| unsafe { real(hint, size, access, flags, file, offset) });
    // The blocks in it are followed one by one.
    let is_python_heap = flags & libc::MAP_NORESERVE != 0 && counting::is_pythons(caller);
    let is_anonymous = flags & libc::MAP_ANONYMOUS != 0;
    if start != FAILED && flags & NOT_THE_HEAP == 0 && !is_python_heap {
        if flags & libc::MAP_SHARED != 0 {
            counting::shared(start, size, caller, (!is_anonymous).then_some(file));
        } else if is_anonymous && flags & AN_ARENA == 0 && access & libc::PROT_WRITE != 0 {
            counting::mapped(start, size);
        } else if is_anonymous {
            counting::reserved(start, size, caller);
        }
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, size: usize) -> c_int {
    counting::unmapping(start, size);
    // SAFETY: the arguments are passed on as they came.
    MUNMAP.get().map_or(-1, |real| unsafe { real(start, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(start: usize, size: usize, advice: c_int) -> c_int {
    // SAFETY: the arguments are passed on as they came.
    let advise = || MADVISE.get().map_or(-1, |real| unsafe { real(start, size, advice) });
    if advice != libc::MADV_DONTNEED {
        return advise();
    }
    let mut result = -1;
    counting::purge(start, size, || {
        result = advise();
        result == 0
    });
    result
}

/// Variadic in C, where the fifth argument arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: usize, old_size: usize, size: usize, flags: c_int, target: usize) -> usize {
    let Some(real) = MREMAP.get() else { return FAILED };
    // SAFETY: the arguments are passed on as they came.
    let remap = || unsafe { real(old, old_size, size, flags, target) };
    if !counting::is_block(old) {
        return remap();
    }
    let mut start = FAILED;
    counting::reallocate(old, size.max(1), || {
        start = remap();
        if start == FAILED { 0 } else { start }
    });
    start
}

with_caller!(shmat(3) => attach);

unsafe extern "C" fn attach(id: c_int, hint: usize, flags: c_int, caller: u64) -> usize {
    // SAFETY: the arguments are passed on as they came.
    let start = SHMAT.get().map_or(FAILED, |real| unsafe { real(id, hint, flags) });
    if start != FAILED {
        counting::attached(start, id, caller);
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shmdt(start: usize) -> c_int {
    counting::detaching(start);
    // SAFETY: the argument is passed on as it came.
    SHMDT.get().map_or(-1, |real| unsafe { real(start) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: usize) -> c_int {
    // SAFETY: the argument is passed on as it came.
    counting::unloading(|| DLCLOSE.get().map_or(-1, |real| unsafe { real(handle) }))
}

/// Workers of `multiprocessing` end this way, often with their memory still in use.
#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(code: c_int) -> ! {
    lifecycle::before_exit();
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
