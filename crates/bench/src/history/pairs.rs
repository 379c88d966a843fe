//! Compares two commits as `tare check` does, and says what became of each benchmark.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tare_core::analysis::comparison::round_wall_s;
use tare_core::analysis::history::{Outcome, Purpose, Request, Timing};
use tare_core::model::Note;
use tare_core::model::suite::{Benchmark, Check, Status};
use tare_core::secrets::{Mask, mask};

use crate::error::Result;
use crate::process::Context;
use crate::revisions::Revisions;
use crate::suite::{CheckJob, Names};

/// It is kept, so it holds no secret.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// By [`Names::label`].
    pub outcomes: BTreeMap<String, Outcome>,
    /// The files of benchmarks that the head cannot load, and why.
    pub broken: BTreeMap<String, String>,
    /// Those of the head's Python suites, in a survey. `footprint.py` has their form.
    pub footprints: Vec<Value>,
    pub python: Option<String>,
    pub warnings: Vec<Note>,
}

impl Record {
    pub fn is_sound(&self) -> bool {
        self.outcomes.values().all(|outcome| match outcome {
            Outcome::Timed(timing) => {
                timing.rounds_s.as_flattened().iter().all(|time| (1e-15..1e12).contains(time))
            }
            _ => true,
        })
    }

    pub fn is_traced(&self, benchmark: &str) -> bool {
        let names = self.footprints.iter().filter_map(|footprint| footprint["names"].as_array());
        names.flatten().any(|name| name == benchmark)
    }
}

pub struct Pairs<'a> {
    pub job: &'a CheckJob,
    pub context: &'a Context<'a>,
    /// Those of the last pair. The next mostly shares a commit with it, which is then not built again.
    pub revisions: Option<Revisions>,
}

impl Pairs<'_> {
    pub fn measure(&mut self, request: &Request, commits: [&str; 2]) -> Result<Record> {
        let is_survey = request.pair.purpose == Purpose::Survey;
        let mut job = self.job.clone();
        job.settings.explain = request.pair.purpose == Purpose::Confirm;
        if !is_survey {
            job.names = Names::Labelled(request.benchmarks.iter().cloned().collect());
        }
        let revisions = match self.revisions.take() {
            Some(revisions) => revisions.moved_to(self.context, commits, job.build.is_some())?,
            None => Revisions::check_out(self.context, commits)?,
        };
        let mut check = Check::default();
        let footprints = job.compare(self.context, &revisions, &mut check);
        self.revisions = Some(revisions);
        self.context.end_all();
        let mut record =
            Record { footprints: footprints?, python: check.machine.python, ..Record::default() };
        for names in record.footprints.iter_mut().filter_map(|footprint| footprint["names"].as_array_mut()) {
            names.iter_mut().for_each(|name| *name = Names::label(name.as_str().unwrap_or_default()).into());
        }
        record
            .outcomes
            .extend(check.skipped.iter().map(|name| (Names::label(name), Outcome::NotInHead(None))));
        for row in check.benchmarks {
            let label = Names::label(&row.name);
            // A row that was never a benchmark stands for its file.
            if row.status == Status::Failed && !record.footprints.is_empty() && !record.is_traced(&label) {
                record.broken.insert(label, mask(&row.detail.unwrap_or_default()).into_owned());
            } else {
                record.outcomes.insert(label, outcome(row));
            }
        }
        record.footprints.retain(|_| is_survey);
        record.warnings = check.warnings;
        record.warnings.mask();
        Ok(record)
    }
}

fn outcome(mut row: Benchmark) -> Outcome {
    row.mask();
    match (row.status, row.comparison) {
        (Status::Unaffected, _) => Outcome::Unreached,
        (Status::New, _) => Outcome::NotInBase(row.detail),
        (Status::Removed, _) => Outcome::NotInHead(None),
        (Status::Failed, _) | (_, None) => Outcome::NotInHead(Some(row.detail.unwrap_or_default())),
        (_, Some(comparison)) => {
            let [base, head] = [0, 1].map(|side| round_wall_s(&comparison.variants[side]));
            Outcome::Timed(Timing {
                rounds_s: base.into_iter().zip(head).map(Into::into).collect(),
                lines: comparison.lines,
            })
        }
    }
}
