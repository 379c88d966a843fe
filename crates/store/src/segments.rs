//! The names of a continuous recording's files, which say when they are of, so that few need opening.

use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tare_core::model::saved::Segment;

/// In UTC, so that names sort by time whatever daylight saving does.
const START: &str = "%Y-%m-%dT%H-%M-%S%.3fZ";

/// The start, the length, the recording and the number: `2027-01-01T14-02-00.012Z_60004ms_3fa9c2d1_12.tare`.
pub fn name(&Segment { recording, number, start_unix_ms, length_ms }: &Segment) -> String {
    let start = Timestamp::from_millisecond(start_unix_ms as i64).unwrap_or(Timestamp::MAX);
    format!("{}_{length_ms}ms_{recording:08x}_{number}.tare", start.strftime(START))
}

/// What a file is by its name. Only its header says that it truly is.
pub fn named(path: &Path) -> Option<Segment> {
    let given = path.file_name()?.to_str()?;
    let mut parts = given.strip_suffix(".tare")?.split('_');
    let start = TimeZone::UTC.to_timestamp(DateTime::strptime(START, parts.next()?).ok()?).ok()?;
    let segment = Segment {
        start_unix_ms: start.as_millisecond().try_into().ok()?,
        length_ms: parts.next()?.strip_suffix("ms")?.parse().ok()?,
        recording: u32::from_str_radix(parts.next()?, 16).ok()?,
        number: parts.next()?.parse().ok()?,
    };
    (name(&segment) == given).then_some(segment)
}
