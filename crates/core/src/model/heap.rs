//! What a running Python's objects took, and by which names it reached them. It has no object's contents.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Note;

/// The step of a path to any item, key or value of a container.
pub const ITEM: &str = "[*]";
/// No reading has a longer path.
const MOST_STEPS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heap {
    pub command: Vec<String>,
    pub processes: Vec<ProcessHeap>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessHeap {
    pub pid: u32,
    /// With `--duration`, the first of the two.
    pub earlier: Option<Reading>,
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub started_unix_s: f64,
    pub took_s: f64,
    /// Private memory that belongs to no file.
    pub resident_bytes: Option<u64>,
    /// The part of the objects' buffers that is not resident.
    pub untouched_bytes: u64,
    pub total: Amount,
    /// Those that were freed or changed before they could be read in full.
    pub torn_objects: u64,
    /// Each after its parent and its dominator. With the garbage, they add up to the total, as do the types.
    pub places: Vec<Place>,
    pub garbage: Vec<TypeAmount>,
    pub types: Vec<TypeAmount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeAmount {
    pub name: String,
    pub amount: Amount,
}

/// The objects of one type that have one path, and their dominators in one place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// Missing where a path begins.
    pub parent: Option<u32>,
    /// Missing if no one object keeps them alive.
    pub dominator: Option<u32>,
    /// What it adds to its parent's path, such as `.name` or [`ITEM`]. A field without a name adds nothing.
    pub step: String,
    pub type_name: String,
    pub count: u64,
    /// Those objects, and what they keep in places that were too small to save.
    pub held: Amount,
    /// What they referred to, and was gone before it could be read.
    pub torn_objects: u64,
    /// Another path to some of them.
    pub also: Option<String>,
}

/// What a holder gained while a program ran under `--leaks`, between two seconds of the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HolderGain {
    pub path: String,
    pub from_s: f64,
    pub to_s: f64,
    pub bytes: u64,
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.objects = self.objects.saturating_add(more.objects);
        self.bytes = self.bytes.saturating_add(more.bytes);
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, more| {
            sum += more;
            sum
        })
    }
}

impl Heap {
    pub fn validate(&self) -> Result<(), String> {
        let twice = self.processes.iter().filter(|process| process.earlier.is_some()).count();
        if self.processes.is_empty() || twice != 0 && twice != self.processes.len() {
            return Err("a heap lacks a reading".to_owned());
        }
        self.processes
            .iter()
            .flat_map(|it| it.earlier.iter().chain([&it.reading]))
            .try_for_each(Reading::validate)
    }
}

impl Reading {
    pub fn validate(&self) -> Result<(), String> {
        let mut depths = Vec::new();
        for (index, place) in self.places.iter().enumerate() {
            if [place.parent, place.dominator].into_iter().flatten().any(|other| other as usize >= index) {
                return Err("a place comes before what holds it".to_owned());
            }
            depths.push(place.parent.map_or(0, |parent| depths[parent as usize] + 1));
            if depths[index] > MOST_STEPS {
                return Err("a path is too long".to_owned());
            }
        }
        Ok(())
    }
}
