//! The commit from which the working tree's changes set out.

use std::path::Path;

use super::Revisions;
use super::git::{Git, WORKING_TREE};
use super::trees::commit;
use crate::error::{Error, Result};
use crate::process::Context;

/// In the order in which they are tried.
const DEFAULT_BRANCHES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

const DEEPEN: &str = "fetch the history with `git fetch --unshallow` (`fetch-depth: 0` for actions/checkout)";

impl Revisions {
    /// The merge base of the working tree with a revision, or else with the default branch. What that revision
    /// gained since is no part of the change. A revision that is its own merge base keeps its name.
    pub(crate) fn merge_base(context: &Context, given: Option<&str>) -> Result<String> {
        let git = Git { context, folder: Path::new(".") };
        let Some(name) = given else { return with_default_branch(git) };
        if name == WORKING_TREE {
            return Ok(name.to_owned());
        }
        let Some(tip) = commit(git, name)? else {
            let remedy = git.shallow_hint().unwrap_or_default().unwrap_or("give a branch, a tag or a hash");
            return Err(Error::Usage(format!(
                "--base {name} is not a commit of a repository here: {remedy}"
            )));
        };
        match shared_with(git, &tip)? {
            Some(base) if base == tip => Ok(name.to_owned()),
            Some(base) => Ok(format!("{base:.12}")),
            None if git.shallow_hint()?.is_some() => Err(Error::Usage(format!(
                "this shallow clone lacks the merge base of --base {name} and the working tree: {DEEPEN}"
            ))),
            None => Err(Error::Usage(format!(
                "--base {name} shares no history with the working tree: name the branch that this one set out from"
            ))),
        }
    }
}

fn with_default_branch(git: Git) -> Result<String> {
    for branch in DEFAULT_BRANCHES {
        if let Some(tip) = commit(git, branch)?
            && let Some(base) = shared_with(git, &tip)?
        {
            return Ok(format!("{base:.12}"));
        }
    }
    Err(Error::Usage(format!(
        "there is no default branch to compare with: run this in a git repository, and name a revision with --base. \
         In a shallow clone, {DEEPEN}"
    )))
}

fn shared_with(git: Git, tip: &str) -> Result<Option<String>> {
    // While a merge is under way, the working tree has the other branch's changes too.
    let merging = commit(git, "MERGE_HEAD")?;
    let words: Vec<&str> = ["merge-base", tip, "HEAD"].into_iter().chain(merging.as_deref()).collect();
    if let Some(base) = git.answer(&words)? {
        return Ok(Some(base));
    }
    // A clone of depth one, as of GitHub's merge commit for a pull request, hides parents that the commit still names.
    let head = git.answer(&["cat-file", "commit", "HEAD"])?.unwrap_or_default();
    let mut headers = head.lines().take_while(|line| !line.is_empty());
    Ok(headers.any(|line| line.strip_prefix("parent ") == Some(tip)).then(|| tip.to_owned()))
}
