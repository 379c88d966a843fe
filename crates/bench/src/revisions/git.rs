//! The `git` command.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::context::Context;
use crate::error::{Result, cannot};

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
            .args(words);
        command.current_dir(self.folder).env("GIT_OPTIONAL_LOCKS", "0");
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        let mut file = tempfile::tempfile().map_err(cannot("make a temporary file"))?;
        let stdout = file.try_clone().map_err(cannot("make a temporary file"))?;
        self.context.serve(&format!("`git {}`", words[0].as_ref().display()), &mut command, Some(stdout))?;
        let mut output = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut output)).map_err(cannot("read git's output"))?;
        Ok(output)
    }

    pub fn line(self, words: &[&str]) -> Result<OsString> {
        self.run(words)
            .map(|output| OsStr::from_bytes(output.strip_suffix(b"\n").unwrap_or(&output)).to_owned())
    }

    /// The name of the object that a command prints.
    pub fn id(self, words: &[&str]) -> Result<String> {
        self.line(words).map(|id| id.to_string_lossy().into_owned())
    }

    /// The entries that a command prints with `-z`.
    pub fn list(self, words: &[&str]) -> Result<Vec<PathBuf>> {
        let output = self.run(words)?;
        let entries = output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
        Ok(entries.map(|entry| OsStr::from_bytes(entry).into()).collect())
    }
}
