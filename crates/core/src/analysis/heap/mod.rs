//! Gives each byte of a heap to one holder, and says what changed between two readings.

mod holders;
mod paths;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::Note;
use crate::model::heap::{Amount, Heap, Reading};
use crate::wording::units::count;

const OLD: usize = 0;
const NEW: usize = 1;
/// A holder gets a warning for so many torn objects, if they are this part of those that were read.
const FEWEST_TORN: u64 = 20;
const TORN_PART: u64 = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// What the objects at a path alone keep alive.
    #[default]
    Path,
    /// Items that something outside their container holds too.
    Shared,
    Garbage,
    /// The holders that are too small for a row.
    Rest,
    /// Resident memory that is in no object.
    Unexplained,
}

/// Before, and now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amounts(pub [Amount; 2]);

impl Amounts {
    pub fn now(self) -> Amount {
        self.0[NEW]
    }

    pub fn bytes_change(self) -> i64 {
        difference(self.0.map(|it| it.bytes))
    }

    pub fn objects_change(self) -> i64 {
        difference(self.0.map(|it| it.objects))
    }
}

fn difference(figures: [u64; 2]) -> i64 {
    let [old, new] = figures.map(|figure| i64::try_from(figure).unwrap_or(i64::MAX));
    new - old
}

#[derive(Debug, Default)]
pub struct Holder<'a> {
    pub kind: Kind,
    pub path: String,
    /// Of the object at the path, and of most of what it contains.
    pub type_name: Option<&'a str>,
    pub item_type: Option<&'a str>,
    pub also: Option<&'a str>,
    pub amounts: Amounts,
    pub torn_objects: [u64; 2],
    /// What it holds now. Small things count for the type that holds them.
    pub by_type: BTreeMap<&'a str, u64>,
}

pub struct Survey<'a> {
    pub heap: &'a Heap,
    /// Each with its side.
    readings: Vec<(usize, &'a Reading)>,
    /// What grew comes first if there are two sides, and otherwise the largest.
    pub holders: Vec<Holder<'a>>,
    pub types: Vec<(&'a str, Amounts)>,
    pub warnings: Vec<Note>,
}

impl<'a> Survey<'a> {
    pub fn of(heap: &'a Heap) -> Self {
        Self::new(
            heap,
            heap.processes.iter().filter_map(|process| process.earlier.as_ref()),
            heap.warnings.clone(),
        )
    }

    /// Of each, the last reading counts.
    pub fn between(old: &'a Heap, new: &'a Heap) -> Self {
        let mut warnings = new.warnings.clone();
        warnings.extend(old.warnings.iter().filter(|note| !new.warnings.contains(note)).cloned());
        let [before, now] = [old, new].map(|heap| heap.processes.len());
        if before != now {
            let message =
                format!("The old heap is of {before} and the new one of {now} processes, and each is a sum.");
            warnings.push(Note::new("heaps_differ", message));
        }
        Self::new(new, old.processes.iter().map(|process| &process.reading), warnings)
    }

    fn new(heap: &'a Heap, old: impl Iterator<Item = &'a Reading>, warnings: Vec<Note>) -> Self {
        let new = heap.processes.iter().map(|process| (NEW, &process.reading));
        let readings: Vec<_> = old.map(|reading| (OLD, reading)).chain(new).collect();
        let mut types = BTreeMap::<&str, Amounts>::new();
        for &(side, reading) in &readings {
            reading.types.iter().for_each(|it| types.entry(&it.name).or_default().0[side] += it.amount);
        }
        let (holders, types) = (holders::of(&readings), types.into_iter().collect());
        let mut survey = Self { heap, readings, holders, types, warnings };
        if let Some([old, new]) = survey.unexplained_bytes() {
            let amounts = Amounts([old, new].map(|bytes| Amount { bytes, objects: 0 }));
            let path = "(resident, in no object)".to_owned();
            survey.holders.push(Holder { kind: Kind::Unexplained, path, amounts, ..Holder::default() });
        }
        // With one side, all of it is a change.
        let order = |amounts: Amounts| Reverse((amounts.bytes_change().max(0), amounts.now().bytes));
        survey.holders.sort_by_key(|it| (it.kind.max(Kind::Garbage), order(it.amounts)));
        survey.types.sort_by_key(|it| order(it.1));
        survey.warnings.extend(survey.torn_warning());
        survey
    }

    pub fn has_changes(&self) -> bool {
        self.readings.iter().any(|&(side, _)| side == OLD)
    }

    /// Over all processes, before and now.
    fn sums(&self, figure: impl Fn(&Reading) -> Option<u64>) -> Option<[u64; 2]> {
        let mut sums = [0u64; 2];
        for &(side, reading) in &self.readings {
            sums[side] = sums[side].saturating_add(figure(reading)?);
        }
        Some(sums)
    }

    /// Over all processes, now.
    pub fn sum(&self, figure: impl Fn(&Reading) -> u64) -> u64 {
        self.heap.processes.iter().map(|process| figure(&process.reading)).fold(0, u64::saturating_add)
    }

    pub fn total(&self) -> Amounts {
        let of = |wanted| self.readings.iter().filter(|it| it.0 == wanted).map(|it| it.1.total).sum();
        Amounts([of(OLD), of(NEW)])
    }

    pub fn resident_bytes(&self) -> Option<u64> {
        self.sums(|reading| reading.resident_bytes).map(|sums| sums[NEW])
    }

    fn unexplained_bytes(&self) -> Option<[u64; 2]> {
        self.sums(|it| {
            Some(it.resident_bytes?.saturating_sub(it.total.bytes.saturating_sub(it.untouched_bytes)))
        })
    }

    /// From the first reading of one side to the first of the other.
    pub fn interval_s(&self) -> Option<f64> {
        let start = |wanted| self.readings.iter().find(|it| it.0 == wanted).map(|it| it.1.started_unix_s);
        Some(start(NEW)? - start(OLD)?)
    }

    /// Of the holders that lost a notable part of their objects, on either side, it names the one that lost the most.
    fn torn_warning(&self) -> Option<Note> {
        let named = self.holders.iter().filter(|holder| holder.kind <= Kind::Shared);
        let sides = named.flat_map(|it| {
            [OLD, NEW].map(|side| (it.torn_objects[side], it.amounts.0[side].objects, &it.path))
        });
        let (torn, _, path) =
            sides.filter(|&(torn, read, _)| torn >= FEWEST_TORN.max(read / TORN_PART)).max()?;
        let message = format!(
            "{path} changed faster than it could be read. {} of its objects were skipped, so it holds more than is shown. \
             Read it again in a quieter moment.",
            count(torn)
        );
        Some(Note::new("heap_torn", message))
    }
}
