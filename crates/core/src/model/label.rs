//! What a sample was a part of, beside its stack: a region, or whatever else a source knows of it.

use serde::{Deserialize, Serialize};

use super::{Activity, Profile};

pub type LabelId = u32;
/// A row of [`Profile::label_sets`].
pub type LabelSetId = u32;

/// The key of the stages that a program marks.
pub const REGION: &str = "region";
/// The HTTP request or Celery task that was being served. Where [`Metric::Executions`](super::Metric::Executions) is
/// measured, each one is an entry of its label.
pub const REQUEST: &str = "request";
/// The SQL statement that was being run, with `?` for each value.
pub const STATEMENT: &str = "statement";
/// The other end of the socket that was waited for.
pub const PEER: &str = "peer";
/// The name that all values of a key share once it has too many.
pub const OTHER_VALUES: &str = "[other]";

/// One value of a key. Its figures are those of a region, and times are wall times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    /// Any word, so that a file keeps the labels which its reader has no report for.
    pub key: String,
    pub name: String,
    /// The label that this one lies within. It has the same key, and comes earlier in the table.
    pub parent: Option<LabelId>,
    /// The number of entries. It is missing in a selection, unless all were timed.
    pub calls: Option<u64>,
    pub self_s: f64,
    pub total_s: f64,
    /// Seconds that threads were active in this region or below, summed over the threads.
    pub active_s: f64,
    /// How often the region, or one below it, was seen open.
    pub samples: u64,
    /// What one enter and exit costs, measured on the machine that ran it.
    pub probe_s: Option<f64>,
    /// Allocations in this region and below.
    pub allocations: Option<u64>,
    /// The most that blocks allocated in this region and below held at once.
    pub peak_heap_bytes: Option<u64>,
    /// The deepest that a thread's stack was seen while in this region.
    pub stack_bytes: Option<u64>,
}

impl Label {
    pub fn new(key: &str, name: String, parent: Option<LabelId>) -> Self {
        Self { key: key.to_owned(), name, parent, ..Self::default() }
    }

    pub fn is_region(&self) -> bool {
        self.key == REGION
    }
}

impl Profile {
    pub fn labels_in(&self, set: Option<LabelSetId>) -> &[LabelId] {
        set.map_or(&[], |set| &self.label_sets[set as usize])
    }

    pub fn label_of(&self, activity: &Activity, key: &str) -> Option<LabelId> {
        self.labels_in(activity.labels).iter().copied().find(|&id| self.labels[id as usize].key == key)
    }

    /// Whether it is within a request or a statement, where no time is idle.
    pub fn is_serving(&self, activity: &Activity) -> bool {
        [REQUEST, STATEMENT].iter().any(|key| self.label_of(activity, key).is_some())
    }

    /// The activities that have a label with this key, each with that label.
    pub fn by_label<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (LabelId, &'a Activity)> {
        self.activities.iter().filter_map(move |activity| Some((self.label_of(activity, key)?, activity)))
    }

    /// A label, then its parent, and so on.
    pub fn around(&self, label: LabelId) -> impl Iterator<Item = LabelId> + '_ {
        std::iter::successors(Some(label), |&id| self.labels[id as usize].parent)
    }
}
