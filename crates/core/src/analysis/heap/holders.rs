//! Adds up the places of readings by their rows.

use std::collections::BTreeMap;

use super::paths::Paths;
use super::{Holder, Kind, NEW};
use crate::model::heap::{Amount, ITEM, Reading};

/// A kind, and a path.
type Row = (Kind, usize);

pub fn of<'a>(readings: &[(usize, &'a Reading)]) -> Vec<Holder<'a>> {
    let paths = Paths::of(readings);
    let mut rows: Vec<_> =
        readings.iter().zip(&paths.of_places).map(|(it, of)| rows(it.1, of, &paths)).collect();
    // Where little is shared, that goes to the row of its path after all, and a small row goes to the rest.
    fold(readings, &mut rows, paths.least_bytes, |(_, path)| (Kind::Path, paths.rows[path]));
    fold(readings, &mut rows, paths.least_bytes, |_| (Kind::Rest, 0));

    let (mut holders, mut largest) = (BTreeMap::<Row, Holder>::new(), BTreeMap::<Row, u64>::new());
    for ((&(side, reading), rows), of_place) in readings.iter().zip(&rows).zip(&paths.of_places) {
        let tree = Tree::of(reading);
        for (index, (place, &row)) in reading.places.iter().zip(rows).enumerate() {
            let holder = holders.entry(row).or_default();
            holder.add(side, &place.type_name, place.held);
            holder.torn_objects[side] = holder.torn_objects[side].saturating_add(place.torn_objects);
            let is_top = of_place[index] == row.1
                && (row.0 == Kind::Shared || row.0 == Kind::Path && !place.step.is_empty());
            if is_top && largest.get(&row).is_none_or(|&bytes| bytes < tree.bytes[index]) {
                largest.insert(row, tree.bytes[index]);
                (holder.type_name, holder.item_type) = tree.types(index);
                holder.also = place.also.as_deref();
            }
        }
        let garbage = holders.entry((Kind::Garbage, 0)).or_default();
        reading.garbage.iter().for_each(|it| garbage.add(side, &it.name, it.amount));
    }
    let named = |((kind, path), holder): (Row, Holder<'a>)| match kind {
        Kind::Garbage => {
            let item_type = holder.by_type.iter().max_by_key(|it| it.1).map(|it| *it.0);
            Holder { kind, path: "(garbage in cycles)".to_owned(), item_type, ..holder }
        }
        Kind::Rest => Holder { kind, path: "(smaller holders)".to_owned(), ..holder },
        _ => Holder { kind, path: paths.text(path), ..holder },
    };
    holders.into_iter().map(named).collect()
}

impl<'a> Holder<'a> {
    fn add(&mut self, side: usize, type_name: &'a str, amount: Amount) {
        self.amounts.0[side] += amount;
        if side == NEW {
            let bytes = self.by_type.entry(type_name).or_default();
            *bytes = bytes.saturating_add(amount.bytes);
        }
    }
}

/// A place is in the row of its dominator, unless it has its own, or the dominator lies outside the row of its path.
fn rows(reading: &Reading, of_place: &[usize], paths: &Paths) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (place, &path) in reading.places.iter().zip(of_place) {
        let inside = place.dominator.filter(|&it| paths.rows[of_place[it as usize]] == paths.rows[path]);
        rows.push(match inside {
            _ if paths.rows[path] == path => (Kind::Path, path),
            Some(dominator) => rows[dominator as usize],
            None => (Kind::Shared, path),
        });
    }
    rows
}

/// Moves the places of the rows that have less than `least_bytes` on both sides.
fn fold(readings: &[(usize, &Reading)], rows: &mut [Vec<Row>], least_bytes: u64, other: impl Fn(Row) -> Row) {
    let mut sums = BTreeMap::<Row, [u64; 2]>::new();
    for (&(side, reading), rows) in readings.iter().zip(&*rows) {
        for (place, &row) in reading.places.iter().zip(rows) {
            let sum = &mut sums.entry(row).or_default()[side];
            *sum = sum.saturating_add(place.held.bytes);
        }
    }
    let is_small = |row: &&mut Row| sums[&**row].iter().all(|&bytes| bytes < least_bytes);
    rows.iter_mut().flatten().filter(is_small).for_each(|row| *row = other(*row));
}

/// A reading's places by their paths.
struct Tree<'a> {
    reading: &'a Reading,
    /// With the places below.
    bytes: Vec<u64>,
    largest_child: Vec<Option<usize>>,
}

impl<'a> Tree<'a> {
    fn of(reading: &'a Reading) -> Self {
        let mut bytes: Vec<u64> = reading.places.iter().map(|place| place.held.bytes).collect();
        let mut largest_child = vec![None; bytes.len()];
        for (index, place) in reading.places.iter().enumerate().rev() {
            let Some(parent) = place.parent.map(|parent| parent as usize) else { continue };
            bytes[parent] = bytes[parent].saturating_add(bytes[index]);
            if largest_child[parent].is_none_or(|other: usize| bytes[other] < bytes[index]) {
                largest_child[parent] = Some(index);
            }
        }
        Self { reading, bytes, largest_child }
    }

    /// The type at a place, and that of its items.
    fn types(&self, top: usize) -> (Option<&'a str>, Option<&'a str>) {
        let chain =
            std::iter::successors(Some(top), |&it| self.largest_child[it]).map(|it| &self.reading.places[it]);
        // A variable that a closure shares is in a cell.
        let mut chain = chain.skip_while(|place| place.type_name == "cell");
        let own = chain.next().map(|place| place.type_name.as_str());
        let below = chain.skip_while(|place| place.step.is_empty());
        let items: Vec<_> =
            below.take_while(|it| it.step == ITEM || it.step.is_empty()).map(|it| &*it.type_name).collect();
        // A cache wraps what it keeps in tuples, and in links of a private type.
        let is_wrapper = |name: &str| name == "tuple" || name.contains("._");
        (own, items.iter().find(|name| !is_wrapper(name)).or(items.first()).copied())
    }
}
