//! Measures, on this machine, the parts of tare's cost that the agent cannot time itself.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::source::agent::trial;

/// The kernel's work to deliver one signal and return from it.
pub fn signal_ns() -> u64 {
    static MEASURED: OnceLock<u64> = OnceLock::new();
    *MEASURED.get_or_init(|| {
        extern "C" fn nothing(_: libc::c_int) {}
        // SAFETY: the handler does nothing, the signal is one that is ignored by default, and both the action
        // and this thread's mask are put back.
        unsafe {
            let (mut action, mut old_action): (libc::sigaction, _) = (std::mem::zeroed(), std::mem::zeroed());
            let (mut only, mut old_mask) = (std::mem::zeroed(), std::mem::zeroed());
            action.sa_sigaction = nothing as extern "C" fn(_) as usize;
            libc::sigaction(libc::SIGURG, &action, &mut old_action);
            libc::sigaddset(&mut only, libc::SIGURG);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut old_mask);
            let typical = median(9, || {
                let start = Instant::now();
                libc::raise(libc::SIGURG);
                start.elapsed()
            });
            libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, std::ptr::null_mut());
            libc::sigaction(libc::SIGURG, &old_action, std::ptr::null_mut());
            typical.as_nanos() as u64
        }
    })
}

/// All that the agent adds to processes, from what it timed of its own starts. The rest takes a trial of some
/// milliseconds, which is made once, and only where it would show.
pub fn starts_s(timed_s: f64, cpu_s: f64, may_try: bool) -> f64 {
    static FACTOR: OnceLock<Option<f64>> = OnceLock::new();
    let is_wanted = may_try && timed_s >= (0.005 * cpu_s).max(0.003);
    timed_s * is_wanted.then(|| *FACTOR.get_or_init(trial::start_factor)).flatten().unwrap_or(1.0)
}

/// One enter and exit of a region in Rust or C.
pub fn native_probe_s() -> f64 {
    const ENTRIES: u32 = 10_000;
    static MEASURED: OnceLock<f64> = OnceLock::new();
    *MEASURED
        .get_or_init(|| median(5, || tare_probe::time_probes(ENTRIES)).as_secs_f64() / f64::from(ENTRIES))
}

fn median(trials: usize, mut trial: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..trials).map(|_| trial()).collect();
    times.sort_unstable();
    times[trials / 2]
}
