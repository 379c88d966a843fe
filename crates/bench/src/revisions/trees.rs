//! Two revisions, each in a folder of its own.

use std::cell::{Cell, RefCell};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use tempfile::TempDir;

use super::copy::fill;
use super::files::{copy_file, is_compiled_program};
use super::git::{Git, WORKING_TREE};
use crate::error::{Error, Result, cannot};
use crate::process::{Context, remove, scratch};

pub(crate) struct Revisions {
    _folder: TempDir,
    /// The top of the user's checkout.
    pub checkout: PathBuf,
    /// The current folder, from that top.
    prefix: PathBuf,
    pub trees: [Tree; 2],
    /// Files that a revision lacked and got from the checkout, from the top.
    pub(super) borrowed: Vec<PathBuf>,
    /// Variables that give each side a build folder of its own, and the shared folders that they replace.
    pub(super) displaced: Vec<(&'static str, PathBuf)>,
    /// When each side was built.
    pub(super) builds: RefCell<Vec<Range<SystemTime>>>,
}

pub(crate) struct Tree {
    pub name: String,
    /// The commit, or [`WORKING_TREE`].
    pub revision: String,
    pub root: PathBuf,
    /// The git tree of the files before any build.
    pub(super) content: String,
    /// Whether `--build` has succeeded in it.
    pub is_built: Cell<bool>,
}

impl Tree {
    fn check_out(source: Git, root: PathBuf, name: &str, revision: String) -> Result<Self> {
        source.context.observer.progress(&format!("checking out {name}"), None);
        fill(source, &root, &revision)?;
        let name = match name {
            WORKING_TREE => "working tree".to_owned(),
            name if revision.starts_with(name) => name.to_owned(),
            name => format!("{name} ({})", &revision[..7]),
        };
        let content = Git { folder: &root, ..source }.id(&["write-tree", "--missing-ok"])?;
        Ok(Self { name, revision, root, content, is_built: Cell::new(false) })
    }
}

impl Revisions {
    pub fn check_out(context: &Context, names: [&str; 2]) -> Result<Self> {
        let here = Git { context, folder: Path::new(".") };
        let checkout = PathBuf::from(here.line(&["rev-parse", "--show-toplevel"]).map_err(no_checkout)?);
        let prefix = here.line(&["rev-parse", "--show-prefix"])?.into();
        let folder = scratch()?;
        let base = folder.path().canonicalize().map_err(cannot("find the temporary folder"))?;
        let source = Git { context, folder: &checkout };
        let revisions = [resolve(here, names[0])?, resolve(here, names[1])?];
        let tree = |side: usize| {
            // Paths of equal length, since even that can shift a program's speed.
            let root = base.join(["a", "b"][side]).join(checkout.file_name().unwrap_or(OsStr::new("tree")));
            Tree::check_out(source, root, names[side], revisions[side].clone())
        };
        let trees = [tree(0)?, tree(1)?];
        let (borrowed, displaced, builds) = Default::default();
        let mut revisions = Self { _folder: folder, checkout, prefix, trees, borrowed, displaced, builds };
        (0..2)
            .try_for_each(|side| fs::create_dir_all(revisions.folder(side)))
            .map_err(cannot("make a folder"))?;
        revisions.displaced = revisions.shared_cargo_folders(context)?;
        Ok(revisions)
    }

    /// The same for other commits. One that is here already stays, with its build, unless that failed.
    pub fn moved_to(mut self, context: &Context, commits: [&str; 2], needs_build: bool) -> Result<Self> {
        let holds = |tree: &Tree, commit: &str| tree.name == commit && (tree.is_built.get() || !needs_build);
        let kept =
            |[base, head]: [&Tree; 2]| u8::from(holds(base, commits[0])) + u8::from(holds(head, commits[1]));
        if kept([&self.trees[1], &self.trees[0]]) > kept(self.trees.each_ref()) {
            self.trees.swap(0, 1);
        }
        let source = Git { context, folder: &self.checkout };
        for (tree, commit) in self.trees.iter_mut().zip(commits).filter(|(tree, commit)| !holds(tree, commit))
        {
            remove(&tree.root);
            *tree = Tree::check_out(source, tree.root.clone(), commit, resolve(source, commit)?)?;
            fs::create_dir_all(tree.root.join(&self.prefix)).map_err(cannot("make a folder"))?;
            let builds = self.builds.get_mut();
            builds.drain(..builds.len().min(1));
        }
        self.displaced = self.shared_cargo_folders(context)?;
        Ok(self)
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
        // One compiled program on both sides would compare nothing.
        if !source.is_file() || fs::File::open(&source).is_err() || is_compiled_program(&source) {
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

/// Why git found no checkout here. Its own words name the remedy for one that it does not trust.
fn no_checkout(error: Error) -> Error {
    match error {
        Error::Failed { output, .. } if output.contains("safe.directory") => {
            Error::failed("does not trust this repository, which belongs to another user:", output).of("git")
        }
        Error::Failed { output, .. } => Error::Usage(format!(
            "--rev needs git, and must be used inside a repository. {}",
            output.lines().next().unwrap_or_default()
        )),
        other => other,
    }
}

fn resolve(git: Git, name: &str) -> Result<String> {
    if name == WORKING_TREE {
        return Ok(name.to_owned());
    }
    if let Some(commit) = commit(git, name)? {
        return Ok(commit);
    }
    let remedy = git.shallow_hint()?.unwrap_or("give a branch, a tag, a hash, or `.` for the working tree");
    Err(Error::Usage(format!("--rev {name} is not a commit of this repository: {remedy}")))
}

pub(super) fn commit(git: Git, name: &str) -> Result<Option<String>> {
    let find = |name: &str| git.answer(&["rev-parse", "--verify", "--quiet", "--end-of-options", name]);
    find(name)?.map_or(Ok(None), |object| find(&format!("{object}^{{commit}}")))
}
