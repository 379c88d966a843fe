//! Hooks that keep threads sampled, and the agent out of the program's way.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::{dl_phdr_info, pthread_attr_t, pthread_t, stack_t};

use crate::arch::{detour, with_caller};
use crate::loader::{self, Binary, Visit};
use crate::signal::SIGNAL;
use crate::{connection, launch, lifecycle, patch, signal_stack, sys, threads};

loader::real_functions! {
    SIGALTSTACK = c"sigaltstack": fn(*const stack_t, *mut stack_t) -> c_int;
    SIGACTION = c"sigaction": fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    SETLOCALE = c"setlocale": fn(c_int, *const c_char) -> *mut c_char;
    PRCTL = c"prctl": fn();
    SYSCALL = c"syscall": fn();
    DLSYM = c"dlsym": fn(*mut c_void, *const c_char) -> usize;
}

/// For an agent that was loaded late. The agent binds its own symbols to itself, so these are the hooks below.
pub fn redirect() {
    patch::redirect(&[
        (c"pthread_create", pthread_create as *const () as usize),
        (c"thrd_create", thrd_create as *const () as usize),
        (c"sigaltstack", sigaltstack as *const () as usize),
        (c"sigaction", sigaction as *const () as usize),
        (c"prctl", prctl as *const () as usize),
        (c"syscall", syscall as *const () as usize),
        (c"dlsym", dlsym as *const () as usize),
    ]);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    function: usize,
    argument: usize,
) -> c_int {
    super::start_once();
    let Some(real) = launch::PTHREAD_CREATE.get() else { return libc::EAGAIN };
    // SAFETY: the arguments are passed on as they came, or lead to the same call.
    unsafe {
        launch::start(attributes, (function, argument), |function, argument| {
            real(thread, attributes, function, argument)
        })
    }
}

/// glibc starts C11 threads without `pthread_create`.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: *mut pthread_t, function: usize, argument: usize) -> c_int {
    const THRD_ERROR: c_int = 2;
    super::start_once();
    let Some(real) = launch::THRD_CREATE.get() else { return THRD_ERROR };
    // SAFETY: the arguments are passed on as they came, or lead to the same call.
    unsafe {
        launch::start(core::ptr::null(), (function, argument), |function, argument| {
            real(thread, function, argument)
        })
    }
}

/// Hides the agent's stack. Rust's runtime would else do without its own, and AddressSanitizer unmap the agent's.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    let Some(real) = SIGALTSTACK.get() else { return -1 };
    let is_active = connection::view().is_some() && !connection::is_withdrawn();
    let thread = is_active.then(|| threads::find(sys::tid())).flatten();
    // No tick may come between the program's change and the agent's answer to it.
    let _undisturbed = thread.map(|_| sys::Undisturbed::begin());
    // SAFETY: the arguments are passed on as they came, and `old` is null or was just written to.
    unsafe {
        let result = real(new, old);
        if let Some(thread) = thread.filter(|_| result == 0) {
            old.as_mut()
                .filter(|old| thread.signal_stack.is(old))
                .into_iter()
                .for_each(|old| *old = signal_stack::NONE);
            if !new.is_null() {
                thread.fit_timer();
            }
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let Some(real) = SIGACTION.get() else { return -1 };
    // SAFETY: libc too reads `new` and writes `old` unchecked. A set starts with the bits of the kernel's signals.
    unsafe {
        let mask_of =
            |action: *const libc::sigaction| (&raw const (*action).sa_mask).cast::<u64>().cast_mut();
        let mut shielded = new.as_ref().and_then(|new| {
            let mask = signal_stack::shielded_mask(new.sa_flags as u64, *mask_of(new));
            (mask != *mask_of(new)).then_some((*new, mask))
        });
        let result = match &mut shielded {
            Some((action, mask)) => {
                *mask_of(&raw mut *action) = *mask;
                real(signal, action, old)
            }
            None => real(signal, new, old),
        };
        if result == 0 {
            let hidden = signal_stack::swap_shielded(signal, (!new.is_null()).then_some(shielded.is_some()));
            if !old.is_null() {
                *mask_of(old) &= !hidden;
            }
        }
        result
    }
}

with_caller!(setlocale(2) => set_locale);

/// Asking for this locale is the first thing that every Python does, however it was loaded. `dlopen` cannot be wrapped,
/// since where it searches depends on its caller.
unsafe extern "C" fn set_locale(category: c_int, name: *const c_char, caller: u64) -> *mut c_char {
    // SAFETY: this thread came from there, and the arguments are passed on as they came.
    unsafe {
        if category == libc::LC_CTYPE && name.is_null() {
            lifecycle::meet_python(caller);
        }
        SETLOCALE.get().map_or(core::ptr::null_mut(), |real| real(category, name))
    }
}

detour!(#[unsafe(no_mangle)] prctl => before_prctl);
detour!(#[unsafe(no_mangle)] syscall => before_syscall);

/// Without a filter it is only a test for the feature.
fn is_confining(option: usize, mode: usize, filter: usize) -> bool {
    option as c_int == libc::PR_SET_SECCOMP && (mode == libc::SECCOMP_MODE_STRICT as usize || filter != 0)
}

extern "C" fn before_prctl(&mut [option, mode, filter, ..]: &mut [usize; 6]) -> usize {
    if is_confining(option, mode, filter) {
        lifecycle::enter_sandbox();
    }
    PRCTL.get().map_or(0, |real| real as usize)
}

extern "C" fn before_syscall(&mut [number, first, second, third, ..]: &mut [usize; 6]) -> usize {
    let is_sandbox = match number as i64 {
        libc::SYS_prctl => is_confining(first, second, third),
        libc::SYS_seccomp => match first as u32 {
            libc::SECCOMP_SET_MODE_STRICT => second as u32 == 0,
            libc::SECCOMP_SET_MODE_FILTER => third != 0,
            _ => false,
        },
        _ => false,
    };
    if is_sandbox {
        lifecycle::enter_sandbox();
    } else if number as i64 == libc::SYS_rt_sigaction && first as c_int == SIGNAL && second != 0 {
        lifecycle::withdraw();
    }
    SYSCALL.get().map_or(0, |real| real as usize)
}

detour!(#[unsafe(no_mangle)] dlsym => before_dlsym);

/// ctypes and JNA ask libc itself for its functions, and would so get past the two hooks above. What the special
/// handles find depends on the caller, so they go straight on.
unsafe extern "C" fn before_dlsym(&mut [handle, name, ..]: &mut [usize; 6]) -> usize {
    let is_library = ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&(handle as *mut c_void));
    // SAFETY: `dlsym` too reads the name up to its NUL.
    let is_hooked =
        is_library && [c"prctl", c"syscall"].contains(&unsafe { CStr::from_ptr(name as *const c_char) });
    // Before glibc 2.34 a program may lack the function, and then finds nothing.
    DLSYM.get().filter(|_| !is_hooked).map_or(find_hook as *const () as usize, |real| real as usize)
}

unsafe extern "C" fn find_hook(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the arguments are passed on as they came.
    let found = DLSYM.get().map_or(0, |real| unsafe { real(handle, name) });
    let hooks = [(PRCTL.get(), prctl as *const ()), (SYSCALL.get(), syscall as *const ())];
    let hook = hooks.into_iter().find(|(real, _)| real.is_some_and(|real| real as usize == found));
    hook.map_or(found, |(_, hook)| hook as usize)
}

// The `_init` that compilers give every binary calls this, if anything defines it, before the constructors.
with_caller!(__gmon_start__(0) => on_init);

extern "C" fn on_init(caller: u64) {
    lifecycle::meet_binary(caller);
}

detour!(#[unsafe(no_mangle)] dl_iterate_phdr => before_iterating);

/// AddressSanitizer refuses to start unless it is the first library in this list. It starts before the agent does.
extern "C" fn before_iterating(_: &mut [usize; 6]) -> usize {
    if !super::HAS_STARTED.load(Relaxed) && loader::symbol(c"__asan_init").is_some() {
        return iterate_without_agent as *const () as usize;
    }
    loader::ITERATE.get().map_or(0, |real| real as usize)
}

unsafe extern "C" fn iterate_without_agent(visit: Visit, data: *mut c_void) -> c_int {
    unsafe extern "C" fn unless_agent(info: *mut dl_phdr_info, size: usize, request: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live binary, and `request` is the pair below.
        unsafe {
            let (visit, data) = *request.cast::<(Visit, *mut c_void)>();
            if Binary::of(&*info).is_some_and(Binary::is_agent) { 0 } else { visit(info, size, data) }
        }
    }
    let mut request = (visit, data);
    // SAFETY: `request` outlives the call.
    loader::ITERATE.get().map_or(0, |real| unsafe { real(unless_agent, (&raw mut request).cast()) })
}
