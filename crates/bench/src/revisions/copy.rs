//! A repository of tare's own that holds one revision.
//!
//! It borrows the objects of the user's. Unlike `git worktree`, that writes nothing there, so that even SIGKILL leaves
//! it as it was. `git clone` would not do: it fails on partial clones, and asks for a `safe.directory` of its own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::{append, copy_file};
use super::filters;
use super::git::{Git, WORKING_TREE};
use crate::error::{Result, cannot};

/// Fills `root` with a commit or the working tree, and with the submodules that the checkout has.
pub(super) fn fill(source: Git, root: &Path, revision: &str) -> Result<()> {
    let copy = Git { folder: root, ..source };
    create(source, copy)?;
    let is_sparse = copy_sparseness(source, copy)?;
    if revision == WORKING_TREE {
        copy_working_tree(source, copy, is_sparse)?;
        return filters::resolve_pointers(source, copy);
    }
    copy.run(&["checkout", "--quiet", "--force", "--detach", revision])?;
    filters::resolve_pointers(source, copy)?;
    for entry in copy.list(&["ls-files", "--stage", "-z"])? {
        let submodule = entry.to_str().and_then(|entry| entry.strip_prefix("160000 ")?.split_once(" 0\t"));
        if let Some((commit, path)) =
            submodule.filter(|(_, path)| source.folder.join(path).join(".git").exists())
        {
            fill(Git { folder: &source.folder.join(path), ..source }, &root.join(path), commit)?;
        }
    }
    Ok(())
}

/// An empty checkout with the history, branches and tags of the source, which builds ask for a version.
fn create(source: Git, copy: Git) -> Result<()> {
    fs::create_dir_all(copy.folder).map_err(cannot("make a folder for a revision"))?;
    let hash = format!("--object-format={}", source.id(&["rev-parse", "--show-object-format"])?);
    copy.run(&["init", "--quiet", "--template=", &hash])?;
    let objects = source.path_of("objects")?;
    let references = source.run(&["for-each-ref", "--format=%(objectname) %(refname)"])?;
    fs::write(copy.folder.join(".git/objects/info/alternates"), objects.as_os_str().as_bytes())
        .and_then(|()| fs::write(copy.folder.join(".git/packed-refs"), references))
        .map_err(cannot("set up a revision's repository"))?;
    copy_own_file(source, copy, "shallow")?;
    copy_own_file(source, copy, "info/attributes")?;
    let promisors =
        source.answer(&["config", "--get-regexp", r"^remote\..*\.promisor$|^extensions\.partialclone$"])?;
    if promisors.is_none() && !filters::need_settings(source)? {
        return copy.set("remote.origin.url", source.folder);
    }
    include_settings(source, copy)?;
    filters::equip(source, copy)
}

/// The copy runs the source's filters, and fetches what is missing into itself with the source's remotes and credentials.
fn include_settings(source: Git, copy: Git) -> Result<()> {
    let origins =
        source.list(&["config", "--local", "--includes", "--show-origin", "--name-only", "--list", "-z"])?;
    let entries: Vec<(&PathBuf, &PathBuf)> =
        origins.as_chunks().0.iter().map(|[file, key]| (file, key)).collect();
    let mut files = vec![source.path_of("config")?];
    // Files that are included on a condition, such as the repository's path, are not reached from the copy.
    if !entries.iter().any(|(_, key)| *key == Path::new("include.path")) {
        let paths = entries.iter().filter_map(|(file, _)| file.as_os_str().as_bytes().strip_prefix(b"file:"));
        files.extend(paths.map(|path| source.folder.join(OsStr::from_bytes(path))));
    }
    files = files.iter().filter_map(|file| file.canonicalize().ok()).collect();
    files.sort();
    files.dedup();
    files.iter().try_for_each(|file| copy.set("include.path", file))?;
    // The source may be a worktree of a bare repository, and the last word counts.
    let settings =
        b"[core]\n\tbare = false\n\tfsmonitor = false\n\tsparseCheckout = false\n[submodule]\n\trecurse = false\n";
    append(&copy.folder.join(".git/config"), settings).map_err(cannot("write git's settings"))
}

/// Both revisions get the paths that the checkout has, since the working tree has no others.
fn copy_sparseness(source: Git, copy: Git) -> Result<bool> {
    let setting = |key| source.answer(&["config", "--type=bool", key]).map(|value| value.unwrap_or_default());
    if setting("core.sparseCheckout")? != "true" {
        return Ok(false);
    }
    copy_own_file(source, copy, "info/sparse-checkout")?;
    copy.set("core.sparseCheckout", "true")?;
    copy.set("core.sparseCheckoutCone", (setting("core.sparseCheckoutCone")? == "true").to_string())?;
    Ok(true)
}

/// A file of git's own, if the source has it.
fn copy_own_file(source: Git, copy: Git, name: &str) -> Result<()> {
    let from = source.path_of(name)?;
    if from.exists() {
        copy_file(&from, &copy.folder.join(".git").join(name))
            .map_err(cannot(format!("copy git's {name}")))?;
    }
    Ok(())
}

/// Tracked files as they are now, and untracked ones that git does not ignore.
fn copy_working_tree(source: Git, copy: Git, is_sparse: bool) -> Result<()> {
    if let Some(head) = source.answer(&["rev-parse", "--verify", "--quiet", "HEAD"])? {
        copy.run(&["update-ref", "--no-deref", "HEAD", &head])?;
        copy.run(&["reset", "--quiet"])?;
    }
    if is_sparse {
        // What is left out must not pass for deleted.
        copy.run(&["sparse-checkout", "reapply"])?;
    }
    let mut paths = source.list(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    paths.dedup();
    for path in paths.iter().filter(|path| !path.iter().any(|part| part == "__pycache__")) {
        source.context.go_on()?;
        let (from, to) = (source.folder.join(path), copy.folder.join(path));
        if !from.is_symlink() && from.join(".git").exists() {
            fill(Git { folder: &from, ..source }, &to, WORKING_TREE)?;
        } else if from.is_symlink() || from.is_file() {
            copy_file(&from, &to).map_err(cannot(format!("copy {}", path.display())))?;
        }
    }
    let words = ["add", "--all", "--force"].into_iter().chain(is_sparse.then_some("--sparse"));
    copy.run(&words.collect::<Vec<_>>()).map(drop)
}
