//! What a worker can be asked, and its replies. The other half is `python/tare/_worker/protocol.py`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};

/// It travels as a line of JSON, with its type's name in the field `request`.
pub(crate) trait Request: Serialize {
    type Reply: DeserializeOwned;

    fn encode(&self) -> String {
        serde_json::to_string(self).expect("a request holds only text and numbers")
    }

    fn decode(reply: Value) -> Result<Self::Reply> {
        serde_json::from_value::<std::result::Result<Self::Reply, String>>(reply)
            .map_err(|error| Error::failed(format!("disturbed its worker: {error}"), ""))?
            .map_err(|traceback| Error::failed("raised an exception:", traceback))
    }
}

/// What makes a call's result do its work inside the clock.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evaluation {
    #[default]
    Plain,
    Await,
    Drain,
    Force,
}

/// Names the callable that the next requests are about.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Load {
    pub target: String,
    pub arguments: Option<String>,
    /// A parameter's name, its value, and whether it has another use.
    pub keywords: Vec<(String, String, bool)>,
}

#[derive(Deserialize)]
pub(crate) struct Loaded {
    pub python: String,
}

impl Request for Load {
    type Reply = Loaded;
}

/// Makes the arguments, and notes the state of the data.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct BeforeDryRun {}

impl Request for BeforeDryRun {
    type Reply = ();
}

/// Makes the call that the guards watch.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct DryRun {}

impl Request for DryRun {
    type Reply = Evaluation;
}

/// Asks what the guards saw.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct AfterDryRun {}

#[derive(Deserialize)]
pub(crate) struct Findings {
    pub code: Option<String>,
    pub changed_shared: Vec<String>,
    pub changed_fresh: Vec<String>,
}

impl Request for AfterDryRun {
    type Reply = Findings;
}

/// Makes a call, and writes its result to a file.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Output {
    pub path: String,
    pub ignore_order: bool,
}

#[derive(Deserialize)]
pub(crate) struct Written {
    pub opaque: Option<String>,
}

impl Request for Output {
    type Reply = Written;
}

/// Times one batch.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Time {
    pub calls: u64,
    pub evaluation: Evaluation,
}

#[derive(Deserialize)]
pub(crate) struct Times {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub system_s: f64,
    pub disk_bytes: u64,
    pub arguments_s: f64,
}

impl Request for Time {
    type Reply = Times;
}

/// Makes one call between two readings of the kernel's figures.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Count {
    pub evaluation: Evaluation,
}

/// The text of two files in the worker's `/proc/self`, before and after the call.
#[derive(Deserialize)]
pub(crate) struct Readings {
    pub status: [String; 2],
    pub io: [String; 2],
    pub is_peak_reset: bool,
}

impl Request for Count {
    type Reply = Readings;
}

/// Makes calls that tare's agent sees, and nothing else.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Record {
    pub calls: u64,
    pub evaluation: Evaluation,
}

impl Request for Record {
    type Reply = ();
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Framework {
    Pytest,
    Asv,
}

/// The folders of this side, of the other and of the user's checkout, and the paths that differ in them.
#[derive(Clone, Serialize)]
pub(crate) struct Watched {
    pub root: String,
    pub other_root: String,
    pub checkout: String,
    pub files: Vec<String>,
    /// Those of them that are tests, documentation and the like.
    pub inert: Vec<String>,
    pub wants_footprint: bool,
}

/// Asks which files hold pytest benchmarks, in place of `Load`. The worker then ends.
#[derive(Clone, Serialize)]
#[serde(tag = "request")]
pub(crate) struct Find {
    pub root: String,
    /// As the user gave them, if any.
    pub paths: Vec<String>,
    /// All Python files of the revision.
    pub sources: Vec<String>,
    /// False where pytest has failed to collect the project, so that only the sources can tell.
    pub imports: bool,
}

#[derive(Default, Deserialize)]
pub(crate) struct Found {
    pub files: Vec<String>,
    /// The files and folders that pytest could not collect.
    pub failed: Vec<PathBuf>,
    pub left_out: BTreeMap<String, String>,
    pub options: Vec<String>,
}

impl Request for Find {
    type Reply = Found;
}

/// Makes a worker serve a suite, in place of `Load`. With `changes`, it watches for them.
#[derive(Clone, Serialize)]
#[serde(tag = "request")]
pub(crate) struct Discover {
    pub framework: Framework,
    pub root: String,
    pub paths: Vec<String>,
    /// pytest's options, or the folders of asv's configuration and of its benchmarks.
    pub options: Vec<String>,
    /// A folder that all workers of this suite and side share.
    pub scratch: String,
    pub changes: Option<Watched>,
    pub checks: bool,
}

#[derive(Deserialize)]
pub(crate) struct Discovered {
    pub python: String,
    pub names: Vec<String>,
    /// The files that could not be loaded, and why.
    pub broken: BTreeMap<String, String>,
    /// The file or folder of each benchmark, and of all that is broken.
    pub homes: BTreeMap<String, PathBuf>,
    /// What looks like a benchmark and is not run, with the reason and any remedy.
    pub left_out: BTreeMap<String, String>,
    /// What a worker for fewer files needs, to give the benchmarks the same names and settings.
    pub options: Vec<String>,
    /// False where it is plain, without trying them, that no benchmark meets a change.
    pub may_be_reached: bool,
}

impl Request for Discover {
    type Reply = Discovered;
}

/// Runs a benchmark as a plain test.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Try {
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct Tried {
    pub skipped: Option<String>,
}

impl Request for Try {
    type Reply = Tried;
}

/// Asks which of the benchmarks that were tried met a change.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct AfterTries {}

#[derive(Deserialize)]
pub(crate) struct Reached {
    pub reasons: BTreeMap<String, String>,
    /// A changed file that was imported from elsewhere than this side's folder.
    pub foreign: Option<String>,
    pub footprint: Option<serde_json::Value>,
}

impl Request for AfterTries {
    type Reply = Reached;
}

/// Asks whether a benchmark's later calls still do the work of its first.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Probe {
    pub name: String,
}

/// Why they do not.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    Input,
    /// Only the test's own fixtures renew the input.
    Setup,
    /// Only those do that it shares with other tests.
    SharedSetup,
    Cache,
    /// The cause cannot be put back.
    Idle,
}

#[derive(Default, Deserialize)]
pub(crate) struct Probed {
    pub finding: Option<Finding>,
    /// How many times as long a first call takes.
    pub factor: Option<f64>,
    /// A digest of the code of a later call, if that does nothing but look up what the first one cached.
    pub later_code: Option<String>,
    /// The CPU time that only the process's first call took, if that is most of it and is not importing.
    pub once_s: Option<f64>,
}

impl Request for Probe {
    type Reply = Probed;
}

/// What is renewed before each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Renewal {
    Data,
    /// The data, and the project's caches too.
    Caches,
    /// The whole test runs again.
    Setup,
    /// So do the fixtures that it shares.
    SharedSetup,
}

/// Sets a benchmark up. Until `Close`, the requests are about its call.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Open {
    pub name: String,
    pub renewal: Option<Renewal>,
}

impl Request for Open {
    type Reply = ();
}

/// Tears the open benchmark down.
#[derive(Serialize)]
#[serde(tag = "request")]
pub(crate) struct Close {}

impl Request for Close {
    type Reply = ();
}
