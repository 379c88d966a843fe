//! How long a slower benchmark is profiled.
//!
//! The length follows from the timed rounds, before any sample is taken. The profiles are then looked at once, so a line
//! is marked by chance no more often than in any diff.

/// The usual tick of the kernel, on which a running thread is sampled.
const SAMPLES_PER_CPU_S: f64 = 250.0;
/// A line that accounts for this share of the difference must stand out.
const SHARE: f64 = 0.2;
/// By how many standard errors it is expected to. A diff marks it from three on.
const STANDARD_ERRORS: f64 = 5.0;

/// The most for each side. The top gives enough samples for a change of a fifth, and the bottom for a doubling.
pub(crate) fn most_s(budget_s: f64) -> f64 {
    (budget_s / 2.0).clamp(0.4, 2.0)
}

/// The CPU time for each side that makes the difference between these times of a call clear. Infinite if there is none.
pub(super) fn clear_cpu_s([a, b]: [f64; 2]) -> f64 {
    let (fast, slow) = (a.min(b), a.max(b));
    let change = SHARE * (slow - fast);
    if change <= 0.0 {
        return f64::INFINITY;
    }
    // From one sample of each side, for the line that is hardest to judge: it holds all of the faster side's time.
    let variance = fast * fast + slow * (fast + change);
    variance * (STANDARD_ERRORS / change).powi(2) / SAMPLES_PER_CPU_S
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gross_difference_is_profiled_for_less_than_the_usual_time() {
        let usual_s = most_s(5.0);
        for ratio in [1.0, 1.05, 1.5, 2.0, 3.0] {
            assert!(clear_cpu_s([1e-3, ratio * 1e-3]) >= usual_s, "{ratio}");
        }
        assert!(clear_cpu_s([1e-3, 1e-2]) < usual_s / 2.0);
        assert_eq!(clear_cpu_s([0.0, 0.0]), f64::INFINITY);
    }

    #[test]
    fn a_fifth_of_the_difference_stands_out_wherever_it_lies() {
        for (old, new) in [(1.0, 1.5), (1.0, 4.0), (2e-6, 5e-5), (1e-9, 1.0)] {
            assert_eq!(clear_cpu_s([old, new]), clear_cpu_s([new, old]));
            let samples = clear_cpu_s([old, new]) * SAMPLES_PER_CPU_S;
            for held in [0.01, 0.5, 1.0] {
                let line = [held * old, held * old + (new - old) / 5.0];
                let counts = [samples * line[0] / old, samples * line[1] / new];
                let error = (line[0].powi(2) / counts[0] + line[1].powi(2) / counts[1]).sqrt();
                assert!(line[1] - line[0] > 4.99 * error, "{old} {new} {held}");
            }
        }
    }
}
