//! Finds what the agent adds to a process beyond the start that it times itself: the loader's work, and the kernel's
//! tearing down of its memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use tare_wire::session::{Session, VARIABLE};

use super::{Inbox, file};

const PAIRS: usize = 5;

/// For each image, in a shell that runs by turns with the agent and without.
pub fn untimed_start_s() -> Option<f64> {
    let session = crate::new_session(0).ok()?;
    let (mut inbox, agent) = (Inbox::open(&session).ok()?, file::unpack(Session::default()).ok()?);
    let variable = OsStr::from_bytes(VARIABLE.to_bytes());
    let mut rests_s = Vec::new();
    for _ in 0..PAIRS {
        let added_s = shell_s(|shell| shell.env("LD_PRELOAD", &agent).env(variable, session.to_string()))?
            - shell_s(|shell| shell)?;
        let timed_ns = inbox.next()?.1.view().shared.header.start_ns.load(Relaxed);
        rests_s.push(added_s - crate::seconds(timed_ns.into()));
    }
    rests_s.sort_by(f64::total_cmp);
    Some(rests_s[PAIRS / 2].max(0.0))
}

fn shell_s(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Option<f64> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", ":"]).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Some(tare_sys::proc::reap(prepare(&mut shell).spawn().ok()?.id())?.cpu_s)
}
