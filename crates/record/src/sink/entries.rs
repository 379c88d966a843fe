//! Takes the time queued out of each entry of a region, and keeps the slowest whole.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tare_core::model::{Entry, EntryGroup, LabelId, ProfileBuilder, StackId, TrackId};

use super::history::History;
use crate::event::TimedEntry;

/// Of one region and one power of two of length. Regions share the limit on all.
const MOST_ALIKE: usize = 64;
const MOST_KEPT: usize = 2048;
const RECENT: usize = 16;

pub struct Entries {
    /// The longest first.
    slowest: BTreeMap<(u32, LabelId), Vec<Entry>>,
    kept: usize,
    most_alike: usize,
    /// Of the latest entries, the most that each can have taken without being queued.
    recent_ns: FxHashMap<(LabelId, TrackId), VecDeque<u64>>,
}

impl Default for Entries {
    fn default() -> Self {
        Self { slowest: BTreeMap::new(), kept: 0, most_alike: MOST_ALIKE, recent_ns: FxHashMap::default() }
    }
}

impl Entries {
    pub fn add(
        &mut self,
        builder: &mut ProfileBuilder,
        thread: TrackId,
        history: &History,
        timed: &TimedEntry,
    ) {
        let (region, start_ns, duration_ns) =
            (timed.region, timed.when.start, timed.when.end - timed.when.start);
        let queued_ns = self.queued_ns(thread, history, timed).min(duration_ns);
        let (total_ns, longest_ns) = (duration_ns, duration_ns);
        let group = EntryGroup { region, thread: Some(thread), count: 1, total_ns, queued_ns, longest_ns };
        builder.add_entries_at(group, start_ns..start_ns);

        let entry = Entry { region, thread, start_ns, duration_ns, queued_ns, ..Entry::default() };
        self.keep(entry.busy_ns().max(1).ilog2(), entry, |entry| {
            let profile = &builder.profile;
            let labels = |set| profile.labels_in(set).iter().flat_map(|&label| profile.around(label));
            Entry {
                spent: history.spent(&timed.when, |set| labels(set).any(|label| label == region)),
                ..entry
            }
        });
    }

    /// Of each name, the longest are kept.
    pub fn add_request(&mut self, builder: &mut ProfileBuilder, entry: Entry) {
        let Entry { region, start_ns, duration_ns, .. } = entry;
        let group = EntryGroup {
            region,
            count: 1,
            total_ns: duration_ns,
            longest_ns: duration_ns,
            ..EntryGroup::default()
        };
        builder.add_entries_at(group, start_ns..start_ns);
        self.keep(u32::MAX, entry, |entry| entry);
    }

    fn keep(&mut self, order: u32, entry: Entry, explain: impl FnOnce(Entry) -> Entry) {
        let alike = self.slowest.entry((order, entry.region)).or_default();
        let rank = alike.partition_point(|longer| longer.busy_ns() >= entry.busy_ns());
        if rank < self.most_alike {
            alike.insert(rank, explain(entry));
            self.kept += usize::from(alike.len() <= self.most_alike);
            alike.truncate(self.most_alike);
        }
        while self.kept > MOST_KEPT {
            self.make_room();
        }
    }

    /// Where it is not known which entry was queued, the benefit of the doubt goes to this one, so that none is called
    /// slow for it. But none is made quicker than most of its like, or the others would seem slow beside it.
    fn queued_ns(&mut self, thread: TrackId, history: &History, timed: &TimedEntry) -> u64 {
        let (queued, duration_ns) = (history.queued(&timed.when), timed.when.end - timed.when.start);
        if timed.is_among_brief {
            return if queued.most_ns > 0 { queued.most_ns + timed.margin_ns } else { 0 };
        }
        let recent_ns = self.recent_ns.entry((timed.region, thread)).or_default();
        recent_ns.truncate(RECENT - 1);
        recent_ns.push_front(duration_ns.saturating_sub(queued.least_ns));
        if queued.most_ns == queued.least_ns {
            return queued.most_ns;
        }
        let mut sorted = Vec::from(recent_ns.clone());
        sorted.sort_unstable();
        duration_ns.saturating_sub(sorted[sorted.len() / 4]).clamp(queued.least_ns, queued.most_ns)
    }

    fn make_room(&mut self) {
        if self.most_alike > 1 {
            self.most_alike /= 2;
            self.slowest.values_mut().for_each(|alike| alike.truncate(self.most_alike));
            self.kept = self.slowest.values().map(Vec::len).sum();
        } else if let Some((_, shortest)) = self.slowest.pop_first() {
            self.kept -= shortest.len();
        }
    }

    pub fn slowest(&self) -> Vec<Entry> {
        self.slowest.values().rev().flatten().cloned().collect()
    }

    pub fn fold(&mut self, threads: &[TrackId]) {
        self.slowest.values_mut().flatten().for_each(|entry| entry.thread = threads[entry.thread as usize]);
        let recent = std::mem::take(&mut self.recent_ns).into_iter();
        self.recent_ns =
            recent.map(|((region, thread), it)| ((region, threads[thread as usize]), it)).collect();
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        let spent = self.slowest.values_mut().flatten().flat_map(|entry| &mut entry.spent);
        spent.for_each(|spent| spent.0 = stacks[spent.0 as usize]);
    }
}
