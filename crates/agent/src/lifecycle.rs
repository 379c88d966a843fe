//! Starting and stopping: at load, after a fork, at exit, and on request.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use tare_wire::record::Record;
use tare_wire::session::{self, Session};
use tare_wire::shared::{Shared, View};

use crate::connection::{self, own_view, view};
use crate::{modules, patch, python, regions, signal, spawn, sys, threads};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = start_once;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = before_exit;

/// Other libraries' constructors run first and may start threads or enter regions, so they call this too.
pub extern "C" fn start_once() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: `errno` is this thread's own, and the handlers stay loaded for good.
    let errno = unsafe {
        libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child));
        *libc::__errno_location()
    };
    threads::watch_exits();
    spawn::prepare();
    #[cfg(feature = "counting")]
    crate::counting::prepare();
    if let Some(session) = sys::variable(session::VARIABLE).and_then(Session::parse) {
        python::discover();
        if let Some(view) = connection::connect(session, |_, _| {}) {
            view.shared.header.paused.store(session.has(session::GATED).into(), Relaxed);
            threads::learn_main_stack();
            begin(view, false);
            #[cfg(feature = "counting")]
            crate::counting::begin(session);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn begin(view: &View, is_attached: bool) {
    // A static, since a thread that forks may have little stack. No two threads begin at once.
    static BUFFERS: sys::Lock<[[u8; 4096]; 2]> = sys::Lock::new([[0; 4096]; 2]);
    if let Some(mut buffers) = BUFFERS.try_lock() {
        let [command, folder] = &mut *buffers;
        let ranks = [c"RANK", c"OMPI_COMM_WORLD_RANK", c"PMI_RANK", c"SLURM_PROCID"];
        let start = Record::Start {
            cpu_ns: sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID),
            is_attached,
            rank: ranks.into_iter().find_map(|name| sys::variable(name)?.parse().ok()),
            python: python::symbols(),
            command: sys::read_file(c"/proc/self/cmdline", command),
            folder: sys::current_folder(folder),
        };
        start.write(&view.ring);
    }
    python::forget_announced();
    modules::announce_all(view);
    signal::install();
    threads::add_current(view);
}

extern "C" fn before_fork() {
    regions::before_fork();
}

extern "C" fn after_fork_in_parent() {
    regions::after_fork();
}

extern "C" fn after_fork_in_child() {
    regions::after_fork();
    let Some(inherited) = view() else { return };
    let was_stopped = inherited.shared.header.stopped.load(Relaxed) != 0;
    // Even a stopped child needs memory of its own, or its probes would write to its parent's.
    let session = if was_stopped { Session::default() } else { connection::session() };
    #[cfg(feature = "counting")]
    crate::counting::after_fork_in_child();
    let connected = connection::connect(session, |old, new| {
        new.shared.header.paused.store(old.shared.header.paused.load(Relaxed), Relaxed);
        regions::carry_into_child(&old.shared.regions, &new.shared.regions);
    });
    if let Some(view) = connected {
        begin(view, false);
    }
}

pub extern "C" fn before_exit() {
    if let Some(view) = own_view() {
        #[cfg(feature = "counting")]
        crate::counting::settle();
        view.shared.header.final_cpu_ns.store(sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID), Relaxed);
    }
}

/// Starts recording a process that was not started under tare. Says whether that worked.
///
/// # Safety
/// `session` must end in NUL.
#[unsafe(no_mangle)]
unsafe extern "C" fn tare_agent_attach(session: *const c_char) -> bool {
    // SAFETY: the caller vouches for the string.
    let Some(session) = unsafe { CStr::from_ptr(session) }.to_str().ok().and_then(Session::parse) else {
        return false;
    };
    python::discover();
    let carry_over =
        |old: &View, new: &View| regions::carry_into_recording(&old.shared.regions, &new.shared.regions);
    let Some(view) = connection::connect(session, carry_over) else { return false };
    spawn::settle_libc_handlers();
    patch::redirect(c"pthread_create", spawn::HOOK as usize);
    threads::learn_main_stack();
    begin(view, true);
    threads::add_existing(view);
    true
}

/// Ends the recording, and removes the timers and the signal handler.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_detach() {
    before_exit();
    if let Some(view) = view().filter(|_| connection::is_owner()) {
        view.shared.header.stopped.store(1, SeqCst);
        threads::remove_all(view);
        signal::uninstall();
    }
}

#[unsafe(no_mangle)]
extern "C" fn tare_agent_resume() {
    if let Some(view) = view() {
        view.shared.header.paused.store(0, SeqCst);
    }
}

#[unsafe(no_mangle)]
extern "C" fn tare_agent_pause() {
    if let Some(view) = view() {
        #[cfg(feature = "counting")]
        crate::counting::settle();
        view.shared.header.paused.store(1, SeqCst);
    }
}

/// The shared memory, once there is any. For the Python extension.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_shared() -> Option<&'static Shared> {
    view().map(|view| view.shared)
}

/// Which layout [`tare_agent_shared`] has: an extension that expects another must keep out.
#[unsafe(no_mangle)]
extern "C" fn tare_agent_layout() -> u64 {
    tare_wire::shared::LAYOUT
}
