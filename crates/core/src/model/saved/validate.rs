//! What a profile must satisfy, so that later code can index its tables and add up its columns.

use rustc_hash::FxHashSet;

use crate::model::{Cost, Profile, Series, Stack};

/// The most that a column may add up to. Two such totals still add up within 64 bits.
const MAX_TOTAL: u64 = i64::MAX as u64;
/// Over a century.
const LATEST_NS: u64 = 1 << 62;
const MAX_FIGURE: f64 = 1e15;

pub fn profile(profile: &Profile) -> Result<(), String> {
    indices(profile)?;
    figures(profile)?;
    slices(profile)?;
    holdings(profile)?;
    totals(profile)
}

fn index(what: &str, id: impl Into<Option<u32>>, rows: usize) -> Result<(), String> {
    match id.into() {
        Some(id) if id as usize >= rows => Err(format!("{what} {id} does not exist")),
        _ => Ok(()),
    }
}

fn indices(profile: &Profile) -> Result<(), String> {
    for thread in &profile.tracks {
        index("process", thread.process, profile.processes.len())?;
    }
    for site in &profile.sites {
        index("function", site.function, profile.functions.len())?;
    }
    for (row, &Stack(caller, site)) in profile.stacks.iter().enumerate() {
        index("an earlier stack", caller, row)?;
        index("site", site, profile.sites.len())?;
    }
    for (row, label) in profile.labels.iter().enumerate() {
        index("an earlier label", label.parent, row)?;
        if label.parent.is_some_and(|parent| profile.labels[parent as usize].key != label.key) {
            return Err("a label lies within one of another key".to_owned());
        }
    }
    for set in &profile.label_sets {
        set.iter().try_for_each(|&label| index("label", label, profile.labels.len()))?;
        let keys: FxHashSet<_> = set.iter().map(|&label| &profile.labels[label as usize].key).collect();
        if keys.len() < set.len() {
            return Err("a sample has two labels with one key".to_owned());
        }
    }
    for sample in &profile.activities {
        index("thread", sample.track, profile.tracks.len())?;
        index("stack", sample.stack, profile.stacks.len())?;
        index("set of labels", sample.labels, profile.label_sets.len())?;
    }
    for wait in &profile.waits {
        index("thread", wait.track, profile.tracks.len())?;
        index("stack", wait.stack, profile.stacks.len())?;
    }
    for usage in &profile.usage {
        index("process", usage.process, profile.processes.len())?;
        index("stack", usage.stack, profile.stacks.len())?;
    }
    for group in &profile.entries {
        index("region", group.region, profile.labels.len())?;
        index("thread", group.thread, profile.tracks.len())?;
    }
    for entry in &profile.slowest {
        index("region", entry.region, profile.labels.len())?;
        index("thread", entry.thread, profile.tracks.len())?;
        entry.spent.iter().try_for_each(|spent| index("stack", spent.0, profile.stacks.len()))?;
    }
    Ok(())
}

fn slices(profile: &Profile) -> Result<(), String> {
    let Some(slices) = &profile.slices else { return Ok(()) };
    for piece in &slices.pieces {
        match piece.series {
            Series::Activity(_) => index("activity", piece.row, profile.activities.len())?,
            Series::Entries => index("entry group", piece.row, profile.entries.len())?,
            _ => index("region", piece.row, profile.labels.len())?,
        }
    }
    let is_possible = (1..=LATEST_NS).contains(&slices.width_ns)
        && slices.pieces.iter().all(|piece| piece.start_ns < piece.end_ns && piece.end_ns <= LATEST_NS);
    if is_possible { Ok(()) } else { Err("a slice is not at a possible time".to_owned()) }
}

fn holdings(profile: &Profile) -> Result<(), String> {
    let Some(holdings) = &profile.holdings else { return Ok(()) };
    let is_in_time =
        |step: u32| (1..=LATEST_NS).contains(&holdings.step_ns.saturating_mul(u64::from(step) + 1));
    let is_possible = |points: &[(u32, u64)]| {
        points.is_sorted_by_key(|point| point.0) && points.last().is_none_or(|last| is_in_time(last.0))
    };
    let mut bytes = holdings.sample_bytes;
    for row in &holdings.rows {
        index("process", row.process, profile.processes.len())?;
        index("stack", row.stack, profile.stacks.len())?;
        bytes =
            row.survivors.iter().map(|point| point.1).chain([row.most()]).fold(bytes, u64::saturating_add);
    }
    if !is_in_time(0)
        || !holdings.rows.iter().all(|row| is_possible(&row.held) && is_possible(&row.survivors))
    {
        return Err("memory is held at an impossible time".to_owned());
    }
    if bytes > MAX_TOTAL { Err("it holds more memory than is possible".to_owned()) } else { Ok(()) }
}

fn figures(profile: &Profile) -> Result<(), String> {
    let run =
        [profile.started_unix_s, profile.wall_s, profile.cpu_s, profile.overhead, profile.recorder_cpu_s]
            .into_iter()
            .flatten();
    let run = run.chain(profile.selected.window.iter().flat_map(|window| [window.from_s, window.to_s]));
    let run = run.chain(profile.gaps.iter().flat_map(|gap| [gap.from_s, gap.to_s, gap.length_s()]));
    let processes = profile.processes.iter().filter_map(|process| process.cpu_s);
    let regions =
        profile.labels.iter().flat_map(|r| [r.self_s, r.total_s, r.active_s, r.probe_s.unwrap_or(0.0)]);
    let timeline = profile.timeline.iter().flat_map(|moment| [moment.time_s, moment.cores]);
    match run.chain(processes).chain(regions).chain(timeline).find(|x| !(0.0..=MAX_FIGURE).contains(x)) {
        Some(figure) => Err(format!("{figure:e} is not a possible time")),
        None => Ok(()),
    }
}

fn totals(profile: &Profile) -> Result<(), String> {
    let of_rows =
        profile.activities.iter().map(|row| &row.cost).chain(profile.usage.iter().map(|row| &row.cost));
    let of_files = profile.files.iter().map(|file| file.io).chain(profile.unattributed_io);
    let mut cost: Cost = of_rows.sum();
    cost += of_files.map(Cost::from).sum::<Cost>();
    let calls = (profile.functions.iter().filter_map(|function| function.calls))
        .chain(profile.sites.iter().filter_map(|site| site.calls))
        .chain(
            profile.labels.iter().flat_map(|r| [r.calls.unwrap_or(0), r.samples, r.allocations.unwrap_or(0)]),
        )
        .chain(profile.entries.iter().map(|group| group.count))
        .fold(profile.lost_samples.unwrap_or(0), u64::saturating_add);
    let times = (profile.slices.iter().flat_map(|slices| &slices.pieces).map(|piece| piece.amount))
        .chain(profile.entries.iter().map(|group| group.total_ns))
        .chain(
            profile
                .slowest
                .iter()
                .flat_map(|entry| [entry.start_ns, entry.duration_ns, entry.gil_ns, entry.ready_ns]),
        )
        .chain(profile.slowest.iter().flat_map(|entry| &entry.spent).map(|spent| spent.1))
        .fold(0, u64::saturating_add);
    if cost.iter().map(|(_, total)| total).chain([calls, times]).any(|total| total > MAX_TOTAL) {
        return Err("its counts add up to more than is possible".to_owned());
    }
    Ok(())
}
