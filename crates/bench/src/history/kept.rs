//! The finished pairs of earlier runs, one private file each. A file is written whole or not at all.

use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;

use tare_core::analysis::history::{Pair, Purpose, Request};
use tare_core::model::comparison::Machine;
use tare_core::model::suite::Commit;
use tare_store::{DEFAULT_FOLDER, Destination};

use super::pairs::Record;
use crate::error::{Error, Result};
use crate::process::Context;
use crate::suite::CheckJob;

/// The interpreter, and the names of what is installed for it, which hold the versions.
const PYTHON_IDENTITY: &str = "import os, sys
print(sys.version, sys.executable, [sorted(name for name in os.listdir(folder) if name.endswith(('-info', '.pth')))
    for folder in sys.path[1:] if os.path.isdir(folder)])";
/// Of the variables that are known to change what is built, or how fast it runs.
const VARIABLE_STARTS: [&str; 9] =
    ["PYTHON", "PYTEST", "CARGO", "RUST", "CC", "CXX", "LD_", "OMP_", "MALLOC"];
const VARIABLE_ENDS: [&str; 2] = ["FLAGS", "_THREADS"];

pub struct Kept<'a> {
    /// Named after all that a pair depends on, other than its commits.
    folder: String,
    commits: &'a [Commit],
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

impl<'a> Kept<'a> {
    pub fn new(context: &Context, job: &CheckJob, machine: &Machine, commits: &'a [Commit]) -> Result<Self> {
        let mut tools = Vec::new();
        for (program, words) in [
            (&*job.python, &["-c", PYTHON_IDENTITY][..]),
            (Path::new("rustc"), &["-V"]),
            (Path::new("cc"), &["--version"]),
        ] {
            match context.output_of("", Command::new(program).args(words).env("RUSTUP_AUTO_INSTALL", "0")) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                output => tools.push(output.ok()),
            }
        }
        let matters = |name: &str| {
            let is_known = VARIABLE_STARTS.iter().any(|start| name.starts_with(start));
            is_known && name != "PYTEST_CURRENT_TEST" || VARIABLE_ENDS.iter().any(|end| name.ends_with(end))
        };
        let mut variables: Vec<_> =
            env::vars_os().filter(|(name, _)| matters(&name.to_string_lossy())).collect();
        variables.sort();
        // Not the host's name, which each container has its own of.
        let Machine { cpu, cores, kernel, .. } = machine;
        let all = (env!("CARGO_PKG_VERSION"), job, tools, variables, cpu, cores, kernel);
        Ok(Self { folder: format!("history-{}", digest(&format!("{all:?}"))), commits })
    }

    fn name(&self, Request { pair, benchmarks }: &Request) -> String {
        let Pair { base, head, purpose, attempt } = *pair;
        let rest = digest(&format!("{:?}", (&self.commits[base].id, attempt, benchmarks)));
        format!("{purpose:?}-{}-{rest}.json", self.commits[head].id)
    }

    /// A damaged file is as none.
    pub fn get(&self, request: &Request) -> Option<Record> {
        let bytes =
            tare_store::read(&Path::new(DEFAULT_FOLDER).join(&self.folder).join(self.name(request))).ok()?;
        serde_json::from_slice(&bytes).ok().filter(Record::is_sound)
    }

    pub fn put(&self, request: &Request, record: &Record) -> std::result::Result<(), tare_store::Error> {
        let bytes = serde_json::to_vec(record).expect("a record has no map that JSON cannot hold");
        Destination::kept(&self.folder, &self.name(request))?.write(&bytes)
    }

    /// The commits that earlier runs had for anchors.
    pub fn anchors(&self) -> Vec<usize> {
        let entries =
            fs::read_dir(Path::new(DEFAULT_FOLDER).join(&self.folder)).into_iter().flatten().flatten();
        let survey = format!("{:?}-", Purpose::Survey);
        let place = |name: &str| {
            let id = name.strip_prefix(&survey)?.split('-').next()?;
            self.commits.iter().position(|commit| commit.id == id)
        };
        entries.filter_map(|entry| place(entry.file_name().to_str()?)).collect()
    }
}
