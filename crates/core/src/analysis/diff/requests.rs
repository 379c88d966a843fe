//! Two profiles' requests, name by name. Loads differ, so their times are per request served, or else shares.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::analysis::Place;
use crate::analysis::requests::{Request, Requests};
use crate::analysis::tree::seconds;
use crate::model::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestUnit {
    SecondsPerRequest,
    /// Of the time of all requests, where a side did not count them.
    Share,
}

#[derive(Clone, Debug, Serialize)]
pub struct RequestChange {
    pub name: String,
    /// Missing where that side served none.
    pub old: Option<RequestSide>,
    pub new: Option<RequestSide>,
    /// Whether the change is beyond what the spread of the lengths explains. Missing for shares.
    pub significant: Option<bool>,
    /// The line that changed most in the same direction.
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RequestSide {
    pub count: Option<u64>,
    /// These four are in the unit, and the last three are from samples.
    pub time: f64,
    pub cpu: f64,
    pub database: f64,
    pub other_waits: f64,
    pub queries_per_request: Option<f64>,
    pub p50_s: Option<f64>,
    pub p99_s: Option<f64>,
}

/// Takes billed profiles. The change that weighs most comes first, and there is none unless both have requests.
pub fn changes(profiles: [&Profile; 2]) -> (Option<RequestUnit>, Vec<RequestChange>) {
    let all = profiles.map(Requests::of);
    if all.iter().any(|side| side.rows.is_empty()) {
        return (None, Vec::new());
    }
    let is_counted = all.iter().flat_map(|side| &side.rows).all(|row| row.count.is_some());
    let mut names = BTreeMap::<&str, [Option<(&Request, f64)>; 2]>::new();
    for (side, requests) in all.iter().enumerate() {
        let whole_s = seconds(requests.total_ns());
        for row in &requests.rows {
            let per = if is_counted { row.count.unwrap_or(0) as f64 } else { whole_s };
            (per > 0.0).then(|| names.entry(row.name).or_default()[side] = Some((row, per)));
        }
    }
    let change = |(name, rows): (&str, [Option<(&Request, f64)>; 2])| {
        let [old, new] = rows.map(|row| row.map(|(row, per)| side(row, per)));
        let sign = old.zip(new).map(|(old, new)| new.time - old.time).filter(|&change| change != 0.0);
        let variance =
            rows.into_iter().map(|row| row?.0.variance).sum::<Option<f64>>().filter(|_| is_counted);
        let significant =
            variance.map(|variance| sign.is_some_and(|change| change.abs() > 2.0 * variance.sqrt()));
        let place = sign
            .filter(|_| significant != Some(false))
            .and_then(|sign| moved_line(profiles, rows, sign))
            .unwrap_or_default();
        RequestChange {
            name: name.to_owned(),
            old,
            new,
            significant,
            file: place.file.map(str::to_owned),
            line: place.line,
        }
    };
    let mut changes: Vec<_> = names.into_iter().map(change).collect();
    let weight = |change: &RequestChange| {
        let [old, new] = [change.old, change.new].map(|side| side.map_or(0.0, |side| side.time));
        let served = change.new.or(change.old).and_then(|side| side.count).filter(|_| is_counted);
        (new - old).abs() * served.unwrap_or(1) as f64
    };
    changes.sort_by(|left, right| weight(right).total_cmp(&weight(left)));
    (Some(if is_counted { RequestUnit::SecondsPerRequest } else { RequestUnit::Share }), changes)
}

fn side(row: &Request, per: f64) -> RequestSide {
    let served = row.count.filter(|&count| count > 0);
    RequestSide {
        count: row.count,
        time: seconds(row.total_ns) / per,
        cpu: seconds(row.split.cpu_ns) / per,
        database: seconds(row.split.database_ns) / per,
        other_waits: seconds(row.split.other_ns) / per,
        queries_per_request: row.queries.zip(served).map(|(queries, served)| queries as f64 / served as f64),
        p50_s: row.p50_s,
        p99_s: row.p99_s,
    }
}

/// One that has a third of a change. Lines match by their text, so that an edit above them moves nothing.
fn moved_line<'a>(
    profiles: [&'a Profile; 2],
    rows: [Option<(&Request, f64)>; 2],
    change: f64,
) -> Option<Place<'a>> {
    let mut lines = BTreeMap::new();
    for ((profile, row), sign) in profiles.into_iter().zip(rows).zip([-1.0, 1.0]) {
        let (row, per) = row?;
        for &(site, time_ns) in &row.lines {
            let place = Place::of(profile, Some(site));
            let text = place.whole_line(profile).or(place.expression).ok_or(place.line);
            let key = (place.file.and_then(|file| file.rsplit('/').next()), place.scope(), text);
            let line = lines.entry(key).or_insert((place, 0.0));
            *line = (place, line.1 + sign * seconds(time_ns) / per / change);
        }
    }
    let most = lines.into_values().max_by(|left, right| left.1.total_cmp(&right.1));
    most.filter(|line| line.1 >= 1.0 / 3.0).map(|line| line.0)
}
