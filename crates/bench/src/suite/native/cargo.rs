//! Builds a Rust project's benches in both revisions, and lists those of criterion and divan.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tare_core::model::suite::Check;
use toml::de::{DeTable, DeValue};

use super::harness::Program;
use super::listing::{Listing, Programs, failure, is_unwanted};
use super::{criterion, divan};
use crate::error::Result;
use crate::suite::{Project, not_timed};

/// A bench that `cargo bench` runs, and that brings its own harness.
#[derive(Debug, PartialEq)]
struct Target {
    name: String,
    /// From the package's folder. Cargo takes the one that exists.
    sources: Vec<PathBuf>,
    /// Those without which cargo passes it over, with commas between them.
    features: String,
}

/// One revision of a package.
struct Package<'a, 'p> {
    project: &'p Project<'a>,
    side: usize,
    folder: &'p Path,
}

pub fn list<'a>(project: &Project<'a>, check: &mut Check) -> Result<Programs<'a>> {
    let mut programs = Programs::new();
    for side in 0..2 {
        let wanted = project.files(side)?;
        let files = project.revisions.files(project.context, side)?;
        let folders =
            files.iter().filter(|file| file.ends_with("Cargo.toml")).filter_map(|file| file.parent());
        // What `cargo vendor` fetched is not the project's.
        for folder in folders.filter(|folder| !folder.join(".cargo-checksum.json").exists()) {
            if !wanted.iter().any(|file| file.starts_with(folder)) {
                continue;
            }
            let package = Package { project, side, folder };
            for (name, listing) in package.list(&wanted)? {
                programs.entry(name).or_default()[side] = listing;
            }
        }
        if side == 1 && !programs.is_empty() {
            let root = &project.revisions.trees[side].root;
            let files = wanted.iter().filter(|file| has_libtest_benches(file));
            let why = "its #[bench] functions. tare times those of criterion and divan, and not libtest's.";
            let shown = files.map(|file| file.strip_prefix(root).unwrap_or(file).display().to_string());
            check.warnings.extend(shown.map(|file| not_timed(&file, why)));
        }
    }
    Ok(programs)
}

fn has_libtest_benches(file: &Path) -> bool {
    let has_them = |source: String| source.lines().any(|line| line.trim_start().starts_with("#[bench]"));
    file.extension().is_some_and(|ending| ending == "rs") && fs::read_to_string(file).is_ok_and(has_them)
}

fn targets(manifest: &str) -> std::result::Result<Vec<Target>, toml::de::Error> {
    let manifest = DeValue::Table(DeTable::parse(manifest)?.into_inner());
    let target = |bench: &DeValue| {
        let setting = |key: &str| bench.get(key).map(|value| value.get_ref());
        let is_off = |key: &str| setting(key).and_then(DeValue::as_bool) == Some(false);
        let name = setting("name")?.as_str()?.to_owned();
        let sources = match setting("path").and_then(DeValue::as_str) {
            Some(path) => vec![path.into()],
            None => vec![format!("benches/{name}.rs").into(), format!("benches/{name}/main.rs").into()],
        };
        let features = setting("required-features").and_then(DeValue::as_array).into_iter().flatten();
        let features =
            features.filter_map(|feature| feature.get_ref().as_str()).collect::<Vec<_>>().join(",");
        (is_off("harness") && !is_off("bench")).then_some(Target { name, sources, features })
    };
    let benches = manifest.get("bench").and_then(|benches| benches.get_ref().as_array());
    Ok(benches.into_iter().flatten().filter_map(|bench| target(bench.get_ref())).collect())
}

impl<'a> Package<'a, '_> {
    /// A package below the top is named by its folder.
    fn name(&self, target: &str) -> String {
        let root = &self.project.revisions.trees[self.side].root;
        self.folder.strip_prefix(root).unwrap_or(self.folder).join(target).display().to_string()
    }

    fn list(&self, wanted: &[PathBuf]) -> Result<Vec<(String, Listing<'a>)>> {
        let manifest = fs::read_to_string(self.folder.join("Cargo.toml")).unwrap_or_default();
        let names_harness = ["criterion", "divan"].iter().any(|harness| manifest.contains(harness));
        let targets = match targets(&manifest) {
            Ok(targets) => targets,
            Err(error) => {
                let broken = Listing::broken(format!("It cannot be read: {error}"), false);
                return Ok(Vec::from_iter(names_harness.then(|| (self.name("Cargo.toml"), broken))));
            }
        };
        let is_wanted = |target: &Target| {
            // Cargo has the words for a source that is missing.
            let source = target.sources.iter().find_map(|path| self.folder.join(path).canonicalize().ok());
            source.is_none_or(|source| wanted.contains(&source))
                && !is_unwanted(&self.project.job.names, &self.name(&target.name))
        };
        let mut groups = BTreeMap::<&str, Vec<&str>>::new();
        for target in targets.iter().filter(|target| is_wanted(target)) {
            groups.entry(&target.features).or_default().push(&target.name);
        }
        let mut listings = Vec::new();
        for (features, targets) in groups {
            for (target, built) in self.build(&targets, features)? {
                let listing = match built {
                    Ok(path) => Listing::of(self.benches(&target, path))?,
                    // Such a feature may need another compiler or machine.
                    Err(how) => Listing::broken(how, !features.is_empty() || !names_harness),
                };
                listings.push((self.name(&target), listing));
            }
        }
        Ok(listings)
    }

    /// Each target's program, or how its build failed.
    fn build(&self, targets: &[&str], features: &str) -> Result<Built> {
        #[derive(Deserialize)]
        struct Artifact {
            target: Compiled,
            executable: PathBuf,
        }
        #[derive(Deserialize)]
        struct Compiled {
            kind: Vec<String>,
            name: String,
        }
        let (Project { context, revisions, .. }, side) = (self.project, self.side);
        let revision = &revisions.trees[side].name;
        context.observer.progress(&format!("building the benches of {revision}"), None);
        let mut command = revisions.launcher(side).command("cargo", &Vec::new());
        command
            .args(["bench", "--no-run", "--message-format=json-render-diagnostics", "--features", features])
            .args(targets.iter().flat_map(|target| ["--bench", target]))
            .arg("--manifest-path")
            .arg(self.folder.join("Cargo.toml"));
        // Lines explain a slowdown, and change no code.
        if std::env::var_os("CARGO_PROFILE_BENCH_DEBUG").is_none() {
            command.env("CARGO_PROFILE_BENCH_DEBUG", "line-tables-only");
        }
        match (context.output_of(&format!("In {revision}, `cargo bench`"), &mut command), targets) {
            (Ok(messages), _) => Ok(messages
                .split(|&byte| byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
                .filter(|artifact| artifact.target.kind.iter().any(|kind| kind == "bench"))
                .map(|artifact| (artifact.target.name, Ok(artifact.executable)))
                .collect()),
            (Err(error), [target]) => Ok(vec![(target.to_string(), Err(failure(error)?))]),
            // Cargo stops at the first that fails.
            (Err(error), _) => {
                failure(error)?;
                let each = targets.iter().map(|target| self.build(&[target], features));
                Ok(each.collect::<Result<Vec<_>>>()?.concat())
            }
        }
    }

    fn benches(&self, target: &str, path: PathBuf) -> Result<Listing<'a>> {
        let mut program = Program::new(self.project, self.side, self.name(target), path);
        // Cargo runs a bench in its package's folder.
        program.launcher.folder = Some(self.folder.to_owned());
        program.launcher.environment.push(("CARGO_MANIFEST_DIR".into(), self.folder.into()));
        match program.holds([criterion::MARK, divan::MARK]) {
            [true, _] => criterion::list(program),
            [_, true] => divan::list(program, target),
            _ => Ok(Listing::broken("Its harness is neither criterion nor divan.".to_owned(), true)),
        }
    }
}

type Built = Vec<(String, std::result::Result<PathBuf, String>)>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_targets_are_those_with_their_own_harness_however_the_manifest_is_saved() {
        let manifest = "\u{feff}bench = [\r\n  { name = 'own', harness = false, required-features = ['a', 'b/c'] },\r\n  \
            # { name = 'gone', harness = false },\r\n  { name = 'libtest' },\r\n  \
            { name = 'off', harness = false, bench = false },\r\n  { name = 'far', harness = false, path = 'x.rs' },\r\n]\r\n";
        let found = targets(manifest).unwrap();
        let seen: Vec<_> = found.iter().map(|target| (&*target.name, &*target.features)).collect();
        assert_eq!(seen, [("own", "a,b/c"), ("far", "")]);
        assert_eq!(found[1].sources, [Path::new("x.rs")]);
    }
}
