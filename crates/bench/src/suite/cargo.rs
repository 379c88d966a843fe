//! Builds a Rust project's benches in both revisions, and lists those of criterion and divan.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Deserialize;
use tare_core::model::suite::{Check, Status};

use super::harness::{Binary, Harness, Harnessed};
use super::{Candidate, Project, Sides, untimed};
use crate::error::Result;

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    name: String,
    src_path: PathBuf,
}

type Benches<'a> = BTreeMap<String, Harnessed<'a>>;

pub fn find<'a>(project: &Project<'a>, check: &mut Check) -> Result<Vec<Candidate<'a>>> {
    let (mut base, head) = (benches(project, 0)?, benches(project, 1)?);
    let mut candidates = Vec::new();
    for (name, now) in head {
        match base.remove(&name) {
            Some(before) => {
                candidates.push(Candidate { name, reason: None, sides: Sides::Cargo([before, now]) })
            }
            None => check.benchmarks.push(untimed(&name, Status::New, None)),
        }
    }
    check.benchmarks.extend(base.keys().map(|name| untimed(name, Status::Removed, None)));
    Ok(candidates)
}

fn benches<'a>(project: &Project<'a>, side: usize) -> Result<Benches<'a>> {
    let (tree, wanted) = (&project.revisions.trees[side], project.files(side)?);
    let mut manifests = project.revisions.files(project.context, side)?;
    manifests.retain(|file| file.ends_with("Cargo.toml") && has_benches(file, &wanted));
    let mut benches = Benches::new();
    for manifest in manifests {
        project.context.observer.progress(&format!("building the benches of {}", tree.name), None);
        let stage = project.revisions.stage(side);
        let mut command = stage.command("cargo", &Vec::new());
        command
            .args(["bench", "--no-run", "--message-format=json-render-diagnostics", "--manifest-path"])
            .arg(&manifest);
        // Lines explain a slowdown, and change no code.
        if std::env::var_os("CARGO_PROFILE_BENCH_DEBUG").is_none() {
            command.env("CARGO_PROFILE_BENCH_DEBUG", "line-tables-only");
        }
        let messages =
            project.context.output_of(&format!("In {}, `cargo bench`", tree.name), &mut command)?;
        for artifact in messages
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        {
            let Artifact { manifest_path, target, executable } = artifact;
            let is_wanted =
                target.kind.iter().any(|kind| kind == "bench") && wanted.contains(&target.src_path);
            let Some(harness) = is_wanted.then(|| Harness::of(&executable)).flatten() else { continue };
            let folder = manifest_path.parent().unwrap_or(&tree.root).to_owned();
            let package = folder.strip_prefix(&tree.root).ok().filter(|path| *path != Path::new(""));
            let prefix =
                package.map(|path| format!("{}/", path.display())).unwrap_or_default() + &target.name;
            let binary = Rc::new(Binary::new(project.context, stage.clone(), harness, executable, folder)?);
            for id in binary.list()? {
                let name = format!("{prefix}::{}", harness.short(&id));
                benches.extend(project.job.names.has(&name).then(|| (name, Harnessed::new(&binary, id))));
            }
        }
    }
    Ok(benches)
}

/// Whether it is a package with one of the harnesses, and some of the wanted files.
fn has_benches(manifest: &Path, wanted: &[PathBuf]) -> bool {
    let (text, folder) = (fs::read_to_string(manifest).unwrap_or_default(), manifest.with_file_name(""));
    ["criterion", "divan"].iter().any(|harness| text.contains(harness))
        && text.contains("harness")
        && wanted.iter().any(|file| file.starts_with(&folder))
}
