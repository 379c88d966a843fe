//! The values that the numeric options may take, for the command and for Python's API alike.

use std::ops::RangeInclusive;

/// An error is what was expected, and completes both "give …" and "it must be …".
pub type Checked<T> = Result<T, String>;

/// For rounds, and for the calls in one.
pub const TIMED: RangeInclusive<u64> = 1..=1_000_000_000;
pub const WARMUP: RangeInclusive<u64> = 0..=*TIMED.end();
/// The limit on a sweep's comparisons.
pub const MAX_COMBINATIONS: usize = 10_000;
const MAX_SECONDS: f64 = 1e7;

pub fn seconds(value: f64) -> Checked<f64> {
    let is_valid = value > 0.0 && value <= MAX_SECONDS;
    is_valid.then_some(value).ok_or_else(|| format!("a number of seconds, above 0 and at most {MAX_SECONDS}"))
}

pub fn non_negative(value: f64) -> Checked<f64> {
    (0.0..f64::INFINITY).contains(&value).then_some(value).ok_or_else(|| "a number, 0 or more".to_owned())
}

/// As a share of one.
pub fn percent(value: f64) -> Checked<f64> {
    non_negative(value).map(|percent| percent / 100.0)
}

pub fn count(value: f64, range: RangeInclusive<u64>) -> Checked<u64> {
    let whole = Some(value as u64).filter(|&whole| whole as f64 == value && range.contains(&whole));
    whole.ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
}
