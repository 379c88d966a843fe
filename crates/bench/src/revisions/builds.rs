//! Builds each revision apart from the other.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use serde_json::Value;

use super::git::Git;
use super::trees::Revisions;
use crate::error::{Result, caught};
use crate::launch::{Environment, Launcher};
use crate::process::Context;

/// The variables that place cargo's output, under the names that `cargo metadata` gives them.
const CARGO_FOLDERS: [(&str, &[&str]); 2] = [
    ("target_directory", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build_directory", &["CARGO_BUILD_BUILD_DIR"]),
];

impl Revisions {
    /// Where a side runs, with the environment that keeps it to its own code and its own build.
    pub fn launcher(&self, side: usize) -> Launcher {
        let mut environment: Environment = vec![("PYTHONPATH".into(), self.python_path(side))];
        let own = self.trees[side].root.join("target");
        environment.extend(self.displaced.iter().map(|(variable, _)| (variable.into(), own.clone().into())));
        Launcher { folder: Some(self.folder(side)), environment, ..Launcher::default() }
    }

    /// Runs `--build`, in a shell that is a command line. The first side comes first.
    pub fn build_side(&self, context: &Context, side: usize, script: &str, shell: &[String]) -> Result<()> {
        let tree = &self.trees[side];
        if tree.is_built.get() {
            return Ok(());
        }
        context.observer.progress(&format!("building {}", tree.name), None);
        // With sources older than the first build, a second one into the same folder would do nothing, and
        // leave no sign that the folder is shared.
        let start = SystemTime::now();
        let files = Git { context, folder: &tree.root }.list(&["ls-files", "-z", "--recurse-submodules"])?;
        for path in files.iter().map(|path| tree.root.join(path)).filter(|path| !path.is_symlink()) {
            let _ = File::open(path).and_then(|file| file.set_modified(start));
        }
        let launcher = Launcher { shell: shell.to_vec(), ..self.launcher(side) };
        let outcome = launcher.run_hook(context, &format!("in {}, --build", tree.name), script);
        self.builds.borrow_mut().push(start..SystemTime::now());
        tree.is_built.set(outcome.is_ok());
        outcome
    }

    /// The folders outside the revisions that cargo would build both into, each with the variable that moves it.
    pub(super) fn shared_cargo_folders(&self, context: &Context) -> Result<Vec<(&'static str, PathBuf)>> {
        let configured = self.cargo_metadata(context)?;
        let mut shared = Vec::new();
        for (field, variables) in CARGO_FOLDERS {
            let given = variables.iter().find_map(std::env::var_os).map(PathBuf::from);
            let folder = given.or_else(|| configured[field].as_str().map(PathBuf::from));
            let is_own = |folder: &PathBuf| {
                !folder.iter().any(|part| part == "..")
                    && (folder.is_relative() || folder.starts_with(&self.trees[1].root))
            };
            shared.extend(folder.filter(|folder| !is_own(folder)).map(|folder| (variables[0], folder)));
        }
        Ok(shared)
    }

    /// What cargo makes of its settings files. Null for a project that is not cargo's.
    fn cargo_metadata(&self, context: &Context) -> Result<Value> {
        let root = &self.trees[1].root;
        let files = Git { context, folder: root }.list(&["ls-files", "-z"])?;
        let manifests = files.iter().filter(|path| path.ends_with("Cargo.toml"));
        let Some(manifest) = manifests.min_by_key(|path| path.components().count()) else {
            return Ok(Value::Null);
        };
        let mut command = Command::new("cargo");
        command.args(["metadata", "--no-deps", "--offline", "--format-version=1", "--manifest-path"]);
        command.arg(root.join(manifest)).current_dir(self.folder(1)).env("RUSTUP_AUTO_INSTALL", "0");
        let output = caught(context.output_of("`cargo metadata`", &mut command))?.unwrap_or_default();
        Ok(serde_json::from_slice(&output).unwrap_or_default())
    }
}
