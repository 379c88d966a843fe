//! Figures with their units, to about three digits.

/// What stands in for a figure that was not measured.
pub const MISSING: &str = "–";

/// `format(value)`, or [`MISSING`].
pub fn or_missing<T>(value: Option<T>, format: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| MISSING.to_owned(), format)
}

/// `1.75`, `10.9`, `212`.
pub fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// `1.75 s`, `10.9 µs`.
pub fn seconds(value: f64) -> String {
    if !value.is_finite() {
        return MISSING.to_owned();
    }
    if value == 0.0 {
        return "0 s".to_owned();
    }
    let (scale, unit) = [(1.0, "s"), (1e3, "ms"), (1e6, "µs")]
        .into_iter()
        .find(|(scale, _)| value.abs() * scale >= 0.9995)
        .unwrap_or((1e9, "ns"));
    format!("{} {unit}", three_digits(value * scale))
}

/// `100 B`, `9.80 MiB`.
pub fn bytes(value: u64) -> String {
    if value < 1024 {
        return format!("{value} B");
    }
    let power = value.ilog(1024);
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
    format!("{} {unit}", three_digits(value as f64 / 1024f64.powi(power as i32)))
}

/// `160,000`.
pub fn count(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", count(thousands), value % 1000),
    }
}

/// `1 sample`, `2,000 samples`.
pub fn counted(value: u64, noun: &str) -> String {
    let ending = match value {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(value))
}

/// A share of one: `74%`, `0.9%`, `<0.1%`.
pub fn percent(share: f64) -> String {
    match (share * 100.0).abs() {
        0.0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        ..0.95 => format!("{:.1}%", share * 100.0),
        size if size.is_finite() => format!("{:.0}%", share * 100.0),
        _ => MISSING.to_owned(),
    }
}

/// A share of one that the user chose, with all its digits: `2.5%`.
pub fn exact_percent(share: f64) -> String {
    format!("{}%", (share * 1e6).round() / 1e4)
}

/// A ratio as a change: `+3.2%`, `-40%`.
pub fn change(ratio: f64) -> String {
    format!("{:+.*}%", usize::from((ratio - 1.0).abs() < 0.0995), 100.0 * (ratio - 1.0))
}

/// `3.90×`.
pub fn times(ratio: f64) -> String {
    if ratio.is_finite() { format!("{}×", three_digits(ratio)) } else { MISSING.to_owned() }
}

/// What follows the items that a list names. Nothing if it names all.
pub fn and_more(left_out: usize) -> String {
    if left_out > 0 { format!(" and {} more", count(left_out as u64)) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [0.0, 1.1e-9, 10.94e-6, 0.000_999_9, 0.19, 99.96, -0.25].map(seconds);
        assert_eq!(shown, ["0 s", "1.10 ns", "10.9 µs", "1.00 ms", "190 ms", "100 s", "-250 ms"]);
    }

    #[test]
    fn sizes_counts_and_shares() {
        assert_eq!(
            [1023, 1024, 212 << 20, u64::MAX].map(bytes),
            ["1023 B", "1.00 KiB", "212 MiB", "16.0 EiB"]
        );
        assert_eq!([0, 999, 1_002_003].map(count), ["0", "999", "1,002,003"]);
        assert_eq!([counted(1, "run"), counted(2, "process")], ["1 run", "2 processes"]);
        assert_eq!(
            [0.0, 0.0001, 0.009, 0.744, f64::NAN].map(percent),
            ["0%", "<0.1%", "0.9%", "74%", MISSING]
        );
    }
}
