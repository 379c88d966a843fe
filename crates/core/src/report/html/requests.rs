//! What `script/requests.js` needs to select a request, and to draw how long requests took.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::timeline;
use crate::analysis::Summary;
use crate::analysis::requests::slow;
use crate::model::{Entry, LabelId, Metric, Profile};
use crate::report::safe;
use crate::wording::shorten_middle;

const MOST_LINKS: usize = 5;
/// The measure that has all the time of a request in an event loop.
pub const WITH_AWAITS: &str = "Running, waiting and awaiting";

/// For each name: its label, that name, whether it was counted, and the links to its longest.
pub fn data(summary: &Summary) -> Vec<Value> {
    let mut kept = vec![Vec::new(); summary.profile.labels.len()];
    summary.profile.slowest.iter().for_each(|entry| kept[entry.region as usize].push(entry));
    let has_awaits = has_awaits(summary.profile);
    let rows = summary.requests.rows.iter().map(|row| {
        let longest = std::mem::take(&mut kept[row.id as usize]);
        let name = safe::terminal(&shorten_middle(row.name, 120)).into_owned();
        json!([row.id, name, row.count.is_some(), links(summary.profile, longest, has_awaits)])
    });
    rows.collect()
}

pub fn has_awaits(profile: &Profile) -> bool {
    profile.activities.iter().any(|row| row.cost[Metric::Await] > 0 && profile.is_serving(row))
}

/// The address and the label of the longest slow requests of one name.
pub fn slow_links(profile: &Profile, request: LabelId) -> Vec<(String, String)> {
    let slow = slow::all(profile).into_iter().find(|slow| slow.request == request);
    slow.map(|slow| links(profile, slow.kept, has_awaits(profile))).unwrap_or_default()
}

fn links(profile: &Profile, mut entries: Vec<&Entry>, has_awaits: bool) -> Vec<(String, String)> {
    let Some(slices) = timeline::slices(profile) else { return Vec::new() };
    entries.sort_by_key(|entry| Reverse(entry.duration_ns));
    let link = |entry: &Entry| {
        // In an event loop, a request also has tasks and pools' threads.
        let moment = match has_awaits {
            true => format!("{}&measure={}", timeline::range(slices, entry), WITH_AWAITS.replace(' ', "+")),
            false => timeline::address(slices, entry),
        };
        (format!("{moment}&request={}", entry.region), timeline::label(entry))
    };
    entries.into_iter().take(MOST_LINKS).map(link).collect()
}
