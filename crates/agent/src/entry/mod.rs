//! Every way into the agent. Nothing else exports a symbol, and nothing else calls into this layer.

mod control;
#[cfg(feature = "counting")]
mod counted;
mod process;

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use crate::arguments::Arguments;
use crate::{arch, lifecycle, sampler, signal, workspace};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(c_int, *const *const c_char) = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_load(count: c_int, words: *const *const c_char) {
    start_with(Some(Arguments { count, words }));
}

/// Other libraries' constructors run first, and may start threads or enter regions.
fn start_once() {
    start_with(None);
}

fn start_with(arguments: Option<Arguments>) {
    if !HAS_STARTED.load(SeqCst) && !HAS_STARTED.swap(true, SeqCst) {
        process::prepare();
        #[cfg(feature = "counting")]
        counted::prepare();
        signal::use_handler(handler);
        lifecycle::start(arguments);
    }
}

extern "C" fn on_exit() {
    lifecycle::before_exit();
}

arch::aligned_handler!(handler => on_signal);

unsafe extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid pointers, and has blocked all signals.
    unsafe {
        let timer_value = match (*info).si_code {
            libc::SI_TIMER => Some((*info).si_value().sival_ptr as usize),
            1.. => None,
            _ => return signal::pass_on(number, info, context),
        };
        let Some(_permit) = workspace::Permit::take() else { return };
        let tick = |workspace: &mut _| sampler::on_tick(workspace, timer_value, &mut *context.cast());
        if workspace::in_handler(timer_value.unwrap_or(0), tick).is_none()
            && let Some(view) = crate::connection::view()
        {
            view.shared.header.lost_samples.fetch_add(1, SeqCst);
        }
    }
}
