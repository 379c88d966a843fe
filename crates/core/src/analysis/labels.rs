//! Time by label, whatever its key.

use std::cmp::Reverse;

use serde::Serialize;

use super::tree::seconds;
use crate::model::{Cost, Label, LabelId, LabelSetId, Metric, Profile};

/// Figures include those of the labels within it.
#[derive(Serialize)]
pub struct LabelRow<'a> {
    #[serde(skip)]
    pub cost: Cost,
    pub key: &'a str,
    pub name: &'a str,
    pub parent: Option<&'a str>,
    pub samples: Option<u64>,
    pub cpu_s: Option<f64>,
    pub wait_s: Option<f64>,
}

/// Those that have any time, by key, and then with the most CPU time first.
pub fn rows(profile: &Profile) -> Vec<LabelRow<'_>> {
    let mut costs = vec![Cost::default(); profile.labels.len()];
    for activity in &profile.activities {
        profile.labels_in(activity.labels).iter().for_each(|&id| costs[id as usize] += &activity.cost);
    }
    let costs = super::tree::with_descendants(profile.labels.iter().map(|label| label.parent), costs);
    let mut rows: Vec<_> = profile.labels.iter().zip(costs).filter(|(_, cost)| !cost.is_zero()).collect();
    rows.sort_by_key(|(label, cost)| (&label.key, Reverse(cost.size(profile))));
    let rows = rows.into_iter().map(|(label, cost)| {
        let amount = |metric| profile.measured.has(metric).then_some(cost[metric]);
        LabelRow {
            key: &label.key,
            name: &label.name,
            parent: label.parent.map(|id| profile.labels[id as usize].name.as_str()),
            samples: amount(Metric::Samples),
            cpu_s: amount(Metric::Cpu).map(seconds),
            wait_s: amount(Metric::Wait).map(seconds),
            cost,
        }
    });
    rows.collect()
}

/// For each label, whether it or one around it is wanted.
pub fn within(profile: &Profile, is_wanted: impl Fn(LabelId, &Label) -> bool) -> Vec<bool> {
    let mut inside = Vec::with_capacity(profile.labels.len());
    for (id, label) in (0..).zip(&profile.labels) {
        inside.push(label.parent.is_some_and(|parent| inside[parent as usize]) || is_wanted(id, label));
    }
    inside
}

/// A set with all the labels of `own`, and those of `other` whose keys it lacks. It may be a new row's.
pub fn joined(
    profile: &mut Profile,
    own: Option<LabelSetId>,
    other: Option<LabelSetId>,
) -> Option<LabelSetId> {
    let (key, first) = (|id: LabelId| &profile.labels[id as usize].key, profile.labels_in(own));
    let more = profile.labels_in(other).iter().filter(|&&id| first.iter().all(|&it| key(it) != key(id)));
    let set: Vec<LabelId> = first.iter().chain(more).copied().collect();
    if own.is_none() || set.len() == first.len() {
        return own.or(other);
    }
    profile.label_sets.push(set);
    Some(profile.label_sets.len() as LabelSetId - 1)
}
