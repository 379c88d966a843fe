//! Which files of each revision hold the benchmarks of pytest and of asv.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tare_core::model::Note;

use super::text;
use crate::error::{Error, Result};
use crate::suite::{Project, not_timed};
use crate::worker::protocol::{Find, Found, Framework, Request};
use crate::worker::{Executor, Interpreter, Python};

/// One suite in one revision.
#[derive(Default)]
pub struct Files {
    pub paths: Vec<String>,
    /// As in `Discover`.
    pub options: Vec<String>,
    /// What looks like a benchmark and is not run, with the reason.
    pub left_out: BTreeMap<String, String>,
    /// Why its configuration cannot be read.
    pub failure: Option<String>,
}

/// The base's and the head's. asv has a suite for each folder with a configuration, by which they are named.
pub fn suites(
    project: &Project,
    python: &Python,
    warnings: &mut Vec<Note>,
) -> Result<BTreeMap<(Framework, PathBuf), [Files; 2]>> {
    let mut suites =
        BTreeMap::from([((Framework::Pytest, PathBuf::new()), pytest(project, python, warnings)?)]);
    for side in 0..2 {
        for (folder, files) in asv(project, side, warnings)? {
            suites.entry((Framework::Asv, folder)).or_default()[side] = files;
        }
    }
    Ok(suites)
}

fn is_python(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "py")
}

fn mentions(file: &Path, word: &str) -> bool {
    fs::read(file).is_ok_and(|bytes| memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}

fn asv(project: &Project, side: usize, warnings: &mut Vec<Note>) -> Result<Vec<(PathBuf, Files)>> {
    let (root, mut wanted) = (&project.revisions.trees[side].root, project.files(side)?);
    wanted.retain(|file| is_python(file));
    let is_configuration =
        |file: &PathBuf| file.ends_with("asv.conf.json") || file.ends_with("asv.conf.jsonc");
    let mut suites = Vec::new();
    for file in project.all_files(side)?.into_iter().filter(is_configuration) {
        let home = file.parent().unwrap_or(root);
        let files = match benchmark_dir(&fs::read(&file).unwrap_or_default()) {
            Ok(folder) => {
                let folder = home.join(&folder).canonicalize().unwrap_or(home.join(folder));
                if !folder.is_dir() && side == 1 {
                    let [name, folder] =
                        [&file, &folder].map(|it| it.strip_prefix(root).unwrap_or(it).display());
                    let why =
                        format!("it names the folder {folder}, which is not there. Set its benchmark_dir.");
                    warnings.push(not_timed(&name.to_string(), &why));
                }
                // Two configurations may name one folder.
                let paths = wanted.extract_if(.., |file| file.starts_with(&folder)).map(|file| text(&file));
                Files { paths: paths.collect(), options: vec![text(home), text(&folder)], ..Files::default() }
            }
            Err(cause) if wanted.iter().any(|file| file.starts_with(home) && mentions(file, "def time")) => {
                let name = file.strip_prefix(root).unwrap_or(&file).display();
                let failure =
                    format!("{name} cannot be read: {cause}. Mend it: asv takes JSON with comments");
                Files { failure: Some(failure), ..Files::default() }
            }
            // A template or a test's data.
            Err(_) => continue,
        };
        suites.push((home.strip_prefix(root).unwrap_or(home).to_owned(), files));
    }
    Ok(suites)
}

/// asv reads its configuration as JSON5.
fn benchmark_dir(configuration: &[u8]) -> std::result::Result<String, String> {
    let settings: Value =
        json5::from_str(&String::from_utf8_lossy(configuration)).map_err(|error| error.to_string())?;
    match settings.as_object().ok_or("it holds no object")?.get("benchmark_dir") {
        None => Ok("benchmarks".to_owned()),
        Some(Value::String(folder)) => Ok(folder.clone()),
        Some(_) => Err("its benchmark_dir is not a string".to_owned()),
    }
}

fn pytest(project: &Project, python: &Python, warnings: &mut Vec<Note>) -> Result<[Files; 2]> {
    project.context.observer.progress("finding the benchmarks", None);
    let start = |side: usize, request: &Find| {
        let mut worker =
            Interpreter::new(project.context, python, project.revisions.launcher(side), request.clone())?;
        worker.start(&Vec::new(), false).map(|()| worker)
    };
    let limit = project.job.timeout.map(|limit| limit * 3);
    let answer = |worker: &mut Interpreter| worker.receive(limit).and_then(Find::decode);
    let requests = [request(project, 0)?, request(project, 1)?];
    // Both sides collect at once.
    let mut workers = [0, 1].map(|side| requests[side].as_ref().map(|request| start(side, request)));
    let (mut found, mut spares) = (<[Found; 2]>::default(), Vec::new());
    for (side, request) in requests.iter().enumerate() {
        let Some((request, worker)) = request.as_ref().zip(workers[side].take()) else { continue };
        let mut ask = |worker: Result<_>| {
            let mut worker = worker?;
            let reply = answer(&mut worker);
            spares.push(worker);
            reply
        };
        let first = match ask(worker) {
            Ok(reply) => {
                found[side] = reply;
                continue;
            }
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => error.of("It"),
        };
        let is_test = |file: &String| {
            let file = Path::new(file);
            mentions(file, "benchmark")
                && ["def test", "def bench", "pytest"].iter().any(|word| mentions(file, word))
        };
        match ask(start(side, &Find { imports: false, ..request.clone() })) {
            Ok(reply) => found[side] = reply,
            // Without tests, a project needs no Python at all.
            Err(Error::Usage(_) | Error::Failed { .. }) if !request.sources.iter().any(is_test) => continue,
            Err(error) => return Err(error.of("Finding the benchmarks")),
        }
        let message = format!(
            "pytest could not collect the project's tests, so tare looked only at the files that name a benchmark \
             fixture or mark. Name the benchmarks' folder to spare it the others. {first}"
        );
        // That its tests cannot run here is no concern of a project in which none names a benchmark.
        let is_of_concern = side == 1 && !found[side].failed.is_empty();
        warnings.extend(is_of_concern.then(|| Note::new("not_collected", message)));
    }
    spares.iter().for_each(Interpreter::hang_up);
    spares.iter_mut().for_each(Interpreter::stop);

    // A file that has benchmarks on one side must not vanish from the other because it fails there.
    let roots = project.revisions.trees.each_ref().map(|tree| &tree.root);
    let lost = [0, 1].map(|side| {
        let theirs = found[1 - side]
            .files
            .iter()
            .filter_map(|file| Path::new(file).strip_prefix(roots[1 - side]).ok());
        let has_failed = |file: &PathBuf| found[side].failed.iter().any(|place| file.starts_with(place));
        let lost =
            theirs.map(|file| roots[side].join(file)).filter(|file| file.is_file() && has_failed(file));
        lost.map(|file| text(&file)).filter(|file| !found[side].files.contains(file)).collect::<Vec<_>>()
    });
    let mut lost = lost.into_iter();
    Ok(found.map(|Found { mut files, options, left_out, .. }| {
        files.extend(lost.next().unwrap_or_default());
        Files { paths: files, options, left_out, failure: None }
    }))
}

/// None where nothing can be a benchmark of pytest's.
fn request(project: &Project, side: usize) -> Result<Option<Find>> {
    let mut sources = project.all_files(side)?;
    sources.retain(|file| is_python(file));
    let mut paths: Vec<_> =
        project.job.paths.iter().map(|path| project.revisions.counterpart(side, path)).collect();
    paths.retain(|path| sources.iter().any(|file| file.starts_with(path)));
    let is_possible = paths.is_empty() == project.job.paths.is_empty()
        && sources.iter().any(|file| ["benchmark", "test"].iter().any(|word| mentions(file, word)));
    Ok(is_possible.then(|| Find {
        root: text(&project.revisions.trees[side].root),
        paths: paths.iter().map(|path| text(path)).collect(),
        sources: sources.iter().map(|path| text(path)).collect(),
        imports: true,
    }))
}

#[cfg(test)]
mod tests {
    use super::benchmark_dir;

    #[test]
    fn a_configuration_is_read_as_asv_reads_it() {
        let forms = [
            "\u{feff}{\r\n\"benchmark_dir\": \"speed\"\r\n}\r\n",
            "{/* \"benchmark_dir\": \"old\", */ \"repo\": \"https://a/b\", // \"benchmark_dir\": \"x\"\n benchmark_dir: 'speed',}",
            "{\"matrix\": {\"benchmark_dir\": \"inner\"}, \"benchmark_dir\": \"sp\\u0065ed\"}",
        ];
        for form in forms {
            assert_eq!(benchmark_dir(form.as_bytes()).as_deref(), Ok("speed"), "{form}");
        }
        assert_eq!(benchmark_dir(b"{}").as_deref(), Ok("benchmarks"));
        for damaged in ["", "[]", "{\"benchmark_dir\": 1}", "{\"benchmark_dir\": \"speed"] {
            assert!(benchmark_dir(damaged.as_bytes()).is_err(), "{damaged}");
        }
    }
}
