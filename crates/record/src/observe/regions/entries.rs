//! Learns how long the entries of one process's regions took.
//!
//! Python's probes read a clock and say so. Native ones do not: an entry shows as a region that stays open from poll to
//! poll while its counter stands still.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tare_core::model::EntryGroup;
use tare_wire::durations::{CLASSES, LongEntry, middle_ns};
use tare_wire::regions::{Lane, Regions};
use tare_wire::ring;

use super::RegionIds;
use crate::clock::Clock;
use crate::event::{Event, TimedEntry};

/// No process has had more entries open at once, on average. Counts beyond that were scribbled on.
const MOST_AT_ONCE: u64 = 1 << 16;

#[derive(Default)]
pub struct Entries {
    ring: ring::Reader,
    /// The histograms as they were last read, when that was, and the time in them so far.
    counts: Vec<[u32; CLASSES]>,
    counted_ns: u64,
    total_ns: u64,
    lanes: Vec<Watch>,
    /// Entries that have ended, until the events that explain them have been sent.
    pub ended: Vec<TimedEntry>,
}

#[derive(Default)]
struct Watch {
    open: Vec<Open>,
    /// For each region, the counter when an entry of it was last seen, and last timed.
    latest: FxHashMap<u32, (u64, u64)>,
}

struct Open {
    tid: u32,
    id: u32,
    counter: u64,
    /// The interval between polls in which it began.
    began: Range<u64>,
    polls: u64,
}

impl Entries {
    pub fn new(now_ns: u64) -> Self {
        Self { counted_ns: now_ns, ..Self::default() }
    }

    /// Takes the long entries of Python regions.
    pub fn take_long(&mut self, regions: &Regions, clock: Clock, mut region: impl FnMut(u32) -> Option<u32>) {
        let ring = regions.durations.ring();
        let mut body = Vec::new();
        // A bound, since the program may go on writing.
        for _ in 0..ring.capacity() / 4 {
            body.clear();
            if !self.ring.next(&ring, &mut body) {
                break;
            }
            let timed = LongEntry::decode(&body).and_then(|entry| {
                let end_ns = clock.recent(entry.end_ns);
                Some(TimedEntry {
                    tid: entry.tid,
                    region: region(entry.region)?,
                    when: end_ns.saturating_sub(entry.duration_ns)..end_ns,
                    margin_ns: 0,
                    is_among_brief: regions.node(entry.region)?.histogram.load(Relaxed) != 0,
                })
            });
            self.ended.extend(timed);
        }
    }

    /// Reports the brief entries of Python regions since the last time.
    pub fn take_brief(
        &mut self,
        regions: &Regions,
        ids: &RegionIds,
        now_ns: u64,
        mut send: impl FnMut(Event),
    ) {
        // Reading a page of the shared memory makes the kernel allocate it.
        let histograms = if regions.last() > 0 { regions.durations.histograms() } else { &[] };
        let when = std::mem::replace(&mut self.counted_ns, now_ns)..now_ns;
        self.counts.resize(self.counts.len().max(histograms.len()), [0; CLASSES]);
        for (histogram, before) in histograms.iter().zip(&mut self.counts) {
            let Some(region) = ids.get(histogram.region.load(Relaxed)) else { continue };
            for (class, (counter, before)) in histogram.counts.iter().zip(before).enumerate() {
                let reached = counter.load(Relaxed);
                let count = u64::from(reached.wrapping_sub(std::mem::replace(before, reached)));
                if count == 0 {
                    continue;
                }
                let (longest_ns, total_ns) = (middle_ns(class), count.saturating_mul(middle_ns(class)));
                if self.total_ns.saturating_add(total_ns) / MOST_AT_ONCE <= now_ns {
                    self.total_ns += total_ns;
                    let group =
                        EntryGroup { region, thread: None, count, total_ns, queued_ns: 0, longest_ns };
                    send(Event::Entries { group, when: when.clone() });
                }
            }
        }
    }

    /// Compares the native regions that a lane is in with those at the poll before. `holder` is its thread and its region.
    pub fn watch(
        &mut self,
        regions: &Regions,
        ids: &RegionIds,
        (index, lane): (usize, &Lane),
        holder: (u32, u32),
        since: &Range<u64>,
    ) {
        let (tid, current) = holder;
        let native = regions.ancestry(current).filter(|(_, node)| node.is_python.load(Relaxed) == 0);
        let seen: Vec<(u32, u64)> =
            native.map(|(id, _)| (id, lane.entries[id as usize].load(Relaxed))).collect();
        self.lanes.resize_with(self.lanes.len().max(index + 1), Watch::default);
        let watch = &mut self.lanes[index];
        self.ended.extend(
            watch.end(ids, since, |open| open.tid != tid || !seen.contains(&(open.id, open.counter))),
        );
        watch.open.iter_mut().for_each(|open| open.polls += 1);
        for (id, counter) in seen {
            let (latest, _) = watch.latest.entry(id).or_default();
            // A thread that only adopts a region leaves its counter alone.
            if std::mem::replace(latest, counter) != counter {
                watch.open.push(Open { tid, id, counter, began: since.clone(), polls: 1 });
            }
        }
    }

    /// For when the process has ended.
    pub fn end_all(&mut self, ids: &RegionIds, since: &Range<u64>) {
        self.lanes.iter_mut().for_each(|watch| self.ended.extend(watch.end(ids, since, |_| true)));
    }
}

impl Watch {
    fn end(
        &mut self,
        ids: &RegionIds,
        ended: &Range<u64>,
        mut has_ended: impl FnMut(&Open) -> bool,
    ) -> Vec<TimedEntry> {
        let (middle, half) =
            (|gap: &Range<u64>| gap.start.midpoint(gap.end), |gap: &Range<u64>| (gap.end - gap.start) / 2);
        let timed = |open: Open| {
            let (_, timed) = self.latest.entry(open.id).or_default();
            Some(TimedEntry {
                is_among_brief: std::mem::replace(timed, open.counter).wrapping_add(1) != open.counter,
                tid: open.tid,
                region: ids.get(open.id)?,
                when: middle(&open.began)..middle(ended),
                margin_ns: half(&open.began) + half(ended),
            })
        };
        self.open
            .extract_if(.., |open| has_ended(open))
            .filter(|open| open.polls >= 2)
            .filter_map(timed)
            .collect()
    }
}
