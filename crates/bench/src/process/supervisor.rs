//! Sees that a job leaves no process and no folder behind, even if tare is killed by SIGKILL.
//!
//! A killed process cannot clean up, so tare becomes three. The one that was started only passes signals on. Its child,
//! the sweeper, does the same for the third, which runs the job. When either of the others ends, the sweeper kills all
//! that is left and removes the job's folder. Each has its own process group, so one signal never hits two of them.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::null_mut;

use libc::sigset_t;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::termios::{LocalModes, tcgetattr};
use tare_record::launch::die_by;

use super::orphans::end_descendants;
use super::scratch::{FOLDER, remove, scratch};

/// Returns in the process that is to run the job. The caller's own process ends as that one does.
///
/// # Safety
/// The process must have no other thread, since this forks.
pub unsafe fn supervise() -> io::Result<()> {
    let inherited_mask = set_mask(&all_signals());
    // SAFETY: the default action needs no handler. An inherited "ignore" would discard every exit status.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let front = process::getpid();
    // SAFETY: the caller vouches that there is one thread.
    if let Some(sweeper) = unsafe { fork(Signal::CHILD) }? {
        end_as(relay(sweeper, None));
    }

    let _ = process::set_child_subreaper(Some(process::getpid()));
    // Without one, the job fails with the reason as soon as it needs a folder.
    let folder = scratch().ok().map(tempfile::TempDir::keep);
    // SAFETY: a fork has one thread.
    let forked = unsafe { fork(Signal::TERM) };
    if let Ok(Some(job)) = forked {
        // `killall -9 tare` must miss it.
        let _ = rustix::thread::set_name(c"sweeper");
        let status = relay(job, Some(front));
        end_descendants();
        folder.iter().for_each(|folder| remove(folder));
        end_as(status);
    }
    if let Err(error) = forked {
        folder.iter().for_each(|folder| remove(folder));
        return Err(error);
    }

    folder.into_iter().for_each(|folder| _ = FOLDER.set(folder));
    if tcgetattr(io::stderr()).is_ok_and(|terminal| terminal.local_modes.contains(LocalModes::TOSTOP)) {
        // SAFETY: ignoring needs no handler. Such a terminal stops any other group than its own for writing to it.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    }
    set_mask(&inherited_mask);
    Ok(())
}

/// The child gets no id, a group of its own, and `farewell` when its parent ends.
///
/// # Safety
/// The process must have no other thread.
unsafe fn fork(farewell: Signal) -> io::Result<Option<Pid>> {
    // SAFETY: the caller vouches for it.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            let _ = process::setpgid(None, None);
            let _ = process::set_parent_process_death_signal(Some(farewell));
            Ok(None)
        }
        child => Ok(Pid::from_raw(child)),
    }
}

/// Passes signals on until the child ends, or this process's `parent` does.
fn relay(child: Pid, parent: Option<Pid>) -> ExitStatus {
    while parent.is_none() || process::getppid() == parent {
        if let Ok(Some((_, status))) = process::waitpid(Some(child), WaitOptions::NOHANG) {
            return ExitStatus::from_raw(status.as_raw());
        }
        // SAFETY: the sets are valid, and the child's id stays its own until it is reaped.
        unsafe {
            let signal = libc::sigwaitinfo(&all_signals(), null_mut());
            if signal > 0 && signal != libc::SIGCHLD {
                libc::kill(child.as_raw_pid(), signal);
            }
            // A shell sees only the first process, which must stop too. It may also be let go on at once.
            if signal == libc::SIGTSTP && parent.is_none() {
                let mut others = all_signals();
                libc::sigdelset(&mut others, signal);
                libc::raise(signal);
                set_mask(&set_mask(&others));
                libc::kill(child.as_raw_pid(), libc::SIGCONT);
            }
        }
    }
    ExitStatus::from_raw(libc::SIGKILL)
}

fn end_as(status: ExitStatus) -> ! {
    match status.code() {
        Some(code) => std::process::exit(code),
        None => die_by(status.signal().unwrap_or(libc::SIGKILL)),
    }
}

fn all_signals() -> sigset_t {
    // SAFETY: zeros are a valid set, which the call fills.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

/// Returns the signals that were blocked before.
fn set_mask(blocked: &sigset_t) -> sigset_t {
    let mut before = all_signals();
    // SAFETY: both sets are valid.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, blocked, &mut before) };
    before
}
