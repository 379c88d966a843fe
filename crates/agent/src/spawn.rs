//! Hooks thread creation, so that a thread is sampled from its first instruction.

use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};

use libc::{pthread_attr_t, pthread_t};

use crate::local::{StackBounds, local};
use crate::sys::{Lock, Real};
use crate::{arch, connection, lifecycle, signal, threads};

type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Start, *mut c_void) -> c_int;
type CreateC11 = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> c_int;

// SAFETY: this is the function's signature.
static PTHREAD_CREATE: Real<Create> = unsafe { Real::new(c"pthread_create") };
// SAFETY: the function takes three pointers.
static THRD_CREATE: Real<CreateC11> = unsafe { Real::new(c"thrd_create") };

/// Not the exported name, which resolves to libc's function when the agent was loaded late.
pub const HOOK: Create = create;

struct Launch {
    start: Start,
    argument: usize,
    stack_size: u64,
}

/// Threads that were created and have not run yet. Using `malloc` would give each an arena it may not need.
static LAUNCHES: [Lock<Option<Launch>>; 1024] = [const { Lock::new(None) }; 1024];

pub fn prepare() {
    PTHREAD_CREATE.get();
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
            && PTHREAD_CREATE.get().is_some_and(|real| real(&mut thread, null(), nothing, null_mut()) == 0)
        {
            libc::pthread_join(thread, null_mut());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are passed on as they came.
    unsafe { create(thread, attributes, start, argument) }
}

unsafe extern "C" fn create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    lifecycle::start_once();
    let Some(real) = PTHREAD_CREATE.get() else { return libc::EAGAIN };
    if connection::own_view().is_none() {
        // SAFETY: the arguments are passed on as they came.
        return unsafe { real(thread, attributes, start, argument) };
    }
    signal::install();
    // SAFETY: the caller vouches for the attributes.
    let stack_size = unsafe { stack_size(attributes) };
    let mut launch = Some(Launch { start, argument: argument as usize, stack_size });
    let cell = LAUNCHES.iter().find(|cell| {
        cell.try_lock().filter(|place| place.is_none()).map(|mut place| *place = launch.take()).is_some()
    });
    // SAFETY: `run` expects a filled cell. Without one the thread starts plainly and is adopted later.
    let error = unsafe {
        match cell {
            Some(cell) => real(thread, attributes, run, core::ptr::from_ref(cell) as *mut c_void),
            None => real(thread, attributes, start, argument),
        }
    };
    if let Some(cell) = cell.filter(|_| error != 0) {
        cell.lock().take();
    }
    signal::install();
    error
}

/// glibc starts C11 threads without `pthread_create`. They are adopted later; this keeps the handler in place.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: *mut c_void, start: *mut c_void, argument: *mut c_void) -> c_int {
    const THRD_ERROR: c_int = 2;
    // SAFETY: the arguments are passed on as they came.
    let result = THRD_CREATE.get().map_or(THRD_ERROR, |real| unsafe { real(thread, start, argument) });
    if connection::own_view().is_some() {
        signal::install();
    }
    result
}

/// Holds nothing that needs dropping, since `pthread_exit` and cancellation unwind through it.
unsafe extern "C" fn run(cell: *mut c_void) -> *mut c_void {
    // SAFETY: `create` passes one of `LAUNCHES`.
    let Some(launch) = unsafe { &*cell.cast::<Lock<Option<Launch>>>() }.lock().take() else {
        return null_mut();
    };
    // glibc's thread descriptor lies at the top of the stack's block, above the thread-locals.
    const CALLER_BYTES: u64 = 256;
    let top = arch::stack_pointer() + CALLER_BYTES;
    // SAFETY: no preconditions.
    let above = (unsafe { libc::pthread_self() } as u64).wrapping_sub(top);
    if let Some(size) = launch.stack_size.checked_sub(above.saturating_add(arch::PAGE)) {
        local().stack.set(StackBounds { top, size });
    }
    if let Some(view) = connection::own_view() {
        signal::install();
        threads::add_current(view);
    }
    // SAFETY: this is the call that the program asked for.
    unsafe { (launch.start)(launch.argument as *mut c_void) }
}

unsafe fn stack_size(attributes: *const pthread_attr_t) -> u64 {
    let mut size = 0;
    // SAFETY: the caller vouches for the attributes. Zeroed ones are glibc's defaults.
    unsafe {
        libc::pthread_attr_getstacksize(attributes.as_ref().unwrap_or(&core::mem::zeroed()), &mut size)
    };
    size as u64
}
