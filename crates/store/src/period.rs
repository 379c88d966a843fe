//! What `--from` and `--to` mean by the clock.

use std::ops::Range;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime};
use tare_core::wording::clock;

const HALF_DAY_S: f64 = 43_200.0;

/// One end of a window, as the user gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// From the start, or from the end if negative.
    Seconds(f64),
    TimeOfDay(Time),
    Local(DateTime),
    Exact(Timestamp),
}

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_time = text.contains(':') && text.bytes().all(|byte| b"0123456789:.".contains(&byte));
        let bound = match text.parse::<f64>() {
            Ok(seconds) => Some(Self::Seconds(seconds)),
            _ if is_time => {
                let padding = if text.find(':') == Some(1) { "0" } else { "" };
                format!("{padding}{text}").parse().ok().map(Self::TimeOfDay)
            }
            _ if text.ends_with(['s', 'm', 'h', 'd']) => {
                let length =
                    text.parse().and_then(|it: Span| it.to_duration(SpanRelativeTo::days_are_24_hours()));
                length.ok().map(|length| Self::Seconds(length.as_secs_f64()))
            }
            _ if text.ends_with(']') => {
                text.parse().ok().map(|it: ZonedDateTime| Self::Exact(it.timestamp()))
            }
            _ => text.parse().map(Self::Exact).or_else(|_| text.parse().map(Self::Local)).ok(),
        };
        bound.ok_or(
            "it is not a number of seconds, a length such as -5m, a time of day such as 14:02, or a moment such as 2027-01-31T14:02:30+01:00",
        )
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PeriodError {
    #[error("the window is empty: it would be from {0}")]
    Empty(String),
    #[error("nothing was recorded in that window; what there is covers {0}")]
    Outside(String),
    #[error("it does not say when it was recorded, so no time of day or moment can be chosen")]
    NoClock,
    #[error("NaN is not a number of seconds")]
    NotSeconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub from: Option<Bound>,
    pub to: Option<Bound>,
}

impl Period {
    fn bounds(&self) -> impl Iterator<Item = Bound> {
        self.from.into_iter().chain(self.to)
    }

    pub fn is_all(&self) -> bool {
        self.bounds().next().is_none()
    }

    pub fn is_by_the_clock(&self) -> bool {
        self.bounds().any(|bound| !matches!(bound, Bound::Seconds(_)))
    }

    pub fn counts_from_the_start(&self) -> bool {
        self.bounds().any(|bound| matches!(bound, Bound::Seconds(0.0..)))
    }

    /// In seconds since 1970, as is all that was `recorded`. A time of day is of the latest day that has such a window.
    pub fn resolve(&self, recorded: &Range<f64>, zone: &TimeZone) -> Result<Range<f64>, PeriodError> {
        let fixed = |bound: Option<Bound>| match bound? {
            Bound::Seconds(seconds) => {
                Some(seconds + if seconds < 0.0 { recorded.end } else { recorded.start })
            }
            Bound::Exact(moment) => Some(unix_s(moment)),
            Bound::Local(local) => Some(meanings(local, zone).first().copied().unwrap_or(f64::INFINITY)),
            Bound::TimeOfDay(_) => None,
        };
        let after = |time, from_s| around(time, from_s, zone).into_iter().find(|&to_s| to_s >= from_s);
        let before = |time, to_s| around(time, to_s, zone).into_iter().rfind(|&from_s| from_s <= to_s);
        let latest = |time, length_s: &dyn Fn(f64) -> f64| {
            let distance_s =
                |&at_s: &f64| (recorded.start - at_s - length_s(at_s)).max(at_s - recorded.end).max(0.0);
            let days = around(time, recorded.end, zone).into_iter().rev();
            days.min_by(|left, right| distance_s(left).total_cmp(&distance_s(right)))
        };
        let is_one_day = date(recorded.start, zone) == date(recorded.end, zone);
        let (from_s, to_s) = match (self.from, self.to) {
            (Some(Bound::TimeOfDay(from)), Some(Bound::TimeOfDay(to))) => {
                // Within one day's recording, most of a day across midnight can only be two times in the wrong order.
                let apart_s = from.duration_until(to).as_secs_f64();
                let is_swapped = is_one_day && (-HALF_DAY_S..0.0).contains(&apart_s);
                let end = |from_s| if is_swapped { before(to, from_s) } else { after(to, from_s) };
                let from_s = latest(from, &|from_s| end(from_s).map_or(0.0, |to_s| (to_s - from_s).max(0.0)));
                (from_s, from_s.and_then(end))
            }
            (Some(Bound::TimeOfDay(from)), to) => {
                (fixed(to).map_or_else(|| latest(from, &|_| 0.0), |to_s| before(from, to_s)), fixed(to))
            }
            (from, Some(Bound::TimeOfDay(to))) => {
                (fixed(from), fixed(from).map_or_else(|| latest(to, &|_| 0.0), |from_s| after(to, from_s)))
            }
            (from, to) => (fixed(from), fixed(to)),
        };
        let window = from_s.unwrap_or(f64::NEG_INFINITY)..to_s.unwrap_or(f64::INFINITY);
        if window.start.is_nan() || window.end.is_nan() {
            return Err(PeriodError::NotSeconds);
        }
        if window.is_empty() { Err(PeriodError::Empty(shown(&window, zone))) } else { Ok(window) }
    }
}

pub fn shown(unix_s: &Range<f64>, zone: &TimeZone) -> String {
    clock::span(unix_s, zone).unwrap_or_else(|| "no possible time".to_owned())
}

fn unix_s(moment: Timestamp) -> f64 {
    moment.as_duration().as_secs_f64()
}

fn date(unix_s: f64, zone: &TimeZone) -> Option<Date> {
    Some(zone.to_datetime(Timestamp::from_second(unix_s as i64).ok()?).date())
}

/// Two in the hour that the end of daylight saving repeats.
fn meanings(local: DateTime, zone: &TimeZone) -> Vec<f64> {
    let moment = zone.to_ambiguous_timestamp(local);
    let is_repeated = matches!(moment.offset(), AmbiguousOffset::Fold { .. });
    moment.compatible().into_iter().chain(moment.later().ok().filter(|_| is_repeated)).map(unix_s).collect()
}

/// When the clock showed this time in the days around a moment, earliest first.
fn around(time: Time, unix_s: f64, zone: &TimeZone) -> Vec<f64> {
    let first = date(unix_s, zone).and_then(|date| date.yesterday().ok()?.yesterday().ok());
    let days = std::iter::successors(first, |day| day.tomorrow().ok()).take(4);
    days.flat_map(|day| meanings(day.to_datetime(time), zone)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zone() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    /// Moments are in 2027, and in UTC. An empty bound is missing.
    fn window(recorded: [&str; 2], bounds: [&str; 2]) -> Result<[String; 2], PeriodError> {
        let [start, end] = recorded.map(|text| unix_s(format!("2027-{text}Z").parse().unwrap()));
        let [from, to] = bounds.map(|text| (!text.is_empty()).then(|| text.parse().unwrap()));
        let window = Period { from, to }.resolve(&(start..end), &zone())?;
        let shown =
            |at_s: f64| Timestamp::from_second(at_s as i64).map(|it| it.strftime("%m-%dT%R").to_string());
        Ok([window.start, window.end].map(|at_s| shown(at_s).unwrap_or_default()))
    }

    #[test]
    fn a_time_of_day_is_of_the_latest_day_that_has_it() {
        let week = ["01-01T00:00", "01-08T11:00"];
        for (bounds, expected) in [
            (["9:02", "09:05"], ["01-08T08:02", "01-08T08:05"]),
            (["14:02", "14:05"], ["01-07T13:02", "01-07T13:05"]),
            (["11:58", "12:30"], ["01-08T10:58", "01-08T11:30"]),
            (["23:50", "00:10"], ["01-07T22:50", "01-07T23:10"]),
            (["18:00", "09:00"], ["01-07T17:00", "01-08T08:00"]),
            (["14:02", ""], ["01-07T13:02", ""]),
            (["", "11:00"], ["", "01-08T10:00"]),
            (["2027-01-03T23:00", "01:00"], ["01-03T22:00", "01-04T00:00"]),
            (["23:00", "2027-01-04 01:00+00:00"], ["01-03T22:00", "01-04T01:00"]),
            (["2027-01-03", "2027-01-04"], ["01-02T23:00", "01-03T23:00"]),
            (["60", "-120"], ["01-01T00:01", "01-08T10:58"]),
        ] {
            assert_eq!(window(week, bounds).unwrap(), expected, "{bounds:?}");
        }
    }

    #[test]
    fn a_time_beside_a_short_recording_is_of_the_nearest_day() {
        let brief = ["01-01T13:03", "01-01T13:10"];
        assert_eq!(window(brief, ["14:02", ""]).unwrap(), ["01-01T13:02", ""]);
        assert_eq!(window(brief, ["15:00", ""]).unwrap(), ["01-01T14:00", ""]);
        assert_eq!(window(brief, ["", "13:00"]).unwrap(), ["", "01-01T12:00"]);
        for bounds in [["14:08", "14:05"], ["14:05", "14:05"], ["30", "20"]] {
            assert!(matches!(window(brief, bounds), Err(PeriodError::Empty(_))), "{bounds:?}");
        }
    }

    #[test]
    fn hours_that_daylight_saving_repeats_and_skips() {
        let bounds = ["02:10", "02:20"];
        assert_eq!(window(["10-30T00:00", "10-31T00:30"], bounds).unwrap(), ["10-31T00:10", "10-31T00:20"]);
        assert_eq!(window(["10-30T00:00", "10-31T05:00"], bounds).unwrap(), ["10-31T01:10", "10-31T01:20"]);
        let spring = window(["03-27T00:00", "03-28T05:00"], ["01:50", "03:10"]);
        assert_eq!(spring.unwrap(), ["03-28T00:50", "03-28T01:10"]);
    }

    #[test]
    fn a_length_is_its_seconds() {
        assert_eq!(
            ["-5m", "1h30m", "-1d"].map(str::parse),
            [-300.0, 5400.0, -86_400.0].map(|it| Ok(Bound::Seconds(it)))
        );
    }

    #[test]
    fn nonsense_is_no_bound() {
        for text in ["", "25:00", "14:2", "14:02+01:00", "yesterday", "2027-13-01", "5 ms m"] {
            assert!(text.parse::<Bound>().is_err(), "{text}");
        }
    }
}
