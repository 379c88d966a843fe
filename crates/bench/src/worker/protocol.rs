//! What a worker can be asked, and its replies. This is the one place that declares them.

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

macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty),* $(,)? } -> $reply:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Serialize)]
        #[serde(tag = "request")]
        pub(crate) struct $name { $($(#[$about])* pub $field: $type),* }

        impl Request for $name {
            type Reply = $reply;
        }
    )*};
}

// A `Session` answers these, with the method of the same name and arguments.
requests! {
    /// Names the callable that the next requests are about.
    Load {
        target: String,
        arguments: Option<String>,
        /// A parameter's name, its value, and whether it has another use.
        keywords: Vec<(String, String, bool)>,
    } -> Loaded;
    /// Makes the arguments, and notes the state of the data.
    BeforeDryRun {} -> ();
    /// Makes the call that the guards watch.
    DryRun {} -> Evaluation;
    /// Asks what the guards saw.
    AfterDryRun {} -> Findings;
    /// Makes a call, and writes its result to a file.
    Output { path: String, ignore_order: bool } -> Written;
    /// Times one batch.
    Time { calls: u64, evaluation: Evaluation } -> Times;
    /// Makes one call between two readings of the kernel's figures.
    Count { evaluation: Evaluation } -> Readings;
    /// Makes calls that tare's agent sees, and nothing else.
    Record { calls: u64, evaluation: Evaluation } -> ();
}

// `suites/serving.py` answers these.
requests! {
    /// Asks which files hold pytest benchmarks, in place of `Load`. The worker then ends.
    Find {
        root: String,
        /// As the user gave them, if any.
        paths: Vec<String>,
        /// All Python files of the revision.
        sources: Vec<String>,
        /// False where pytest has failed to collect the project, so that only the sources can tell.
        imports: bool,
    } -> Found;
    /// Makes a worker serve a suite, in place of `Load`. With `changes`, it watches for them.
    Discover {
        framework: Framework,
        root: String,
        paths: Vec<String>,
        /// pytest's options, or the folders of asv's configuration and of its benchmarks.
        options: Vec<String>,
        /// A folder that all workers of this suite and side share.
        scratch: String,
        changes: Option<Watched>,
        checks: bool,
    } -> Discovered;
    /// Runs a benchmark as a plain test.
    Try { name: String } -> Tried;
    /// Asks which of the benchmarks that were tried met a change.
    AfterTries {} -> Reached;
    /// Asks whether a benchmark's later calls still do the work of its first.
    Probe { name: String } -> Probed;
    /// Sets a benchmark up. Until `Close`, the requests are about its call.
    Open { name: String, renewal: Option<Renewal> } -> ();
    /// Tears the open benchmark down.
    Close {} -> ();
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

#[derive(Deserialize)]
pub(crate) struct Loaded {
    pub python: String,
}

#[derive(Deserialize)]
pub(crate) struct Findings {
    pub code: Option<String>,
    pub changed_shared: Vec<String>,
    pub changed_fresh: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Written {
    pub opaque: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Times {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub system_s: f64,
    pub disk_bytes: u64,
    pub arguments_s: f64,
}

/// The text of two files in the worker's `/proc/self`, before and after the call.
#[derive(Deserialize)]
pub(crate) struct Readings {
    pub status: [String; 2],
    pub io: [String; 2],
    pub is_peak_reset: bool,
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

#[derive(Default, Deserialize)]
pub(crate) struct Found {
    pub files: Vec<String>,
    /// The files and folders that pytest could not collect.
    pub failed: Vec<PathBuf>,
    pub left_out: BTreeMap<String, String>,
    pub options: Vec<String>,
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

#[derive(Deserialize)]
pub(crate) struct Tried {
    pub skipped: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Reached {
    pub reasons: BTreeMap<String, String>,
    /// A changed file that was imported from elsewhere than this side's folder.
    pub foreign: Option<String>,
    pub footprint: Option<serde_json::Value>,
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
