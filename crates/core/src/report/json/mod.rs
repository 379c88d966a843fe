//! The JSON reports. What was not measured is `null`.

mod requests;

use serde::Serialize;
use serde_json::{Value, json};

use self::requests::ServiceJson;
use crate::analysis::diff::{Diff, NOT_SAMPLED};
use crate::analysis::labels::{self, LabelRow};
use crate::analysis::lines::Line;
use crate::analysis::stages::RegionRow;
use crate::analysis::tables::{self, FunctionRow, SiteRow};
use crate::analysis::threads::{self, ThreadRow};
use crate::analysis::tree::{Cost, Tree, seconds};
use crate::analysis::{Finding, Place, Summary, memory};
use crate::model::{Io, Memory, Metric, Note, Profile, Window};
use crate::wording::command_line;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Document<T> {
    schema: u32,
    kind: &'static str,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize)]
struct ProfileJson<'a> {
    command: Option<String>,
    imported_from: Option<&'a str>,
    exit_code: Option<i32>,
    partial: bool,
    started_unix_s: Option<f64>,
    window: Option<Window>,
    gaps: &'a [Window],
    wall_s: Option<f64>,
    cpu_s: Option<f64>,
    system_s: Option<f64>,
    gc_s: Option<f64>,
    page_faults: Option<u64>,
    samples: Option<u64>,
    lost_samples: Option<u64>,
    overhead: Option<f64>,
    recorder_cpu_s: Option<f64>,
    warnings: Vec<Note>,
    findings: Vec<Finding>,
    memory: Memory,
    lines: Vec<LineJson<'a>>,
    threads: Vec<ThreadRow<'a>>,
    processes: Vec<ProcessJson<'a>>,
    regions: &'a [RegionRow<'a>],
    labels: Vec<LabelRow<'a>>,
    #[serde(flatten)]
    service: ServiceJson<'a>,
    files: Option<Vec<FileJson<'a>>>,
    unattributed_io: Option<Value>,
    functions: &'a [FunctionRow<'a>],
    sites: &'a [SiteRow<'a>],
}

#[derive(Serialize)]
struct LineJson<'a> {
    #[serde(flatten)]
    place: PlaceJson<'a>,
    pool_cpu_s: Option<f64>,
    wait_s: Option<f64>,
    idle_s: Option<f64>,
    gil_wait_s: Option<f64>,
    gil_held_s: Option<f64>,
    lock_held_s: Option<f64>,
    await_s: Option<f64>,
    ready_s: Option<f64>,
    loop_held_s: Option<f64>,
    long_steps: Option<u64>,
    samples: Option<u64>,
    peak_resident_bytes: Option<u64>,
    live_bytes: Option<u64>,
    growth_bytes_per_s: Option<f64>,
    inside: Option<PlaceJson<'a>>,
}

#[derive(Serialize)]
struct PlaceJson<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    function: &'a str,
    expression: Option<&'a str>,
    cpu_s: Option<f64>,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    host: Option<&'a str>,
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a str>,
    command: Option<String>,
    cpu_s: Option<f64>,
}

#[derive(Serialize)]
struct FileJson<'a> {
    path: &'a str,
    #[serde(flatten)]
    io: Io,
}

/// The tables of functions and sites have the stacks as they were recorded.
pub fn profile(profile: &Profile, billed: &Profile) -> String {
    let (summary, tree) = (Summary::of(billed), Tree::of(profile));
    let processes = profile.processes.iter().map(|process| ProcessJson {
        host: process.host.as_deref(),
        pid: process.pid.filter(|_| process.count.is_none()),
        count: process.count,
        rank: process.rank,
        role: process.role.as_deref(),
        command: command_line(&process.command),
        cpu_s: process.cpu_s,
    });
    let files = profile.files.iter().map(|file| FileJson { path: &file.path, io: file.io });
    let content = ProfileJson {
        command: command_line(&profile.command),
        imported_from: profile.imported_from.as_deref(),
        exit_code: profile.exit_code,
        partial: profile.partial,
        started_unix_s: profile.started_unix_s,
        window: profile.selected.window,
        gaps: &profile.gaps,
        wall_s: profile.wall_s,
        cpu_s: summary.cpu_s(),
        system_s: summary.system_s(),
        gc_s: summary.gc_s(),
        page_faults: profile.page_faults,
        samples: summary.samples(),
        lost_samples: profile.lost_samples,
        overhead: profile.overhead,
        recorder_cpu_s: profile.recorder_cpu_s,
        warnings: summary.warnings(),
        findings: summary.findings(),
        memory: profile.memory,
        lines: lines(&summary),
        threads: threads::rows(billed),
        processes: processes.collect(),
        regions: &summary.regions,
        labels: labels::rows(billed),
        service: ServiceJson::of(&summary),
        files: profile.measured.has(Metric::Reads).then(|| files.collect()),
        // The kernel does not count seeks.
        unattributed_io: profile.unattributed_io.map(|io| joined(json!(io), json!({ "seeks": null }))),
        functions: &tables::functions(profile, &tree),
        sites: &tables::sites(profile, &tree),
    };
    document("profile", content)
}

fn lines<'a>(summary: &Summary<'a>) -> Vec<LineJson<'a>> {
    let profile = summary.profile;
    let amount = |cost: &Cost, metric| profile.measured.has(metric).then_some(cost[metric]);
    let place = |Place { function, file, line, expression, .. }, cost: &Cost| PlaceJson {
        file,
        line,
        function,
        expression,
        cpu_s: amount(cost, Metric::Cpu).map(seconds),
    };
    let row = |Line { site, cost, pool_cpu_ns, inside, .. }: &Line, growth_bytes_per_s| {
        let time = |metric| amount(cost, metric).map(seconds);
        LineJson {
            place: place(summary.place(*site), cost),
            // Without times, nothing says for which line a pool worked.
            pool_cpu_s: profile.slices.as_ref().map(|_| seconds(*pool_cpu_ns)),
            wait_s: time(Metric::Wait),
            idle_s: time(Metric::Idle),
            gil_wait_s: time(Metric::GilWait),
            gil_held_s: time(Metric::GilHeld),
            lock_held_s: time(Metric::LockHeld),
            await_s: time(Metric::Await),
            ready_s: time(Metric::Ready),
            loop_held_s: time(Metric::LoopHeld),
            long_steps: amount(cost, Metric::LongSteps),
            samples: amount(cost, Metric::Samples),
            peak_resident_bytes: amount(cost, Metric::PeakResident),
            live_bytes: amount(cost, Metric::Live),
            growth_bytes_per_s,
            inside: inside.as_ref().map(|inside| place(inside.place(profile), &inside.cost)),
        }
    };
    let rest = |function, cost| {
        let row = row(&Line { cost, ..Line::default() }, None);
        LineJson { place: PlaceJson { function, ..row.place }, ..row }
    };
    let unsampled = summary.tree.unsampled(profile).map(|cost| rest(NOT_SAMPLED, cost));
    let unattributed = profile.memory.unattributed_bytes.filter(|&bytes| bytes > 0);
    let unattributed =
        unattributed.map(|bytes| rest("[unattributed]", Cost::of(Metric::PeakResident, bytes)));
    let has_cost = |line: &Line| {
        line.cost.iter().any(|(metric, _)| ![Metric::Queued, Metric::Executions].contains(&metric))
    };
    let rows = summary.lines.iter().zip(memory::growth(summary)).filter(|(line, _)| has_cost(line));
    let mut rows: Vec<_> =
        rows.map(|(line, growth)| row(line, growth)).chain(unsampled).chain(unattributed).collect();
    rows.sort_by(|left, right| right.place.cpu_s.unwrap_or(0.0).total_cmp(&left.place.cpu_s.unwrap_or(0.0)));
    rows
}

pub fn diff(diff: &Diff) -> String {
    document("diff", diff)
}

pub(super) fn document(kind: &'static str, content: impl Serialize) -> String {
    let document = Document { schema: SCHEMA, kind, content };
    serde_json::to_string_pretty(&document).expect("reports have no map that JSON cannot hold") + "\n"
}

/// An object with the fields of another, if that is one.
pub(super) fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}
