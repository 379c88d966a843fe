//! What tare was started with and Rust's runtime changes, so that the program can be given it back.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Rust ignores SIGPIPE; tare must be able to wait for its child, and to outlive a file size limit.
const SIGNALS: [libc::c_int; 3] = [libc::SIGPIPE, libc::SIGCHLD, libc::SIGXFSZ];

static WAS_IGNORED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
/// Rust opens `/dev/null` in place of a closed standard stream.
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
/// The process's CPU clock goes on from whatever executed tare.
static CPU_NS: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = capture;

extern "C" fn capture() {
    take_cpu_ns();
    // SAFETY: both calls only read state, into a `sigaction` for which zeros are valid.
    unsafe {
        for (signal, was_ignored) in SIGNALS.into_iter().zip(&WAS_IGNORED) {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            was_ignored.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
        }
        (0..).zip(&WAS_CLOSED).for_each(|(stream, was_closed)| {
            was_closed.store(libc::fcntl(stream, libc::F_GETFD) < 0, Relaxed)
        });
    }
}

/// The CPU time that tare has taken since it started, or since the last call.
pub fn take_cpu_ns() -> u64 {
    let now_ns = crate::clock::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0);
    now_ns.saturating_sub(CPU_NS.swap(now_ns, Relaxed))
}

/// For the child, between fork and exec. `streams` is how many of the standard streams it inherits.
pub fn restore(streams: usize) {
    // SAFETY: both calls are async-signal-safe, and nothing in the child uses the streams before exec.
    unsafe {
        for (signal, was_ignored) in SIGNALS.into_iter().zip(&WAS_IGNORED) {
            libc::signal(signal, if was_ignored.load(Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL });
        }
        for (stream, _) in
            (0..).zip(&WAS_CLOSED).take(streams).filter(|(_, was_closed)| was_closed.load(Relaxed))
        {
            libc::close(stream);
        }
    }
}
