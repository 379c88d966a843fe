//! `--executable`: finds each revision's build of a program, and which harness it has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tare_core::model::suite::Check;

use super::harness::{Program, words};
use super::listing::{Listing, Programs, is_unwanted};
use super::{catch2, google};
use crate::error::{Error, Result};
use crate::revisions::{Loads, is_compiled_program};
use crate::suite::{Project, inert};

pub fn list<'a>(project: &Project<'a>, check: &mut Check) -> Result<Programs<'a>> {
    let mut programs = Programs::new();
    for path in &project.job.executables {
        let name = path.display().to_string();
        if programs.contains_key(&name) || is_unwanted(&project.job.names, &name) {
            continue;
        }
        let program =
            |side| Program::new(project, side, name.clone(), project.revisions.counterpart(side, path));
        let (base, head) = (program(0), program(1));
        let option = format!("--executable {name}");
        refuse_if_missing(project, &head).map_err(|error| error.of(&option))?;
        refuse_if_shared(project, [&base.path, &head.path], &option)?;

        let loads = Loads::watch(project.revisions)?;
        let help = |program: &Program, side| {
            program.attempt(&words("--help"), &loads.environment(side)).map(|ran| ran.stdout + &ran.stderr)
        };
        // A program that only the later revision builds is new.
        let base_help = (project.unbuilt.is_none() && base.path.exists()).then(|| help(&base, 0));
        let head_help = help(&head, 1).map_err(|error| error.of(&option))?;
        if let Some(shared) = loads.finding_for(["", ""]) {
            check.warnings.push(shared.into_warning()?);
        }
        let now = benchmarks(project, 1, head, &head_help).map_err(|error| error.of(&option))?;
        let before =
            base_help.map(|help| Listing::of(help.and_then(|help| benchmarks(project, 0, base, &help))));
        programs.insert(name, [before.transpose()?.unwrap_or_default(), now]);
    }
    Ok(programs)
}

/// Not a fault of usage: a search skips a commit that does not have it.
fn refuse_if_missing(project: &Project, program: &Program) -> Result<()> {
    let revision = &program.revision;
    let cause = match (program.path.is_dir(), program.path.exists(), &project.job.build) {
        (true, ..) => "is a folder: name the program in it".to_owned(),
        (_, true, _) => return Ok(()),
        (.., Some(_)) => {
            format!(
                "is not there after --build in {revision}: give the path that the build writes, from this folder"
            )
        }
        (.., None) => format!(
            "is not in the copy of {revision}, which has no files that git ignores: give --build the command that makes it"
        ),
    };
    Err(Error::failed(cause, ""))
}

/// One program on both sides would compare nothing.
fn refuse_if_shared(project: &Project, [base, head]: [&Path; 2], option: &str) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    if identity(base) == identity(head) {
        return Err(Error::Usage(format!(
            "{option} is the same file for both revisions. Have --build write it inside the current folder, and name \
             it by a relative path"
        )));
    }
    let is_source = |path: &Path| inert::is_compiled(Path::new(path.file_name().unwrap_or_default()));
    let Some(source) = project.changed.iter().find(|path| is_source(path)) else { return Ok(()) };
    if is_compiled_program(head)
        && project.revisions.files(project.context, 1)?.iter().any(|file| file == head)
        && fs::read(base).ok() == fs::read(head).ok()
    {
        return Err(Error::Usage(format!(
            "{option} is kept in git, and is the same in both revisions although {} changed. Give --build a command \
             that makes it afresh",
            source.display()
        )));
    }
    Ok(())
}

/// A script that starts the program has only its help to show, and a program with options of its own only its file.
fn benchmarks<'a>(
    project: &Project<'a>,
    side: usize,
    program: Program<'a>,
    help: &str,
) -> Result<Listing<'a>> {
    let is_google = help.contains(google::OPTION);
    if !is_google && help.contains(catch2::OPTION) {
        catch2::list(program, help, &project.revisions.files(project.context, side)?)
    } else if is_google || program.holds(google::MARKS).contains(&true) {
        google::list(program, help)
    } else {
        let cause = "is no program of Google Benchmark, or of Catch2 from 2.9 on. To time a whole command, use \
                     `tare compare --rev`";
        let said = if help.is_empty() { "" } else { ". To --help it said:" };
        Err(Error::failed(format!("{cause}{said}"), help.lines().take(5).collect::<Vec<_>>().join("\n")))
    }
}
