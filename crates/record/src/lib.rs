//! Profiles programs.
//!
//! The agent in each process hands over its shared memory. One thread, the [`reader`], drains it and watches
//! the processes on a tight schedule; another, in [`assemble`], does the slow work of unwinding and naming.

mod agent_file;
pub mod assemble;
mod checkpoints;
mod code;
mod cost;
mod environ;
pub mod event;
pub mod inside;
mod join;
pub mod launch;
mod native;
mod reader;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;
use std::{env, io};

pub use checkpoints::Checkpoint;
pub use join::join_counts;
use tare_core::model::{Note, Profile};
use tare_wire::session::{self, Session};

use assemble::{Assembler, Ending};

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
    /// Measure only between the program's calls of `tare_agent_resume` and `tare_agent_pause`.
    pub gated: bool,
    /// Track every block, small Python objects included, so that the heap's peak is exact.
    pub every_allocation: bool,
    pub checkpoint: Option<Checkpoint>,
}

/// Records every process that is started with its [`environment`](Self::environment).
pub struct Recorder {
    session: Session,
    agent: PathBuf,
    stop: Arc<AtomicBool>,
    threads: Option<(JoinHandle<()>, JoinHandle<Assembler>)>,
}

/// Batches of events that may wait for the assembler. Beyond that the rings fill, and samples count as lost.
const BACKLOG: usize = 64;

impl Recorder {
    pub fn start(options: Options) -> Result<Self, Error> {
        let Options { counting, leaks, gated, every_allocation, checkpoint } = options;
        let flags = [
            (counting.calls, session::COUNT_CALLS),
            (counting.memory || leaks, session::COUNT_MEMORY),
            (counting.memory, session::COUNT_COPIES),
            (counting.io, session::COUNT_IO),
            (gated, session::GATED),
            (every_allocation, session::EVERY_ALLOCATION),
        ];
        let flags = flags.into_iter().filter(|&(wanted, _)| wanted).map(|(_, flag)| flag).sum();
        let session = Session { socket: random_word()?, token: random_word()?, flags };
        let agent = agent_file::unpack(session).map_err(Error::Agent)?;

        let stop = Arc::new(AtomicBool::new(false));
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        let reader = reader::Reader::listen(session, sender)?;
        let started_unix_s = UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs_f64());
        let assembler = thread::Builder::new().name("tare-assemble".into()).spawn(move || {
            checkpoints::assemble(Assembler::new(session, tick_ns(), started_unix_s), &events, checkpoint)
        })?;
        let reader = thread::Builder::new().name("tare-read".into()).spawn({
            let stop = Arc::clone(&stop);
            move || reader.run(&stop)
        })?;
        Ok(Self { session, agent, stop, threads: Some((reader, assembler)) })
    }

    /// The variables to add to a command's environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables = environment(self.agent.as_os_str(), &self.session.to_string());
        if self.session.has(session::EVERY_ALLOCATION) {
            variables.push(("PYTHONMALLOC".into(), "malloc".into()));
        }
        variables
    }

    pub fn finish(self) -> Profile {
        self.finish_with(Ending::default)
    }

    /// `ending` is called once the recorder's threads are gone.
    fn finish_with(mut self, ending: impl FnOnce() -> Ending) -> Profile {
        let assembler = self.stop_threads();
        let ending = ending();
        let exit_code = ending.exit_code;
        let failed = || Profile { partial: true, exit_code, warnings: vec![failure()], ..Profile::default() };
        assembler.map_or_else(failed, |assembler| assembler.finish(ending))
    }

    fn stop_threads(&mut self) -> Option<Assembler> {
        let (reader, assembler) = self.threads.take()?;
        self.stop.store(true, Relaxed);
        reader.thread().unpark();
        let has_read_all = reader.join().is_ok();
        let mut assembler = assembler.join().ok()?;
        assembler.is_cut_short = !has_read_all;
        Some(assembler)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.stop_threads();
    }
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

fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The period of the kernel's tick, on which CPU timers fire.
fn tick_ns() -> u64 {
    rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
