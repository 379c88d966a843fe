//! Questions about the repository's history and files.

use std::path::{Path, PathBuf};

use tare_core::model::suite::Commit;

use super::Revisions;
use super::files::is_saved_result;
use super::git::Git;
use super::trees::commit;
use crate::error::{Error, Result};
use crate::process::Context;

impl Revisions {
    /// The first commit, then those up to the last along first parents. Each comes with the option that named it.
    pub(crate) fn history(context: &Context, [old, new]: [(&str, &str); 2]) -> Result<Vec<Commit>> {
        let git = Git { context, folder: Path::new(".") };
        let commits = |words: &[&str]| {
            let listed =
                git.answer(&[&["log", "--no-show-signature", "--format=%H %s"], words, &["--"]].concat())?;
            let commit = |line: &str| {
                line.split_once(' ').map(|(id, subject)| Commit { id: id.into(), subject: subject.into() })
            };
            Ok::<Vec<_>, Error>(listed.unwrap_or_default().lines().filter_map(commit).collect())
        };
        let given = |(option, name): (&str, &str)| format!("{option} {name}").trim_start().to_owned();
        let resolve = |(option, name): (&str, &str)| {
            let remedy = "give a branch, a tag or a hash, and in a shallow clone fetch the history first";
            let commit = commits(&["-1", "--end-of-options", &format!("{name}^{{commit}}")])?.pop();
            commit.ok_or_else(|| {
                Error::Usage(format!(
                    "{} is not a commit of a repository here: {remedy}",
                    given((option, name))
                ))
            })
        };
        let (first, last) = (resolve(old)?, resolve(new)?);
        if first == last || git.answer(&["merge-base", "--is-ancestor", &first.id, &last.id])?.is_none() {
            return Err(Error::Usage(format!(
                "{} does not come before {}: give an ancestor of that commit",
                given(old),
                given(new)
            )));
        }
        let between = commits(&["--first-parent", "--reverse", &format!("{}..{}", first.id, last.id)])?;
        Ok([first].into_iter().chain(between).collect())
    }

    /// The commit that a side has checked out. A new repository has none.
    pub(crate) fn commit(&self, context: &Context, side: usize) -> Result<Option<String>> {
        commit(Git { context, folder: &self.trees[side].root }, "HEAD")
    }

    /// Whether a side's files differ from that commit's. To be asked before any build.
    pub(crate) fn has_uncommitted_changes(&self, context: &Context, side: usize) -> Result<bool> {
        let words = ["status", "--porcelain", "--no-renames", "--ignore-submodules=none", "-z"];
        let entries = Git { context, folder: &self.trees[side].root }.list(&words)?;
        Ok(entries.iter().any(|entry| !is_saved_result(entry)))
    }

    /// A side's files before any build, with their whole paths.
    pub(crate) fn files(&self, context: &Context, side: usize) -> Result<Vec<PathBuf>> {
        let root = &self.trees[side].root;
        let paths = Git { context, folder: root }.list(&["ls-files", "-z"])?;
        Ok(paths.into_iter().map(|path| root.join(path)).filter(|path| path.is_file()).collect())
    }
}
