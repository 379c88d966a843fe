//! Writing a result so that no older file is ever damaged.

use std::fs::File;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Access, AtFlags, Mode, OFlags, accessat, fchmod, renameat, unlinkat};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tare_core::model::saved::{self, Document, Kind};
use tare_core::report::{Format, Style};
use tare_core::secrets::Mask;

use super::place::{Folders, Place};
use super::{DEFAULT_FOLDER, Error};

/// A place that was found to be writable, before the work whose result it will hold.
#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    /// Since the process may change its folder meanwhile.
    absolute: PathBuf,
    stream: bool,
    /// There was a file here before, which must outlive even a power cut.
    replaces: bool,
    /// The user gave the file its name.
    is_named: bool,
}

impl Destination {
    /// The meaning of `-o`: a file, a folder that gets a uniquely named file, or the default folder.
    pub fn resolve(output: Option<&Path>, kind: Kind) -> Result<Self, Error> {
        let (folder, missing) = match output {
            Some(path) if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                (path, Folders::Named)
            }
            Some(path) => return Self::file(path).and_then(|file| file.fit(kind)),
            None => (Path::new(DEFAULT_FOLDER), Folders::Default),
        };
        let path = folder.join(unique_name(kind));
        let place = Place::find(&path, missing).map_err(|error| Error::Write(folder.to_owned(), error))?;
        if output.is_none() {
            place.hide_from_git();
        }
        Ok(Self { is_named: false, ..Self::file(&path)? })
    }

    /// A file in a private folder inside the default one, for work that a later run can use.
    pub fn kept(folder: &str, name: &str) -> Result<Self, Error> {
        let folder = Path::new(DEFAULT_FOLDER).join(folder);
        let find = |path: &Path| {
            Place::find(path, Folders::Default).map_err(|error| Error::Write(folder.clone(), error))
        };
        find(&folder.with_file_name(".gitignore"))?.hide_from_git();
        find(&folder.join(name))?;
        Ok(Self { is_named: false, ..Self::file(&folder.join(name))? })
    }

    fn fit(self, kind: Kind) -> Result<Self, Error> {
        self.format().fit(kind).map_err(|error| Error::Format(self.path.clone(), error)).map(|()| self)
    }

    /// What the file's name implies, or else tare's own.
    pub fn format(&self) -> Format {
        Format::implied_by(&self.path.to_string_lossy()).unwrap_or(Format::Tare)
    }

    /// Exactly this file.
    pub fn file(path: &Path) -> Result<Self, Error> {
        Self::inspect(path).map_err(|error| Error::Write(path.to_owned(), error))
    }

    fn inspect(path: &Path) -> io::Result<Self> {
        let absolute = path::absolute(path)?;
        let place = Place::find(&absolute, Folders::Existing)?;
        let (stream, replaces) = (place.is_stream(), place.existing.is_some());
        if replaces {
            accessat(&place.folder, &place.name, Access::WRITE_OK, AtFlags::empty())?;
        }
        if !stream {
            Temporary::beside(&place, 0o600)?;
        }
        Ok(Self { path: path.to_owned(), absolute, stream, replaces, is_named: true })
    }

    /// The path to show to the user.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A device or a pipe. Writes add up there, so it must get no checkpoints.
    pub fn is_stream(&self) -> bool {
        self.stream
    }

    /// Saves a result in the [format](Self::format) of the file. Saving again replaces the earlier state.
    pub fn save(&self, document: &impl Document) -> Result<(), Error> {
        self.save_in_style(document, Style::default())
    }

    pub fn save_in_style(&self, document: &impl Document, style: Style) -> Result<(), Error> {
        if self.format() == Format::Tare {
            return self.write(&saved::encode(document));
        }
        let mut saved = document.clone().into_saved();
        saved.mask();
        self.write(
            &self.format().render(&saved, style).map_err(|error| Error::Format(self.path.clone(), error))?,
        )
    }

    /// Puts all of `bytes` in place at once, or leaves the file as it was.
    ///
    /// Only a report that was asked for by name follows the umask. All else is its owner's alone.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        let written = Place::find(&self.absolute, Folders::Existing).and_then(|place| {
            if self.stream {
                place.open(OFlags::APPEND)?.write_all(bytes)
            } else {
                self.replace(&place, bytes)
            }
        });
        written.map_err(|error| Error::Write(self.path.clone(), error))
    }

    /// The same for a private file with a name that no other has.
    pub(super) fn write_new(absolute: &Path, bytes: &[u8]) -> io::Result<()> {
        let (path, absolute) = (absolute.to_owned(), absolute.to_owned());
        let file = Self { path, absolute, stream: false, replaces: false, is_named: false };
        file.replace(&Place::find(&file.absolute, Folders::Existing)?, bytes)
    }

    fn replace(&self, place: &Place, bytes: &[u8]) -> io::Result<()> {
        // Writing past this limit would kill the process with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes.len() as u64 > limit) {
            return Err(Errno::FBIG.into());
        }
        let is_report = self.is_named && saved::kind(bytes).is_err();
        let older = place.existing.filter(|_| is_report).map(|older| older.st_mode & 0o777);
        let mut temporary = Temporary::beside(place, older.unwrap_or(if is_report { 0o666 } else { 0o600 }))?;
        temporary.file.write_all(bytes)?;
        if let Some(mode) = older {
            // Some file systems have no permissions to keep.
            let _ = fchmod(&temporary.file, Mode::from(mode));
        }
        if self.replaces {
            temporary.file.sync_data()?;
        }
        Ok(renameat(&place.folder, &temporary.name, &place.folder, &place.name)?)
    }
}

/// It is removed, unless it was renamed. The `tempfile` crate goes by paths, which another user might redirect.
struct Temporary<'a> {
    place: &'a Place,
    name: String,
    file: File,
}

impl<'a> Temporary<'a> {
    fn beside(place: &'a Place, mode: u32) -> io::Result<Self> {
        let name = format!(".tare-{:08x}{:08x}.tmp", random(), random());
        Ok(Self { file: place.create(name.as_ref(), mode)?, place, name })
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(&self.place.folder, &self.name, AtFlags::empty());
    }
}

/// Sorts by time. Hosts and containers that share a folder may also share process ids, hence the random part.
fn unique_name(kind: Kind) -> String {
    let label = match kind {
        Kind::Profile => "profile",
        Kind::Comparisons => "comparison",
        Kind::Suite => "suite",
        Kind::Scale => "scale",
        Kind::Heap => "heap",
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{label}-{}-{:08x}.tare", now.as_millis(), random())
}

pub(super) fn random() -> u32 {
    rand::TryRngCore::try_next_u32(&mut rand::rngs::OsRng).unwrap_or(0) ^ std::process::id()
}
