//! Two revisions, each in a folder of its own.
//!
//! The folders are clones that borrow the repository's objects. Unlike `git worktree`, that writes nothing into the
//! repository, so that even SIGKILL leaves it as it was.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::git::Git;
use crate::context::{Context, scratch};
use crate::error::{Error, Result, cannot};

pub(super) const WORKING_TREE: &str = ".";

pub(crate) struct Revisions {
    _folder: TempDir,
    /// The top of the user's checkout.
    pub(super) checkout: PathBuf,
    /// The current folder, from that top.
    prefix: PathBuf,
    pub trees: [Tree; 2],
    /// Files that a revision lacked and got from the checkout, from the top.
    pub(super) borrowed: Vec<PathBuf>,
}

pub(crate) struct Tree {
    pub name: String,
    /// The commit, or [`WORKING_TREE`].
    pub revision: String,
    pub(super) root: PathBuf,
    /// The git tree of the files before any build.
    pub(super) content: String,
}

impl Revisions {
    pub fn check_out(context: &Context, names: [&str; 2]) -> Result<Self> {
        let here = Git { context, folder: Path::new(".") };
        let top = here.line(&["rev-parse", "--show-toplevel"]);
        let checkout = PathBuf::from(top.map_err(|error| {
            unless_interrupted(error, "--rev needs git, and must be used inside a repository")
        })?);
        let prefix = here.line(&["rev-parse", "--show-prefix"])?.into();
        let folder = scratch()?;
        let base = folder.path().canonicalize().map_err(cannot("find the temporary folder"))?;
        let source = Git { context, folder: &checkout };
        let revisions = [resolve(here, names[0])?, resolve(here, names[1])?];
        let tree = |side: usize| {
            context.observer.progress(&format!("checking out {}", names[side]), None);
            // Paths of equal length, since even that can shift a program's speed.
            let root = base.join(["a", "b"][side]).join(checkout.file_name().unwrap_or(OsStr::new("tree")));
            let (revision, copy) = (revisions[side].clone(), Git { context, folder: &root });
            clone(source, &root, &revision)?;
            let name = match names[side] {
                WORKING_TREE => "working tree".to_owned(),
                name if revision.starts_with(name) => name.to_owned(),
                name => format!("{name} ({})", &revision[..7]),
            };
            Ok::<_, Error>(Tree { name, revision, content: copy.id(&["write-tree"])?, root })
        };
        let trees = [tree(0)?, tree(1)?];
        let revisions = Self { _folder: folder, checkout, prefix, trees, borrowed: Vec::new() };
        (0..2)
            .try_for_each(|side| fs::create_dir_all(revisions.folder(side)))
            .map_err(cannot("make a folder"))?;
        Ok(revisions)
    }

    /// A side's counterpart of the current folder.
    pub fn folder(&self, side: usize) -> PathBuf {
        self.trees[side].root.join(&self.prefix)
    }

    /// A side's counterpart of a path in the checkout. A path outside it is only made absolute.
    pub fn counterpart(&self, side: usize, path: &Path) -> PathBuf {
        self.path_from_top(path).map_or_else(|| self.original(path), |path| self.trees[side].root.join(path))
    }

    fn original(&self, path: &Path) -> PathBuf {
        self.checkout.join(&self.prefix).join(path)
    }

    fn path_from_top(&self, path: &Path) -> Option<PathBuf> {
        let mut plain = PathBuf::new();
        for part in self.original(path).components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        plain.strip_prefix(&self.checkout).ok().map(Path::to_owned)
    }

    /// A `PYTHONPATH` on which a side's own code comes before an editable install of the checkout.
    pub fn python_path(&self, side: usize) -> OsString {
        let given = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let given = std::env::split_paths(&given).filter(|path| !path.as_os_str().is_empty());
        let moved = given.map(|path| {
            Some(self.counterpart(side, &path)).filter(|own| own.exists()).unwrap_or(self.original(&path))
        });
        let root = &self.trees[side].root;
        let own = [root.join("src"), root.clone()].into_iter().filter(|path| path.is_dir());
        std::env::join_paths(moved.chain(own)).unwrap_or_default()
    }

    /// Copies a file that a variant names into each revision that lacks it: a benchmark is often newer than the code.
    pub fn borrow(&mut self, context: &Context, word: &str) -> Result<()> {
        let Some(path) = self.path_from_top(Path::new(word)) else { return Ok(()) };
        let source = self.checkout.join(&path);
        let mut magic = [0; 4];
        // One compiled program on both sides would compare nothing.
        if !source.is_file()
            || fs::File::open(&source).and_then(|mut file| file.read(&mut magic)).is_err()
            || &magic == b"\x7fELF"
        {
            return Ok(());
        }
        for tree in self.trees.iter().filter(|tree| !tree.root.join(&path).exists()) {
            context
                .observer
                .say(&format!("{word} is not in {}, which gets the working tree's copy", tree.name));
            copy_file(&source, &tree.root.join(&path)).map_err(cannot(format!("copy {word}")))?;
            self.borrowed.push(path.clone());
        }
        Ok(())
    }
}

fn unless_interrupted(error: Error, message: &str) -> Error {
    match error {
        Error::Failed { output, .. } => {
            Error::Usage(format!("{message}. {}", output.lines().next().unwrap_or_default()))
        }
        other => other,
    }
}

fn resolve(git: Git, name: &str) -> Result<String> {
    if name == WORKING_TREE {
        return Ok(name.to_owned());
    }
    let object = git.id(&["rev-parse", "--verify", "--quiet", "--end-of-options", name]);
    let commit = object
        .and_then(|object| git.id(&["rev-parse", "--verify", "--quiet", &format!("{object}^{{commit}}")]));
    let message = format!(
        "--rev {name} is not a commit of this repository: give a branch, a tag, a hash, or `.` for the working tree"
    );
    commit.map_err(|error| unless_interrupted(error, &message))
}

/// Fills `root` with a commit or the working tree, and with the submodules that the checkout has.
fn clone(source: Git, root: &Path, revision: &str) -> Result<()> {
    let words = ["clone", "--quiet", "--shared", "--no-checkout", "."].map(OsStr::new);
    source.run(&[&words[..], &[root.as_os_str()]].concat())?;
    let copy = Git { folder: root, ..source };
    // A shallow repository is cloned by fetching, which leaves out commits that no branch has.
    let objects = source.folder.join(source.line(&["rev-parse", "--git-path", "objects"])?);
    fs::write(root.join(".git/objects/info/alternates"), objects.as_os_str().as_bytes())
        .map_err(cannot("set up a clone"))?;
    if revision == WORKING_TREE {
        return copy_working_tree(source, copy);
    }
    copy.run(&["checkout", "--quiet", "--force", "--detach", revision])?;
    for entry in copy.list(&["ls-files", "--stage", "-z"])? {
        let submodule = entry.to_str().and_then(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
        if let Some((commit, path)) =
            submodule.filter(|(_, path)| source.folder.join(path).join(".git").exists())
        {
            clone(Git { folder: &source.folder.join(path), ..source }, &root.join(path), commit)?;
        }
    }
    Ok(())
}

/// Tracked files as they are now, and untracked ones that git does not ignore.
fn copy_working_tree(source: Git, copy: Git) -> Result<()> {
    copy.run(&["reset", "--quiet"])?;
    let mut paths = source.list(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    paths.dedup();
    for path in paths.iter().filter(|path| !path.iter().any(|part| part == "__pycache__")) {
        source.context.go_on()?;
        let (from, to) = (source.folder.join(path), copy.folder.join(path));
        if !from.is_symlink() && from.join(".git").exists() {
            clone(Git { folder: &from, ..source }, &to, WORKING_TREE)?;
        } else if from.is_symlink() || from.is_file() {
            copy_file(&from, &to).map_err(cannot(format!("copy {}", path.display())))?;
        }
    }
    copy.run(&["add", "--all", "--force"]).map(drop)
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}
