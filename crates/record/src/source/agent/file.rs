//! Puts the embedded agent where the dynamic loader can find it.
//!
//! The file is named by its content and is never removed, since a daemon may start children long after tare
//! has gone. Only its owner can change it, but all can read it, since a child may change its user.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;
use tare_wire::session::{
    AGENT_PREFIX, COUNT_CALLS, COUNT_COPIES, COUNT_IO, COUNT_MEMORY, COUNT_REQUESTS, Session,
};

const SAMPLING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sampling.so"));
const COUNTING: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/counting.so"));
const REQUESTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/requests.so"));
const COPIES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/copies.so"));

/// The agent with the fewest hooks that will do.
pub fn unpack(session: Session) -> io::Result<PathBuf> {
    let agent = match session {
        _ if session.has(COUNT_COPIES) => COPIES,
        _ if session.has(COUNT_CALLS | COUNT_MEMORY | COUNT_IO) => COUNTING,
        _ if session.has(COUNT_REQUESTS) => REQUESTS,
        _ => SAMPLING,
    };
    let name = format!("{AGENT_PREFIX}{}.so", &blake3::hash(agent).to_hex()[..16]);
    let shared = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    let own =
        ["TMPDIR", "XDG_RUNTIME_DIR", "HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let mut first_error = None;
    let mut parents: Vec<_> = shared.into_iter().chain(own).collect();
    // Some containers have only a folder that is open to all, and no other user.
    parents.sort_by_key(|parent| !is_safe(parent));
    for parent in parents {
        match unpack_under(&parent, &name, agent) {
            Ok(path) => return Ok(path),
            Err(error) => {
                first_error.get_or_insert(io::Error::other(format!("{}: {error}", parent.display())))
            }
        };
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("no folder to try")))
}

/// Whether no other user can put a folder of their own in the place of one that is made here.
fn is_safe(parent: &Path) -> bool {
    // Inside a user namespace, root's folders have another owner.
    let Ok(top) = fs::metadata("/") else { return false };
    let trusted = [0, top.uid(), rustix::process::geteuid().as_raw()];
    let holds = |found: fs::Metadata| {
        let is_sticky = found.mode() & 0o1000 != 0;
        trusted.contains(&found.uid()) && (found.mode() & 0o022 == 0 || is_sticky)
    };
    parent.ancestors().all(|folder| fs::metadata(folder).is_ok_and(holds))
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
    _ = DirBuilder::new().mode(0o755).create(&folder);
    let opened =
        File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(&folder)?;
    let found = opened.metadata()?;
    if found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to tare's folder there"));
    }
    if found.mode() & 0o755 != 0o755 {
        opened.set_permissions(Permissions::from_mode(0o755))?;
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
    fn a_parent_that_all_can_write_to_is_safe_only_if_it_is_sticky() {
        let parent = tempfile::tempdir_in("/tmp").unwrap();
        for (mode, expected) in [(0o777, false), (0o1777, is_safe(Path::new("/tmp")))] {
            fs::set_permissions(&parent, Permissions::from_mode(mode)).unwrap();
            assert_eq!(is_safe(parent.path()), expected);
        }
    }

    #[test]
    fn a_link_in_the_place_of_the_folder_is_refused() {
        let (parent, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let folder = unpack_under(parent.path(), "a.so", b"agent").unwrap().with_file_name("");
        fs::remove_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(&elsewhere, folder.components().as_path()).unwrap();
        assert!(unpack_under(parent.path(), "a.so", b"agent").is_err());
        assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    }

    #[test]
    fn a_path_with_a_space_is_refused() {
        let parent = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
        assert!(unpack_under(parent.path(), "a.so", b"agent").is_err());
    }
}
