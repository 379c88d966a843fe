//! A recorded profile. Rows refer to each other by their index in the profile's tables.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::heap::HolderGain;
use super::{
    Cost, Entry, EntryGroup, Function, FunctionId, Holdings, Io, Label, LabelId, LabelSetId, Measured, Note,
    Site, SiteId, Slices, Stack, StackId, Wait,
};

pub type ProcessId = u32;
pub type TrackId = u32;
pub type ActivityId = u32;

/// One run of a program, or several merged. `None` means "not measured".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub command: Vec<String>,
    /// The format that this profile was converted from, such as `pstats`.
    pub imported_from: Option<String>,
    pub started_unix_s: Option<f64>,
    /// Minus the signal's number when a signal ended the program.
    pub exit_code: Option<i32>,
    /// Recording ended before the program did.
    pub partial: bool,
    /// Without tare's agent, a run has only its totals.
    pub agent_loaded: bool,
    /// It was sampled from outside, and ran before the recording began.
    pub was_attached: bool,
    /// It is a stretch of a recording that was left on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_continuous: bool,
    /// Never saved. Where it is given, reports say what they cover by this zone's clock.
    #[serde(skip)]
    pub zone: Option<TimeZone>,
    /// Never saved. The line or function that reports open, as the user wrote it.
    #[serde(skip)]
    pub at: Option<String>,
    /// The stacks are as they were sampled, and reports leave out the rare calls inside the runtime.
    pub has_rare_calls: bool,
    pub selected: Selected,
    /// Without the gaps.
    pub wall_s: Option<f64>,
    /// What no file of a continuous recording covers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Window>,
    /// The kernel's figure for all processes, which includes any that could not be sampled.
    pub cpu_s: Option<f64>,
    /// The kernel's count, for a whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_faults: Option<u64>,
    pub lost_samples: Option<u64>,
    /// All CPU time that profiling added, over the program's own.
    pub overhead: Option<f64>,
    /// Of tare's own processes, while the program ran.
    pub recorder_cpu_s: Option<f64>,
    pub measured: Measured,
    pub processes: Vec<Process>,
    #[serde(alias = "threads")]
    pub tracks: Vec<Track>,
    pub functions: Vec<Function>,
    pub sites: Vec<Site>,
    pub stacks: Vec<Stack>,
    pub activities: Vec<Activity>,
    /// Older and imported files have none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<Wait>,
    pub usage: Vec<Usage>,
    pub files: Vec<FileUsage>,
    /// What the kernel counted beyond the hooks. It does not count seeks.
    pub unattributed_io: Option<Io>,
    pub memory: Memory,
    pub holdings: Option<Holdings>,
    /// Under `--leaks`, the largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holder_gains: Vec<HolderGain>,
    #[serde(alias = "regions")]
    pub labels: Vec<Label>,
    /// The labels that activities have together: at most one for each key.
    pub label_sets: Vec<Vec<LabelId>>,
    pub entries: Vec<EntryGroup>,
    /// Of each region, the longest few entries of every order of length.
    pub slowest: Vec<Entry>,
    /// When the activities, regions and entries took place. Imported files and those of version 1 do not say.
    pub slices: Option<Slices>,
    pub timeline: Vec<Moment>,
    /// The source lines of sites: file, then line number, then text.
    pub sources: BTreeMap<String, BTreeMap<u32, String>>,
    /// Globs for the functions and regions that reports bill to their callers.
    pub no_profiling: Vec<String>,
    /// Globs for the packages and files that reports also count as the user's.
    pub own: Vec<String>,
    pub warnings: Vec<Note>,
}

/// What was cut out of a run to make this profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selected {
    pub window: Option<Window>,
    /// The globs that were applied, one after another. Those of labels are `KEY=GLOB`.
    #[serde(alias = "regions")]
    pub labels: Vec<String>,
    pub threads: Vec<String>,
}

impl Selected {
    /// Whether some of what ran at the same time was left out.
    pub fn lacks_tracks(&self) -> bool {
        !self.labels.is_empty() || !self.threads.is_empty()
    }
}

/// In seconds since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub from_s: f64,
    pub to_s: f64,
}

impl Window {
    pub fn length_s(&self) -> f64 {
        self.to_s - self.from_s
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// The process that started it, on the same host.
    pub parent_pid: Option<u32>,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    /// What it is to the program, such as `worker` or `resource tracker`.
    pub role: Option<String>,
    pub cpu_s: Option<f64>,
    /// How many it could use at once. It is read where threads wait for the GIL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// Where the row stands for several that had ended. It has the id of the first, and the start that their commands share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl Process {
    pub fn count(&self) -> u64 {
        self.count.unwrap_or(1)
    }
}

/// What a sample's time was spent by. A thread's track without a `tid` has many short-lived ones together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub process: ProcessId,
    pub kind: TrackKind,
    pub tid: Option<u32>,
    pub name: String,
    /// It had not ended when its process or the recording did, as with a daemon.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_left_running: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrackKind {
    #[default]
    Thread,
    /// All suspended tasks of a process.
    Tasks,
    /// One queue of a device.
    Device,
}

/// The name of the track of asyncio's tasks.
pub const TASKS: &str = "asyncio tasks";

/// All the samples that one track had with exactly this stack and these labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    #[serde(alias = "thread")]
    pub track: TrackId,
    /// Missing where the stack could not be read.
    pub stack: Option<StackId>,
    #[serde(alias = "region", skip_serializing_if = "Option::is_none")]
    pub labels: Option<LabelSetId>,
    pub cost: Cost,
}

/// What the counting run saw one process do in exactly this stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Missing where a process of the counting run has no twin in the timed run.
    pub process: Option<ProcessId>,
    pub stack: Option<StackId>,
    pub cost: Cost,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileUsage {
    pub path: String,
    pub io: Io,
}

impl FileUsage {
    /// Whether it is the row of all `send` and `recv` calls, which the kernel's figures for reads and writes lack.
    pub fn is_messages(&self) -> bool {
        self.path == "[socket messages]"
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The high-water mark of the largest process.
    pub max_rss_bytes: Option<u64>,
    pub peak_anonymous_bytes: Option<u64>,
    pub peak_file_bytes: Option<u64>,
    /// The most that was allocated at once, touched or not.
    pub peak_heap_bytes: Option<u64>,
    /// The part of the anonymous peak that no site accounts for.
    pub unattributed_bytes: Option<u64>,
    /// The machine's memory, or its cgroup's limit if that is less.
    pub limit_bytes: Option<u64>,
}

/// The whole program over the interval that ends at `time_s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub time_s: f64,
    /// The mean number of busy cores.
    pub cores: f64,
    pub anonymous_bytes: u64,
    pub file_bytes: u64,
}

impl Moment {
    /// Joins neighbours, until there are at most so many. Each has their mean load and their highest memory.
    pub fn fewer(moments: &[Self], most: usize) -> Vec<Self> {
        let mut end_s = 0.0;
        let join = |run: &[Self]| {
            let (start_s, mut all) = (end_s, Self::default());
            for moment in run {
                all.cores += moment.cores * (moment.time_s - end_s).max(0.0);
                all.anonymous_bytes = all.anonymous_bytes.max(moment.anonymous_bytes);
                all.file_bytes = all.file_bytes.max(moment.file_bytes);
                end_s = moment.time_s.max(end_s);
            }
            let cores =
                if end_s > start_s { (1e3 * all.cores / (end_s - start_s)).round() / 1e3 } else { 0.0 };
            Self { time_s: end_s, cores, ..all }
        };
        moments.chunks(moments.len().div_ceil(most.max(1)).max(1)).map(join).collect()
    }
}

/// For each activity, the wait of its thread and stack.
pub fn waits_of<'a>(activities: &[Activity], waits: &'a [Wait]) -> Vec<Option<&'a Wait>> {
    let rows: FxHashMap<_, _> = waits.iter().map(|wait| ((wait.track, wait.stack), wait)).collect();
    activities.iter().map(|row| rows.get(&(row.track, row.stack?)).copied()).collect()
}

impl Profile {
    /// A profile without its tables.
    pub fn figures(&self) -> Self {
        Self {
            command: self.command.clone(),
            imported_from: self.imported_from.clone(),
            started_unix_s: self.started_unix_s,
            exit_code: self.exit_code,
            partial: self.partial,
            agent_loaded: self.agent_loaded,
            was_attached: self.was_attached,
            is_continuous: self.is_continuous,
            zone: self.zone.clone(),
            at: self.at.clone(),
            gaps: self.gaps.clone(),
            has_rare_calls: self.has_rare_calls,
            selected: self.selected.clone(),
            own: self.own.clone(),
            wall_s: self.wall_s,
            cpu_s: self.cpu_s,
            page_faults: self.page_faults,
            lost_samples: self.lost_samples,
            overhead: self.overhead,
            recorder_cpu_s: self.recorder_cpu_s,
            measured: self.measured,
            unattributed_io: self.unattributed_io,
            memory: self.memory,
            ..Self::default()
        }
    }

    /// The part of the run that the profile covers.
    pub fn span(&self) -> Window {
        self.selected
            .window
            .unwrap_or(Window { from_s: 0.0, to_s: self.wall_s.unwrap_or(0.0) + self.missing_s() })
    }

    /// The same by the clock.
    pub fn unix_s(&self) -> Option<Range<f64>> {
        self.started_unix_s.map(|start_s| start_s + self.span().from_s..start_s + self.span().to_s)
    }

    pub fn missing_s(&self) -> f64 {
        self.gaps.iter().fold(0.0, |sum_s, gap| sum_s + gap.length_s())
    }

    /// Whether the program, for all that is known, ran on after the profile's end.
    pub fn was_left_running(&self) -> bool {
        self.was_attached || self.is_continuous && self.exit_code.is_none()
    }

    /// Whether the recording ended other than by the program's own choice.
    pub fn was_cut_short(&self) -> bool {
        // A program that handles an interrupt exits as a shell would report it.
        let was_signalled = self.exit_code.is_some_and(|code| !(0..=128).contains(&code));
        self.was_left_running() || self.partial || was_signalled
    }

    pub fn has_calls(&self) -> bool {
        self.functions.iter().any(|function| function.calls.is_some())
            || self.sites.iter().any(|site| site.calls.is_some())
    }

    pub fn waits_of_activities(&self) -> Vec<Option<&Wait>> {
        waits_of(&self.activities, &self.waits)
    }

    /// A stack, then its caller's, and so on.
    pub fn callers(&self, stack: Option<StackId>) -> impl Iterator<Item = StackId> + '_ {
        std::iter::successors(stack, |&id| self.stacks[id as usize].0)
    }

    /// The sites of a stack, innermost first.
    pub fn frames(&self, stack: Option<StackId>) -> impl Iterator<Item = SiteId> + '_ {
        self.callers(stack).map(|id| self.stacks[id as usize].1)
    }

    pub fn function_id(&self, site: SiteId) -> FunctionId {
        self.sites[site as usize].function
    }

    pub fn function_of(&self, site: SiteId) -> &Function {
        &self.functions[self.function_id(site) as usize]
    }

    pub fn process_id(&self, thread: TrackId) -> ProcessId {
        self.tracks[thread as usize].process
    }

    /// Whether the program ended by itself without waiting for this thread.
    pub fn is_daemon(&self, thread: TrackId) -> bool {
        self.tracks[thread as usize].was_left_running && !self.is_first(thread) && !self.was_cut_short()
    }

    /// Whether its process started with this thread.
    pub fn is_first(&self, thread: TrackId) -> bool {
        self.tracks[thread as usize].tid == self.processes[self.process_id(thread) as usize].pid
    }
}
