//! When the costs arose. The profile's tables hold the totals; pieces share those totals out over time.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Metric;

/// What a piece is a part of, and so which table its row is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Series {
    /// An activity's time. No time is in two series: `Wait` here is without `GilWait`.
    Activity(Metric),
    /// A region's `total_s`.
    RegionOpen,
    /// A region's `self_s`.
    RegionOwn,
    /// A region's `active_s`.
    RegionActive,
    /// An entry group's `total_ns`, at the times when its entries began.
    Entries,
}

impl Series {
    const OTHERS: [(Self, &str); 4] = [
        (Self::RegionOpen, "region_open_ns"),
        (Self::RegionOwn, "region_own_ns"),
        (Self::RegionActive, "region_active_ns"),
        (Self::Entries, "entries_ns"),
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Activity(metric) => metric.name(),
            _ => Self::OTHERS.iter().find(|other| other.0 == self).map_or("", |other| other.1),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let other = || Some(Self::OTHERS.iter().find(|other| other.1 == name)?.0);
        Metric::named(name).map(Self::Activity).or_else(other)
    }
}

/// An amount that arose in a stretch of time, and is taken to be spread evenly over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub series: Series,
    pub row: u32,
    /// Since the run began. In a profile both ends are edges of slices, and differ.
    pub start_ns: u64,
    pub end_ns: u64,
    pub amount: u64,
}

impl Piece {
    /// The part that arose before a moment.
    pub fn before(&self, time_ns: u64) -> u64 {
        let elapsed = time_ns.clamp(self.start_ns, self.end_ns) - self.start_ns;
        part(self.amount, elapsed, self.end_ns - self.start_ns)
    }

    /// The parts of neighbouring windows add up exactly.
    pub fn within(&self, window: &Range<u64>) -> u64 {
        self.before(window.end).saturating_sub(self.before(window.start))
    }
}

/// `amount × taken ÷ whole`, rounded down, and at most `amount`.
pub fn part(amount: u64, taken: u64, whole: u64) -> u64 {
    match taken {
        0 => 0,
        _ if taken >= whole => amount,
        _ => (u128::from(amount) * u128::from(taken) / u128::from(whole)) as u64,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "SavedSlices", into = "SavedSlices")]
pub struct Slices {
    /// The length of a slice: a millisecond in a short run, and at most a 2,048th of a long one.
    pub width_ns: u64,
    /// In the order of their starts. The pieces of a row add up to its total.
    pub pieces: Vec<Piece>,
}

impl Slices {
    pub(super) fn sort(&mut self) {
        self.pieces.sort_by_key(|piece| (piece.start_ns, piece.end_ns, piece.series, piece.row));
    }
}

#[derive(Serialize, Deserialize)]
struct SavedSlices {
    width_ns: u64,
    series: BTreeMap<String, Columns>,
}

/// Times are in slices, and each start is given as the step from the one before.
#[derive(Default, Serialize, Deserialize)]
struct Columns {
    rows: Vec<u32>,
    steps: Vec<u64>,
    lengths: Vec<u64>,
    amounts: Vec<u64>,
}

impl From<Slices> for SavedSlices {
    fn from(mut slices: Slices) -> Self {
        slices.sort();
        let width_ns = slices.width_ns.max(1);
        let mut all = BTreeMap::<Series, (u64, Columns)>::new();
        for piece in slices.pieces {
            let (start, (latest, columns)) =
                (piece.start_ns / width_ns, all.entry(piece.series).or_default());
            columns.rows.push(piece.row);
            columns.steps.push(start - std::mem::replace(latest, start));
            columns.lengths.push(piece.end_ns.div_ceil(width_ns).saturating_sub(start));
            columns.amounts.push(piece.amount);
        }
        let series = all.into_iter().map(|(series, (_, columns))| (series.name().to_owned(), columns));
        Self { width_ns, series: series.collect() }
    }
}

impl TryFrom<SavedSlices> for Slices {
    type Error = &'static str;

    fn try_from(SavedSlices { width_ns, series }: SavedSlices) -> Result<Self, Self::Error> {
        let mut slices = Self { width_ns, pieces: Vec::new() };
        for (name, Columns { rows, steps, lengths, amounts }) in series {
            let Some(series) = Series::named(&name) else { continue };
            if [steps.len(), lengths.len(), amounts.len()] != [rows.len(); 3] {
                return Err("the columns of its slices differ in length");
            }
            let mut start_ns = 0u64;
            for (((row, step), length), amount) in rows.into_iter().zip(steps).zip(lengths).zip(amounts) {
                start_ns = start_ns.saturating_add(step.saturating_mul(width_ns));
                let end_ns = start_ns.saturating_add(length.saturating_mul(width_ns));
                slices.pieces.push(Piece { series, row, start_ns, end_ns, amount });
            }
        }
        slices.sort();
        Ok(slices)
    }
}
