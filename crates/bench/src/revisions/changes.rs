//! What differs between two revisions, and whether it runs.
//!
//! `python/tare/_worker/trace.py` does the watching, as the `sitecustomize` of an untimed call.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tare_core::analysis::comparison::Revised;
use tare_core::model::Note;
use tempfile::TempDir;

use super::files::is_saved_result;
use super::git::{Git, WORKING_TREE};
use super::trees::Revisions;
use crate::error::{Result, cannot};
use crate::launch::Environment;
use crate::process::{Context, scratch};
use crate::worker::TRACE;

pub struct Changes<'a> {
    pub(crate) revisions: &'a Revisions,
    /// Each changed Python file, with its changed lines on each side.
    python: Vec<(PathBuf, [Vec<u32>; 2])>,
    other_files: usize,
}

impl<'a> Changes<'a> {
    /// The files that differ, from the top of the repository.
    pub(crate) fn paths(context: &Context, revisions: &Revisions) -> Result<Vec<PathBuf>> {
        let (git, diff) = diff_command(context, revisions);
        let mut paths = git.list(&[&diff[..], &["--name-only", "-z"]].concat())?;
        paths.retain(|path| !revisions.borrowed.contains(path) && !is_saved_result(path));
        Ok(paths)
    }

    pub(crate) fn between(context: &Context, revisions: &'a Revisions) -> Result<Self> {
        let ((git, diff), paths) = (diff_command(context, revisions), Self::paths(context, revisions)?);
        let mut changes = Self { revisions, python: Vec::new(), other_files: 0 };
        for path in paths {
            if path.extension().is_none_or(|extension| extension != "py") {
                changes.other_files += 1;
                continue;
            }
            // An encrypted file's lines are those of its plain text.
            let options = ["--patch", "--text", "--textconv", "--unified=0", "--"];
            let words = diff.iter().chain(&options).map(OsStr::new);
            let patch = git.run(&words.chain([path.as_os_str()]).collect::<Vec<_>>())?;
            changes.python.push((path, changed_lines(&String::from_utf8_lossy(&patch))));
        }
        Ok(changes)
    }

    /// `may_have_run` is false where watching found that the sides missed their changed Python lines.
    pub fn revised(&self, may_have_run: bool) -> Revised {
        match (self.other_files, self.python.len(), may_have_run) {
            (0, 0, _) => Revised::Nothing,
            (0, _, false) => Revised::UnreachedPython,
            _ => Revised::Something,
        }
    }

    /// Nothing where no Python file changed.
    pub fn watch(&self) -> Result<Option<Watch<'_>>> {
        if self.python.is_empty() {
            return Ok(None);
        }
        let folders = [scratch()?, scratch()?];
        for (side, folder) in folders.iter().enumerate() {
            let tree = &self.revisions.trees[side];
            let mut words: Vec<OsString> = Vec::new();
            for (path, lines) in &self.python {
                let lines = lines[side].iter().map(u32::to_string).collect::<Vec<_>>().join(" ");
                let in_checkout = if tree.revision == WORKING_TREE { &lines } else { "checkout" };
                words.extend([self.revisions.checkout.join(path).into(), in_checkout.into()]);
                words.extend([tree.root.join(path).into(), lines.into()]);
            }
            fs::write(folder.path().join("changes"), words.join(OsStr::new("\0")).as_bytes())
                .and_then(|()| fs::write(folder.path().join("sitecustomize.py"), TRACE.1))
                .map_err(cannot("write to the temporary folder"))?;
        }
        Ok(Some(Watch { changes: self, folders }))
    }
}

fn diff_command<'a>(context: &'a Context, revisions: &'a Revisions) -> (Git<'a>, [&'a str; 5]) {
    let [old, new] = &revisions.trees;
    // Only the working tree's own clone has all of its objects.
    let git = Git { context, folder: if old.revision == WORKING_TREE { &old.root } else { &new.root } };
    (git, ["diff-tree", "-r", "--no-renames", &old.content, &new.content])
}

/// The old and the new line numbers in a patch without context.
fn changed_lines(patch: &str) -> [Vec<u32>; 2] {
    let mut lines = [Vec::new(), Vec::new()];
    for hunk in patch.lines().filter_map(|line| line.strip_prefix("@@ ")) {
        for (side, range) in lines.iter_mut().zip(hunk.split(' ')) {
            let mut numbers =
                range.trim_start_matches(['-', '+']).split(',').filter_map(|n| n.parse::<u32>().ok());
            let start = numbers.next().unwrap_or(0);
            side.extend(start..start + numbers.next().unwrap_or(1));
        }
    }
    lines
}

pub struct Watch<'a> {
    changes: &'a Changes<'a>,
    folders: [TempDir; 2],
}

impl Watch<'_> {
    /// Empty for the reference.
    pub fn environment(&self, side: usize) -> Environment {
        let variable = |folder: &TempDir| {
            let paths = [folder.path().into(), self.changes.revisions.python_path(side)];
            ("PYTHONPATH".into(), paths.join(OsStr::new(":")))
        };
        self.folders.get(side).map(variable).into_iter().collect()
    }

    /// The warning, once both sides have run. A program that is not Python gets none.
    pub fn finding(self) -> Option<Note> {
        let marks =
            |name: &str| self.folders.each_ref().map(|folder| fs::read(folder.path().join(name)).ok());
        let remedy =
            "Name files by relative paths, and let --build install or link each revision's own copy.";
        let message = if let Some(path) = marks("checkout").into_iter().flatten().next() {
            format!(
                "A revision ran {} from your checkout, in place of its own. {remedy}",
                String::from_utf8_lossy(&path)
            )
        } else if marks("watched").iter().all(Option::is_some) && marks("ran").iter().all(Option::is_none) {
            let mut files: Vec<_> =
                self.changes.python.iter().take(4).map(|(path, _)| path.display().to_string()).collect();
            files.extend((self.changes.python.len() > files.len()).then(|| "…".to_owned()));
            format!(
                "None of the changed Python lines ran ({}). Choose a variant that reaches them, and check that it does \
                 not import an installed copy of the package.",
                files.join(", ")
            )
        } else {
            return None;
        };
        Some(Note::new("change_not_run", message))
    }
}
