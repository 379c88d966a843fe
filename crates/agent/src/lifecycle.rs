//! Starting and stopping: at load, after a fork, at exit, and on request.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::memory::Memory;
use tare_wire::record::Record;
use tare_wire::session::{self, Session};
use tare_wire::shared::{Shortfall, View};

use crate::arguments::{self, Arguments};
use crate::connection::{self, own_view, view};
use crate::loader::{Binary, Find};
use crate::local::{StackBounds, local};
use crate::workspace::{self, Workspace};
use crate::{
    arch, launch, loader, modules, own_file, peek, python, regions, sandbox, signal, space, sys, threads,
};

type ForkHandler = Option<extern "C" fn()>;

loader::real_functions! {
    AT_FORK = c"__register_atfork": fn(ForkHandler, ForkHandler, ForkHandler, *mut c_void) -> c_int;
}

/// glibc's `__libc_stack_end`, or zero where the agent stays out.
static MAIN_STACK_TOP: AtomicU64 = AtomicU64::new(0);

/// Looks up all that the agent will need, and starts recording if the environment asks for it.
pub fn start(arguments: Option<Arguments>) {
    // The loader has just used as much of the stack, while a workspace's pages would all be new.
    let buffer = &mut [0; libc::PATH_MAX as usize];
    loader::find_environment();
    let session =
        loader::variable(session::VARIABLE).and_then(|text| Session::parse(str::from_utf8(text).ok()?));
    // No other system call may come before this.
    let session = session.filter(|&session| !sandbox::is_inherited(session, buffer));
    let began_ns = session.map_or(0, |_| cpu_ns());
    prepare();
    arguments::prepare();
    threads::prepare();
    launch::prepare();
    peek::prepare();
    python::discover(&loader::symbol);
    #[cfg(feature = "counting")]
    crate::counting::prepare();
    #[cfg(feature = "requests")]
    crate::requests::prepare(&loader::symbol);
    // musl has its own use for the timers' signal, and valgrind its own for every signal and stack.
    let stack_end =
        loader::symbol(c"__libc_stack_end").filter(|_| loader::symbol(c"gnu_get_libc_version").is_some());
    loader::end_start();
    own_file::prepare();
    let Some((stack_end, at_fork)) = stack_end.zip(AT_FORK.known()).filter(|_| !arch::is_under_valgrind())
    else {
        return;
    };
    // SAFETY: the loader sets the variable before any library runs, and the handlers stay loaded for good.
    unsafe {
        MAIN_STACK_TOP.store(*(stack_end.address as *const u64), Relaxed);
        at_fork(Some(before_fork), None, Some(after_fork_in_child), core::ptr::null_mut());
    }
    let Some(session) = session else { return };
    let _limit = space::KnownLimit::begin();
    if let Some(view) = connection::connect(session, 0) {
        view.shared.header.paused.store(session.has(session::GATED).into(), Relaxed);
        learn_main_stack();
        // SAFETY: this is glibc. Counts may name the program's code before any tick does.
        match arguments.filter(|_| !cfg!(feature = "counting")).and_then(|it| unsafe { it.text() }) {
            Some(command) => begin_lightly(command, began_ns, buffer),
            None => begin(view, false),
        }
        #[cfg(feature = "counting")]
        crate::counting::begin(session);
        #[cfg(feature = "requests")]
        crate::requests::begin();
        sandbox::is_foreseen().then(enter_sandbox);
        note_start(&view.shared.header.start_ns, began_ns);
    }
}

/// For a binary that has this code, and whose constructors are about to run.
pub fn meet_binary(code: u64) {
    if own_view().is_none() {
        return;
    }
    let look = |info: &libc::dl_phdr_info| {
        // The program's own turn comes after the agent's start, which has seen to it.
        let library = || (!loader::is_program(info)).then(|| (info.dlpi_addr, sandbox::can_install(info)));
        loader::has_address(info, code).then(library)
    };
    match loader::iterate(look).flatten() {
        Some((_, true)) => enter_sandbox(),
        Some((bias, false)) => _ = workspace::with(|workspace| modules::announce_loaded(workspace, bias)),
        None => {}
    }
}

/// Takes in a Python that the program has loaded itself, if the code at this address belongs to one.
///
/// # Safety
/// The calling thread must have been called from there, which keeps that binary loaded.
pub unsafe fn meet_python(caller: u64) {
    /// Some programs ask for the locale all the time.
    static STRANGERS: [AtomicU64; 16] = [const { AtomicU64::new(0) }; _];
    let is_wanted = python::symbols().code_type == 0 && view().is_some() && !connection::is_withdrawn();
    if !is_wanted
        || STRANGERS[tare_wire::mix(0, caller) as usize % STRANGERS.len()].swap(caller, Relaxed) == caller
    {
        return;
    }
    workspace::with(|workspace| {
        own_view()?;
        let extent = modules::around(&mut workspace.peek, caller)?;
        // A binary that does not start at its bias may only seem to have the address.
        (workspace.peek.narrow_field(extent.start, 0)?.to_le_bytes() == *b"\x7fELF").then_some(())?;
        // SAFETY: the caller vouches that it stays loaded.
        let binary = unsafe { Binary::at(extent.start, extent.end) };
        let find: Find = &|name| binary.find(name);
        python::discover(find).then_some(())?;
        #[cfg(feature = "counting")]
        crate::counting::meet_python(find, &mut workspace.peek);
        #[cfg(feature = "requests")]
        crate::requests::meet_python(find);
        introduce(workspace.buffer.bytes(), false);
        modules::announce_new(workspace)
    });
}

fn cpu_ns() -> u64 {
    sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn note_start(cost_ns: &AtomicU32, began_ns: u64) {
    cost_ns.store(cpu_ns().saturating_sub(began_ns) as u32, Relaxed);
}

fn learn_main_stack() {
    // The kernel keeps at least this much below the stack free of other mappings.
    const GAP: u64 = 64 << 20;
    if local().stack.get().top == 0 && sys::tid() == sys::pid() {
        let size = sys::limit(libc::RLIMIT_STACK).min(GAP);
        local().stack.set(StackBounds { top: MAIN_STACK_TOP.load(Relaxed), size });
    }
}

fn sample_this_thread() {
    python::begin();
    signal::install();
    threads::add_current();
    launch::clean_up_at_exit();
}

/// As [`begin`], for the agent's constructor. Most processes end before their first tick, and touch no workspace.
fn begin_lightly(command: &[u8], cpu_ns: u64, buffer: &mut [u8]) {
    send_start(command, sys::current_folder(buffer), cpu_ns, false);
    // SAFETY: while a constructor runs, either there is no other thread yet or `dlopen` holds the loader's lock.
    unsafe { modules::announce_at_start(buffer) };
    sample_this_thread();
    // Last, so that it and not the program's memory lies below the signal stack while that has no guard.
    workspace::prepare();
}

fn begin(view: &View, is_attached: bool) {
    sample_this_thread();
    workspace::with(|workspace| {
        introduce(workspace.buffer.bytes(), is_attached);
        modules::announce_all(workspace);
        if is_attached {
            threads::add_existing(view, workspace.buffer.bytes());
        }
    });
}

fn introduce(buffer: &mut [u8], is_attached: bool) {
    let (command, folder) = buffer.split_at_mut(arguments::MOST_BYTES);
    let command = sys::read_file(c"/proc/self/cmdline", command);
    send_start(command, sys::current_folder(folder), cpu_ns(), is_attached);
}

fn send_start(command: &[u8], folder: &[u8], cpu_ns: u64, is_attached: bool) {
    connection::write(&Record::Start {
        cpu_ns,
        is_attached,
        rank: session::RANK_VARIABLES
            .into_iter()
            .find_map(|name| str::from_utf8(loader::variable(name)?).ok()?.parse().ok()),
        python: python::symbols(),
        command,
        folder,
    });
}

extern "C" fn before_fork() {
    if let Some(view) = view().filter(|_| !connection::is_withdrawn()) {
        let totals = &view.shared.header.counting;
        totals.last_fork.store(totals.now.load(Relaxed).saturating_add(1), Relaxed);
        local().at_fork.set((sys::tid(), regions::own_state()));
    }
}

extern "C" fn after_fork_in_child() {
    let Some(inherited) = view().filter(|_| !connection::is_withdrawn()) else { return };
    let began_ns = cpu_ns();
    let was_stopped = inherited.shared.header.stopped.load(Relaxed) != 0;
    // Even a stopped child needs memory of its own, or its probes would write to its parent's.
    let session = if was_stopped { Session::default() } else { connection::session() };
    let (parent_tid, lane_state) = local().at_fork.get();
    let (_undisturbed, _limit) = (sys::Undisturbed::begin(), space::KnownLimit::begin());
    workspace::after_fork_in_child();
    threads::after_fork_in_child(parent_tid);
    let connect = |workspace: &mut Workspace| {
        let statm = if was_stopped {
            &[]
        } else {
            sys::read_file(c"/proc/self/statm", &mut workspace.buffer.bytes()[..128])
        };
        regions::carry_into_child(lane_state, || connection::connect(session, sys::anonymous_bytes(statm)))
            .inspect(|view| view.shared.header.counting.note_own_read(statm.len()))
    };
    if let Some(view) = workspace::with(connect).flatten() {
        begin(view, false);
        #[cfg(feature = "counting")]
        crate::counting::after_fork_in_child(session);
        #[cfg(feature = "requests")]
        crate::requests::after_fork_in_child();
        note_start(&view.shared.header.start_ns, began_ns);
    }
}

pub fn before_exit() {
    if let Some(view) = own_view() {
        #[cfg(feature = "counting")]
        crate::counting::settle();
        view.shared.header.final_cpu_ns.store(cpu_ns(), Relaxed);
    }
}

/// Starts recording a process that was not started under tare. `hook` puts the agent's hooks in place.
pub fn attach(session: Session, hook: impl FnOnce()) -> Option<()> {
    (MAIN_STACK_TOP.load(Relaxed) != 0 && !connection::is_withdrawn()).then_some(())?;
    let view = regions::carry_into_recording(|| connection::connect(session, 0))?;
    launch::settle_libc_handlers();
    hook();
    learn_main_stack();
    begin(view, true);
    sandbox::is_foreseen().then(withdraw);
    Some(())
}

/// Ends the recording, and removes the timers and the signal handler. The alternate stacks stay: Go adopts the one
/// that it finds, and crashes if that is taken away.
pub fn detach() {
    before_exit();
    if let Some(view) = view().filter(|_| !connection::is_withdrawn() && connection::is_owner()) {
        view.shared.header.stopped.store(1, SeqCst);
        threads::stop_timers();
        signal::uninstall();
    }
}

/// The process is about to forbid system calls that the agent may make, also in the programs that it executes.
pub fn enter_sandbox() {
    let session = loader::variable(session::VARIABLE).filter(|value| !value.is_empty());
    if let Some(value) = session.filter(|_| !connection::is_withdrawn()) {
        // A session that does not parse keeps their agents out.
        sys::overwrite_with_slash(value.as_ptr());
    }
    withdraw();
}

/// Leaves the process and its forks alone for good.
pub fn withdraw() {
    if let Some(view) = own_view() {
        before_exit();
        view.shared.header.note(Shortfall::Withdrawn);
        view.shared.header.stopped.store(1, SeqCst);
        connection::withdraw();
        threads::stop_timers();
        #[cfg(feature = "counting")]
        crate::counting::end();
        // A filter may be for all threads at once.
        workspace::wait_until_unused();
    }
}

pub fn set_paused(is_paused: bool) {
    if let Some(view) = view() {
        #[cfg(feature = "counting")]
        crate::counting::settle();
        view.shared.header.paused.store(is_paused.into(), SeqCst);
    }
}
