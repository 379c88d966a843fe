//! Lengths of time and sizes, as options take them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use tare_store::Keep;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

fn with_unit(text: &str) -> Option<Duration> {
    let length = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(length).ok().filter(|length| !length.is_zero())
}

/// A plain number is of seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let plain = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (plain.filter(|length| !length.is_zero()).or_else(|| with_unit(text))).ok_or(
        "give a number of seconds above 0, as in 30 or 2.5, or a time with its unit, as in 10s, 5m or 2h",
    )
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    let length = duration(text)?;
    (length >= SHORTEST_INTERVAL)
        .then_some(length)
        .ok_or("give at least 100ms, or a file would hold next to nothing")
}

/// `m` alone is minutes, and `M` megabytes.
pub fn keep(text: &str) -> Result<Keep, &'static str> {
    let size = || {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let lower = unit.to_ascii_lowercase();
        let is_it = |(power, prefix): (i32, &str)| match lower.strip_prefix(prefix)? {
            "" | "b" => Some(1000f64.powi(power)),
            "i" | "ib" if power > 0 => Some(1024f64.powi(power)),
            _ => None,
        };
        let factor = (0..).zip(["", "k", "m", "g", "t"]).find_map(is_it).filter(|_| unit != "m")?;
        Some((number.trim_end().parse::<f64>().ok()? * factor) as u64)
    };
    match size() {
        Some(bytes) => (bytes > 0).then_some(Keep::Bytes(bytes)),
        None => with_unit(text).map(Keep::Age),
    }
    .ok_or("give an age above 0, as in 90m, 24h or 7d, or a size, as in 500MB or 2GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_and_sizes_are_told_apart() {
        for (text, seconds) in [("3s", 3), ("90m", 5400), ("1h30m", 5400), ("1.5h", 5400), ("2w", 1_209_600)]
        {
            assert_eq!(keep(text), Ok(Keep::Age(Duration::from_secs(seconds))), "{text}");
        }
        for (text, bytes) in [("90M", 90_000_000), ("5kB", 5000), ("1.5 GiB", 3 << 29), ("700b", 700)] {
            assert_eq!(keep(text), Ok(Keep::Bytes(bytes)), "{text}");
        }
        for text in ["", "24", "0s", "0M", "-1h", "-5MB", "1h ago", "1 month", "MB", "1x", "nanMB"] {
            assert!(keep(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_interval_may_be_plain_seconds() {
        assert_eq!(["2.5", "2500ms"].map(interval), [Ok(Duration::from_millis(2500)); 2]);
        assert!(["0", "-1", "1ms", "nan", "inf", "soon"].map(interval).iter().all(Result::is_err));
    }
}
