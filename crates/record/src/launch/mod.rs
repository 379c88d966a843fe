//! Runs a command under a recorder, so that it behaves as it would alone. For the `tare` command only: it
//! takes over the process's signals.

mod inherited;
mod sentinel;
mod signals;
mod stdin;
mod survivors;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::{Resource, Rlimit, setrlimit};
pub use signals::die_by;
pub use stdin::Replay;
use tare_core::model::{Io, Profile};
use tare_sys::proc::{self, Reaped};

use super::sink::Ending;
use super::{Options, Recorder, Work};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Record(#[from] super::Error),
    #[error(transparent)]
    Spawn(io::Error),
}

/// Where the program's standard streams lead.
pub enum Streams {
    /// To tare's own, but for the input if that is given.
    Inherited(Option<Stdio>),
    /// The output is dropped.
    Silenced(Stdio),
}

pub struct Launcher {
    relay: signals::Relay,
    inherited_file_limit: Rlimit,
}

impl Launcher {
    /// Must come before tare starts a thread.
    pub fn new() -> io::Result<Self> {
        Ok(Self { relay: signals::Relay::install()?, inherited_file_limit: crate::allow_many_files() })
    }

    /// Whether a program that ran was asked to end.
    pub fn was_interrupted(&self) -> bool {
        self.relay.told_to_end_by.is_some()
    }

    /// The signal by which the user or a supervisor has asked for an end, if any has.
    pub fn told_to_end_by(&mut self) -> Option<i32> {
        self.relay.take_pending();
        self.relay.told_to_end_by
    }

    pub fn run(
        &mut self,
        words: &[OsString],
        streams: Streams,
        options: Options,
    ) -> Result<(Profile, Work), Error> {
        let (program, arguments) = words.split_first().ok_or(Error::Spawn(io::ErrorKind::NotFound.into()))?;
        let recorder = Recorder::start(options)?;
        let mut command = Command::new(program);
        let environment = recorder.environment();
        command.args(arguments).envs(environment.clone());
        let inherited_streams = if matches!(streams, Streams::Inherited(_)) { 3 } else { 1 };
        match streams {
            Streams::Inherited(input) => command.stdin(input.unwrap_or_else(Stdio::inherit)),
            Streams::Silenced(input) => command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()),
        };
        let (mask, file_limit) = (self.relay.inherited_mask, self.inherited_file_limit);
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                inherited::restore(inherited_streams);
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
                Ok(setrlimit(Resource::Nofile, file_limit)?)
            })
        };
        let start = Instant::now();
        let pid = command.spawn().map_err(Error::Spawn)?.id();
        // With it goes tare's copy of the input pipe's reading end.
        drop(command);
        self.relay.wait_for(pid as libc::pid_t);
        let wall_s = Some(start.elapsed().as_secs_f64());
        let survivors = survivors::Survivors::find(pid, environment);
        let (mut profile, work) = recorder.finish_with(|| Ending { wall_s, ..reap(pid) });
        let outlived = survivors.and_then(|survivors| survivors.warning(&profile));
        profile.warnings.extend(outlived);
        let recorder_s = crate::seconds(inherited::take_cpu_ns());
        // The last file of a continuous recording has only its own part of the run.
        if profile.wall_s == wall_s {
            crate::cost::include(&mut profile, recorder_s);
        }
        Ok((profile, work))
    }
}

fn reap(pid: u32) -> Ending {
    let before = children_io();
    let Some(Reaped { exit_code, cpu_s, max_rss_bytes, page_faults }) = proc::reap(pid) else {
        return Ending::default();
    };
    let io = before.zip(children_io()).map(|((before, own_bytes), (after, _))| Io {
        reads: after.reads.saturating_sub(before.reads + 1),
        writes: after.writes.saturating_sub(before.writes),
        seeks: 0,
        read_bytes: after.read_bytes.saturating_sub(before.read_bytes + own_bytes),
        written_bytes: after.written_bytes.saturating_sub(before.written_bytes),
    });
    Ending {
        pid: Some(pid),
        exit_code: Some(exit_code),
        cpu_s: Some(cpu_s),
        max_rss_bytes: Some(max_rss_bytes),
        page_faults: Some(page_faults),
        io,
        ..Ending::default()
    }
}

/// tare's own totals, which gain a child's when it is reaped, and the bytes that reading them took.
///
/// The child's own file is closed to a plain user once it has ended.
fn children_io() -> Option<(Io, u64)> {
    let mut buffer = [0; 512];
    let length = io::Read::read(&mut std::fs::File::open("/proc/self/io").ok()?, &mut buffer).ok()?;
    let procfs::process::Io { syscr: reads, syscw: writes, rchar: read_bytes, wchar: written_bytes, .. } =
        procfs::FromBufRead::from_buf_read(&buffer[..length]).ok()?;
    let io = Io { reads, writes, seeks: 0, read_bytes, written_bytes };
    Some((io, length as u64))
}
