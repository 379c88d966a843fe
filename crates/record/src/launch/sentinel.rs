//! An idle second process in tare's process group, which sees what tare itself cannot.
//!
//! Nothing in a signal tells whether it went to tare alone or to the whole group, but the sentinel gets only the
//! latter. And while tare is stopped for the program's sake, the sentinel notices when that runs again.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use libc::{c_int, pid_t};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tare_sys::proc;

/// `timeout` signals its child and then, a moment later, the group.
const PATIENCE: Duration = Duration::from_millis(20);
/// Ends the answer to a question. All other bytes from the sentinel are signals that it got.
const END: u8 = 0;

/// A signal to wait a moment for, or else a stopped process to watch. Zeros end the watch.
type Request = [i32; 2];

pub struct Sentinel {
    pub pid: pid_t,
    channel: UnixStream,
    /// The signals that it got and tare has not, with when tare heard of them.
    unmatched: Vec<(c_int, Instant)>,
}

/// The next signal that a non-blocking signalfd holds.
pub fn next_signal(signals: BorrowedFd) -> Option<libc::signalfd_siginfo> {
    let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
    rustix::io::read(signals, &mut bytes).ok()?;
    // SAFETY: the structure is plain integers.
    Some(unsafe { std::mem::transmute::<[u8; _], libc::signalfd_siginfo>(bytes) })
}

/// Says which are readable.
pub fn wait<const N: usize>(files: [BorrowedFd; N], patience: Option<Duration>) -> [bool; N] {
    let mut files = files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
    _ = poll(&mut files, patience.and_then(|patience| Timespec::try_from(patience).ok()).as_ref());
    files.map(|file| !file.revents().is_empty())
}

impl Sentinel {
    /// `signals` is a signalfd, which gives each process its own signals.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn start(signals: &OwnedFd) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        // SAFETY: the caller vouches that there is one thread. The child closes only its own copies, and never returns.
        unsafe {
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    [0, 1, 2, channel.as_raw_fd()]
                        .into_iter()
                        .for_each(|descriptor| _ = libc::close(descriptor));
                    // So that `pkill tare` does not pass for a signal to the group.
                    libc::prctl(libc::PR_SET_NAME, c"signal-sentinel".as_ptr());
                    _ = serve(theirs, signals.as_fd());
                    libc::_exit(0)
                }
                pid => Ok(Self { pid, channel, unmatched: Vec::new() }),
            }
        }
    }

    /// Waits until tare has a signal. What the sentinel alone got meanwhile is forgotten, and cannot pass for a later one.
    pub fn wait_for_signal(&mut self, signals: BorrowedFd) {
        let mut is_alive = true;
        loop {
            let (start, patience) = (Instant::now(), (!self.unmatched.is_empty()).then_some(PATIENCE));
            match wait([signals, if is_alive { self.channel.as_fd() } else { signals }], patience) {
                [true, _] => return,
                [_, true] => is_alive = self.listen().is_some(),
                _ => self.unmatched.retain(|&(_, heard)| heard > start),
            }
        }
    }

    fn listen(&mut self) -> Option<u8> {
        let mut byte = [END];
        self.channel.read_exact(&mut byte).ok()?;
        self.unmatched.extend((byte != [END]).then(|| (byte[0].into(), Instant::now())));
        Some(byte[0])
    }

    fn ask(&mut self, request: Request) -> Option<()> {
        self.channel.write_all(request.map(i32::to_ne_bytes).as_flattened()).ok()
    }

    /// Whether the sentinel has just got this signal too.
    pub fn got(&mut self, signal: c_int) -> bool {
        let place = |sentinel: &Self| sentinel.unmatched.iter().position(|&(other, _)| other == signal);
        if place(self).is_none() && self.ask([signal, 0]).is_some() {
            loop {
                // A sentinel that someone has stopped must not stop the relay.
                let [has_answer] = wait([self.channel.as_fd()], Some(10 * PATIENCE));
                if !has_answer {
                    // SAFETY: the sentinel is tare's own child, and has not been reaped.
                    unsafe { libc::kill(self.pid, libc::SIGCONT) };
                } else if self.listen().is_none_or(|byte| byte == END) {
                    break;
                }
            }
        }
        place(self).map(|place| self.unmatched.remove(place)).is_some()
    }

    /// Whether it has one of these signals, which tare has yet to take.
    pub fn holds(&self, signals: &[c_int]) -> bool {
        self.unmatched.iter().any(|(signal, _)| signals.contains(signal))
    }

    /// Has the sentinel continue tare whenever it finds the child no longer stopped, until `None` is given.
    pub fn watch(&mut self, child: Option<pid_t>) {
        self.ask([0, child.unwrap_or(0)]);
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // SAFETY: the sentinel is tare's own child, and has not been reaped.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}

fn serve(mut channel: UnixStream, signals: BorrowedFd) -> io::Result<()> {
    let (mut watched, tare) = (0, rustix::process::getppid());
    let is_stopped = |pid: pid_t| proc::stat(pid as u32).is_some_and(|stat| stat.state == 'T');
    let report = |mut channel: &UnixStream| {
        let is_from_tare =
            |info: &libc::signalfd_siginfo| Some(info.ssi_pid as i32) == tare.map(|tare| tare.as_raw_pid());
        let got: Vec<u8> = std::iter::from_fn(|| next_signal(signals))
            .filter(|info| !is_from_tare(info))
            .map(|info| info.ssi_signo as u8)
            .collect();
        channel.write_all(&got).map(|()| got)
    };
    loop {
        let [_, has_request] = wait([signals, channel.as_fd()], (watched != 0).then_some(PATIENCE));
        let got = report(&channel)?;
        if has_request {
            let mut request = [[0; 4]; 2];
            channel.read_exact(request.as_flattened_mut())?;
            match request.map(i32::from_ne_bytes) {
                [0, child] => watched = child,
                [signal, _] => {
                    if !got.contains(&(signal as u8)) && wait([signals], Some(PATIENCE)) == [true] {
                        report(&channel)?;
                    }
                    channel.write_all(&[END])?;
                }
            }
        } else if let Some(tare) = tare.filter(|_| watched != 0 && !is_stopped(watched)) {
            _ = rustix::process::kill_process(tare, rustix::process::Signal::CONT);
        }
    }
}
