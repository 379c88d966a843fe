//! Joins the paths of several readings, and chooses those that get a row. Both sides of a change so have the same rows.

use rustc_hash::FxHashMap;

use crate::model::heap::{ITEM, Reading};

/// A path gets a row if it leads to this part of the heap, and so many bytes.
const ROW_PART: u64 = 5000;
const ROW_BYTES: u64 = 64 << 10;
/// More objects than these at one path are a container's items, whatever each of them holds.
const FEW: u64 = 32;

#[derive(Default)]
struct Path<'a> {
    parent: Option<usize>,
    step: &'a str,
    /// The most objects that any reading has at it, and at any path below it.
    count: u64,
    most_below: u64,
    /// With the paths below it, on each side.
    bytes: [u64; 2],
}

pub struct Paths<'a> {
    paths: Vec<Path<'a>>,
    /// For each reading, the path of each place.
    pub of_places: Vec<Vec<usize>>,
    /// For each path, the longest beginning of it that gets a row.
    pub rows: Vec<usize>,
    pub least_bytes: u64,
}

impl<'a> Paths<'a> {
    /// Each reading comes with its side.
    pub fn of(readings: &[(usize, &'a Reading)]) -> Self {
        let (mut paths, mut numbers, mut of_places) = (Vec::<Path>::new(), FxHashMap::default(), Vec::new());
        let mut totals = [0u64; 2];
        for &(side, reading) in readings {
            let (mut of_place, mut counts) = (Vec::<usize>::new(), FxHashMap::<usize, u64>::default());
            for place in &reading.places {
                let (parent, step) = (place.parent.map(|it| of_place[it as usize]), place.step.as_str());
                let path = parent.filter(|_| step.is_empty()).unwrap_or_else(|| {
                    let path = *numbers.entry((parent, step)).or_insert(paths.len());
                    paths.extend((path == paths.len()).then(|| Path { parent, step, ..Path::default() }));
                    let count = counts.entry(path).or_default();
                    *count = count.saturating_add(place.count);
                    paths[path].count = paths[path].count.max(*count);
                    path
                });
                paths[path].bytes[side] = paths[path].bytes[side].saturating_add(place.held.bytes);
                of_place.push(path);
            }
            of_places.push(of_place);
            totals[side] = totals[side].saturating_add(reading.total.bytes);
        }
        for path in (0..paths.len()).rev() {
            let Path { parent: Some(parent), count, most_below, bytes, .. } = paths[path] else { continue };
            let parent = &mut paths[parent];
            parent.most_below = parent.most_below.max(count).max(most_below);
            parent.bytes = [0, 1].map(|side| parent.bytes[side].saturating_add(bytes[side]));
        }
        let least_bytes = (totals[0].max(totals[1]) / ROW_PART).max(ROW_BYTES);
        let mut rows = Vec::new();
        for (number, path) in paths.iter().enumerate() {
            rows.push(
                path.parent.filter(|_| !path.gets_row(least_bytes)).map_or(number, |parent| rows[parent]),
            );
        }
        Self { paths, of_places, rows, least_bytes }
    }

    pub fn text(&self, path: usize) -> String {
        let back: Vec<_> = std::iter::successors(Some(path), |&it| self.paths[it].parent).collect();
        back.into_iter().rev().map(|it| self.paths[it].step).collect()
    }
}

impl Path<'_> {
    /// A row ends with a name. Among a container's items it goes on only to a longer container, as in `threads[*].log`.
    fn gets_row(&self, least_bytes: u64) -> bool {
        let is_holder = self.count <= 1 || self.count <= FEW && self.count * self.count < self.most_below;
        self.step != ITEM && is_holder && self.bytes[0].max(self.bytes[1]) >= least_bytes
    }
}
