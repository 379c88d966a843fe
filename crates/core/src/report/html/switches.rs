//! What a profile's flame graph can be switched between: measures, processes, threads, regions and requests.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::call_tree::CallTree;
use super::pack::Pack;
use super::plot::shorten;
use super::{memory, requests, timeline};
use crate::analysis::{Summary, awaits, select};
use crate::model::{Metric, Process, ProcessId, Profile, REGION, REQUEST, Track};
use crate::report::outline::brief_command;
use crate::report::safe;
use crate::wording::units;

struct Measure {
    label: &'static str,
    metric: Metric,
    unit: &'static str,
    /// What the reader should know about it.
    hint: &'static str,
}

const fn measure(label: &'static str, metric: Metric, unit: &'static str, hint: &'static str) -> Measure {
    Measure { label, metric, unit, hint }
}

const CPU: Measure = measure("CPU time", Metric::Cpu, "nanoseconds", "");
/// The kind of time in other tools' files is not known.
const TIME: Measure = measure("Time", Metric::Cpu, "nanoseconds", "");
const SAMPLES: Measure = measure("Samples", Metric::Samples, "sample", "");
const NOT_RUNNING: [Measure; 4] = [
    measure("Waiting", Metric::Wait, "nanoseconds", "Summed over threads."),
    measure("Waiting for the GIL", Metric::GilWait, "nanoseconds", "Summed over threads."),
    measure(
        "Idle",
        Metric::Idle,
        "nanoseconds",
        "Loops, pools and helpers with nothing to do, summed over threads.",
    ),
    measure("Queued for a core", Metric::Queued, "nanoseconds", "Summed over threads. It has no stack."),
];
const AWAITING: Measure = measure(
    "Awaiting",
    Metric::Await,
    "nanoseconds",
    "Summed over asyncio's tasks. Each stack is a chain of awaits. Lines that idle or await other tasks come last.",
);
const COUNTED: [Measure; 8] = [
    measure("Memory at the peak", Metric::PeakResident, "bytes", "Anonymous resident memory."),
    measure("Memory allocated", Metric::Allocated, "bytes", "The sum over the whole run, touched or not."),
    measure("Memory copied", Metric::Copied, "bytes", "A lower bound: memcpy and memmove only."),
    measure("I/O: bytes read", Metric::ReadBytes, "bytes", ""),
    measure("I/O: bytes written", Metric::WrittenBytes, "bytes", ""),
    measure("I/O: reads", Metric::Reads, "read", ""),
    measure("I/O: writes", Metric::Writes, "write", ""),
    measure("I/O: seeks", Metric::Seeks, "seek", ""),
];
const LIVE: Measure = measure(
    "Memory held at the end",
    Metric::Live,
    "bytes",
    "In a range, what was allocated in it and lived on.",
);

impl Measure {
    /// One that has `series` follows a range of time.
    fn describe(&self, table: &str, series: Vec<&str>) -> Value {
        let Self { label, unit, hint, .. } = self;
        let series = Some(series).filter(|series| !series.is_empty());
        json!({ "label": label, "table": table, "unit": unit, "hint": hint, "series": series })
    }
}

/// The packed data of a profile's page.
pub fn data(summary: &Summary) -> String {
    let mut profile = Cow::Borrowed(summary.profile);
    if profile.measured.has(Metric::PeakResident) {
        memory::add_unattributed(profile.to_mut());
    }
    let (profile, measured) = (&*profile, profile.measured);
    let has_calls = profile.has_calls();

    let mut tree = CallTree::new(profile);
    let order = tree.table("samples", &profile.activities, |row| (row.stack, row.track));
    let mut metrics = timed(profile, &order, &mut tree.pack);
    metrics.extend(has_calls.then(|| json!({ "label": "Calls", "table": "calls" })));
    metrics.extend(live(profile, &mut tree));
    metrics.extend(counted(profile, &mut tree));

    let unmeasured = [
        (measured.has(Metric::Wait), "Waiting: not measured"),
        (has_calls, "Calls: record with --calls"),
        (measured.has(Metric::Allocated), "Memory: record with --memory"),
        (measured.has(Metric::Reads), "I/O: record with --io"),
    ];
    let threads = profile.tracks.iter().map(|thread| json!([thread.process, thread_label(profile, thread)]));
    let regions = profile.labels.iter().zip(select::all_timed(profile, false)).map(|(row, is_counted)| {
        let name = row.is_region().then(|| safe::terminal(&shorten(&row.name, 60)).into_owned());
        json!([row.parent, name, is_counted])
    });
    let timeline = timeline::pack(profile, &order, &mut tree.pack);
    let held = memory::pack_lines(summary, &mut tree.pack);
    // The page has one more site, for what has no stack.
    let rank = |it: &awaits::Await| {
        let site = summary.lines[it.line].site.unwrap_or(profile.sites.len() as u32);
        [site, it.rank.into(), (it.kind != awaits::Kind::Result).into()]
    };
    tree.finish(json!({
        "timeline": timeline,
        "held": held,
        "awaitRanks": awaits::ranked(summary).iter().map(rank).collect::<Vec<_>>(),
        "regions": regions.collect::<Vec<_>>(),
        "requests": requests::data(summary),
        "metrics": metrics,
        "unmeasured": unmeasured.iter().filter(|(has, _)| !has).map(|(_, label)| label).collect::<Vec<_>>(),
        "processes": profile.processes.iter().map(process_label).collect::<Vec<_>>(),
        "threads": threads.collect::<Vec<_>>(),
    }))
}

/// Packs the measures of time, and describes them. `order` lists the activities as they are packed.
fn timed(profile: &Profile, order: &[usize], pack: &mut Pack) -> Vec<Value> {
    let (measured, rows) = (profile.measured, || order.iter().map(|&row| &profile.activities[row]));
    for (name, key) in [("samples.regions", REGION), ("samples.requests", REQUEST)] {
        pack.column(name, rows().map(|row| profile.label_of(row, key).map_or(0, |id| u64::from(id) + 1)));
    }
    let main = match (measured.has(Metric::Cpu), &profile.imported_from) {
        (true, Some(_)) => Some(TIME),
        (true, None) => Some(CPU),
        // A page needs one measure, even if it is empty.
        (false, _) => Some(SAMPLES).filter(|_| measured.has(Metric::Samples) || profile.holdings.is_none()),
    };
    let series = |metrics: &[Metric]| metrics.iter().copied().flat_map(timeline::series_of).collect();
    let mut described = Vec::new();
    let awaiting = rows().any(|row| row.cost[Metric::Await] > 0).then_some(AWAITING);
    for measure in main
        .into_iter()
        .chain(NOT_RUNNING.into_iter().filter(|measure| measured.has(measure.metric)))
        .chain(awaiting)
    {
        pack.column(measure.label, rows().map(|row| row.cost[measure.metric]));
        described.push(measure.describe("samples", series(&[measure.metric])));
    }
    if timeline::slices(profile).is_some() && measured.has(Metric::Wait) {
        let both = Measure { label: "Running and waiting", ..NOT_RUNNING[0] };
        described.push(both.describe("samples", series(&[Metric::Cpu, Metric::Wait])));
        let all =
            measure(requests::WITH_AWAITS, Metric::Await, "nanoseconds", "Summed over threads and tasks.");
        let all = all.describe("samples", series(&[Metric::Cpu, Metric::Wait, Metric::Await]));
        described.extend(requests::has_awaits(profile).then_some(all));
    }
    described
}

fn owner(process: Option<ProcessId>) -> u32 {
    process.map_or(0, |process| process + 1)
}

fn live(profile: &Profile, tree: &mut CallTree) -> Option<Value> {
    let rows = profile.holdings.as_ref().map_or(&[][..], |holdings| &holdings.rows);
    let order = tree.table("holdings", rows, |row| (row.stack, owner(row.process)));
    tree.pack
        .column(LIVE.label, order.iter().map(|&row| rows[row].survivors.iter().map(|point| point.1).sum()));
    timeline::pack_pieces(&mut tree.pack, "survivors", memory::survivors(rows, &order));
    profile.holdings.is_some().then(|| LIVE.describe("holdings", vec!["survivors"]))
}

fn counted(profile: &Profile, tree: &mut CallTree) -> Vec<Value> {
    let order = tree.table("usage", &profile.usage, |row| (row.stack, owner(row.process)));
    let pack = |measure: &Measure| {
        tree.pack.column(measure.label, order.iter().map(|&row| profile.usage[row].cost[measure.metric]));
        measure.describe("usage", Vec::new())
    };
    // An imported file may say what was held, but not since when.
    let live = profile.holdings.is_none().then_some(&LIVE);
    live.into_iter()
        .chain(&COUNTED)
        .filter(|measure| profile.measured.has(measure.metric))
        .map(pack)
        .collect()
}

fn process_name(process: &Process, width: usize) -> Option<String> {
    process
        .role
        .as_deref()
        .map(|role| shorten(role, width))
        .or_else(|| brief_command(&process.command, width))
}

fn process_label(process: &Process) -> String {
    let parts = [
        process.rank.map(|rank| format!("rank {rank}")),
        process.rank.and(process.host.clone()),
        process
            .count
            .map(|many| units::counted(many, "process"))
            .or(process.pid.map(|pid| format!("pid {pid}"))),
        process_name(process, 60),
    ];
    label(parts, "process")
}

/// Among several processes, it starts with its own: where a switch cuts a label, the end goes.
fn thread_label(profile: &Profile, thread: &Track) -> String {
    let process = Some(&profile.processes[thread.process as usize]).filter(|_| profile.processes.len() > 1);
    let parts = [
        process.and_then(|process| process.rank).map(|rank| format!("rank {rank}")),
        process.and_then(|process| process_name(process, 32)),
        Some(shorten(&thread.name, 60)).filter(|name| !name.is_empty()),
        thread.tid.map(|tid| format!("tid {tid}")),
        process
            .and_then(|process| process.pid)
            .filter(|&pid| Some(pid) != thread.tid)
            .map(|pid| format!("pid {pid}")),
    ];
    label(parts, "thread")
}

fn label(parts: impl IntoIterator<Item = Option<String>>, otherwise: &str) -> String {
    let label = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    if label.is_empty() { otherwise.to_owned() } else { safe::terminal(&label).into_owned() }
}
