//! The page of a profile.

use super::page::{self, Block, Explorer};
use super::plot::{Axis, Plot};
use super::{switches, tables};
use crate::analysis::{Summary, prepare};
use crate::model::{Metric, Moment, Profile};
use crate::wording::units::{bytes, count, percent, seconds};

/// Findings, the flame graph, functions, source lines, stages, and CPU and memory over time.
pub fn profile(profile: &Profile) -> String {
    let profile = &*prepare(profile);
    let summary = Summary::of(profile);
    let mut blocks = overview(&summary, 3);
    blocks.push(Block::Explorer(Explorer::Profile));
    for (heading, section) in [
        ("Stages", tables::stages(&summary)),
        ("Over time", over_time(&profile.timeline)),
        ("Files", tables::files(profile)),
        ("Processes", tables::processes(profile)),
    ] {
        blocks.extend((!section.is_empty()).then(|| Block::Heading(heading.to_owned())));
        blocks.extend(section);
    }
    let source = profile.imported_from.as_ref().map(|format| format!("Imported from {format}"));
    let title = tables::command(&profile.command).or(source).unwrap_or_else(|| "Profile".to_owned());
    page::page(&title, &blocks, Some(switches::data(profile)))
}

/// For a notebook: the totals, findings, top lines and stages, with no script or style sheet.
pub fn profile_cell(profile: &Profile) -> String {
    let profile = prepare(profile);
    let summary = Summary::of(&profile);
    let mut blocks = overview(&summary, 10);
    blocks.extend(tables::stages(&summary));
    page::cell(&blocks)
}

fn overview(summary: &Summary, lines: usize) -> Vec<Block> {
    let mut blocks = vec![Block::Facts(facts(summary))];
    blocks.extend(summary.findings.iter().map(|finding| Block::Finding(finding.note.clone())));
    blocks.extend(summary.warnings.iter().cloned().map(Block::Warning));
    blocks.extend(tables::top_lines(summary, lines));
    blocks
}

fn facts(summary: &Summary) -> Vec<(&'static str, String)> {
    let (profile, memory) = (summary.profile, summary.profile.memory);
    let waited_s = summary.waiting_lines().fold(0.0, |sum, line| sum + line.cost.wait_s());
    let waiting = if profile.threads.len() > 1 { "waiting, all threads" } else { "waiting" };
    let facts = [
        ("wall", profile.wall_s.map(seconds)),
        (if profile.imported_from.is_some() { "profiled" } else { "CPU" }, summary.cpu_s().map(seconds)),
        (waiting, profile.measured.has(Metric::Wait).then(|| seconds(waited_s))),
        ("peak resident", memory.max_rss_bytes.map(bytes)),
        ("peak allocated", memory.peak_heap_bytes.map(bytes)),
        ("samples", summary.samples().map(count)),
        ("samples lost", profile.lost_samples.map(count)),
        ("profiling cost", profile.overhead.map(percent)),
        ("exit code", profile.exit_code.filter(|&code| code > 0).map(|code| code.to_string())),
        (
            "ended by signal",
            profile.exit_code.filter(|&code| code < 0).map(|code| code.unsigned_abs().to_string()),
        ),
        ("recording", profile.partial.then(|| "partial".to_owned())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn over_time(timeline: &[Moment]) -> Vec<Block> {
    let Some(last) = timeline.last() else { return Vec::new() };
    let time = || Axis::from_zero(last.time_s, 1.0, seconds);
    let most = |value: fn(&Moment) -> f64| timeline.iter().map(value).fold(0.0, f64::max);

    let cores = Axis::from_zero(most(|moment| moment.cores).max(1.0), 1.0, |cores| format!("{cores:.1}"));
    let mut cpu = Plot::new("CPU", "Busy cores.", time(), cores, 138.0, &[]);
    let starts = [0.0].into_iter().chain(timeline.iter().map(|moment| moment.time_s));
    let steps: Vec<_> =
        starts.zip(timeline).flat_map(|(start, m)| [(start, m.cores), (m.time_s, m.cores)]).collect();
    cpu.area(Some(0), 0.25, &[&[(0.0, 0.0)], &steps[..], &[(last.time_s, 0.0)]].concat());
    cpu.line(Some(0), &steps);

    let peak = most(|moment| moment.anonymous_bytes.max(moment.file_bytes) as f64);
    let unit = 1024f64.powf(peak.max(1.0).log(1024.0).floor());
    let sizes = Axis::from_zero(peak, unit, |size| bytes(size as u64));
    let legend = ["anonymous", "mapped files"].map(str::to_owned);
    let mut memory = Plot::new("Resident memory", "", time(), sizes, 120.0, &legend);
    let kinds: [fn(&Moment) -> u64; 2] = [|moment| moment.anonymous_bytes, |moment| moment.file_bytes];
    for (series, size) in kinds.into_iter().enumerate() {
        memory.marked_line(series, &timeline.iter().map(|m| (m.time_s, size(m) as f64)).collect::<Vec<_>>());
    }
    vec![Block::Plots(vec![cpu, memory])]
}
