//! Whose files are whose, on a machine with several users.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::{Gid, Stat, Uid, fchown};
use rustix::process::geteuid;

#[derive(Clone, Copy)]
pub struct User {
    id: u32,
    group: u32,
}

impl User {
    pub fn owning(entry: &Stat) -> Self {
        Self { id: entry.st_uid, group: entry.st_gid }
    }

    /// The user who asked root to run this.
    pub fn behind_sudo() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse().ok().filter(|&number| number != u32::MAX);
        let id = number("SUDO_UID").filter(|_| geteuid().is_root())?;
        Some(Self { id, group: number("SUDO_GID").unwrap_or(id) })
    }

    /// Whether they could make a file there themselves.
    pub fn may_write_in(self, folder: &Stat) -> bool {
        let is_in_group = folder.st_gid == self.group && self.group != 0;
        folder.st_uid == self.id || folder.st_mode & if is_in_group { 0o022 } else { 0o002 } != 0
    }

    /// Only root can, and not on every file system.
    pub fn take(self, file: impl AsFd) {
        let _ = fchown(file, Some(Uid::from_raw(self.id)), Some(Gid::from_raw(self.group)));
    }
}

/// Refuses what another user has put in a folder such as `/tmp`, as the kernel's `protected_symlinks` does.
pub fn refuse_planted(folder: &Stat, entry: &Stat) -> io::Result<()> {
    let is_shared = folder.st_mode & 0o1002 == 0o1002;
    let is_known = [0, geteuid().as_raw(), folder.st_uid].contains(&entry.st_uid)
        || User::behind_sudo().is_some_and(|user| user.id == entry.st_uid);
    if is_shared && !is_known { Err(refusal("another user has put a file or a link there")) } else { Ok(()) }
}

/// Root follows a user's links only to where that user may write too.
pub fn refuse_misled(links: &[Stat], folder: &Stat) -> io::Result<()> {
    let misleads = |link: &Stat| link.st_uid != 0 && !User::owning(link).may_write_in(folder);
    if geteuid().is_root() && links.iter().any(misleads) {
        return Err(refusal("another user's link leads to a folder that is not theirs"));
    }
    Ok(())
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}
