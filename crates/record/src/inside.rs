//! Records the calling process, which tare did not start.
//!
//! The recorder runs in a helper process, as it does under `tare run`: threads of tare's inside the program
//! would be sampled, and would make its forks unsafe. The helper is no child of the program, so a program that
//! waits for all its children does not wait for it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_void};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags};
use serde::{Deserialize, Serialize};
use tare_core::model::saved;
use tare_wire::session::{self, Session};

use super::sink::Ending;
use super::{Error, Options, Recorder, environ};
use crate::source::agent::file as agent_file;

#[derive(Serialize, Deserialize)]
struct Ready {
    helper: i32,
    session: String,
}

#[derive(Serialize, Deserialize)]
struct Stop {
    wall_s: f64,
    sources: BTreeMap<String, String>,
}

/// The agent that was loaded by an earlier recording. It stays, since hooks and probes point into it.
static LOADED: OnceLock<(usize, OsString)> = OnceLock::new();

/// A function of the agent in this process, whether it was preloaded or loaded for a recording.
pub fn agent_function(name: &CStr) -> Option<std::ptr::NonNull<c_void>> {
    let scope = LOADED.get().map_or(libc::RTLD_DEFAULT, |&(handle, _)| handle as *mut c_void);
    // SAFETY: the handle is never closed, and the name ends in NUL.
    std::ptr::NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

fn variable() -> &'static OsStr {
    OsStr::from_bytes(session::VARIABLE.to_bytes())
}

/// Whether the recording that this process is in, if any, was begun by `tare.profile()`.
pub fn is_from_inside() -> bool {
    let inherited = std::env::var(variable()).ok().and_then(|text| Session::parse(&text));
    inherited.is_some_and(|inherited| inherited.has(session::FROM_INSIDE))
}

fn detach_agent() {
    if let Some(detach) = agent_function(c"tare_agent_detach") {
        // SAFETY: this is the function's signature.
        unsafe { std::mem::transmute::<*mut c_void, extern "C" fn()>(detach.as_ptr())() }
    }
}

fn load_agent() -> Result<&'static OsString, Error> {
    if let Some((_, path)) = LOADED.get() {
        return Ok(path);
    }
    let path = agent_file::unpack(Session::default()).map_err(Error::Agent)?.into_os_string();
    let name = CString::new(path.as_bytes()).map_err(io::Error::other)?;
    // SAFETY: the file is tare's own agent. It is global so that probes in native libraries find it.
    let handle =
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL | libc::RTLD_NODELETE) };
    if handle.is_null() {
        // SAFETY: `dlerror` returns a message after a failure.
        return Err(io::Error::other(
            unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned(),
        )
        .into());
    }
    Ok(&LOADED.get_or_init(|| (handle as usize, path)).1)
}

pub struct OwnRecording {
    channel: BufReader<UnixStream>,
    helper: Option<OwnedFd>,
    /// The variables that were set for children, with what they held before.
    replaced: Vec<(OsString, Option<OsString>)>,
    start: Instant,
    owner: Pid,
}

impl OwnRecording {
    /// `helper` is a command that calls [`serve`].
    ///
    /// # Safety
    /// This and the end of the recording change the environment, which no other thread may change meanwhile.
    pub unsafe fn start(mut helper: Command) -> Result<Self, Error> {
        let agent = load_agent()?;
        detach_agent();
        helper.env_remove(variable());
        let (ours, theirs) = UnixStream::pair()?;
        // A program that ignores SIGCHLD has no status to wait for, so the greeting alone tells of success.
        _ = helper.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait();
        drop(helper);
        let mut channel = BufReader::new(ours);
        let ready: Ready = receive::<Result<_, String>>(&mut channel)?.map_err(io::Error::other)?;
        let helper = Pid::from_raw(ready.helper)
            .and_then(|helper| process::pidfd_open(helper, PidfdFlags::empty()).ok());

        let session = CString::new(ready.session.as_str()).map_err(io::Error::other)?;
        let attach =
            agent_function(c"tare_agent_attach").ok_or_else(|| io::Error::other("the agent is damaged"))?;
        let mut replaced = Vec::new();
        // SAFETY: this is the function's signature. The caller vouches for the environment.
        unsafe {
            if !std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*const c_char) -> bool>(
                attach.as_ptr(),
            )(session.as_ptr())
            {
                return Err(io::Error::other(
                    "the agent could not share memory with tare; check `ulimit -f`, `-n` and `-v`",
                )
                .into());
            }
            let variables = super::environment(agent, &ready.session);
            replaced.extend(variables.iter().map(|(name, _)| (name.clone(), std::env::var_os(name))));
            environ::change(variables.into_iter().map(|(name, value)| (name, Some(value))));
        }
        Ok(Self { channel, helper, replaced, start: Instant::now(), owner: process::getpid() })
    }

    /// Whether this is the process that started the recording, and not a fork of it.
    pub fn is_owner(&self) -> bool {
        self.owner == process::getpid()
    }

    /// Takes the timers, the signal handler and the variables away. Returns the wall time.
    fn detach(&mut self) -> f64 {
        let wall_s = self.start.elapsed().as_secs_f64();
        if !self.replaced.is_empty() {
            detach_agent();
            // SAFETY: whoever called `start` vouched for the environment.
            unsafe { environ::change(self.replaced.drain(..)) };
        }
        wall_s
    }

    /// Returns the bytes of the saved profile. `sources` has the text of files that are not on disk.
    pub fn stop(mut self, sources: BTreeMap<String, String>) -> Result<Vec<u8>, Error> {
        let wall_s = self.detach();
        send(self.channel.get_ref(), &Stop { wall_s, sources })?;
        let mut bytes = vec![0; receive(&mut self.channel)?];
        self.channel.read_exact(&mut bytes)?;
        if let Some(helper) = &self.helper {
            _ = poll(&mut [PollFd::new(helper, PollFlags::IN)], Some(&Timespec { tv_sec: 5, tv_nsec: 0 }));
        }
        Ok(bytes)
    }
}

impl Drop for OwnRecording {
    fn drop(&mut self) {
        self.detach();
        if self.is_owner() {
            // Forked children hold copies of the socket, so closing it would not tell the helper.
            _ = self.channel.get_ref().shutdown(std::net::Shutdown::Both);
        }
    }
}

/// The helper's whole life. Its standard input is the socket to the program.
///
/// # Safety
/// The process must have no other thread, since this forks.
pub unsafe fn serve() -> ! {
    let program = process::getppid().and_then(|parent| process::pidfd_open(parent, PidfdFlags::empty()).ok());
    // SAFETY: the caller vouches that there is one thread. Nothing is left that needs cleaning up.
    unsafe {
        if libc::fork() == 0 {
            // Out of reach of Ctrl-C, which is meant for the program.
            _ = process::setsid();
            _ = std::panic::catch_unwind(|| record(program));
        }
        libc::_exit(0)
    }
}

fn record(program: Option<OwnedFd>) -> io::Result<()> {
    crate::allow_many_files();
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let recorder = Recorder::start(Options::default());
    let ready = |recorder: &Recorder| Ready {
        helper: process::getpid().as_raw_pid(),
        session: Session { flags: recorder.session.flags | session::FROM_INSIDE, ..recorder.session }
            .to_string(),
    };
    send(&channel, &recorder.as_ref().map(ready).map_err(Error::to_string))?;
    let recorder = recorder.map_err(io::Error::other)?;

    let mut events: Vec<_> = std::iter::once(channel.as_fd())
        .chain(program.as_ref().map(AsFd::as_fd))
        .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
        .collect();
    rustix::io::retry_on_intr(|| poll(&mut events, None))?;
    if events[0].revents().is_empty() {
        return Ok(());
    }
    let Stop { wall_s, sources } = receive(&mut BufReader::new(&channel))?;
    let bytes = saved::encode(
        &recorder.finish_with(|| Ending { wall_s: Some(wall_s), sources, ..Ending::default() }).0,
    );
    send(&channel, &bytes.len())?;
    (&channel).write_all(&bytes)
}

fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    channel.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

fn receive<T: for<'a> Deserialize<'a>>(channel: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    channel.read_line(&mut line)?;
    serde_json::from_str(&line).map_err(|_| io::Error::other("tare's helper process ended early"))
}
