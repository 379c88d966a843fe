//! Moments as a clock shows them.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::Profile;

/// Nothing unless the profile is read by the clock.
pub fn covered_by(profile: &Profile) -> Option<String> {
    span(&profile.unix_s()?, profile.zone.as_ref()?)
}

/// `2027-01-01 14:02:00 to 14:05:00 CET`. Nothing for a time that no calendar has.
pub fn span(unix_s: &Range<f64>, zone: &TimeZone) -> Option<String> {
    let local = |unix_s: f64| {
        Some(Timestamp::from_second(unix_s.round() as i64).ok()?.to_zoned_datetime(zone.clone()))
    };
    let (from, to) = (local(unix_s.start)?, local(unix_s.end)?);
    Some(format!(
        "{} to {}",
        from.strftime(if from.offset() == to.offset() { "%F %T" } else { "%F %T %Z" }),
        to.strftime(if from.date() == to.date() { "%T %Z" } else { "%F %T %Z" })
    ))
}
