//! Finds the folder that a file goes in, one name at a time, so that no link is followed unseen or swapped afterwards.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use rustix::fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, PROC_SUPER_MAGIC, Stat, fstat, openat};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::users::{User, refuse_misled, refuse_planted};

/// The kernel's limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Which folders a path may have. All but the first kind are made where they are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folders {
    Existing,
    /// They follow the umask.
    Named,
    /// `.tare`, which is for the owner of the folder around it alone.
    Default,
}

pub struct Place {
    pub folder: OwnedFd,
    pub name: OsString,
    /// It is a link only where it names an open descriptor, as `/dev/stdout` does in the end.
    pub existing: Option<Stat>,
}

/// As [`File::create`], with the care for other users that results get.
pub fn create(path: &Path) -> io::Result<File> {
    let place = Place::find(path, Folders::Existing)?;
    if place.existing.is_some() { place.open(OFlags::TRUNC) } else { place.create(&place.name, 0o666) }
}

impl Place {
    pub fn find(path: &Path, folders: Folders) -> io::Result<Self> {
        let mut left: Vec<OsString> = path::absolute(path)?.iter().rev().map(OsStr::to_owned).collect();
        let (mut folder, mut links) = (openat(CWD, "/", FOLDER, Mode::empty())?, Vec::new());
        while let Some(name) = left.pop() {
            let (around, is_last) = (fstat(&folder)?, left.is_empty());
            let entry = match openat(
                &folder,
                &name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            ) {
                Err(Errno::NOENT) if is_last => {
                    return refuse_misled(&links, &around).map(|()| Self { folder, name, existing: None });
                }
                Err(Errno::NOENT) if folders != Folders::Existing => {
                    refuse_misled(&links, &around)?;
                    make_folder(&folder, &name, folders)?
                }
                opened => opened?,
            };
            let found = fstat(&entry)?;
            let kind = FileType::from_raw_mode(found.st_mode);
            if kind != FileType::Directory || folders == Folders::Default && left.len() == 1 {
                refuse_planted(&around, &found)?;
            }
            // The links of /proc lead to what is open, and not to what they spell.
            if kind == FileType::Symlink && fs::fstatfs(&folder)?.f_type != PROC_SUPER_MAGIC {
                links.push(found);
                if links.len() > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = fs::readlinkat(&entry, "", Vec::new())?;
                left.extend(
                    Path::new(OsStr::from_bytes(target.as_bytes())).iter().rev().map(OsStr::to_owned),
                );
            } else if !is_last {
                folder = if kind == FileType::Symlink {
                    openat(&folder, &name, FOLDER, Mode::empty())?
                } else {
                    entry
                };
            } else if kind != FileType::Directory {
                if kind == FileType::Symlink {
                    fs::statat(&folder, &name, AtFlags::empty())?;
                }
                return refuse_misled(&links, &around).map(|()| Self { folder, name, existing: Some(found) });
            }
        }
        Err(Errno::ISDIR.into())
    }

    /// A device, a pipe or an open descriptor.
    pub fn is_stream(&self) -> bool {
        self.existing.is_some_and(|found| FileType::from_raw_mode(found.st_mode) != FileType::RegularFile)
    }

    /// Opens what is there, for writing.
    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        let is_link =
            self.existing.is_some_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Symlink);
        let flags = flags
            | OFlags::WRONLY
            | OFlags::CLOEXEC
            | if is_link { OFlags::empty() } else { OFlags::NOFOLLOW };
        Ok(openat(&self.folder, &self.name, flags, Mode::empty())?.into())
    }

    /// A new file in the folder. Under sudo it is the user's, if they could have made it.
    pub fn create(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(&self.folder, name, flags, Mode::from(mode))?;
        asker_in(&fstat(&self.folder)?).into_iter().for_each(|user| user.take(&file));
        Ok(file.into())
    }

    /// Where it fails, there is such a file already, or the result cannot be written either.
    pub fn hide_from_git(&self) {
        if let (Ok(mut file), Ok(folder)) = (self.create(".gitignore".as_ref(), 0o600), fstat(&self.folder)) {
            let _ = file.write_all(b"*\n");
            User::owning(&folder).take(file);
        }
    }
}

fn asker_in(folder: &Stat) -> Option<User> {
    User::behind_sudo().filter(|user| user.may_write_in(folder))
}

fn make_folder(parent: &OwnedFd, name: &OsStr, folders: Folders) -> io::Result<OwnedFd> {
    let is_default = folders == Folders::Default;
    let is_new = match fs::mkdirat(parent, name, Mode::from(if is_default { 0o700 } else { 0o777 })) {
        Err(Errno::EXIST) => false,
        made => made.map(|()| true)?,
    };
    let folder = openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let around = fstat(parent)?;
    // However root came here, it must not lock the owner out.
    let owner = (is_default && geteuid().is_root()).then(|| User::owning(&around));
    // The user may have put another of root's folders in its place meanwhile.
    if let Some(user) = asker_in(&around).or(owner).filter(|_| is_new)
        && Dir::read_from(&folder)?.nth(2).is_none()
    {
        user.take(&folder);
    }
    Ok(folder)
}
