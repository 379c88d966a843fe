//! A diff's rows are of CPU time, so a line that only waits longer would pass for no change.

use std::collections::BTreeMap;

use crate::analysis::Place;
use crate::analysis::lines::Lines;
use crate::analysis::tree::{self, Tree};
use crate::model::{Metric, Note, Profile};
use crate::wording::units::seconds;

const LEAST_S: f64 = 0.1;
/// Of the longer side's wall time, and of the line's own waiting.
const LEAST_SHARE: f64 = 0.2;

/// Names the user's line whose waiting changed most. Takes billed profiles.
pub fn warning(profiles: [&Profile; 2]) -> Option<Note> {
    profiles.iter().all(|profile| profile.measured.has(Metric::Wait)).then_some(())?;
    let mut lines: BTreeMap<_, (Place, [f64; 2])> = BTreeMap::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for line in Lines::of(profile, &Tree::of(profile)).rows {
            let Some(site) = line.site.filter(|&site| profile.function_of(site).is_yours()) else { continue };
            let place = Place::of(profile, Some(site));
            // By its text where there is one, so that a moved line is the same.
            let key = (place.function, place.whole_line(profile).ok_or(place.line));
            let (shown, waits_s) = lines.entry(key).or_default();
            *shown = place;
            waits_s[side] += tree::seconds(line.cost[Metric::Wait] + line.cost[Metric::Await]);
        }
    }
    let change_s = |[old_s, new_s]: [f64; 2]| (new_s - old_s).abs();
    let least_s = LEAST_S.max(LEAST_SHARE * profiles[0].wall_s?.max(profiles[1].wall_s?));
    let (place, [old_s, new_s]) = (lines.into_values())
        .filter(|&(_, waits_s)| change_s(waits_s) > least_s.max(LEAST_SHARE * waits_s[0].max(waits_s[1])))
        .max_by(|left, right| change_s(left.1).total_cmp(&change_s(right.1)))?;
    let message = format!(
        "The rows are of CPU time, but waiting changed too: from {} to {} at {}:{}. `tare report` shows each side's waits.",
        seconds(old_s),
        seconds(new_s),
        place.file?.rsplit('/').next()?,
        place.line?
    );
    Some(Note::new("waiting_differs", message))
}
