//! Measures, on this machine, the parts of tare's cost that the agent cannot time itself.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tare_core::model::Profile;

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
pub fn starts_s(images: u64, timed_s: f64, cpu_s: f64, may_try: bool) -> f64 {
    static UNTIMED: OnceLock<Option<f64>> = OnceLock::new();
    let is_wanted = may_try && timed_s >= (0.005 * cpu_s).max(0.003);
    let untimed_s = is_wanted.then(|| *UNTIMED.get_or_init(trial::untimed_start_s)).flatten();
    timed_s + images as f64 * untimed_s.unwrap_or(0.0)
}

/// Has a profile's cost include all of this CPU time of tare's own, where the reader saw only its own lifetime's.
pub fn include(profile: &mut Profile, recorder_s: f64) -> Option<()> {
    let (counted_s, cpu_s) = (profile.recorder_cpu_s?, profile.cpu_s?);
    let more_s = (recorder_s - counted_s).max(0.0);
    profile.recorder_cpu_s = Some(counted_s + more_s);
    let overhead = profile.overhead.as_mut()?;
    // The program's own time, as the sink has it.
    let own_s = ((cpu_s + counted_s) / (1.0 + *overhead)).max(cpu_s / 2.0);
    *overhead += more_s / own_s;
    Some(())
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a program that took 2 s by itself, and 0.5 s more inside.
    fn cost_with(recorder_s: f64) -> (Option<f64>, Option<f64>) {
        let mut profile = Profile {
            cpu_s: Some(2.5),
            recorder_cpu_s: Some(0.5),
            overhead: Some(0.5),
            ..Profile::default()
        };
        include(&mut profile, recorder_s);
        (profile.recorder_cpu_s, profile.overhead)
    }

    #[test]
    fn what_tare_took_before_and_after_is_added_and_nothing_is_taken_away() {
        assert_eq!([1.0, 0.25].map(cost_with), [(Some(1.0), Some(0.75)), (Some(0.5), Some(0.5))]);
    }
}
