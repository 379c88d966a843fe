//! Fills a profile's tables without repeating a row.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    Activity, ActivityId, Blocker, Cost, EntryGroup, Function, FunctionId, Holdings, Home, Label, LabelId,
    LabelSetId, Metric, Piece, Profile, REQUEST, Series, Site, SiteId, Slicer, Stack, StackId, TrackId, Wait,
    part,
};

#[derive(Clone, Default)]
pub struct ProfileBuilder {
    /// Add functions, sites, stacks, labels, activities, waits, entries and slices through the methods; set the rest directly.
    pub profile: Profile,
    functions: FxHashMap<Function, FunctionId>,
    sites: FxHashMap<Site, SiteId>,
    stacks: FxHashMap<Stack, StackId>,
    labels: FxHashMap<(String, Option<LabelId>, String), LabelId>,
    label_sets: FxHashMap<Vec<LabelId>, LabelSetId>,
    activities: FxHashMap<(TrackId, Option<StackId>, Option<LabelSetId>), ActivityId>,
    waits: FxHashMap<(TrackId, StackId), usize>,
    entries: FxHashMap<(LabelId, Option<TrackId>, [u32; 2]), u32>,
    slicer: Option<Slicer>,
}

impl ProfileBuilder {
    /// The profile's tables must be empty.
    pub fn new(profile: Profile) -> Self {
        Self { profile, ..Self::default() }
    }

    /// The row for this function. Its `calls` and its mark are added to the row's and are no part of its identity.
    pub fn function(&mut self, mut function: Function) -> FunctionId {
        let (calls, is_marked) = (function.calls.take(), std::mem::take(&mut function.no_profiling));
        let id = intern(&mut self.functions, &mut self.profile.functions, function);
        let row = &mut self.profile.functions[id as usize];
        add_calls(&mut row.calls, calls);
        row.no_profiling |= is_marked;
        id
    }

    /// The same, but nothing for a new one once the table has so many.
    pub fn function_within(&mut self, most: usize, function: Function) -> Option<FunctionId> {
        (self.functions.len() < most || self.functions.contains_key(&function))
            .then(|| self.function(function))
    }

    /// The row for this site. Its `calls` are added to the row's and are no part of its identity.
    pub fn site(&mut self, mut site: Site) -> SiteId {
        let calls = site.calls.take();
        let id = intern(&mut self.sites, &mut self.profile.sites, site);
        add_calls(&mut self.profile.sites[id as usize].calls, calls);
        id
    }

    /// A site that stands for no code.
    pub fn marker(&mut self, name: &str, home: Home) -> SiteId {
        let function = self.function(Function { name: name.to_owned(), home, ..Function::default() });
        self.site(Site { function, ..Site::default() })
    }

    /// The stack in which `caller` goes on to `site`.
    pub fn push(&mut self, caller: Option<StackId>, site: SiteId) -> StackId {
        // Most stacks were added right after their caller, and are found there without a search.
        let next = caller.map_or(0, |caller| caller + 1);
        if self.profile.stacks.get(next as usize) == Some(&Stack(caller, site)) {
            return next;
        }
        intern(&mut self.stacks, &mut self.profile.stacks, Stack(caller, site))
    }

    /// The stack of these sites, outermost first.
    pub fn stack(&mut self, sites: impl IntoIterator<Item = SiteId>) -> Option<StackId> {
        sites.into_iter().fold(None, |caller, site| Some(self.push(caller, site)))
    }

    /// The row for this key and name under this parent, to which the figures are added.
    pub fn label(&mut self, more: Label) -> LabelId {
        let (rows, identity) = (&mut self.profile.labels, (more.key.clone(), more.parent, more.name.clone()));
        let id = *self.labels.entry(identity).or_insert(rows.len() as LabelId);
        let Some(row) = rows.get_mut(id as usize) else {
            rows.push(more);
            return id;
        };
        row.calls = row.calls.zip(more.calls).map(|(calls, more)| calls.saturating_add(more));
        row.samples = row.samples.saturating_add(more.samples);
        row.self_s += more.self_s;
        row.total_s += more.total_s;
        row.active_s += more.active_s;
        row.probe_s = row.probe_s.or(more.probe_s);
        add_calls(&mut row.allocations, more.allocations);
        row.peak_heap_bytes = row.peak_heap_bytes.max(more.peak_heap_bytes);
        row.stack_bytes = row.stack_bytes.max(more.stack_bytes);
        id
    }

    /// The labels must have different keys.
    pub fn label_set(&mut self, mut labels: Vec<LabelId>) -> Option<LabelSetId> {
        labels.sort_unstable();
        (!labels.is_empty()).then(|| intern(&mut self.label_sets, &mut self.profile.label_sets, labels))
    }

    /// Adds to an activity's total, and not to its pieces.
    pub fn add(&mut self, activity: Activity) -> ActivityId {
        let rows = &mut self.profile.activities;
        let id =
            *self.activities.entry((activity.track, activity.stack, activity.labels)).or_insert_with(|| {
                rows.push(Activity { cost: Cost::default(), ..activity });
                rows.len() as ActivityId - 1
            });
        rows[id as usize].cost += &activity.cost;
        id
    }

    /// Adds to the visits of its thread and stack. A place that has ever listened stays a listener's.
    pub fn add_wait(&mut self, more: Wait) {
        let rows = &mut self.profile.waits;
        let id = *self.waits.entry((more.track, more.stack)).or_insert(rows.len());
        let Some(row) = rows.get_mut(id) else { return rows.push(more) };
        let on = if row.on == Blocker::Listener || more.on == Blocker::Other { row.on } else { more.on };
        // Where stacks are joined, the time that is still waiting is what reports ask about.
        let role = row.role.filter(|role| !role.is_idle()).or(more.role);
        *row = Wait { on, visits: row.visits.saturating_add(more.visits), role, ..more };
    }

    /// Adds what happened between two moments, in nanoseconds since the run began.
    pub fn add_at(
        &mut self,
        activity: Activity,
        Range { start: start_ns, end: end_ns }: Range<u64>,
    ) -> ActivityId {
        let (cost, row) = (activity.cost.clone(), self.add(activity));
        for (metric, _) in cost.iter().filter(|(metric, _)| metric.has_moments()) {
            let (series, amount) = (Series::Activity(metric), cost.exclusive(metric));
            self.slicer().add(Piece { series, row, start_ns, end_ns, amount });
        }
        row
    }

    /// Adds to the totals of activities, and spreads that over their pieces in proportion.
    pub fn top_up(&mut self, metric: Metric, amounts: impl Iterator<Item = (ActivityId, u64)>) {
        // What each row has yet to hand out, and the sum of the pieces that have yet to get their part.
        let mut left = FxHashMap::default();
        for (row, amount) in amounts {
            let cost = &mut self.profile.activities[row as usize].cost;
            if cost.exclusive(metric) > 0 {
                left.insert(row, (amount, cost.exclusive(metric)));
                *cost += Cost::of(metric, amount);
            }
        }
        for piece in
            self.slicer().pieces_mut().iter_mut().filter(|piece| piece.series == Series::Activity(metric))
        {
            if let Some((amount, whole)) = left.get_mut(&piece.row) {
                let extra = part(*amount, piece.amount, *whole);
                (*amount, *whole) = (*amount - extra, whole.saturating_sub(piece.amount));
                piece.amount += extra;
            }
        }
    }

    /// Gives each stack's activities to its stand-in, and drops the stacks that no stand-in needs. Returns the new ids of
    /// all stacks and of all activities. Other tables that name stacks must still be empty.
    pub fn replace_stacks(&mut self, stand_ins: &[StackId]) -> (Vec<StackId>, Vec<ActivityId>) {
        let old = std::mem::take(&mut self.profile.stacks);
        let mut is_needed = vec![false; old.len()];
        stand_ins.iter().for_each(|&id| is_needed[id as usize] = true);
        for (id, stack) in old.iter().enumerate().rev() {
            stack.0.into_iter().for_each(|caller| is_needed[caller as usize] |= is_needed[id]);
        }
        self.stacks.clear();
        let mut ids: Vec<StackId> = Vec::with_capacity(old.len());
        for (Stack(caller, site), is_needed) in old.into_iter().zip(is_needed) {
            ids.push(if is_needed { self.push(caller.map(|caller| ids[caller as usize]), site) } else { 0 });
        }
        let stacks: Vec<StackId> = stand_ins.iter().map(|&id| ids[id as usize]).collect();
        let activities = self.regroup(|thread| thread, |stack| stacks[stack as usize]);
        (stacks, activities)
    }

    /// Empties the tracks and all that they did. Code and labels stay, and times count from this moment on.
    pub fn start_over(&mut self, origin_ns: u64) {
        let Profile { tracks, activities, waits, entries, .. } = &mut self.profile;
        (*tracks, *activities, *waits, *entries) = Default::default();
        (self.activities, self.waits, self.entries, self.slicer) = Default::default();
        self.slicer().origin_ns = origin_ns;
    }

    /// Drops the sites and functions that no stack has. Stacks keep their ids. Returns the new id of each site.
    pub fn drop_unused_code(&mut self) -> Vec<Option<SiteId>> {
        (self.functions, self.sites, self.stacks) = Default::default();
        let (functions, sites) =
            (std::mem::take(&mut self.profile.functions), std::mem::take(&mut self.profile.sites));
        let mut ids = vec![None; sites.len()];
        for id in 0..self.profile.stacks.len() {
            let Stack(caller, old) = self.profile.stacks[id];
            let site = *ids[old as usize].get_or_insert_with(|| {
                let site = &sites[old as usize];
                let function = self.function(functions[site.function as usize].clone());
                self.site(Site { function, ..site.clone() })
            });
            self.profile.stacks[id] = Stack(caller, site);
            self.stacks.insert(Stack(caller, site), id as StackId);
        }
        ids
    }

    /// Gives what each thread did to another row of the table, which the caller has replaced. Returns the new ids of all
    /// activities.
    pub fn replace_tracks(&mut self, threads: &[TrackId]) -> Vec<ActivityId> {
        self.regroup(|thread| threads[thread as usize], |stack| stack)
    }

    fn regroup(
        &mut self,
        thread: impl Fn(TrackId) -> TrackId,
        stack: impl Fn(StackId) -> StackId,
    ) -> Vec<ActivityId> {
        self.activities.clear();
        let activities: Vec<ActivityId> = (std::mem::take(&mut self.profile.activities).into_iter())
            .map(|row| self.add(Activity { track: thread(row.track), stack: row.stack.map(&stack), ..row }))
            .collect();
        self.waits.clear();
        for wait in std::mem::take(&mut self.profile.waits) {
            self.add_wait(Wait { track: thread(wait.track), stack: stack(wait.stack), ..wait });
        }
        self.entries.clear();
        let groups: Vec<u32> = (std::mem::take(&mut self.profile.entries).into_iter())
            .map(|group| self.add_entries(EntryGroup { thread: group.thread.map(&thread), ..group }))
            .collect();
        for piece in self.slicer.iter_mut().flat_map(Slicer::pieces_mut) {
            match piece.series {
                Series::Activity(_) => piece.row = activities[piece.row as usize],
                Series::Entries => piece.row = groups[piece.row as usize],
                Series::RegionOpen | Series::RegionActive | Series::RegionOwn => {}
            }
        }
        activities
    }

    /// Adds entries to the group of their length, and not to its pieces.
    pub fn add_entries(&mut self, more: EntryGroup) -> u32 {
        let Profile { entries: rows, labels, .. } = &mut self.profile;
        // Requests have no rows by thread, and their percentiles are held against other clocks.
        let is_request = labels.get(more.region as usize).is_some_and(|label| label.key == REQUEST);
        let bits = if is_request { 5 } else { 3 };
        let lengths = [more.mean_ns(), more.mean_busy_ns()].map(|length_ns| length_class(length_ns, bits));
        let id = *self.entries.entry((more.region, more.thread, lengths)).or_insert_with(|| {
            rows.push(EntryGroup { region: more.region, thread: more.thread, ..EntryGroup::default() });
            rows.len() as u32 - 1
        });
        let row = &mut rows[id as usize];
        row.count = row.count.saturating_add(more.count);
        row.total_ns = row.total_ns.saturating_add(more.total_ns);
        row.queued_ns = row.queued_ns.saturating_add(more.queued_ns);
        row.longest_ns = row.longest_ns.max(more.longest_ns);
        id
    }

    /// Adds entries that began between two moments.
    pub fn add_entries_at(&mut self, more: EntryGroup, Range { start: start_ns, end: end_ns }: Range<u64>) {
        let row = self.add_entries(more);
        self.slicer().add(Piece { series: Series::Entries, row, start_ns, end_ns, amount: more.total_ns });
    }

    /// Once this has been called, the profile has times.
    pub fn slicer(&mut self) -> &mut Slicer {
        self.slicer.get_or_insert_default()
    }

    pub fn finish(mut self) -> Profile {
        self.profile.holdings.iter_mut().for_each(Holdings::shrink);
        Profile { slices: self.slicer.map(Slicer::finish), ..self.profile }
    }
}

/// Lengths are of one class if their highest bit and so many more are the same.
fn length_class(length_ns: u64, bits: u32) -> u32 {
    let shift = length_ns.max(1 << bits).ilog2() - bits;
    (shift << bits) + (length_ns >> shift) as u32
}

fn intern<T: Clone + Eq + std::hash::Hash>(ids: &mut FxHashMap<T, u32>, rows: &mut Vec<T>, row: T) -> u32 {
    *ids.entry(row).or_insert_with_key(|row| {
        rows.push(row.clone());
        rows.len() as u32 - 1
    })
}

fn add_calls(total: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *total = Some(total.unwrap_or(0).saturating_add(more));
    }
}
