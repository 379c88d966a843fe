//! Notices compiled code that both revisions run from one file, where each should have run its own.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tare_core::model::Note;
use tempfile::TempDir;

use super::trees::Revisions;
use crate::error::{Error, Result};
use crate::launch::{Environment, Target};
use crate::process::scratch;
use crate::side::NamedSide;

/// Built code that is neither executable nor the loader's business.
const BUNDLES: [&str; 6] = ["jar", "js", "mjs", "wasm", "dll", "pyz"];

/// Has the dynamic loader list the programs and libraries of an untimed call, its children's included.
pub(crate) struct Loads<'a> {
    revisions: &'a Revisions,
    logs: [TempDir; 2],
}

pub(crate) struct SharedBuild {
    pub note: Note,
    /// Otherwise the file may be a tool or a dependency.
    pub is_certain: bool,
}

impl SharedBuild {
    /// For a suite, which has no verdict to refuse: what is certain ends the run.
    pub fn into_warning(self) -> Result<Note> {
        if self.is_certain { Err(Error::Usage(self.note.message)) } else { Ok(self.note) }
    }
}

impl<'a> Loads<'a> {
    pub fn watch(revisions: &'a Revisions) -> Result<Self> {
        Ok(Self { revisions, logs: [scratch()?, scratch()?] })
    }

    /// Empty for the reference.
    pub fn environment(&self, side: usize) -> Environment {
        let variables = |log: &TempDir| {
            vec![
                ("LD_DEBUG".into(), "files".into()),
                ("LD_DEBUG_OUTPUT".into(), log.path().join("log").into()),
            ]
        };
        self.logs.get(side).map(variables).unwrap_or_default()
    }

    /// The worst of what is shared, once both sides have run.
    pub fn finding(self, sides: &[NamedSide]) -> Option<SharedBuild> {
        self.finding_for([0, 1].map(|side| sides[side].variant.command.as_str()))
    }

    /// The same for these command lines.
    pub fn finding_for(self, commands: [&str; 2]) -> Option<SharedBuild> {
        let [a, b] = [0, 1].map(|side| self.code(side, commands[side]));
        let found = a.intersection(&b).filter_map(|path| Some((path, self.suspicion(path)?)));
        let (path, (is_certain, cause)) = found.min_by_key(|(_, (is_certain, _))| !is_certain)?;
        let remedy = if is_certain { "Have" } else { "If it is made from the revisions' code, have" };
        let message = format!(
            "Both revisions run {}, {cause}. {remedy} --build write inside the current folder, and name the result \
             by a relative path.",
            path.display()
        );
        Some(SharedBuild { note: Note::new("shared_build", message), is_certain })
    }

    /// The real paths of what a side loaded, and of the code that it names: static programs have no loader.
    fn code(&self, side: usize, variant: &str) -> BTreeSet<PathBuf> {
        let folder = self.revisions.folder(side);
        let search = std::env::var_os("PATH").unwrap_or_default();
        let locate = |name: &Path| {
            let is_bare = name.components().count() == 1;
            let places = std::env::split_paths(&search).filter(|_| is_bare).chain([PathBuf::new()]);
            places.map(|place| folder.join(place).join(name)).find(|path| path.is_file())?.canonicalize().ok()
        };
        let words = Target::Command(shlex::split(variant).unwrap_or_default()).paths();
        let mut code: BTreeSet<_> = words.iter().filter_map(|word| locate(Path::new(word))).collect();
        code.retain(|path| {
            path.metadata().is_ok_and(|metadata| metadata.mode() & 0o111 != 0)
                || BUNDLES.iter().any(|ending| path.extension() == Some(ending.as_ref()))
        });
        let mut loaded = BTreeSet::new();
        for log in fs::read_dir(&self.logs[side]).into_iter().flatten().flatten() {
            let text = fs::read(log.path()).unwrap_or_default();
            let entries =
                text.split(|&byte| byte == b'\n').filter_map(|line| line.splitn(2, |&b| b == b'\t').nth(1));
            let names = entries.filter_map(|entry| {
                entry.strip_prefix(b"calling init: ").or_else(|| entry.strip_prefix(b"initialize program: "))
            });
            loaded.extend(names.map(|name| PathBuf::from(OsStr::from_bytes(name))));
        }
        code.extend(loaded.iter().filter_map(|name| locate(name)));
        code
    }

    /// Whether a file that both sides run is certainly the wrong one for one of them, and why it may be.
    fn suspicion(&self, path: &Path) -> Option<(bool, &'static str)> {
        let Revisions { trees, checkout, builds, displaced, .. } = self.revisions;
        let (builds, metadata) = (builds.borrow(), path.metadata().ok()?);
        let changed =
            UNIX_EPOCH + Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
        let is_in = |folder: &Path| folder.canonicalize().is_ok_and(|folder| path.starts_with(folder));
        let is_installed = path.ancestors().any(|folder| {
            folder.ends_with("node_modules")
                || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists())
        });
        if trees.iter().any(|tree| is_in(&tree.root)) {
            Some((true, "which belongs to one of them"))
        } else if builds.get(1).is_some_and(|second| second.contains(&changed)) {
            Some((true, "which holds the second build alone"))
        } else if builds.first().is_some_and(|first| first.contains(&changed)) && !is_installed {
            Some((false, "which the first build wrote and the second left as it was"))
        } else if displaced.iter().any(|(_, folder)| is_in(folder)) {
            Some((true, "which neither built, since each gets a CARGO_TARGET_DIR of its own, target/"))
        } else if is_installed {
            None
        } else {
            let inside = path.strip_prefix(checkout).ok()?;
            match trees.each_ref().map(|tree| fs::read(tree.root.join(inside)).ok()) {
                [Some(a), Some(b)] if a == b => None,
                [Some(_), Some(_)] => Some((true, "from your checkout, in place of their own")),
                _ => Some((false, "from your checkout")),
            }
        }
    }
}
