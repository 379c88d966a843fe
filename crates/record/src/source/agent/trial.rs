//! Finds what the agent adds to a process beyond the start that it times itself: the loader's work, and the kernel's
//! tearing down of its memory. Those are the same kind of work, mappings and page faults, and so grow with it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use tare_wire::session::{Session, VARIABLE};

use super::{Inbox, file};

const PAIRS: usize = 5;

/// The whole over the timed part, in a shell that forks once, by turns with the agent and without.
pub fn start_factor() -> Option<f64> {
    let session = crate::new_session(0).ok()?;
    let (mut inbox, agent) = (Inbox::open(&session).ok()?, file::unpack(Session::default()).ok()?);
    let variable = OsStr::from_bytes(VARIABLE.to_bytes());
    let mut factors = Vec::new();
    for _ in 0..PAIRS {
        let added_s = shell_s(|shell| shell.env("LD_PRELOAD", &agent).env(variable, session.to_string()))?
            - shell_s(|shell| shell)?;
        let images = std::iter::from_fn(|| inbox.next());
        let timed_ns: u64 =
            images.map(|(_, it)| u64::from(it.view().shared.header.start_ns.load(Relaxed))).sum();
        factors.push(added_s / crate::seconds(Some(timed_ns).filter(|&timed_ns| timed_ns > 0)?));
    }
    factors.sort_by(f64::total_cmp);
    Some(factors[PAIRS / 2].max(1.0))
}

fn shell_s(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Option<f64> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "(:); :"]).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Some(tare_sys::proc::reap(prepare(&mut shell).spawn().ok()?.id())?.cpu_s)
}
