//! Writing a result so that no older file is ever damaged.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tare_core::model::saved::{self, Document, Kind};
use tempfile::NamedTempFile;

use super::{DEFAULT_FOLDER, Error};

/// The kernel's limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;

/// A place that was found to be writable, before the work whose result it will hold.
#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    /// Absolute and with links followed, since the process may change its folder meanwhile.
    target: PathBuf,
    stream: bool,
    /// There was a file here before, which must outlive even a power cut.
    replaces: bool,
}

impl Destination {
    /// The meaning of `-o`: a file, a folder that gets a uniquely named file, or the default folder.
    pub fn resolve(output: Option<&Path>, kind: Kind) -> Result<Self, Error> {
        let folder = match output {
            Some(path) if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => path,
            Some(path) => return Self::file(path),
            None => Path::new(DEFAULT_FOLDER),
        };
        fs::create_dir_all(folder).map_err(|error| Error::Write(folder.to_owned(), error))?;
        let destination = Self::file(&folder.join(unique_name(kind)))?;
        let ignore = folder.join(".gitignore");
        if output.is_none() && !ignore.exists() {
            Self::file(&ignore)?.write(b"*\n")?;
        }
        Ok(destination)
    }

    /// Exactly this file.
    pub fn file(path: &Path) -> Result<Self, Error> {
        Self::inspect(path).map_err(|error| Error::Write(path.to_owned(), error))
    }

    fn inspect(path: &Path) -> io::Result<Self> {
        let target = follow_links(path)?;
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(Errno::ISDIR.into());
        }
        if existing.is_some() {
            access(&target, Access::WRITE_OK)?;
        }
        let stream = existing.as_ref().is_some_and(|metadata| !metadata.is_file() || is_descriptor(&target));
        let destination = Self { path: path.to_owned(), target, stream, replaces: existing.is_some() };
        if !stream {
            destination.temporary()?;
        }
        Ok(destination)
    }

    /// The path to show to the user.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A device or a pipe. Writes add up there, so it must get no checkpoints.
    pub fn is_stream(&self) -> bool {
        self.stream
    }

    /// Saves a profile or comparisons. Saving again replaces the earlier state.
    pub fn save(&self, document: &impl Document) -> Result<(), Error> {
        self.write(&saved::encode(document))
    }

    /// Puts all of `bytes` in place at once, or leaves the file as it was.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        let written = if self.stream {
            OpenOptions::new().append(true).open(&self.target).and_then(|mut file| file.write_all(bytes))
        } else {
            self.replace(bytes)
        };
        written.map_err(|error| Error::Write(self.path.clone(), error))
    }

    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        // Writing past this limit would kill the process with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes.len() as u64 > limit) {
            return Err(Errno::FBIG.into());
        }
        let mut temporary = self.temporary()?;
        temporary.as_file_mut().write_all(bytes)?;
        if self.replaces {
            if let Ok(older) = fs::metadata(&self.target) {
                // Some file systems have no permissions to keep.
                let _ = temporary.as_file().set_permissions(older.permissions());
            }
            temporary.as_file().sync_data()?;
        }
        temporary.persist(&self.target).map(drop).map_err(|failure| failure.error)
    }

    fn temporary(&self) -> io::Result<NamedTempFile<File>> {
        let folder = self.target.parent().ok_or(Errno::ISDIR)?;
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o666).open(path);
        tempfile::Builder::new().prefix(".tare-").suffix(".tmp").make_in(folder, create)
    }
}

fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) if !is_descriptor(&path) => path = path.with_file_name("").join(next),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NAMETOOLONG) => return Err(error),
            _ => return Ok(path),
        }
    }
    Err(Errno::LOOP.into())
}

/// Whether a path names an open descriptor, as `/dev/stdout` does once its link is followed.
fn is_descriptor(path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.is_some_and(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))
}

/// Sorts by time. Hosts and containers that share a folder may also share process ids, hence the random part.
fn unique_name(kind: Kind) -> String {
    let label = match kind {
        Kind::Profile => "profile",
        Kind::Comparisons => "comparison",
        Kind::Suite => "suite",
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let random = rand::TryRngCore::try_next_u32(&mut rand::rngs::OsRng).unwrap_or(0) ^ std::process::id();
    format!("{label}-{}-{random:08x}.tare", now.as_millis())
}
