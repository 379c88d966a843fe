//! Cuts a window of time, some labels or some threads out of a profile. What has no time or thread of its own is then missing.

mod holdings;
mod regions;
pub(super) mod window;

use wildmatch::WildMatch;

pub use self::regions::all_timed;
use super::labels;
use super::place::name;
use super::tree::seconds as to_seconds;
use crate::model::{Cost, Label, Metric, Omit, Profile, REGION, REQUEST, Selected, Series, Track};
use crate::wording::units::seconds;

/// What the user asks for. Negative seconds count from the end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub from_s: Option<f64>,
    pub to_s: Option<f64>,
    /// Keys, each with a name or a glob. The labels within a selected one are selected with it.
    pub labels: Vec<(String, String)>,
    /// A glob for a thread's name or id.
    pub thread: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it has no times, so no window can be chosen; only what this version of tare records has them")]
    NoTimes,
    #[error("{0} is not a number of seconds")]
    NotSeconds(f64),
    #[error(
        "the window is outside the profile, which lasts from {} to {}; seconds count from the start, or from the end if negative",
        seconds(*.0), seconds(*.1)
    )]
    Outside(f64, f64),
    #[error("the window is empty: it would begin at {} and end at {}", seconds(*.0), seconds(*.1))]
    Empty(f64, f64),
    #[error("it has no regions; mark some with tare.region")]
    NoRegions,
    #[error(
        "it has no requests; they are those that a WSGI or ASGI application or Celery served while tare recorded it"
    )]
    NoRequests,
    #[error("it has no label with the key {0:?}; its keys are {1}")]
    NoSuchKey(String, String),
    #[error("it has no {key} {glob:?}; its {key}s are {names}")]
    NoSuchLabel { key: String, glob: String, names: String },
    #[error("it has no thread whose name or id matches {0:?}; its threads are {1}")]
    NoSuchThread(String, String),
    /// It lacks the place or the measure that a report was to show.
    #[error("{0}")]
    NotShown(String),
}

/// Select first and [`prepare`](super::prepare) afterwards, since what is rare in a run may be common in a part of it.
pub fn select(mut profile: Profile, selection: &Selection) -> Result<Profile, Error> {
    if *selection == Selection::default() {
        return Ok(profile);
    }
    let labels =
        selection.labels.iter().map(|(key, glob)| Ok((&**key, matching_labels(&profile, key, glob)?)));
    let labels: Vec<(&str, Vec<bool>)> = labels.collect::<Result<_, _>>()?;
    let threads = selection.thread.as_deref().map(|glob| matching_threads(&profile, glob)).transpose()?;
    let has_window = selection.from_s.is_some() || selection.to_s.is_some();
    let window = has_window.then(|| window::resolve(&profile, selection)).transpose()?;

    // Entries were timed over all labels of other keys, and know at most their thread.
    let has_other_labels = labels.iter().any(|(key, _)| *key != REGION);
    let is_cut = |label: &Label| {
        labels.iter().any(|(key, _)| *key != label.key) || label.key == REQUEST && threads.is_some()
    };
    let are_cut: Vec<bool> = profile.labels.iter().map(is_cut).collect();
    profile
        .entries
        .iter_mut()
        .filter(|group| are_cut[group.region as usize])
        .for_each(|group| group.count = 0);
    profile.slowest.retain(|entry| !are_cut[entry.region as usize]);
    for (label, _) in profile.labels.iter_mut().zip(are_cut).filter(|(label, is)| *is && label.key == REQUEST)
    {
        label.calls = None;
    }
    let is_all_timed = regions::all_timed(&profile, threads.is_some());
    let has_memory = window.is_some() && threads.is_none() && labels.is_empty();
    let caveat = holdings::caveat(&profile).filter(|_| has_memory);
    if profile.selected == Selected::default() {
        profile.warnings.iter_mut().for_each(|warning| warning.message.insert_str(0, "In the whole run: "));
    }
    profile.warnings.extend(caveat);
    drop_counts(&mut profile);
    if let Some(window) = &window {
        holdings::keep(&mut profile, window);
        window::keep(&mut profile, window);
    }
    keep_rows(&mut profile, threads.as_deref(), &labels);
    if threads.is_some() || has_other_labels {
        regions::from_activities(&mut profile);
    }
    if window.is_some() || threads.is_some() || has_other_labels {
        regions::count_entries(&mut profile, &is_all_timed);
    }
    for (_, is_wanted) in &labels {
        regions::keep(&mut profile, is_wanted);
    }
    if threads.is_some() || !labels.is_empty() {
        (profile.memory, profile.timeline, profile.holdings, profile.usage) = Default::default();
        profile.measured.set([Metric::Live], false);
        // Tasks have no region, and a track of their own.
        if profile.activities.iter().all(|activity| activity.cost[Metric::Await] == 0) {
            profile.measured.set([Metric::Await, Metric::Unmoved, Metric::Ready], false);
        }
    }
    profile.selected.labels.extend(selection.labels.iter().map(|(key, glob)| format!("{key}={glob}")));
    profile.selected.threads.extend(selection.thread.clone());
    sum_cpu(&mut profile);
    drop_empty_rows(&mut profile);
    Ok(profile.copy(Omit::NOTHING))
}

/// For each label, whether it stays. Those with other keys all do.
fn matching_labels(profile: &Profile, key: &str, glob: &str) -> Result<Vec<bool>, Error> {
    let names = || profile.labels.iter().filter(|label| label.key == key).map(|label| label.name.clone());
    // Names of tests may hold `*` and `?`.
    let (pattern, is_name) = (WildMatch::new(glob), names().any(|name| name == glob));
    let matches = |name: &str| if is_name { name == glob } else { pattern.matches(name) };
    match names().next() {
        _ if names().any(|name| matches(&name)) => {
            Ok(labels::within(profile, |_, label| label.key != key || matches(&label.name)))
        }
        Some(_) => Err(Error::NoSuchLabel { key: name(key), glob: name(glob), names: listed(names()) }),
        None if key == REGION => Err(Error::NoRegions),
        None if key == REQUEST => Err(Error::NoRequests),
        None => {
            Err(Error::NoSuchKey(name(key), listed(profile.labels.iter().map(|label| label.key.clone()))))
        }
    }
}

fn matching_threads(profile: &Profile, glob: &str) -> Result<Vec<bool>, Error> {
    let pattern = WildMatch::new(glob);
    let matches = |thread: &Track| {
        pattern.matches(&thread.name) || thread.tid.is_some_and(|tid| pattern.matches(&tid.to_string()))
    };
    let label =
        |thread: &Track| thread.tid.map_or(thread.name.clone(), |tid| format!("{} ({tid})", thread.name));
    let threads: Vec<bool> = profile.tracks.iter().map(matches).collect();
    match threads.contains(&true) {
        true => Ok(threads),
        false => Err(Error::NoSuchThread(name(glob), listed(profile.tracks.iter().map(label)))),
    }
}

/// The first few distinct names, safe to print.
fn listed(names: impl Iterator<Item = String>) -> String {
    const MOST: usize = 12;
    let mut shown: Vec<String> = Vec::new();
    for text in names.filter(|text| !text.is_empty()).map(|text| format!("{:?}", name(&text))) {
        if shown.len() == MOST && !shown.contains(&text) {
            return shown.join(", ") + " and more";
        }
        shown.extend((!shown.contains(&text)).then_some(text));
    }
    if shown.is_empty() { "not known".to_owned() } else { shown.join(", ") }
}

/// Counts belong to a whole process and a whole run.
fn drop_counts(profile: &mut Profile) {
    profile.measured.set(Metric::MEMORY.into_iter().chain([Metric::Live]).chain(Metric::IO), false);
    (profile.usage, profile.files, profile.unattributed_io) = Default::default();
    (profile.lost_samples, profile.overhead) = (profile.lost_samples.filter(|&lost| lost == 0), None);
    (profile.recorder_cpu_s, profile.page_faults) = (None, None);
    profile.functions.iter_mut().for_each(|function| function.calls = None);
    profile.sites.iter_mut().for_each(|site| site.calls = None);
    for region in &mut profile.labels {
        (region.allocations, region.peak_heap_bytes, region.stack_bytes) = (None, None, None);
    }
}

/// Empties the rows whose track is not wanted, or that lack a wanted label for some key.
fn keep_rows(profile: &mut Profile, tracks: Option<&[bool]>, labels: &[(&str, Vec<bool>)]) {
    let has_track =
        |track: Option<u32>| tracks.is_none_or(|tracks| track.is_some_and(|id| tracks[id as usize]));
    for id in 0..profile.activities.len() {
        let row = &profile.activities[id];
        let has_label = |(key, wanted): &(&str, Vec<bool>)| {
            profile.label_of(row, key).is_some_and(|id| wanted[id as usize])
        };
        if !(has_track(Some(row.track)) && labels.iter().all(has_label)) {
            profile.activities[id].cost = Cost::default();
        }
    }
    let is_wanted = |track, region: u32| has_track(track) && labels.iter().all(|it| it.1[region as usize]);
    profile.entries.iter_mut().filter(|row| !is_wanted(row.thread, row.region)).for_each(|row| row.count = 0);
    profile.slowest.retain(|entry| is_wanted(Some(entry.thread), entry.region));
}

fn drop_empty_rows(profile: &mut Profile) {
    fn retain<T>(rows: &mut Vec<T>, is_kept: impl Fn(&T) -> bool) -> Vec<Option<u32>> {
        let mut next = 0..;
        let ids = rows.iter().map(|row| if is_kept(row) { next.next() } else { None }).collect();
        rows.retain(is_kept);
        ids
    }
    let activities = retain(&mut profile.activities, |activity| !activity.cost.is_zero());
    let groups = retain(&mut profile.entries, |group| group.count > 0);
    let Some(slices) = &mut profile.slices else { return };
    slices.pieces.retain_mut(|piece| {
        let row = match piece.series {
            Series::Activity(_) => activities[piece.row as usize],
            Series::Entries => groups[piece.row as usize],
            _ => Some(piece.row),
        };
        row.map(|row| piece.row = row).is_some()
    });
}

/// The kernel's figures are for a whole recording of tare's, so elsewhere the samples stand in.
pub(crate) fn sum_cpu(profile: &mut Profile) {
    let mut sums = vec![0; profile.processes.len()];
    for activity in &profile.activities {
        sums[profile.process_id(activity.track) as usize] += activity.cost[Metric::Cpu];
    }
    let has_cpu = profile.measured.has(Metric::Cpu);
    profile.cpu_s = has_cpu.then(|| to_seconds(sums.iter().sum()));
    for (process, cpu_ns) in profile.processes.iter_mut().zip(sums) {
        process.cpu_s = has_cpu.then(|| to_seconds(cpu_ns));
    }
}
