//! Starts threads, so that each is sampled from its first instruction.

use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;

use libc::{pthread_attr_t, pthread_t};

use crate::loader::real_functions;
use crate::local::{StackBounds, local};
use crate::threads::{self, Thread};
use crate::workspace::Permit;
use crate::{arch, connection, regions, signal};

real_functions! {
    pub PTHREAD_CREATE = c"pthread_create": fn(*mut pthread_t, *const pthread_attr_t, usize, usize) -> c_int;
    pub THRD_CREATE = c"thrd_create": fn(*mut pthread_t, usize, usize) -> c_int;
    JOIN = c"pthread_join": fn(pthread_t, *mut c_void) -> c_int;
    SELF = c"pthread_self": fn() -> u64;
    STACK_SIZE = c"pthread_attr_getstacksize": fn(*const pthread_attr_t, *mut u64) -> c_int;
}

/// Has glibc install its handler for the timers' signal now. It does so with the first thread, which in a
/// process without preloading may come from a library that is loaded later and is not hooked.
pub fn settle_libc_handlers() {
    extern "C" fn nothing(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    let mut thread = 0;
    // SAFETY: the thread does nothing, and is joined once.
    unsafe {
        if !signal::has_libc_handler()
            && let Some((create, join)) = PTHREAD_CREATE.get().zip(JOIN.get())
            && create(&mut thread, null(), nothing as *const () as usize, 0) == 0
        {
            join(thread, null_mut());
        }
    }
}

/// `create` starts a thread with a function and its argument, and returns zero if it did.
///
/// # Safety
/// The attributes must be null or valid.
pub unsafe fn start(
    attributes: *const pthread_attr_t,
    (function, argument): (usize, usize),
    create: impl FnOnce(usize, usize) -> c_int,
) -> c_int {
    if connection::own_view().is_none() {
        return create(function, argument);
    }
    if STACK_SIZE.known().is_none() {
        // An old glibc's libpthread has come in with a plugin.
        STACK_SIZE.get();
        threads::prepare();
    }
    let thread = threads::reserve();
    let error = match thread {
        None => create(function, argument),
        Some(thread) => {
            let mut size = 0;
            // SAFETY: the caller vouches for the attributes. Zeroed ones are glibc's defaults.
            unsafe {
                STACK_SIZE
                    .known()
                    .map(|get| get(attributes.as_ref().unwrap_or(&core::mem::zeroed()), &mut size))
            };
            thread.set_stack(StackBounds { top: 0, size });
            thread.launch[0].store(function, Relaxed);
            thread.launch[1].store(argument, Relaxed);
            create(run as *const () as usize, thread.index())
        }
    };
    thread.filter(|_| error != 0).into_iter().for_each(Thread::cancel);
    // glibc puts its own handler in place with the first thread.
    Permit::take().inspect(|_| signal::install());
    error
}

arch::detour!(run => begin);

extern "C" fn begin(arguments: &mut [usize; 6]) -> usize {
    let Some(thread) = threads::at(arguments[0]) else { return 0 };
    // glibc's thread descriptor lies at the top of the stack's block, above the thread-locals.
    const CALLER_BYTES: u64 = 320;
    let top = arguments.as_ptr() as u64 + CALLER_BYTES;
    // SAFETY: no preconditions.
    let above = SELF.known().map_or(u64::MAX, |descriptor| unsafe { descriptor() }.wrapping_sub(top));
    if let Some(size) = thread.stack().size.checked_sub(above.saturating_add(arch::PAGE)) {
        local().stack.set(StackBounds { top, size });
    }
    arguments[0] = thread.launch[1].load(Relaxed);
    if let Some(_permit) = Permit::take() {
        if connection::own_view().is_some() {
            signal::install();
        }
        thread.occupy();
        thread.signal_stack.guard();
        clean_up_at_exit();
    }
    thread.launch[0].load(Relaxed)
}

/// Has this thread's entry and lane freed when it ends.
pub fn clean_up_at_exit() {
    unsafe extern "C" fn on_exit(_: *mut c_void) {
        if let Some(_permit) = Permit::take()
            && let Some(view) = connection::view().filter(|_| connection::is_owner())
        {
            threads::end_current();
            regions::release_lane(&view.shared.regions);
        }
    }
    threads::watch_exit(on_exit);
}
