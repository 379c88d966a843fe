//! What a profile must satisfy, so that later code can index its tables and add up its columns.

use crate::model::{Io, Profile, Stack, Usage, Weight};

/// The most that a column may add up to. Two such totals still add up within 64 bits.
const MAX_TOTAL: u64 = i64::MAX as u64;
const MAX_FIGURE: f64 = 1e15;

pub fn profile(profile: &Profile) -> Result<(), String> {
    indices(profile)?;
    figures(profile)?;
    totals(profile)
}

fn index(what: &str, id: impl Into<Option<u32>>, rows: usize) -> Result<(), String> {
    match id.into() {
        Some(id) if id as usize >= rows => Err(format!("{what} {id} does not exist")),
        _ => Ok(()),
    }
}

fn indices(profile: &Profile) -> Result<(), String> {
    for thread in &profile.threads {
        index("process", thread.process, profile.processes.len())?;
    }
    for site in &profile.sites {
        index("function", site.function, profile.functions.len())?;
    }
    for (row, &Stack(caller, site)) in profile.stacks.iter().enumerate() {
        index("an earlier stack", caller, row)?;
        index("site", site, profile.sites.len())?;
    }
    for (row, region) in profile.regions.iter().enumerate() {
        index("an earlier region", region.parent, row)?;
    }
    for sample in &profile.samples {
        index("thread", sample.thread, profile.threads.len())?;
        index("stack", sample.stack, profile.stacks.len())?;
        index("region", sample.region, profile.regions.len())?;
    }
    for usage in &profile.usage {
        index("process", usage.process, profile.processes.len())?;
        index("stack", usage.stack, profile.stacks.len())?;
    }
    Ok(())
}

fn figures(profile: &Profile) -> Result<(), String> {
    let run = [profile.started_unix_s, profile.wall_s, profile.cpu_s, profile.overhead].into_iter().flatten();
    let processes = profile.processes.iter().filter_map(|process| process.cpu_s);
    let regions =
        profile.regions.iter().flat_map(|r| [r.self_s, r.total_s, r.active_s, r.probe_s.unwrap_or(0.0)]);
    let timeline = profile.timeline.iter().flat_map(|moment| [moment.time_s, moment.cores]);
    match run.chain(processes).chain(regions).chain(timeline).find(|x| !(0.0..=MAX_FIGURE).contains(x)) {
        Some(figure) => Err(format!("{figure:e} is not a possible time")),
        None => Ok(()),
    }
}

fn totals(profile: &Profile) -> Result<(), String> {
    let mut weight = Weight::default();
    profile.samples.iter().for_each(|sample| weight += sample.weight);
    let mut usage = Usage { io: profile.unattributed_io.unwrap_or_default(), ..Usage::default() };
    profile.usage.iter().for_each(|row| usage += row.usage);
    profile.files.iter().for_each(|file| usage.io += file.io);
    let Io { reads, writes, seeks, read_bytes, written_bytes } = usage.io;
    let calls = (profile.functions.iter().filter_map(|function| function.calls))
        .chain(profile.sites.iter().filter_map(|site| site.calls))
        .chain(profile.regions.iter().flat_map(|r| [r.calls, r.samples, r.allocations.unwrap_or(0)]))
        .fold(profile.lost_samples.unwrap_or(0), u64::saturating_add);
    let times = [weight.samples, weight.cpu_ns, weight.wait_ns, weight.gil_wait_ns];
    let bytes =
        [usage.allocated_bytes, usage.peak_resident_bytes, usage.copied_bytes, read_bytes, written_bytes];
    if times.into_iter().chain(bytes).chain([reads, writes, seeks, calls]).any(|total| total > MAX_TOTAL) {
        return Err("its counts add up to more than is possible".to_owned());
    }
    Ok(())
}
