//! Gives a revision's copy what the checkout's filters need, such as those of Git LFS and git-crypt.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::files::{append, copy_folder, starts_with};
use super::git::Git;
use crate::error::{Result, cannot};

/// Where git-crypt and transcrypt keep their keys and scripts, in git's own folder.
const STATE: [&str; 2] = ["git-crypt", "crypt"];
const POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// Whatever the settings and variables say that make Git LFS leave pointers.
const SMUDGING: [&str; 6] = [
    "-c",
    "filter.lfs.process=GIT_LFS_SKIP_SMUDGE=0 git-lfs filter-process",
    "-c",
    "lfs.fetchinclude=",
    "-c",
    "lfs.fetchexclude=",
];
/// So many paths fit a command line.
const MOST_PATHS: usize = 200;

/// The folder that a repository's worktrees share.
fn common_folder(git: Git) -> Result<PathBuf> {
    Ok(git.folder.join(git.line(&["rev-parse", "--git-common-dir"])?))
}

/// Whether a filter depends on the source's own settings. Git LFS fetches what is missing with its remotes.
pub(super) fn need_settings(source: Git) -> Result<bool> {
    let own = source.answer(&["config", "--local", "--includes", "--get-regexp", r"^(filter|lfs)\."])?;
    Ok(own.is_some() || common_folder(source)?.join("lfs").is_dir())
}

/// For a copy that has the source's settings. Filters get files of their own, so that none writes to the source.
pub(super) fn equip(source: Git, copy: Git) -> Result<()> {
    let (common, own) = (common_folder(source)?, copy.folder.join(".git"));
    for name in STATE {
        let places = [source.path_of(name)?, common.join(name)];
        if let Some(state) = places.iter().find(|place| place.is_dir()) {
            copy_folder(state, &own.join(name)).map_err(cannot(format!("copy git's {name}")))?;
        }
    }
    // Git LFS reads the objects that lie in `lfs` beside an alternate, as the source's do unless they were moved.
    if let Some(storage) = source.answer(&["config", "lfs.storage"])? {
        let borrowed = own.join("borrowed");
        let alternate = [b"\n", borrowed.join("objects").as_os_str().as_encoded_bytes()].concat();
        fs::create_dir_all(borrowed.join("objects"))
            .and_then(|()| symlink(common.join(storage), borrowed.join("lfs")))
            .and_then(|()| append(&own.join("objects/info/alternates"), &alternate))
            .map_err(cannot("borrow the objects of Git LFS"))?;
    }
    // git-annex would take the copy for the source, by the identity in its settings.
    let settings = b"[lfs]\n\tstorage = lfs\n[filter \"annex\"]\n\tprocess =\n\tsmudge =\n\tclean =\n";
    append(&own.join("config"), settings).map_err(cannot("write git's settings"))
}

/// Replaces the pointers of Git LFS that a copy was left with. Where the checkout has a pointer too, its settings
/// decide, since the user may have spared themselves a large download.
pub(super) fn resolve_pointers(source: Git, copy: Git) -> Result<()> {
    let mut paths = copy.list(&["--no-literal-pathspecs", "ls-files", "-z", ":(attr:filter=lfs)"])?;
    paths.retain(|path| is_pointer(&copy.folder.join(path)));
    let (spared, needed): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| is_pointer(&source.folder.join(path)));
    for (settings, paths) in [(&[][..], spared), (&SMUDGING[..], needed)] {
        for paths in paths.chunks(MOST_PATHS) {
            // git leaves alone a file that is as its index says.
            let remove = |path: &PathBuf| fs::remove_file(copy.folder.join(path));
            paths.iter().try_for_each(remove).map_err(cannot("replace a pointer of Git LFS"))?;
            let words = settings.iter().chain(&["checkout-index", "--index", "--"]).map(OsStr::new);
            copy.run(&words.chain(paths.iter().map(|path| path.as_os_str())).collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

fn is_pointer(path: &Path) -> bool {
    !path.is_symlink() && starts_with(path, POINTER)
}
