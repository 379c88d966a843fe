//! What each commit of a line of commits changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::git::Git;
use crate::error::Result;
use crate::process::Context;

/// A commit with more is seldom undone, and its patch may be huge.
const MOST_PATCHED_FILES: usize = 20;

pub(crate) struct ChangedFile {
    /// From the top of the repository.
    pub path: PathBuf,
    /// Before and after. One is missing where the file came or went.
    pub blobs: [Option<String>; 2],
}

/// The digests of the lines that a hunk removes and of those that it adds, each with the name of the file.
type Hunk = [blake3::Hash; 2];

#[derive(Default)]
pub(crate) struct Lineage {
    /// For each commit. The first has none.
    pub files: Vec<Vec<ChangedFile>>,
    hunks: Vec<Vec<Hunk>>,
}

impl Lineage {
    pub fn read(context: &Context, commits: &[&str]) -> Result<Self> {
        let git = Git { context, folder: Path::new(".") };
        let mut lineage = Self { files: vec![Vec::new()], hunks: vec![Vec::new()] };
        for (done, pair) in commits.windows(2).enumerate() {
            context.observer.progress(&format!("reading commit {} of {}", done + 2, commits.len()), None);
            let diff = ["diff-tree", "-r", "--no-renames", "--ignore-submodules=none", pair[0], pair[1]];
            let entries = git.list(&[&diff[..], &["--raw", "-z"]].concat())?;
            let file = |[about, path]: &[PathBuf; 2]| {
                let about = about.to_string_lossy();
                let blob = |at| about.split(' ').nth(at).filter(|id| id.bytes().any(|digit| digit != b'0'));
                ChangedFile { path: path.clone(), blobs: [2, 3].map(|at| blob(at).map(str::to_owned)) }
            };
            let files: Vec<_> = entries.as_chunks().0.iter().map(file).collect();
            let patch = match files.len() <= MOST_PATCHED_FILES {
                true => git.answer(&[&diff[..], &["--patch", "--unified=0"]].concat())?,
                false => None,
            };
            lineage.files.push(files);
            lineage.hunks.push(hunks(&patch.unwrap_or_default()));
        }
        Ok(lineage)
    }

    /// Each commit of which a later one undoes a part, with that one. What is done again and again does not count.
    pub fn reverts(&self) -> Vec<(usize, usize)> {
        let mut makers: HashMap<Hunk, Vec<usize>> = HashMap::new();
        for (commit, hunks) in self.hunks.iter().enumerate() {
            hunks.iter().for_each(|hunk| makers.entry(*hunk).or_default().push(commit));
        }
        makers.values_mut().for_each(Vec::dedup);
        let undone = makers.iter().filter_map(|(&[old, new], made)| {
            match (&made[..], &makers.get(&[new, old])?[..]) {
                (&[made], &[undone]) if made < undone => Some((made, undone)),
                _ => None,
            }
        });
        undone.collect()
    }
}

fn hunks(patch: &str) -> Vec<Hunk> {
    let of_file = |file: &str| {
        let name = file.lines().next().unwrap_or_default().trim_start_matches("diff --git ").to_owned();
        let side = |hunk: &str, sign: char| {
            let lines = hunk.lines().skip(1).filter_map(|line| line.strip_prefix(sign));
            blake3::hash([&*name].into_iter().chain(lines).collect::<Vec<_>>().join("\n").as_bytes())
        };
        file.split("\n@@ ").skip(1).map(|hunk| [side(hunk, '-'), side(hunk, '+')]).collect::<Vec<_>>()
    };
    patch.split("\ndiff --git ").flat_map(of_file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revert_is_known_by_its_lines_and_a_toggle_is_none() {
        let patch = |file: &str, lines: &str| {
            hunks(&format!("diff --git a/{file} b/{file}\n--- a\n+++ b\n@@ -1 +1 @@\n{lines}"))
        };
        let toggle = [("t", "-1\n+2"), ("t", "-2\n+1"), ("t", "-1\n+2")];
        let others = [("a", "+sleep()"), ("b", "-sleep()"), ("a", "-x\n+y"), ("a", "-sleep()")];
        let hunks = others.iter().chain(&toggle).map(|(file, lines)| patch(file, lines)).collect();
        assert_eq!(Lineage { hunks, ..Lineage::default() }.reverts(), [(0, 3)]);
    }
}
