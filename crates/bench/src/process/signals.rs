//! Lets a job clean up before a signal ends it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/// Catches the signals that ask a program to end, so that a job can clean up first.
pub struct Signals {
    pending: Arc<AtomicUsize>,
    last: Arc<AtomicUsize>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let signals = Self { pending: Arc::default(), last: Arc::default() };
        for signal in [SIGINT, SIGTERM, SIGQUIT, SIGHUP] {
            if signal == SIGHUP && is_under_nohup() {
                continue;
            }
            for flag in [&signals.last, &signals.pending] {
                signal_hook::flag::register_usize(signal, Arc::clone(flag), signal as usize)?;
            }
        }
        Ok(signals)
    }

    /// Whether a signal has come since the last call.
    pub fn take(&self) -> bool {
        self.pending.swap(0, Ordering::SeqCst) != 0
    }

    /// Ends this process by the signal that came, if one did, so that a calling script stops too.
    pub fn resend(&self) {
        if let signal @ 1.. = self.last.load(Ordering::SeqCst) {
            let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
        }
    }
}

/// SIGHUP must then stay ignored.
pub fn is_under_nohup() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
