//! `tare history`: measures the pairs of commits that the search in `tare_core::analysis::history` asks for.

mod kept;
mod pairs;
mod reach;

use std::cell::Cell;
use std::collections::BTreeMap;

use kept::Kept;
use pairs::{Pairs, Record};
use reach::Reach;
use tare_core::analysis::history::{Outcome, Purpose, Request, Search};
use tare_core::model::Note;
use tare_core::model::history::History;
use tare_core::model::suite::Commit;
use tare_core::wording::units::counted;

use crate::error::{Error, Result, caught};
use crate::machine;
use crate::process::{Context, Observer};
use crate::revisions::{Lineage, Revisions};
use crate::suite::CheckJob;
use crate::worker::Python;

pub struct HistoryJob {
    /// Its revisions are the search's to fill in.
    pub check: CheckJob,
    pub since: String,
    /// As a share of one.
    pub least_step: f64,
}

/// Shows the progress of the whole, where each pair would show its own.
struct Overall<'a> {
    observer: &'a dyn Observer,
    /// The shares of the whole at which the pair under way begins and ends.
    shares: Cell<Option<[f64; 2]>>,
}

impl Observer for Overall<'_> {
    fn progress(&self, step: &str, share: Option<f64>) {
        let overall = |[start, end]: [f64; 2]| start + (end - start) * share.unwrap_or(0.0);
        self.observer.progress(step, self.shares.get().map(overall));
    }

    fn is_interrupted(&self) -> bool {
        self.observer.is_interrupted()
    }
}

impl HistoryJob {
    /// Returns what is settled, also where it then failed or was interrupted.
    ///
    /// The process must have no children of its own: it takes in all orphans, and ends them.
    pub fn run(&self, observer: &dyn Observer) -> (History, Result<()>) {
        let overall = Overall { observer, shares: Cell::new(None) };
        let (started_unix_s, machine) = machine::begin();
        let mut history =
            History { started_unix_s, machine, least_step: self.least_step, ..History::default() };
        let outcome = Context::with_all_children(&overall, self.check.timeout, |context| {
            self.check.check_paths()?;
            history.commits = Revisions::history(context, [("--since", &self.since), ("", "HEAD")])?;
            let mut search = Search::new(history.commits.len(), self.least_step);
            let outcome = self.search(context, &overall, &mut search, &mut history);
            (history.benchmarks, history.timed) = (search.tracks(), search.timed());
            outcome
        });
        machine::finish(&mut history.machine);
        history.partial = outcome.is_err();
        (history, outcome)
    }

    fn search(
        &self,
        context: &Context,
        overall: &Overall,
        search: &mut Search,
        history: &mut History,
    ) -> Result<()> {
        let mut job = CheckJob { all: false, confirms: false, wants_footprints: true, ..self.check.clone() };
        // A pair may end as soon as it is known whether it holds a step.
        job.settings.rule.margin = self.least_step * 0.6;
        let commits = history.commits.clone();
        let ids: Vec<&str> = commits.iter().map(|commit| &*commit.id).collect();
        let kept = Kept::new(context, &job, &history.machine, &commits)?;
        let (python, lineage) = (Python::new(&job.python)?, Lineage::read(context, &ids)?);
        (search.reverts, search.familiar) = (lineage.reverts(), kept.anchors().into_iter().collect());
        let mut reach = Reach { context, python, lineage, seen: Default::default(), judged: 0 };
        let mut pairs = Pairs { job: &job, context, revisions: None };
        let (mut failure, mut broken) = (None, Vec::new());

        while let Some(request) = search.request() {
            let (pair, known) = (request.pair, kept.get(&request));
            let places = [search.position(), search.position().max(pair.head)];
            overall.shares.set(Some(places.map(|at| at as f64 / ids.len() as f64)));
            overall.observer.begin(Some(heading(&request, &commits)));
            let is_reused = known.is_some();
            let [base, head] = [pair.base, pair.head].map(|at| &ids[at][..12]);
            let record = match caught(known.map_or_else(|| pairs.measure(&request, [base, head]), Ok))? {
                Ok(record) => record,
                // It is not kept, since a build may fail for reasons that pass.
                Err(error) => {
                    overall
                        .observer
                        .say(&format!("skipped: {}", error.to_string().lines().next().unwrap_or_default()));
                    search.take(&request, Err(error.to_string()));
                    failure = Some(error);
                    continue;
                }
            };
            if !is_reused && let Err(error) = kept.put(&request, &record) {
                warn(history, Note::new("not_kept", format!("A later run cannot use these points: {error}")));
            }
            if record.outcomes.values().any(|outcome| matches!(outcome, Outcome::Timed(_))) {
                history.pairs += 1;
                history.reused_pairs += usize::from(is_reused);
            }
            search.take(&request, Ok(outcomes(&record, &request, search)));
            if pair.purpose == Purpose::Survey {
                reach.mark(search, &record)?;
                broken = record.broken.into_iter().collect();
            }
            history.machine.python = record.python.or(history.machine.python.take());
            record.warnings.into_iter().for_each(|note| warn(history, note));
        }

        let tracks = search.tracks();
        if tracks.iter().all(|track| track.points.is_empty()) {
            let told = tracks.iter().flat_map(|track| &track.gaps).find_map(|gap| gap.failure.clone());
            let how = told.or(broken.pop().map(|(_, how)| how));
            let failure =
                how.map(|how| Error::failed("ran at any commit:", how).of("No benchmark")).or(failure);
            return Err(failure.unwrap_or_else(|| job.names.not_found()));
        }
        if let Some((file, _)) = broken.first() {
            let files = counted(broken.len() as u64, "file");
            let message = format!(
                "{files} of benchmarks cannot be loaded at the end, such as {file}. `tare check` shows why."
            );
            warn(history, Note::new("not_loaded", message));
        }
        Ok(())
    }
}

/// The first of each kind stands for the others.
fn warn(history: &mut History, note: Note) {
    if history.warnings.iter().all(|known| known.code != note.code) {
        history.warnings.push(note);
    }
}

fn heading(Request { pair, .. }: &Request, commits: &[Commit]) -> String {
    let verb = if pair.purpose == Purpose::Confirm { "confirming a step at commit" } else { "commit" };
    let at = pair.head.max(pair.base);
    format!("{verb} {} of {} ({:.10})", at + 1, commits.len(), commits[at].id)
}

/// A benchmark whose file cannot be loaded has failed, and is not gone.
fn outcomes(record: &Record, request: &Request, search: &Search) -> BTreeMap<String, Outcome> {
    let mut outcomes = record.outcomes.clone();
    let is_asked = |name: &String| request.benchmarks.is_empty() || request.benchmarks.contains(name);
    for name in search.names().into_iter().filter(is_asked) {
        // asv's names lack the folder that its modules' names begin with.
        let holds = |file: &str| {
            name.starts_with(file) || file.split_once('.').is_some_and(|it| name.starts_with(it.1))
        };
        let failure = record.broken.iter().find(|(file, _)| holds(file)).map(|(_, how)| how.clone());
        if failure.is_some() && matches!(outcomes.get(&name), None | Some(Outcome::NotInHead(None))) {
            outcomes.insert(name, Outcome::NotInHead(failure));
        }
    }
    outcomes
}
