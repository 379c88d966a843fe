//! The `git` command.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Result, caught};
use crate::process::Context;

/// Stands for a revision, in the place of a commit.
pub(crate) const WORKING_TREE: &str = ".";

/// Set inside git's hooks, these would turn a command meant for a copy on the user's repository.
const REDIRECTIONS: [&str; 4] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR"];

#[derive(Clone, Copy)]
pub(super) struct Git<'a> {
    pub context: &'a Context<'a>,
    pub folder: &'a Path,
}

impl Git<'_> {
    pub fn run<S: AsRef<OsStr>>(self, words: &[S]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command
            .args(["--literal-pathspecs", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0"])
            .args(["-c", "maintenance.auto=false"])
            .args(words);
        command
            .current_dir(self.folder)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_DEFAULT_REF_FORMAT", "files");
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        self.context.output_of(&format!("`git {}`", words[0].as_ref().display()), &mut command)
    }

    pub fn line(self, words: &[&str]) -> Result<OsString> {
        self.run(words)
            .map(|output| OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output)).to_owned())
    }

    /// The name of the object that a command prints.
    pub fn id(self, words: &[&str]) -> Result<String> {
        self.line(words).map(|id| id.to_string_lossy().into_owned())
    }

    /// The line that a query prints, or nothing where git has no answer.
    pub fn answer(self, words: &[&str]) -> Result<Option<String>> {
        Ok(caught(self.id(words))?.ok())
    }

    /// Where the repository keeps one of its own files.
    pub fn path_of(self, name: &str) -> Result<PathBuf> {
        Ok(self.folder.join(self.line(&["rev-parse", "--git-path", name])?))
    }

    /// Adds a setting, after any others.
    pub fn set(self, key: &str, value: impl AsRef<OsStr>) -> Result<()> {
        self.run(&["config".as_ref(), "--add".as_ref(), key.as_ref(), value.as_ref()]).map(drop)
    }

    /// The remedy for a commit that is not found, if this clone lacks part of its history.
    pub fn shallow_hint(self) -> Result<Option<&'static str>> {
        let hint = "this is a shallow clone, so fetch that commit, or all of them with `git fetch --unshallow` \
                    (`fetch-depth: 0` for actions/checkout)";
        Ok((self.id(&["rev-parse", "--is-shallow-repository"])? == "true").then_some(hint))
    }

    /// The entries that a command prints with `-z`.
    pub fn list(self, words: &[&str]) -> Result<Vec<PathBuf>> {
        let output = self.run(words)?;
        let entries = output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
        Ok(entries.map(|entry| OsStr::from_bytes(entry).into()).collect())
    }
}
