//! One tree of regions for all processes, and the wall time that each was seen open.

pub mod entries;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tare_core::model::{Label, LabelId, Piece, REGION, Series};

use crate::event::Event;
use crate::outbox::Outbox;
use crate::source::agent::Mapping;
use crate::{cost, seconds};

type Regions = BTreeMap<LabelId, Label>;

#[derive(Default)]
pub struct RegionTree {
    /// With the counts of the processes that have ended.
    regions: Regions,
    /// The regions that are open in this round.
    open: FxHashMap<LabelId, Occupancy>,
    /// Time that the sink has not been told of.
    unsent: FxHashMap<(LabelId, Series), Piece>,
}

#[derive(Default)]
struct Occupancy {
    running_threads: u32,
    has_open_child: bool,
}

/// The label for each of one process's ids, from 1 on. One that is still being added has none.
#[derive(Default)]
pub struct RegionIds {
    ids: Vec<Option<LabelId>>,
    /// There is no gap among this many.
    settled: usize,
}

impl RegionIds {
    pub fn get(&self, id: u32) -> Option<LabelId> {
        *self.ids.get(id.checked_sub(1)? as usize)?
    }
}

impl RegionTree {
    pub fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    /// Takes in the regions that a process has added.
    pub fn learn(&mut self, mapping: &Mapping, ids: &mut RegionIds, outbox: &mut Outbox) {
        let (shared, names) = (&mapping.view().shared.regions, mapping.view().names);
        ids.ids.resize(ids.ids.len().max(shared.last() as usize), None);
        for index in ids.settled..ids.ids.len() {
            let Some(node) = shared.ready_node(index as u32 + 1).filter(|_| ids.ids[index].is_none()) else {
                continue;
            };
            let name = String::from_utf8_lossy(&node.name(names).collect::<Vec<u8>>()).into_owned();
            let parent = ids.get(node.parent.load(Relaxed));
            let id = outbox.label(REGION, name.clone(), parent);
            self.regions.entry(id).or_insert_with(|| Label::new(REGION, name, parent));
            ids.ids[index] = Some(id);
        }
        ids.settled += ids.ids[ids.settled..].iter().take_while(|id| id.is_some()).count();
    }

    /// Notes one thread's region in this round.
    pub fn see(&mut self, region: LabelId, is_running: bool) {
        for id in std::iter::successors(Some(region), |id| self.regions[id].parent) {
            let occupancy = self.open.entry(id).or_default();
            occupancy.running_threads += u32::from(is_running);
            occupancy.has_open_child |= id != region;
        }
    }

    /// A region's own time is that in which no thread is in a region below it, so that a caller which waits
    /// for its workers is not billed beside them.
    pub fn end_round(&mut self, since: &Range<u64>) {
        let elapsed_ns = since.end - since.start;
        for (row, occupancy) in self.open.drain() {
            let Some(region) = self.regions.get_mut(&row) else { continue };
            region.samples += 1;
            let parts = [
                (Series::RegionOpen, &mut region.total_s, 1),
                (Series::RegionOwn, &mut region.self_s, u64::from(!occupancy.has_open_child)),
                (Series::RegionActive, &mut region.active_s, u64::from(occupancy.running_threads)),
            ];
            for (series, total_s, times) in parts.into_iter().filter(|part| part.2 > 0) {
                *total_s += seconds(times * elapsed_ns);
                let first = Piece { series, row, start_ns: since.start, end_ns: since.end, amount: 0 };
                let piece = self.unsent.entry((row, series)).or_insert(first);
                (piece.end_ns, piece.amount) = (since.end, piece.amount + times * elapsed_ns);
            }
        }
    }

    pub fn flush(&mut self, outbox: &mut Outbox) {
        self.unsent.drain().for_each(|(_, piece)| outbox.push(Event::RegionTime(piece)));
    }

    /// Keeps the counts of a process that has ended.
    pub fn retire(&mut self, mapping: &Mapping, ids: &RegionIds) {
        add_counts(&mut self.regions, mapping, ids);
    }

    pub fn snapshot<'a>(&self, live: impl Iterator<Item = (&'a Mapping, &'a RegionIds)>) -> Regions {
        let mut regions = self.regions.clone();
        live.for_each(|(mapping, ids)| add_counts(&mut regions, mapping, ids));
        regions
    }
}

fn add_counts(regions: &mut Regions, mapping: &Mapping, ids: &RegionIds) {
    let shared = &mapping.view().shared.regions;
    for (id, (&tree_id, node)) in (1..).zip(ids.ids.iter().zip(&shared.nodes[1..])) {
        let Some(region) = tree_id.and_then(|id| regions.get_mut(&id)) else { continue };
        let entries = mapping.used_lanes().map(|(_, lane)| lane.entries[id].load(Relaxed));
        region.calls = Some(entries.fold(region.calls.unwrap_or(0), u64::saturating_add));
        region.allocations =
            Some(region.allocations.unwrap_or(0).saturating_add(node.allocations.load(Relaxed)));
        region.peak_heap_bytes = region.peak_heap_bytes.max(Some(node.peak_heap_bytes.load(Relaxed)));
        region.stack_bytes =
            region.stack_bytes.max(Some(node.stack_bytes.load(Relaxed)).filter(|&bytes| bytes > 0));
        region.probe_s = match (node.is_python.load(Relaxed), shared.python_probe_ns.load(Relaxed)) {
            (0, _) => Some(cost::native_probe_s()),
            (_, 0) => region.probe_s,
            (_, measured) => Some(seconds(measured.into())),
        };
    }
}
