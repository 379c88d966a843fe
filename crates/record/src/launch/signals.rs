//! Lets each signal reach the program exactly once, as if tare were not there.
//!
//! A signal to the whole process group, such as Ctrl-C, reaches the program by itself, and a second copy would
//! cut its clean-up short. One to tare alone must be passed on. Nothing in a signal tells the two apart, so an
//! idle second process in the group, the witness, is asked whether it got one too.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;

use libc::{c_int, pid_t, sigset_t};

const RELAYED: [c_int; 10] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGWINCH,
];
const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

pub struct Relay {
    held: sigset_t,
    /// The mask that tare was started with, which is the program's.
    pub inherited_mask: sigset_t,
    witness: (pid_t, UnixStream),
    /// The user or a supervisor has asked the program to end.
    pub was_told_to_end: bool,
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
        let held =
            set_of(RELAYED.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).chain([libc::SIGCHLD]));
        let (ours, theirs) = UnixStream::pair()?;
        let mut inherited_mask = set_of([]);
        // SAFETY: the sets are valid. The child makes only async-signal-safe calls, and never returns.
        let witness = unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut inherited_mask);
            match libc::fork() {
                -1 => return Err(io::Error::last_os_error()),
                0 => be_witness(theirs, ours.as_raw_fd()),
                witness => witness,
            }
        };
        Ok(Self { held, inherited_mask, witness: (witness, ours), was_told_to_end: false })
    }

    /// Passes signals on until the child has ended. It is left for the caller to reap.
    pub fn wait_for(&mut self, child: pid_t) {
        // SAFETY: zeros are a valid `siginfo_t`, and the child's id stays its own until it is reaped.
        unsafe {
            loop {
                let mut ended: libc::siginfo_t = std::mem::zeroed();
                let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
                if libc::waitid(libc::P_PID, child as libc::id_t, &mut ended, flags) != 0
                    || ended.si_pid() == child
                {
                    return;
                }
                let mut received: libc::siginfo_t = std::mem::zeroed();
                let signal = libc::sigwaitinfo(&self.held, &mut received);
                if signal > 0 && signal != libc::SIGCHLD {
                    self.was_told_to_end |= ENDING.contains(&signal);
                    let has_it = self.was_witnessed(signal) && libc::getpgid(child) == libc::getpgrp();
                    // What the program sends to its parent is not meant for itself.
                    if !has_it && (received.si_code > 0 || received.si_pid() != child) {
                        libc::kill(child, signal);
                    }
                }
            }
        }
    }

    /// Notes the signals that came while no child was running.
    pub fn take_pending(&mut self) {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the set and the time are valid.
        while let signal @ 1.. = unsafe { libc::sigtimedwait(&set_of(ENDING), null_mut(), &now) } {
            self.was_told_to_end = true;
            self.was_witnessed(signal);
        }
    }

    fn was_witnessed(&mut self, signal: c_int) -> bool {
        let mut message = [signal as u8];
        let (_, channel) = &mut self.witness;
        channel.write_all(&message).and_then(|()| channel.read_exact(&mut message)).is_ok() && message == [1]
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // SAFETY: the witness is tare's own child, and has not been reaped.
        unsafe {
            libc::kill(self.witness.0, libc::SIGKILL);
            libc::waitpid(self.witness.0, null_mut(), 0);
        }
    }
}

/// # Safety
/// Only for a child that was just forked.
unsafe fn be_witness(mut channel: UnixStream, other_end: c_int) -> ! {
    // `timeout` signals its child and then, a moment later, the group.
    let patience = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };
    let mut message = [0];
    // SAFETY: the descriptors are this process's own copies, and all arguments are valid.
    unsafe {
        [0, 1, 2, other_end].into_iter().for_each(|descriptor| _ = libc::close(descriptor));
        // So that `pkill tare` does not pass for a signal to the group.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        while channel.read_exact(&mut message).is_ok() {
            let has_it = libc::sigtimedwait(&set_of([message[0].into()]), null_mut(), &patience) > 0;
            _ = channel.write_all(&[has_it.into()]);
        }
        libc::_exit(0)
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
