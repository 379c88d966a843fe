//! Profiles programs.
//!
//! A [`source`] finds processes and takes their samples: an agent inside each, or tare itself from outside. The modules of
//! [`observe`] add what holds still, such as waits, tasks and memory. One thread, the [`reader`], runs both on a tight
//! schedule and sends [`event`]s; another does the slow work: it [`resolve`]s their stacks, and the [`sink`] makes
//! the profile.

pub mod attach;
mod checkpoints;
mod clock;
mod command;
mod cost;
mod environ;
pub mod event;
pub mod inside;
mod join;
pub mod launch;
mod observe;
mod outbox;
mod pipeline;
mod reader;
mod resolve;
pub mod sink;
mod source;
mod work;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::{env, io};

pub use checkpoints::Checkpoint;
pub use join::join_counts;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tare_core::model::{Note, Profile};
use tare_wire::session::{self, Session};
pub use work::Work;

use pipeline::Pipeline;
use reader::Reader;
use sink::Ending;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot unpack tare's agent: {0}. Set TMPDIR to a folder that is writable, allows programs to run, and has no space or colon in its path"
    )]
    Agent(io::Error),
    #[error("cannot set up recording: {0}")]
    Setup(#[from] io::Error),
}

/// What to count, beside sampling. Counting slows the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counting {
    pub calls: bool,
    pub memory: bool,
    pub io: bool,
}

impl Counting {
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

#[derive(Default)]
pub struct Options {
    pub counting: Counting,
    /// Follow allocations, as counting memory does, but not copies. That slows the program far less.
    pub leaks: bool,
    /// Count and time requests, and count statements. It does not go with other counts.
    pub requests: bool,
    /// Measure only between the program's calls of `tare_agent_resume` and `tare_agent_pause`.
    pub gated: bool,
    /// Track every block, small Python objects included, so that the heap's peak is exact.
    pub every_allocation: bool,
    /// Sample at each poll too, where the kernel allows that: four times as often, for a few percent of a core.
    pub is_dense: bool,
    pub checkpoint: Option<Checkpoint>,
}

/// Records every process that is started with its [`environment`](Self::environment).
pub struct Recorder {
    session: Session,
    agent: PathBuf,
    pipeline: Pipeline,
}

impl Recorder {
    pub fn start(options: Options) -> Result<Self, Error> {
        let Options { counting, leaks, requests, gated, every_allocation, is_dense, checkpoint } = options;
        let flags = [
            (counting.calls, session::COUNT_CALLS),
            (counting.memory || leaks, session::COUNT_MEMORY),
            (counting.memory, session::COUNT_COPIES),
            (counting.io, session::COUNT_IO),
            (requests, session::COUNT_REQUESTS),
            (gated, session::GATED),
            (every_allocation, session::EVERY_ALLOCATION),
        ];
        let flags = flags.into_iter().filter(|&(wanted, _)| wanted).map(|(_, flag)| flag).sum::<u64>();
        let session = new_session(flags)?;
        let agent = source::agent::file::unpack(session).map_err(Error::Agent)?;
        let pipeline = Pipeline::start(session, clock::tick_ns(), checkpoint, |sender| {
            Reader::listen(session, is_dense, sender)
        })?;
        Ok(Self { session, agent, pipeline })
    }

    /// The variables to add to a command's environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        environment(self.agent.as_os_str(), &self.session.to_string())
    }

    pub fn finish(self) -> Profile {
        self.finish_with(Ending::default).0
    }

    /// `ending` is called once the recorder's threads are gone.
    fn finish_with(self, ending: impl FnOnce() -> Ending) -> (Profile, Work) {
        self.pipeline.finish(ending)
    }
}

fn new_session(flags: u64) -> io::Result<Session> {
    let filters = session::seccomp_filters(&std::fs::read("/proc/thread-self/status").unwrap_or_default());
    let flags = flags | filters.map_or(0, |filters| filters + 1) << session::FILTERS_SHIFT;
    Ok(Session { socket: random_word()?, token: random_word()?, flags })
}

fn failure() -> Note {
    Note::new(
        "recording_failed",
        "A fault in tare ended the recording, and the program ran on unaffected. Please report it.",
    )
}

/// Puts the agent in front of the libraries that are preloaded already, leaving out any other tare's.
fn environment(agent: &OsStr, session: &str) -> Vec<(OsString, OsString)> {
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = inherited.as_bytes().split(|byte| b": ".contains(byte)).filter(|library| {
        let name = library.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        !name.is_empty() && !name.starts_with(session::AGENT_PREFIX.as_bytes())
    });
    let preload = std::iter::once(agent.as_bytes()).chain(others).collect::<Vec<_>>().join(&b':');
    let variable = OsStr::from_bytes(session::VARIABLE.to_bytes());
    vec![("LD_PRELOAD".into(), OsString::from_vec(preload)), (variable.into(), session.into())]
}

/// From the kernel, since a generator's state is the same on both sides of a fork.
fn random_word() -> io::Result<u64> {
    rand::TryRngCore::try_next_u64(&mut rand::rngs::OsRng).map_err(io::Error::other)
}

/// The reader keeps two files open for each thread. Returns the limit as it was.
fn allow_many_files() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
