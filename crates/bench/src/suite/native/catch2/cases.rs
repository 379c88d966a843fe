//! A Catch2 program's test cases, and what can be known of them before they run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use roxmltree::{Document, Node};

use super::report::{all, plain, text};
use crate::error::{Error, Result};
use crate::process::{ending, scratch};
use crate::suite::native::harness::{Program, words};

/// Only version 2 has it, whose lists know no reporters.
const NAMES_ONLY: &str = "--list-test-names-only";

pub struct About {
    pub is_hidden: bool,
    /// By its tags or its source. Another may still have some, in a function that it calls.
    pub has_benchmarks: bool,
}

struct Listed {
    name: String,
    file: PathBuf,
    line: usize,
}

pub fn list(program: &Program, help: &str, sources: &[PathBuf]) -> Result<BTreeMap<String, About>> {
    // What the program prints as it starts, it also prints before an empty list.
    let printed = help.contains(NAMES_ONLY).then(|| lines(program, Some("[.]~[.]"))).transpose()?;
    let matching = |spec| match &printed {
        Some(printed) => {
            lines(program, spec).map(|list| from_lines(list.strip_prefix(printed).unwrap_or(&list)))
        }
        None => from_xml(program, spec),
    };
    let (every, visible, tagged) =
        (matching(Some("*"))?, matching(None)?, matching(Some("[!benchmark],[benchmark]"))?);
    let [visible, tagged] =
        [visible, tagged].map(|cases| cases.into_iter().map(|case| case.name).collect::<BTreeSet<_>>());
    let mut by_file = BTreeMap::<_, Vec<&Listed>>::new();
    every.iter().for_each(|case| by_file.entry(&case.file).or_default().push(case));
    let mut cases = BTreeMap::new();
    for (file, listed) in by_file {
        let source = source(file, sources).unwrap_or_default();
        let lines: Vec<&str> = source.lines().collect();
        for case in &listed {
            let next = listed.iter().map(|other| other.line).filter(|&line| line > case.line).min();
            let mut own =
                lines.iter().take(next.map_or(usize::MAX, |line| line - 1)).skip(case.line.saturating_sub(1));
            let has_benchmarks = tagged.contains(&case.name) || own.any(|line| line.contains("BENCHMARK"));
            cases.insert(
                case.name.clone(),
                About { is_hidden: !visible.contains(&case.name), has_benchmarks },
            );
        }
    }
    Ok(cases)
}

/// The compiler was given the path from a folder that is not known.
fn source(file: &Path, sources: &[PathBuf]) -> Option<String> {
    let end: PathBuf = file
        .components()
        .skip_while(|part| matches!(part, Component::CurDir | Component::ParentDir))
        .collect();
    Some(text(&fs::read(sources.iter().find(|source| source.ends_with(&end)).unwrap_or(&end)).ok()?))
}

/// Its exit code is the number of cases.
fn lines(program: &Program, spec: Option<&str>) -> Result<String> {
    let options = words(&format!("{NAMES_ONLY} --verbosity high"));
    let ran = program
        .attempt(&options.into_iter().chain(spec.map(str::to_owned)).collect::<Vec<_>>(), &Vec::new())?;
    if ran.status.code().is_none() {
        return Err(Error::failed(ending(ran.status), ran.stderr));
    }
    Ok(ran.stdout)
}

fn from_lines(list: &str) -> Vec<Listed> {
    let listed = |line: &str| {
        let (name, place) = line.rsplit_once("\t@")?;
        let (file, line) = place.rsplit_once(':')?;
        let name = name
            .strip_prefix('"')
            .filter(|name| name.starts_with('#'))
            .and_then(|name| name.strip_suffix('"'))
            .unwrap_or(name);
        Some(Listed { name: plain(name), file: file.into(), line: line.parse().ok()? })
    };
    list.lines().filter_map(listed).collect()
}

fn from_xml(program: &Program, spec: Option<&str>) -> Result<Vec<Listed>> {
    let folder = scratch()?;
    let (file, mut words) = (folder.path().join("list.xml"), words("--list-tests --reporter xml --out"));
    words.extend([file.display().to_string()].into_iter().chain(spec.map(str::to_owned)));
    let ran = program.run(&words, &Vec::new())?;
    let written = text(&fs::read(file).unwrap_or_default());
    let document =
        Document::parse(&written).map_err(|_| Error::failed("wrote no list of its tests", ran.stderr))?;
    let listed = |case: Node| {
        let part = |tag| all(case, tag).next()?.text();
        Some(Listed {
            name: plain(part("Name")?),
            file: part("File")?.into(),
            line: part("Line")?.parse().ok()?,
        })
    };
    Ok(all(document.root(), "TestCase").filter_map(listed).collect())
}
