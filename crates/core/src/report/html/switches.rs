//! What a profile's flame graph can be switched between: measures, processes, threads and regions.

use serde_json::{Value, json};

use super::call_tree::{CallTree, Column};
use super::plot::shorten;
use super::timeline;
use crate::model::{Activity, Metric, Process, Profile, Thread, Usage};
use crate::report::outline::brief_command;
use crate::report::safe;

/// A column, whose name is its label, with its unit and what the reader should know about it.
type Measure<T> = (Column<T>, &'static str, &'static str);

const CPU: Measure<Activity> = (("CPU time", |row| row.cost[Metric::Cpu]), "nanoseconds", "");
/// The kind of time in other tools' files is not known.
const TIME: Measure<Activity> = (("Time", |row| row.cost[Metric::Cpu]), "nanoseconds", "");
const SAMPLES: Measure<Activity> = (("Samples", |row| row.cost[Metric::Samples]), "sample", "");
const WAITING: [Measure<Activity>; 2] = [
    (("Waiting", |row| row.cost[Metric::Wait]), "nanoseconds", "Summed over threads, idle ones included."),
    (("Waiting for the GIL", |row| row.cost[Metric::GilWait]), "nanoseconds", "Summed over threads."),
];
const MEMORY: [Measure<Usage>; 3] = [
    (("Memory at the peak", |row| row.cost[Metric::PeakResident]), "bytes", "Anonymous resident memory."),
    (("Memory allocated", |row| row.cost[Metric::Allocated]), "bytes", "Over the whole run, touched or not."),
    (("Memory copied", |row| row.cost[Metric::Copied]), "bytes", "A lower bound: memcpy and memmove only."),
];
const IO: [Measure<Usage>; 5] = [
    (("I/O: bytes read", |row| row.cost[Metric::ReadBytes]), "bytes", ""),
    (("I/O: bytes written", |row| row.cost[Metric::WrittenBytes]), "bytes", ""),
    (("I/O: reads", |row| row.cost[Metric::Reads]), "read", ""),
    (("I/O: writes", |row| row.cost[Metric::Writes]), "write", ""),
    (("I/O: seeks", |row| row.cost[Metric::Seeks]), "seek", ""),
];

/// The packed data of a profile's page.
pub fn data(profile: &Profile) -> String {
    let measured = profile.measured;
    let has_calls = profile.functions.iter().any(|function| function.calls.is_some())
        || profile.sites.iter().any(|site| site.calls.is_some());
    let main = match (measured.has(Metric::Cpu), &profile.imported_from) {
        (false, _) => SAMPLES,
        (true, Some(_)) => TIME,
        (true, None) => CPU,
    };
    let timed: Vec<_> =
        [main].into_iter().chain(WAITING.into_iter().filter(|_| measured.has(Metric::Wait))).collect();
    let memory = MEMORY.into_iter().filter(|_| measured.has(Metric::Allocated));
    let counted: Vec<_> = memory.chain(IO.into_iter().filter(|_| measured.has(Metric::Reads))).collect();

    let mut tree = CallTree::new(profile);
    let order = tree.table("samples", &profile.activities, |row| (row.stack, row.thread), &columns(&timed));
    let region = |&row: &usize| profile.activities[row].region.map_or(0, |id| u64::from(id) + 1);
    tree.pack.column("samples.regions", order.iter().map(region));
    let mut metrics = describe("samples", &timed);
    metrics.extend(has_calls.then(|| json!({ "label": "Calls", "table": "calls" })));
    let process = |row: &Usage| (row.stack, row.process.map_or(0, |process| process + 1));
    tree.table("usage", &profile.usage, process, &columns(&counted));
    metrics.extend(describe("usage", &counted));

    let unmeasured = [
        (measured.has(Metric::Wait), "Waiting: not measured"),
        (has_calls, "Calls: record with --calls"),
        (measured.has(Metric::Allocated), "Memory: record with --memory"),
        (measured.has(Metric::Reads), "I/O: record with --io"),
    ];
    let threads = profile.threads.iter().map(|thread| json!([thread.process, thread_label(profile, thread)]));
    let regions = profile
        .regions
        .iter()
        .map(|row| json!([row.parent, safe::terminal(&shorten(&row.name, 60)), row.calls]));
    let timeline = timeline::pack(profile, &order, &mut tree.pack);
    tree.finish(json!({
        "timeline": timeline,
        "regions": regions.collect::<Vec<_>>(),
        "metrics": metrics,
        "unmeasured": unmeasured.iter().filter(|(has, _)| !has).map(|(_, label)| label).collect::<Vec<_>>(),
        "processes": profile.processes.iter().map(process_label).collect::<Vec<_>>(),
        "threads": threads.collect::<Vec<_>>(),
    }))
}

fn columns<T>(measures: &[Measure<T>]) -> Vec<Column<T>> {
    measures.iter().map(|measure| measure.0).collect()
}

fn describe<T>(table: &str, measures: &[Measure<T>]) -> Vec<Value> {
    let describe = |((label, _), unit, hint): &Measure<T>| json!({ "label": label, "table": table, "unit": unit, "hint": hint });
    measures.iter().map(describe).collect()
}

fn process_label(process: &Process) -> String {
    let parts = [
        process.rank.map(|rank| format!("rank {rank}")),
        process.rank.and(process.host.clone()),
        process.pid.map(|pid| format!("pid {pid}")),
        brief_command(&process.command, 60),
    ];
    label(parts, "process")
}

fn thread_label(profile: &Profile, thread: &Thread) -> String {
    let process = Some(&profile.processes[thread.process as usize]).filter(|_| profile.processes.len() > 1);
    let parts = [
        Some(shorten(&thread.name, 60)).filter(|name| !name.is_empty()),
        thread.tid.map(|tid| format!("tid {tid}")),
        process.and_then(|process| process.pid).map(|pid| format!("pid {pid}")),
        process.and_then(|process| process.rank).map(|rank| format!("rank {rank}")),
    ];
    label(parts, "thread")
}

fn label(parts: [Option<String>; 4], otherwise: &str) -> String {
    let label = parts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    if label.is_empty() { otherwise.to_owned() } else { safe::terminal(&label).into_owned() }
}
