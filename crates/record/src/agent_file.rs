//! Puts the embedded agent where the dynamic loader can find it.
//!
//! The file is named by its content and is never removed, since a daemon may start children long after tare
//! has gone. Only its owner can change it, but all can read it, since a child may change its user.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use tare_wire::session::{AGENT_PREFIX, COUNT_CALLS, COUNT_COPIES, COUNT_IO, COUNT_MEMORY, Session};

const SAMPLING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sampling.so"));
const COUNTING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/counting.so"));
const COPIES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/copies.so"));

/// The agent with the fewest hooks that will do.
pub fn unpack(session: Session) -> io::Result<PathBuf> {
    let agent = match session {
        _ if session.has(COUNT_COPIES) => COPIES,
        _ if session.has(COUNT_CALLS | COUNT_MEMORY | COUNT_IO) => COUNTING,
        _ => SAMPLING,
    };
    let name = format!("{AGENT_PREFIX}{}.so", &blake3::hash(agent).to_hex()[..16]);
    let shared = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    let own =
        ["TMPDIR", "XDG_RUNTIME_DIR", "HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let mut first_error = None;
    for parent in shared.into_iter().chain(own) {
        match unpack_under(&parent, &name, agent) {
            Ok(path) => return Ok(path),
            Err(error) => {
                first_error.get_or_insert(io::Error::other(format!("{}: {error}", parent.display())))
            }
        };
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("no folder to try")))
}

fn unpack_under(parent: &Path, name: &str, agent: &[u8]) -> io::Result<PathBuf> {
    if !parent.is_absolute() || parent.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold this path"));
    }
    if rustix::fs::statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("mounted noexec"));
    }
    let user = rustix::process::geteuid().as_raw();
    let folder = parent.join(format!(".tare-agents-{user}"));
    if DirBuilder::new().mode(0o755).create(&folder).is_ok() {
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    }
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to tare's folder there"));
    }
    let path = folder.join(name);
    if !fs::read(&path).is_ok_and(|present| present == agent) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(agent)?;
        file.as_file().set_permissions(Permissions::from_mode(0o555))?;
        file.persist(&path)?;
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_replaced() {
        let parent = tempfile::tempdir().unwrap();
        let path = unpack_under(parent.path(), "a.so", b"cut").unwrap();
        assert_eq!(unpack_under(parent.path(), "a.so", b"whole").unwrap(), path);
        assert_eq!(fs::read(path).unwrap(), b"whole");
    }

    #[test]
    fn a_folder_that_others_can_write_to_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let path = unpack_under(parent.path(), "a.so", b"agent").unwrap();
        fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
        assert!(unpack_under(parent.path(), "a.so", b"agent").is_err());
    }

    #[test]
    fn a_path_with_a_space_is_refused() {
        let parent = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
        assert!(unpack_under(parent.path(), "a.so", b"agent").is_err());
    }
}
