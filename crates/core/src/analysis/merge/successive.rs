//! Joins the files of continuous recordings in time, in bounded memory. A process that several files have is one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::rows::Rows;
use super::{Error, add_figures, times};
use crate::analysis::bounds::folding::Folding;
use crate::analysis::bounds::thinning::Thinning;
use crate::analysis::select::{Selection, select, window};
use crate::analysis::tree;
use crate::model::saved::{Document, Segment};
use crate::model::{
    Home, Memory, Metric, Moment, Note, Profile, ProfileBuilder, Selected, TRUNCATED, Window,
};
use crate::wording::units::{and_more, count, seconds};

/// Files give their spans in milliseconds, so less than this between two is no gap.
const SEAM_S: f64 = 0.005;
const TIMELINE_POINTS: usize = 4096;
const MOST_STACKS: usize = 450_000;
const MOST_ACTIVITIES: usize = 300_000;
const MOST_SLOWEST: usize = 2048;

/// Takes the files one at a time, in the order of [`Self::order`].
pub struct Joiner {
    builder: ProfileBuilder,
    rows: Rows,
    folding: Folding,
    thinning: Thinning,
    /// By the clock: the start of the time axis, and what is wanted.
    origin_s: f64,
    window: Option<Range<f64>>,
    /// For each file, how far its recording's clock had been set back.
    setbacks_s: BTreeMap<Segment, f64>,
    files: usize,
    /// On the time axis.
    covered: Option<Window>,
    gaps: Vec<Window>,
    timelines: Vec<(f64, Vec<Moment>)>,
    /// What profiling took, unless some file does not say.
    cost_s: Option<f64>,
    blurred_ns: u64,
    /// The lines that have one text in one file, and another in the next.
    changed: BTreeSet<(String, u32)>,
    /// By code: the first message, and the number of files that have it.
    warnings: BTreeMap<String, (String, usize)>,
}

impl Joiner {
    /// The time axis begins with the first file, or at `origin_s` if that is earlier.
    pub fn new(segments: &[Segment], origin_s: Option<f64>, window: Option<Range<f64>>) -> Self {
        let mut setbacks_s: BTreeMap<Segment, f64> = segments.iter().map(|&segment| (segment, 0.0)).collect();
        let mut latest: Option<(u32, f64, f64)> = None;
        for (segment, setback_s) in &mut setbacks_s {
            if let Some((_, end_s, earlier_s)) = latest.filter(|latest| latest.0 == segment.recording) {
                let overlap_s = end_s - segment.unix_s().start;
                *setback_s = earlier_s + if overlap_s > SEAM_S { overlap_s } else { 0.0 };
            }
            latest = Some((segment.recording, segment.unix_s().end, *setback_s));
        }
        let starts = setbacks_s.iter().map(|(segment, setback_s)| segment.unix_s().start + setback_s);
        Self {
            builder: ProfileBuilder::default(),
            rows: Rows::default(),
            folding: Folding::default(),
            thinning: Thinning::within(MOST_STACKS, MOST_ACTIVITIES),
            origin_s: starts.chain(origin_s).fold(f64::INFINITY, f64::min),
            window,
            setbacks_s,
            files: 0,
            covered: None,
            gaps: Vec::new(),
            timelines: Vec::new(),
            cost_s: Some(0.0),
            blurred_ns: 0,
            changed: BTreeSet::new(),
            warnings: BTreeMap::new(),
        }
    }

    pub fn order(&self) -> Vec<Segment> {
        let mut segments: Vec<Segment> = self.setbacks_s.keys().copied().collect();
        segments.sort_by(|left, right| self.start_s(left).total_cmp(&self.start_s(right)));
        segments
    }

    /// On the time axis. A recording's files follow each other there even if its clock went back.
    fn start_s(&self, segment: &Segment) -> f64 {
        segment.unix_s().start + self.setbacks_s.get(segment).unwrap_or(&0.0) - self.origin_s
    }

    pub fn add(&mut self, segment: &Segment, mut one: Profile) {
        let warnings = std::mem::take(&mut one.warnings);
        let Some(one) = self.within_window(segment, one) else { return };
        for (code, message) in BTreeMap::from_iter(warnings.into_iter().map(|it| (it.code, it.message))) {
            self.warnings.entry(code).or_insert((message, 0)).1 += 1;
        }
        let (mut start_s, span) = (self.start_s(segment), one.span());
        match &mut self.covered {
            Some(covered) => {
                let gap_s = start_s + span.from_s - covered.to_s;
                if gap_s > SEAM_S {
                    self.gaps.push(Window { from_s: covered.to_s, to_s: start_s + span.from_s });
                } else if gap_s > -SEAM_S {
                    start_s = (covered.to_s - span.from_s).max(0.0);
                }
                covered.to_s = covered.to_s.max(start_s + span.to_s);
            }
            None => self.covered = Some(Window { from_s: start_s + span.from_s, to_s: start_s + span.to_s }),
        }
        self.add_figures(&one);
        self.add_timeline(&one, start_s);
        let span_s = [start_s + span.from_s, start_s + span.to_s];
        let tracks = self.rows.add(&mut self.builder.profile, &one, segment.recording, span_s);
        self.builder.copy_later(&one, &tracks, (start_s * 1e9) as u64);
        for (file, lines) in one.sources {
            let known = self.builder.profile.sources.entry(file.clone()).or_default();
            for (number, text) in lines {
                if known.get(&number).is_some_and(|known| *known != text) {
                    self.changed.insert((file.clone(), number));
                }
                known.insert(number, text);
            }
        }
        self.files += 1;
        self.shrink();
    }

    /// The files at the window's edges are cut here, while their slices are still narrow.
    fn within_window(&mut self, segment: &Segment, one: Profile) -> Option<Profile> {
        let Some(window) = &self.window else { return Some(one) };
        let Range { start, end } = segment.unix_s();
        let from_s = (window.start > start).then_some(window.start - start);
        let to_s = (window.end < end).then_some(window.end - start);
        let selection = Selection { from_s, to_s, ..Selection::default() };
        if selection == Selection::default() {
            return Some(one);
        }
        self.blurred_ns += window::blurred_ns(one.slices.as_ref()?, &window::resolve(&one, &selection).ok()?);
        let sampled_s = tree::seconds(one.activities.iter().map(|row| row.cost[Metric::Cpu]).sum());
        let unsampled_cores = one.cpu_s.map_or(0.0, |cpu_s| (cpu_s - sampled_s).max(0.0)) / (end - start);
        let mut part = select(one, &selection).ok()?;
        // Time in no sample has no moment. It is spread evenly, so that windows add up.
        let unsampled_s = unsampled_cores * (window.end.min(end) - window.start.max(start));
        part.cpu_s = part.cpu_s.map(|cpu_s| cpu_s + unsampled_s.max(0.0));
        Some(part)
    }

    fn add_figures(&mut self, one: &Profile) {
        // A file in which the program never ran has no share.
        let cost_s = match (one.overhead, one.cpu_s) {
            (Some(overhead), Some(cpu_s)) => Some(overhead * cpu_s),
            _ => one.recorder_cpu_s,
        };
        self.cost_s = self.cost_s.zip(cost_s).map(|(sum_s, more_s)| sum_s + more_s);
        let all = &mut self.builder.profile;
        if self.files == 0 {
            *all = one.figures();
        } else {
            let (before, measured) = (all.memory, all.measured);
            add_figures(all, one);
            all.exit_code = one.exit_code;
            // The counts of some files beside the times of all would be wrong.
            let is_counted = all.measured.has(Metric::Executions);
            all.measured = measured.iter().chain(one.measured.iter()).collect();
            all.measured.set([Metric::Executions], is_counted);
            all.memory = Memory {
                peak_anonymous_bytes: before.peak_anonymous_bytes.max(one.memory.peak_anonymous_bytes),
                peak_file_bytes: before.peak_file_bytes.max(one.memory.peak_file_bytes),
                max_rss_bytes: before.max_rss_bytes.max(one.memory.max_rss_bytes),
                limit_bytes: one.memory.limit_bytes.or(before.limit_bytes),
                ..Memory::default()
            };
        }
        for (globs, more) in [(&mut all.own, &one.own), (&mut all.no_profiling, &one.no_profiling)] {
            let new: Vec<String> = more.iter().filter(|glob| !globs.contains(glob)).cloned().collect();
            globs.extend(new);
        }
    }

    fn add_timeline(&mut self, one: &Profile, start_s: f64) {
        let Window { from_s, to_s } = one.span();
        let shifted = |moment: &Moment| Moment { time_s: moment.time_s.min(to_s) - from_s, ..*moment };
        let moments: Vec<Moment> = one.timeline.iter().map(shifted).collect();
        let mut moments = Moment::fewer(&moments, TIMELINE_POINTS / self.setbacks_s.len().max(1));
        moments.last_mut().into_iter().for_each(|last| last.time_s = to_s - from_s);
        self.timelines.push((start_s + from_s, moments));
    }

    fn shrink(&mut self) {
        let builder = &mut self.builder;
        // Each worker has much the same stacks, so its own row goes before any stack does.
        let is_full = self.thinning.is_due(&builder.profile);
        if is_full {
            self.folding.keep_none();
        }
        if is_full || self.folding.is_due(&builder.profile) {
            let cpu_s: Vec<_> = builder.profile.processes.iter().map(|process| process.cpu_s).collect();
            let cpu_ns = cpu_s.iter().map(|cpu_s| (cpu_s.unwrap_or(0.0) * 1e9) as u64).collect();
            let are_alive = self.rows.are_alive(&builder.profile);
            let new = self.folding.fold(&mut builder.profile, &are_alive, cpu_ns);
            let profile = &mut builder.profile;
            profile.processes.iter_mut().for_each(|process| process.cpu_s = Some(0.0));
            for (more_s, &row) in cpu_s.into_iter().zip(&new.processes) {
                let sum_s = &mut profile.processes[row as usize].cpu_s;
                *sum_s = sum_s.zip(more_s).map(|(sum_s, more_s)| sum_s + more_s);
            }
            profile.slowest.iter_mut().for_each(|entry| entry.thread = new.tracks[entry.thread as usize]);
            builder.replace_tracks(&new.tracks);
            self.rows.fold(&builder.profile, &new);
        }
        if is_full && self.thinning.is_near(&builder.profile) {
            let cut = builder.marker(TRUNCATED, Home::Marker);
            let (stacks, _) = self.thinning.thin(builder, std::iter::empty(), cut);
            let spent = builder.profile.slowest.iter_mut().flat_map(|entry| &mut entry.spent);
            spent.for_each(|spent| spent.0 = stacks[spent.0 as usize]);
        }
        if builder.profile.slowest.len() > 2 * MOST_SLOWEST {
            keep_slowest(&mut builder.profile);
        }
    }

    /// Nothing if no file had any of the window.
    pub fn finish(self) -> Result<Option<Profile>, Error> {
        let Some(covered) = self.covered else { return Ok(None) };
        let mut all = self.builder.finish();
        keep_slowest(&mut all);
        all.started_unix_s = Some(self.origin_s);
        let is_part = self.window.is_some() || covered.from_s > 0.0;
        all.selected = Selected { window: is_part.then_some(covered), ..Selected::default() };
        let missing_s: f64 = self.gaps.iter().map(Window::length_s).sum();
        (all.wall_s, all.gaps) = (Some((covered.length_s() - missing_s).max(0.0)), self.gaps);
        all.overhead =
            self.cost_s.zip(all.cpu_s).map(|(cost_s, cpu_s)| cost_s / cpu_s).filter(|&it| it < 1e9);
        all.timeline = times::timeline(self.timelines.iter().map(|it| (it.0, &it.1[..])).collect());
        let together = all.timeline.iter().map(|moment| moment.anonymous_bytes).max();
        all.memory.peak_anonymous_bytes = all.memory.peak_anonymous_bytes.max(together);

        for (code, (message, files)) in self.warnings {
            let share = format!(
                "In {} of {} files, the first of which says: ",
                count(files as u64),
                count(self.files as u64)
            );
            let message = match (self.files, &self.window) {
                (1, None) => message,
                (1, Some(_)) => format!("The window's file says: {message}"),
                _ => share + &message,
            };
            all.warnings.push(Note::new(&code, message));
        }
        let ends_s = [covered.from_s, covered.to_s].map(|time_s| self.origin_s + time_s);
        all.warnings.extend(self.window.as_ref().and_then(|window| incomplete(window, ends_s)));
        all.warnings.extend(self.thinning.warning(&all, "choose a shorter window"));
        all.warnings
            .extend(all.cpu_s.and_then(|cpu_s| window::approximate(tree::seconds(self.blurred_ns) / cpu_s)));
        withhold(&mut all, &self.changed);
        if let Some(pid) = self.rows.recorded_twice {
            let message = format!(
                "Two recordings had process {pid} at once, so that time counts twice. Name the files of one of them."
            );
            all.warnings.push(Note::new("recordings_overlap", message));
        }
        if let Some(setback_s) = self.setbacks_s.into_values().reduce(f64::max).filter(|&most_s| most_s > 0.0)
        {
            let message = format!(
                "The clock was set back by {} meanwhile. The files are in their true order, so the later ones show times \
                 that are ahead of the clock by that much.",
                seconds(setback_s)
            );
            all.warnings.push(Note::new("clock_stepped", message));
        }
        all.check().map_err(Error::Invalid)?;
        Ok(Some(all))
    }
}

/// A gap at a window's edge is not among the profile's, which begins and ends with its files.
fn incomplete(window: &Range<f64>, [from_s, to_s]: [f64; 2]) -> Option<Note> {
    let edges = [("first", from_s - window.start), ("last", window.end - to_s)];
    let missing: Vec<String> = (edges.into_iter())
        .filter(|&(_, missing_s)| missing_s.is_finite() && missing_s > (to_s - from_s) / 10.0)
        .map(|(edge, missing_s)| format!("{edge} {}", seconds(missing_s)))
        .collect();
    let message = format!(
        "No file covers the window's {}, so the figures are of the rest. Then tare was not recording, or `--keep` has deleted \
         the files, or the current one is not saved yet.",
        missing.join(" or ")
    );
    (!missing.is_empty()).then(|| Note::new("window_incomplete", message))
}

/// Of each region and order of length equally many, as a recording keeps them.
fn keep_slowest(profile: &mut Profile) {
    profile.slowest.sort_by_key(|entry| Reverse(entry.busy_ns()));
    for most_alike in [64, 32, 16, 8, 4, 2, 1] {
        if profile.slowest.len() > MOST_SLOWEST {
            let mut counts = FxHashMap::<_, usize>::default();
            profile.slowest.retain(|entry| {
                let count = counts.entry((entry.busy_ns().max(1).ilog2(), entry.region)).or_default();
                *count += 1;
                *count <= most_alike
            });
        }
    }
    profile.slowest.truncate(MOST_SLOWEST);
}

/// A line that ran in two forms is one row, which neither describes.
fn withhold(profile: &mut Profile, changed: &BTreeSet<(String, u32)>) {
    let files: BTreeSet<&String> = changed.iter().map(|(file, _)| file).collect();
    let Some(first) = files.first() else { return };
    for site in &mut profile.sites {
        let place = profile.functions[site.function as usize].file.clone().zip(site.line);
        site.expression.take_if(|_| place.is_some_and(|place| changed.contains(&place)));
    }
    for (file, number) in changed {
        profile.sources.get_mut(file).into_iter().for_each(|lines| _ = lines.remove(number));
    }
    let message = format!(
        "Some lines of {first}{} have no text, since the program ran more than one version of them. Choose a window \
         before or after the change.",
        and_more(files.len() - 1)
    );
    profile.warnings.push(Note::new("source_changed", message));
}
