//! The profile as version 1 saved it: without times, and with whose code each function is already decided.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{
    self, Activity, Cost, FileUsage, Home, Io, Label, Language, Memory, Metric, Moment, Note, Process, Site,
    Stack, Track,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profile {
    command: Vec<String>,
    imported_from: Option<String>,
    started_unix_s: Option<f64>,
    exit_code: Option<i32>,
    partial: bool,
    wall_s: Option<f64>,
    cpu_s: Option<f64>,
    lost_samples: Option<u64>,
    overhead: Option<f64>,
    measured: Measured,
    processes: Vec<Process>,
    threads: Vec<Track>,
    functions: Vec<Function>,
    sites: Vec<Site>,
    stacks: Vec<Stack>,
    samples: Vec<Sample>,
    usage: Vec<StackUsage>,
    files: Vec<FileUsage>,
    unattributed_io: Option<Io>,
    memory: Memory,
    regions: Vec<Label>,
    timeline: Vec<Moment>,
    sources: BTreeMap<String, BTreeMap<u32, String>>,
    no_profiling: Vec<String>,
    warnings: Vec<Note>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Measured {
    cpu: bool,
    samples: bool,
    waiting: bool,
    memory: bool,
    io: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    #[default]
    User,
    Runtime,
    Marker,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    name: String,
    file: Option<String>,
    line: Option<u32>,
    language: Language,
    origin: Origin,
    calls: Option<u64>,
}

#[derive(Deserialize)]
struct Sample {
    thread: u32,
    stack: Option<u32>,
    region: Option<u32>,
    weight: Cost,
}

#[derive(Deserialize)]
struct StackUsage {
    process: Option<u32>,
    stack: Option<u32>,
    usage: Usage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    allocated_bytes: u64,
    peak_resident_bytes: u64,
    copied_bytes: u64,
    io: Io,
}

impl From<Function> for model::Function {
    fn from(Function { name, file, line, language, origin, calls }: Function) -> Self {
        let package = file.as_deref().and_then(Home::package_of);
        // The homes are chosen so that each function stays whose it was. NumPy and tare were nobody's.
        let was_runtime =
            |home: &Home| matches!(home, Home::Package(name) if name == "numpy" || name == "tare");
        let home = match origin {
            Origin::User => package.filter(|home| !was_runtime(home)).unwrap_or(Home::Program),
            Origin::Runtime if language == Language::Python => {
                package.filter(was_runtime).unwrap_or(Home::Standard)
            }
            Origin::Runtime => package.unwrap_or(Home::System),
            Origin::Marker => Home::Marker,
        };
        let is_bare_extension =
            matches!((origin, &home), (Origin::Runtime, Home::Package(_))) && !was_runtime(&home);
        Self { name, file, line, language, home, is_bare_extension, calls, ..Self::default() }
    }
}

impl From<Profile> for model::Profile {
    fn from(old: Profile) -> Self {
        let mut measured = model::Measured::default();
        measured.set([Metric::Cpu], old.measured.cpu);
        measured.set([Metric::Samples], old.measured.samples);
        measured.set(Metric::WAITING, old.measured.waiting);
        measured.set(Metric::MEMORY, old.measured.memory);
        measured.set(Metric::IO, old.measured.io);
        let activity = |Sample { thread, stack, region, weight }| Activity {
            track: thread,
            stack,
            labels: region,
            cost: weight,
        };
        let usage = |StackUsage { process, stack, usage }| {
            let cost = Cost::from(usage.io)
                .with(Metric::Allocated, usage.allocated_bytes)
                .with(Metric::PeakResident, usage.peak_resident_bytes)
                .with(Metric::Copied, usage.copied_bytes);
            model::Usage { process, stack, cost }
        };
        let region = |region: Label| Label { calls: region.calls.or(Some(0)), ..region };
        let profile = Self {
            command: old.command,
            imported_from: old.imported_from,
            started_unix_s: old.started_unix_s,
            exit_code: old.exit_code,
            partial: old.partial,
            agent_loaded: old.measured.waiting,
            wall_s: old.wall_s,
            cpu_s: old.cpu_s,
            lost_samples: old.lost_samples,
            overhead: old.overhead,
            measured,
            processes: old.processes,
            tracks: old.threads,
            functions: old.functions.into_iter().map(Into::into).collect(),
            sites: old.sites,
            stacks: old.stacks,
            activities: old.samples.into_iter().map(activity).collect(),
            usage: old.usage.into_iter().map(usage).collect(),
            files: old.files,
            unattributed_io: old.unattributed_io,
            memory: old.memory,
            labels: old.regions.into_iter().map(region).collect(),
            timeline: old.timeline,
            sources: old.sources,
            no_profiling: old.no_profiling,
            warnings: old.warnings,
            ..Self::default()
        };
        super::version_2::Profile(profile).into()
    }
}
