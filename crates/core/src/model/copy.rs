//! Copies one profile's tables into another's, joining the rows that mean the same and dropping those that nothing uses.

use rustc_hash::FxHashMap;

use super::{
    Activity, ActivityId, Cost, Entry, EntryGroup, Function, Label, LabelId, LabelSetId, Piece, ProcessId,
    Profile, ProfileBuilder, Series, Site, Stack, StackId, Track, TrackId, Usage, Wait,
};

/// What a copy leaves out. No cost is lost: it goes to a caller or a parent.
#[derive(Clone, Copy)]
pub struct Omit<'a> {
    pub function: &'a dyn Fn(&Function) -> bool,
    pub label: &'a dyn Fn(&Label) -> bool,
    /// The stack, itself or one of its callers, that takes a stack's time.
    pub stand_in: &'a dyn Fn(StackId) -> StackId,
}

impl Omit<'_> {
    pub const NOTHING: Self = Self { function: &|_| false, label: &|_| false, stand_in: &|stack| stack };
}

/// The tracks that a copy adds to.
#[derive(Clone, Copy)]
enum Onto<'a> {
    /// From this one on.
    New(TrackId),
    Known {
        tracks: &'a [TrackId],
        delay_ns: u64,
    },
}

fn timed_stacks(profile: &Profile) -> impl Iterator<Item = StackId> {
    let in_entries = profile.slowest.iter().flat_map(|entry| &entry.spent).map(|spent| spent.0);
    profile.activities.iter().filter_map(|activity| activity.stack).chain(in_entries)
}

impl Profile {
    pub fn copy(&self, omit: Omit) -> Self {
        let mut builder = ProfileBuilder::like(self);
        builder.copy(self, omit);
        builder.finish()
    }
}

impl ProfileBuilder {
    /// A builder with all of a profile but the tables that [`copy`](Self::copy) fills.
    pub fn like(from: &Profile) -> Self {
        Self::new(Profile {
            files: from.files.clone(),
            timeline: from.timeline.clone(),
            holder_gains: from.holder_gains.clone(),
            sources: from.sources.clone(),
            no_profiling: from.no_profiling.clone(),
            warnings: from.warnings.clone(),
            ..from.figures()
        })
    }

    /// Adds a profile's processes, with all that they did: their threads take no more activities.
    /// Returns the new id of each stack that was kept.
    pub fn copy(&mut self, from: &Profile, omit: Omit) -> Vec<Option<StackId>> {
        let first_process = self.profile.processes.len() as ProcessId;
        let first_thread = self.profile.tracks.len() as TrackId;
        self.profile.processes.extend_from_slice(&from.processes);
        let moved = |thread: &Track| Track { process: first_process + thread.process, ..thread.clone() };
        self.profile.tracks.extend(from.tracks.iter().map(moved));

        let stacks = self.copy_code(from, timed_stacks(from).map(omit.stand_in), omit);
        self.copy_usage(from, &stacks, |process| Some(first_process + process), 1.0);
        self.copy_times(from, Onto::New(first_thread), |stack| stacks[(omit.stand_in)(stack) as usize], omit);
        stacks
    }

    /// Adds what a profile's tracks did to these rows, as having begun so much later.
    pub fn copy_later(&mut self, from: &Profile, tracks: &[TrackId], delay_ns: u64) {
        let stacks = self.copy_code(from, timed_stacks(from), Omit::NOTHING);
        self.copy_times(
            from,
            Onto::Known { tracks, delay_ns },
            |stack| stacks[stack as usize],
            Omit::NOTHING,
        );
    }

    /// Adds only what was counted, for the processes that `twin` names. The hooks slowed that run, so its holdings are
    /// fitted to the length of this one.
    pub fn copy_counts(&mut self, from: &Profile, twin: impl Fn(ProcessId) -> Option<ProcessId>) {
        let stacks = self.copy_code(from, std::iter::empty(), Omit::NOTHING);
        let stretch = self.profile.wall_s.zip(from.wall_s).map(|(timed_s, counted_s)| timed_s / counted_s);
        self.copy_usage(from, &stacks, twin, stretch.filter(|stretch| stretch.is_normal()).unwrap_or(1.0));
    }

    /// Copies these stacks, and all code that has counts.
    fn copy_code(
        &mut self,
        from: &Profile,
        timed: impl Iterator<Item = StackId>,
        omit: Omit,
    ) -> Vec<Option<StackId>> {
        let mut has_stack = vec![false; from.stacks.len()];
        let mut has_site: Vec<bool> = from.sites.iter().map(|site| site.calls.is_some()).collect();
        let mut has_function: Vec<bool> =
            from.functions.iter().map(|function| function.calls.is_some()).collect();
        timed
            .chain(from.usage.iter().filter_map(|row| row.stack))
            .chain(from.holdings.iter().flat_map(|holdings| &holdings.rows).filter_map(|row| row.stack))
            .for_each(|id| has_stack[id as usize] = true);
        for (id, &Stack(caller, site)) in from.stacks.iter().enumerate().rev() {
            if has_stack[id] {
                has_site[site as usize] = true;
                caller.into_iter().for_each(|caller| has_stack[caller as usize] = true);
            }
        }
        from.sites.iter().zip(&has_site).for_each(|(site, &has)| has_function[site.function as usize] |= has);

        let functions: Vec<_> = (from.functions.iter().zip(has_function))
            .map(|(function, has)| {
                (has && !(omit.function)(function)).then(|| self.function(function.clone()))
            })
            .collect();
        let sites: Vec<_> = (from.sites.iter().zip(has_site))
            .map(|(site, has)| {
                let function = functions[site.function as usize].filter(|_| has)?;
                Some(self.site(Site { function, ..site.clone() }))
            })
            .collect();
        let mut stacks: Vec<Option<StackId>> = Vec::with_capacity(from.stacks.len());
        for (&Stack(caller, site), has) in from.stacks.iter().zip(has_stack) {
            let caller = caller.and_then(|caller| stacks[caller as usize]);
            stacks.push(sites[site as usize].filter(|_| has).map(|site| self.push(caller, site)).or(caller));
        }
        stacks
    }

    fn copy_usage(
        &mut self,
        from: &Profile,
        stacks: &[Option<StackId>],
        twin: impl Fn(ProcessId) -> Option<ProcessId>,
        stretch: f64,
    ) {
        self.profile.usage.extend(from.usage.iter().map(|row| Usage {
            process: row.process.and_then(&twin),
            stack: row.stack.and_then(|stack| stacks[stack as usize]),
            cost: row.cost.clone(),
        }));
        let Some(mut holdings) = from.holdings.clone() else { return };
        for row in &mut holdings.rows {
            row.process = row.process.and_then(&twin);
            row.stack = row.stack.and_then(|stack| stacks[stack as usize]);
        }
        holdings.step_ns = ((holdings.step_ns as f64 * stretch) as u64).max(1);
        self.profile.holdings.get_or_insert_default().append(holdings);
    }

    fn copy_times(
        &mut self,
        from: &Profile,
        onto: Onto,
        stack: impl Fn(StackId) -> Option<StackId>,
        omit: Omit,
    ) {
        let heirs = self.copy_labels(from, omit);
        let is_kept: Vec<bool> = from.labels.iter().map(|label| !(omit.label)(label)).collect();
        let sets: Vec<_> = (from.label_sets.iter())
            .map(|set| self.label_set(set.iter().filter_map(|&id| heirs[id as usize]).collect()))
            .collect();
        let kept = |region: LabelId| heirs[region as usize].filter(|_| is_kept[region as usize]);

        let track = |old: TrackId| match onto {
            Onto::New(first) => first + old,
            Onto::Known { tracks, .. } => tracks[old as usize],
        };
        let place =
            |row: &Activity| (row.stack.and_then(&stack), row.labels.and_then(|set| sets[set as usize]));
        let (activities, delay_ns) = match onto {
            Onto::New(first) => (self.copy_activities(from, first, place), 0),
            Onto::Known { delay_ns, .. } => {
                let add = |row: &Activity| {
                    let (stack, labels) = place(row);
                    self.add(Activity { track: track(row.track), stack, labels, cost: row.cost.clone() })
                };
                (from.activities.iter().map(add).collect(), delay_ns)
            }
        };
        let later = |time_ns: u64| time_ns.saturating_add(delay_ns);
        let mut waits: FxHashMap<_, _> =
            from.waits.iter().map(|wait| ((wait.track, wait.stack), wait)).collect();
        for wait in from.activities.iter().filter_map(|row| waits.remove(&(row.track, row.stack?))) {
            if let Some(stack) = stack(wait.stack) {
                self.add_wait(Wait { track: track(wait.track), stack, ..*wait });
            }
        }
        let groups: Vec<_> = (from.entries.iter())
            .map(|group| {
                let thread = group.thread.map(track);
                Some(self.add_entries(EntryGroup { region: kept(group.region)?, thread, ..*group }))
            })
            .collect();
        self.profile.slowest.extend(from.slowest.iter().filter_map(|entry| {
            let spent = entry.spent.iter().filter_map(|&(id, time_ns)| Some((stack(id)?, time_ns))).collect();
            Some(Entry {
                region: kept(entry.region)?,
                thread: track(entry.thread),
                start_ns: later(entry.start_ns),
                spent,
                ..*entry
            })
        }));

        let Some(slices) = &from.slices else { return };
        let slicer = self.slicer();
        slicer.widen_to(slices.width_ns);
        for piece in &slices.pieces {
            let row = match piece.series {
                Series::Activity(_) => Some(activities[piece.row as usize]),
                Series::RegionOpen | Series::RegionActive => kept(piece.row),
                Series::RegionOwn => heirs[piece.row as usize],
                Series::Entries => groups[piece.row as usize],
            };
            let (start_ns, end_ns) = (later(piece.start_ns), later(piece.end_ns));
            row.into_iter().for_each(|row| slicer.add(Piece { row, start_ns, end_ns, ..*piece }));
        }
    }

    /// Returns the new id of each. The threads are new, so a row can only join another of this copy, and each thread's
    /// index is dropped after its last row. One index for a thousand ranks would be slow, and as large as the rows.
    fn copy_activities(
        &mut self,
        from: &Profile,
        first_thread: TrackId,
        place: impl Fn(&Activity) -> (Option<StackId>, Option<LabelSetId>),
    ) -> Vec<ActivityId> {
        let mut rows_left = vec![0; from.tracks.len()];
        from.activities.iter().for_each(|row| rows_left[row.track as usize] += 1);
        let mut indices = vec![FxHashMap::default(); from.tracks.len()];
        let rows = &mut self.profile.activities;
        rows.reserve(from.activities.len());
        let copy = |row: &Activity| {
            let (index, left) = (&mut indices[row.track as usize], &mut rows_left[row.track as usize]);
            index.reserve(*left);
            let (stack, labels) = place(row);
            let id = *index.entry((stack, labels)).or_insert_with(|| {
                rows.push(Activity { track: first_thread + row.track, stack, labels, cost: Cost::default() });
                rows.len() as ActivityId - 1
            });
            rows[id as usize].cost += &row.cost;
            *left -= 1;
            if *left == 0 {
                *index = FxHashMap::default();
            }
            id
        };
        from.activities.iter().map(copy).collect()
    }

    /// For each label, its copy, or that of the nearest label around it that has one.
    fn copy_labels(&mut self, from: &Profile, omit: Omit) -> Vec<Option<LabelId>> {
        let mut heirs: Vec<Option<LabelId>> = Vec::new();
        for label in &from.labels {
            let parent = label.parent.and_then(|parent| heirs[parent as usize]);
            if !(omit.label)(label) {
                heirs.push(Some(self.label(Label { parent, ..label.clone() })));
                continue;
            }
            if let Some(parent) = parent.map(|parent| &mut self.profile.labels[parent as usize]) {
                parent.self_s += label.self_s;
                parent.stack_bytes = parent.stack_bytes.max(label.stack_bytes);
            }
            heirs.push(parent);
        }
        heirs
    }
}
