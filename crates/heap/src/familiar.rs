//! The paths of the last reading. An object keeps its name from there even if it now has a shorter one, since a new name
//! would read as growth.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::graph::Label;

/// The hashes of all paths, the small ones too. It is empty before the first reading.
#[derive(Default)]
pub struct Familiar(pub(crate) FxHashSet<u64>);

/// Those of a graph's steps.
pub struct StepHashes(Vec<u64>);

impl StepHashes {
    pub fn of(steps: &[String]) -> Self {
        Self(steps.iter().map(|step| FxBuildHasher.hash_one(step)).collect())
    }

    /// The hash of the path that this reference makes of that one.
    #[inline]
    pub fn extend(&self, path: u64, label: Label) -> u64 {
        FxBuildHasher.hash_one((if label.is_beginning() { 0 } else { path }, self.0[label.step()]))
    }
}
