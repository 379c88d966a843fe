//! Tells the search which commits can reach which benchmark, from their diffs alone.
//!
//! Each anchor's footprints judge the commits before it and after it, so code counts if it runs at either end of a span.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::RangeInclusive;

use serde_json::{Value, json};
use tare_core::analysis::history::Search;

use super::pairs::Record;
use crate::error::{Error, Result, cannot};
use crate::process::{Context, scratch};
use crate::revisions::{ChangedFile, Lineage};
use crate::suite::inert;
use crate::worker::Python;

pub struct Reach<'a> {
    pub context: &'a Context<'a>,
    pub python: Python,
    pub lineage: Lineage,
    /// The benchmarks that have run at an anchor, and the last anchor with a footprint.
    pub seen: BTreeSet<String>,
    pub judged: usize,
}

impl Reach<'_> {
    /// To be called after the search has taken a survey.
    pub fn mark(&mut self, search: &mut Search, record: &Record) -> Result<()> {
        if !record.footprints.is_empty() {
            let commits = self.judged + 1..=search.horizon();
            for (commit, reached) in commits.clone().zip(self.judge(&record.footprints, commits)?) {
                reached.iter().for_each(|(name, edits_it)| search.reaches(commit, name, *edits_it));
            }
            self.judged = search.position();
        }
        for name in record.outcomes.keys().filter(|&name| self.seen.insert(name.clone())) {
            let is_traced = record.is_traced(name);
            let reaches = |file: &ChangedFile| {
                inert::is_untraced(&file.path) || !is_traced && inert::may_reach_compiled(&file.path)
            };
            let commits =
                self.lineage.files.iter().enumerate().filter(|(_, files)| files.iter().any(reaches));
            commits.for_each(|(commit, _)| search.reaches(commit, name, false));
        }
        search.fit_spans();
        Ok(())
    }

    /// `commits.py` is the other half.
    fn judge(
        &self,
        footprints: &[Value],
        commits: RangeInclusive<usize>,
    ) -> Result<Vec<BTreeMap<String, bool>>> {
        self.context.observer.progress("seeing which commits can reach a benchmark", None);
        let file = |ChangedFile { path, blobs }: &ChangedFile| json!({"path": path.to_string_lossy(), "blobs": blobs, "is_inert": inert::is_inert(path)});
        let commits: Vec<Vec<_>> =
            commits.map(|at| self.lineage.files[at].iter().map(file).collect()).collect();
        let folder = scratch()?;
        let question = folder.path().join("question");
        fs::write(&question, json!({"footprints": footprints, "commits": commits}).to_string())
            .map_err(cannot("write to the temporary folder"))?;
        let answer = self
            .context
            .output_of("Judging the commits", self.python.script("suites.commits").arg(question))?;
        serde_json::from_slice(&answer)
            .map_err(|error| Error::failed(error.to_string(), "").of("Judging the commits:"))
    }
}
