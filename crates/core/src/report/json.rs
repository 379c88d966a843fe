//! The JSON reports. What was not measured is `null`.

use serde::Serialize;

use super::outline::command_line;
use crate::analysis::diff::Diff;
use crate::analysis::stages::RegionRow;
use crate::analysis::{Finding, FunctionRow, SiteRow, Summary, prepare};
use crate::model::{Io, Memory, Metric, Note, Profile, Window};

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
    window: Option<Window>,
    wall_s: Option<f64>,
    cpu_s: Option<f64>,
    samples: Option<u64>,
    lost_samples: Option<u64>,
    overhead: Option<f64>,
    warnings: &'a [Note],
    findings: &'a [Finding],
    memory: Memory,
    processes: Vec<ProcessJson<'a>>,
    regions: &'a [RegionRow<'a>],
    files: Option<Vec<FileJson<'a>>>,
    unattributed_io: Option<UnattributedIo>,
    functions: &'a [FunctionRow<'a>],
    sites: &'a [SiteRow<'a>],
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    host: Option<&'a str>,
    pid: Option<u32>,
    rank: Option<u32>,
    command: Option<String>,
    cpu_s: Option<f64>,
}

#[derive(Serialize)]
struct FileJson<'a> {
    path: &'a str,
    #[serde(flatten)]
    io: Io,
}

#[derive(Serialize)]
struct UnattributedIo {
    reads: u64,
    writes: u64,
    /// The kernel does not count them.
    seeks: Option<u64>,
    read_bytes: u64,
    written_bytes: u64,
}

pub fn profile(profile: &Profile) -> String {
    let profile = &*prepare(profile);
    let summary = Summary::of(profile);
    let processes = profile.processes.iter().map(|process| ProcessJson {
        host: process.host.as_deref(),
        pid: process.pid,
        rank: process.rank,
        command: command_line(&process.command),
        cpu_s: process.cpu_s,
    });
    let files = profile.files.iter().map(|file| FileJson { path: &file.path, io: file.io });
    let content = ProfileJson {
        command: command_line(&profile.command),
        imported_from: profile.imported_from.as_deref(),
        exit_code: profile.exit_code,
        partial: profile.partial,
        window: profile.selected.window,
        wall_s: profile.wall_s,
        cpu_s: summary.cpu_s(),
        samples: summary.samples(),
        lost_samples: profile.lost_samples,
        overhead: profile.overhead,
        warnings: &summary.warnings,
        findings: &summary.findings,
        memory: profile.memory,
        processes: processes.collect(),
        regions: &summary.regions,
        files: profile.measured.has(Metric::Reads).then(|| files.collect()),
        unattributed_io: profile.unattributed_io.map(
            |Io { reads, writes, read_bytes, written_bytes, .. }| UnattributedIo {
                reads,
                writes,
                seeks: None,
                read_bytes,
                written_bytes,
            },
        ),
        functions: &summary.functions,
        sites: &summary.sites,
    };
    document("profile", content)
}

pub fn diff(diff: &Diff) -> String {
    document("diff", diff)
}

fn document(kind: &'static str, content: impl Serialize) -> String {
    let document = Document { schema: SCHEMA, kind, content };
    serde_json::to_string_pretty(&document).expect("reports have no map that JSON cannot hold") + "\n"
}
