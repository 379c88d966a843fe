//! A recorded profile. Rows refer to each other by their index in the profile's tables.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Note;

pub type ProcessId = u32;
pub type ThreadId = u32;
pub type FunctionId = u32;
pub type SiteId = u32;
pub type StackId = u32;
pub type RegionId = u32;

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
    pub wall_s: Option<f64>,
    /// The kernel's figure for all processes, which includes any that could not be sampled.
    pub cpu_s: Option<f64>,
    pub lost_samples: Option<u64>,
    /// The estimated share of CPU time that profiling added.
    pub overhead: Option<f64>,
    pub measured: Measured,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub functions: Vec<Function>,
    pub sites: Vec<Site>,
    pub stacks: Vec<Stack>,
    pub samples: Vec<Sample>,
    pub usage: Vec<StackUsage>,
    pub files: Vec<FileUsage>,
    /// What the kernel counted beyond the hooks. It does not count seeks.
    pub unattributed_io: Option<Io>,
    pub memory: Memory,
    pub regions: Vec<Region>,
    pub timeline: Vec<Moment>,
    /// The source lines of sites: file, then line number, then text.
    pub sources: BTreeMap<String, BTreeMap<u32, String>>,
    /// Globs for the functions and regions that reports bill to their callers.
    pub no_profiling: Vec<String>,
    pub warnings: Vec<Note>,
}

/// Which columns hold measurements. The others are zero in the tables and missing in reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    /// [`Weight::cpu_ns`]. Folded stacks, for one, hold counts without times.
    pub cpu: bool,
    /// [`Weight::samples`], from which sampling margins follow.
    pub samples: bool,
    /// [`Weight::wait_ns`] and [`Weight::gil_wait_ns`].
    pub waiting: bool,
    /// The allocation and copy columns of [`Usage`].
    pub memory: bool,
    /// [`Usage::io`] and [`Profile::files`].
    pub io: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: Option<String>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub command: Vec<String>,
    pub cpu_s: Option<f64>,
}

/// A thread, or, without a `tid`, many short-lived ones taken together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: Option<u32>,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    #[default]
    Native,
}

/// Whose code a function is, which decides whether the report gives it a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The program and the packages that it uses.
    #[default]
    User,
    /// Standard libraries, NumPy, the interpreter and system libraries: shown under the line that called them.
    Runtime,
    /// A marker such as [`TRUNCATED`], and not code.
    Marker,
}

/// The name of the marker that stands for frames which were left out of a deep stack.
pub const TRUNCATED: &str = "[truncated]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// Qualified, without the module, and as its user knows it: `RandomState.choice`.
    pub name: String,
    /// The source file. For native code without debug information, the binary.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub language: Language,
    pub origin: Origin,
    /// Exact, over all processes.
    pub calls: Option<u64>,
}

/// An expression in a Python function, or a line in a native one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub function: FunctionId,
    pub line: Option<u32>,
    pub span: Option<Span>,
    /// The source text, on one line.
    pub expression: Option<String>,
    /// Exact, over all processes.
    pub calls: Option<u64>,
}

/// Where an expression lies, given the line that it starts on. Columns are UTF-8 byte offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

/// A node of the call tree: its caller's stack, which comes earlier in the table, and one more site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack(pub Option<StackId>, pub SiteId);

/// All the time that one thread spent in exactly this stack and region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub thread: ThreadId,
    /// Missing where the thread's stack could not be read.
    pub stack: Option<StackId>,
    pub region: Option<RegionId>,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Weight {
    /// The number of CPU samples.
    pub samples: u64,
    pub cpu_ns: u64,
    pub wait_ns: u64,
    /// The part of `wait_ns` that was spent waiting for the GIL.
    pub gil_wait_ns: u64,
}

/// What the counting run saw one process do in exactly this stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackUsage {
    /// Missing where a process of the counting run has no twin in the timed run.
    pub process: Option<ProcessId>,
    pub stack: Option<StackId>,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub allocated_bytes: u64,
    /// This stack's part of the peak of anonymous resident memory.
    pub peak_resident_bytes: u64,
    /// A lower bound: only `memcpy` and `memmove` are seen.
    pub copied_bytes: u64,
    pub io: Io,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Io {
    pub reads: u64,
    pub writes: u64,
    pub seeks: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileUsage {
    pub path: String,
    pub io: Io,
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
}

/// A marked stage under one parent, which comes earlier in the table. Times are wall times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    pub name: String,
    pub parent: Option<RegionId>,
    pub calls: u64,
    pub self_s: f64,
    pub total_s: f64,
    /// Seconds that threads were active in this region or below, summed over the threads.
    pub active_s: f64,
    /// How often the region, or one below it, was seen open.
    pub samples: u64,
    /// What one enter and exit costs, measured on the machine that ran it.
    pub probe_s: Option<f64>,
    /// Allocations in this region and below.
    pub allocations: Option<u64>,
    /// The most that blocks allocated in this region and below held at once.
    pub peak_heap_bytes: Option<u64>,
    /// The deepest that a thread's stack was seen while in this region.
    pub stack_bytes: Option<u64>,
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

impl Profile {
    /// The sites of a stack, innermost first.
    pub fn frames(&self, stack: Option<StackId>) -> impl Iterator<Item = SiteId> + '_ {
        std::iter::successors(stack, |&id| self.stacks[id as usize].0).map(|id| self.stacks[id as usize].1)
    }

    pub fn function_of(&self, site: SiteId) -> &Function {
        &self.functions[self.sites[site as usize].function as usize]
    }
}

// Sums saturate, since a damaged file may hold any number.
impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.wait_ns = self.wait_ns.saturating_add(other.wait_ns);
        self.gil_wait_ns = self.gil_wait_ns.saturating_add(other.gil_wait_ns);
    }
}

impl AddAssign for Io {
    fn add_assign(&mut self, other: Self) {
        self.reads = self.reads.saturating_add(other.reads);
        self.writes = self.writes.saturating_add(other.writes);
        self.seeks = self.seeks.saturating_add(other.seeks);
        self.read_bytes = self.read_bytes.saturating_add(other.read_bytes);
        self.written_bytes = self.written_bytes.saturating_add(other.written_bytes);
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
        self.peak_resident_bytes = self.peak_resident_bytes.saturating_add(other.peak_resident_bytes);
        self.copied_bytes = self.copied_bytes.saturating_add(other.copied_bytes);
        self.io += other.io;
    }
}
