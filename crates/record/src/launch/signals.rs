//! Lets each signal reach the program exactly once, and job control work, as if tare were not there.
//!
//! A signal to the whole process group, such as Ctrl-C, reaches the program by itself, and a second copy would
//! cut its clean-up short. One to tare alone must be passed on. And a shell sees only tare, so tare stops when the
//! program does.

use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use libc::{c_int, pid_t, signalfd_siginfo, sigset_t};

use super::sentinel::{Sentinel, next_signal};

const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const STOPPING: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

pub struct Relay {
    signals: OwnedFd,
    /// The mask that tare was started with, which is the program's.
    pub inherited_mask: sigset_t,
    sentinel: Sentinel,
    /// The last signal by which the user or a supervisor has asked the program to end.
    pub told_to_end_by: Option<c_int>,
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zeros are an empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

impl Relay {
    /// Must come before tare starts a thread, since threads inherit the mask.
    pub fn install() -> io::Result<Self> {
        // A fault of tare's own is fatal whether or not its signal is held.
        let held = set_of(1..=libc::SIGRTMAX());
        let mut inherited_mask = set_of([]);
        // SAFETY: the sets are valid, the descriptor is new, and the caller has started no thread.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut inherited_mask);
            let signals = match libc::signalfd(-1, &held, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()),
                signals => OwnedFd::from_raw_fd(signals),
            };
            Ok(Self { sentinel: Sentinel::start(&signals)?, signals, inherited_mask, told_to_end_by: None })
        }
    }

    /// Passes signals on until the child has ended. It is left for the caller to reap.
    pub fn wait_for(&mut self, child: pid_t) {
        let change = |flags| {
            // SAFETY: zeros are a valid `siginfo_t`, and the status is read only from one that was filled.
            unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let has_failed =
                    libc::waitid(libc::P_PID, child as libc::id_t, &mut info, flags | libc::WNOHANG) != 0;
                (has_failed || info.si_pid() == child).then(|| info.si_status())
            }
        };
        while change(libc::WEXITED | libc::WNOWAIT).is_none() {
            if let Some(received) = next_signal(self.signals.as_fd()) {
                self.pass_on(&received, child);
            } else if let Some(signal @ 1..) = change(libc::WSTOPPED) {
                self.sentinel.watch(Some(child));
                stop_by(signal);
                self.sentinel.watch(None);
            } else {
                self.sentinel.wait_for_signal(self.signals.as_fd());
            }
        }
    }

    fn pass_on(&mut self, received: &signalfd_siginfo, child: pid_t) {
        let (signal, sender) = (received.ssi_signo as c_int, received.ssi_pid as pid_t);
        let is_about_tare = match received.ssi_code {
            1.. => [libc::SIGCHLD, libc::SIGXCPU].contains(&signal),
            _ => [std::process::id() as pid_t, self.sentinel.pid].contains(&sender),
        };
        if is_about_tare {
            return;
        }
        if ENDING.contains(&signal) {
            self.told_to_end_by = Some(signal);
        }
        // The kernel drops a pending SIGCONT when a stop signal comes, so the sentinel may have lost its copy.
        let went_to_all =
            self.sentinel.got(signal) || signal == libc::SIGCONT && self.sentinel.holds(&STOPPING);
        // SAFETY: the child's id stays its own until it is reaped, and the rest are numbers.
        unsafe {
            let has_it = went_to_all && libc::getpgid(child) == libc::getpgrp();
            // What the program sends to its parent is not meant for itself.
            if has_it || received.ssi_code <= 0 && sender == child {
                return;
            }
            if received.ssi_code == libc::SI_QUEUE {
                libc::sigqueue(child, signal, libc::sigval { sival_ptr: received.ssi_ptr as *mut _ });
            } else {
                libc::kill(child, signal);
            }
        }
    }

    /// Notes the signals that came while no child was running.
    pub fn take_pending(&mut self) {
        while let Some(signal) = next_signal(self.signals.as_fd()).map(|received| received.ssi_signo as c_int)
        {
            if ENDING.contains(&signal) {
                self.told_to_end_by = Some(signal);
                self.sentinel.got(signal);
            } else if STOPPING.contains(&signal) {
                stop_by(signal);
            }
        }
    }
}

/// Returns once tare has been continued.
fn stop_by(signal: c_int) {
    // SAFETY: all arguments are valid, and the action and the mask are put back.
    unsafe {
        let action = libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set_of([signal]), null_mut());
        libc::signal(signal, action);
    }
}

/// Ends tare with the signal that ended the program, but without a core dump of its own.
pub fn die_by(signal: c_int) -> ! {
    // SAFETY: all arguments are valid, and nothing runs afterwards.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}
