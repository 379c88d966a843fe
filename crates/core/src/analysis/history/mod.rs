//! Decides which pairs of commits `tare history` times, and what they show. It reads no clock and runs nothing.
//!
//! The commits that reach a benchmark are cut into short spans at *anchors*, and the ends of each span are compared.
//! `trace` follows one benchmark along them, and halves where something moved. It starts afresh from what is known
//! each time, so the same answers always lead to the same questions: that is how an interrupted run is resumed.

mod levels;
mod readings;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::{BTreeMap, BTreeSet};

pub use readings::Timing;
use readings::{Readings, Scale};
use serde::{Deserialize, Serialize};

use crate::model::history::Track;

/// A span holds at most so many commits that reach a benchmark. What lasts for as many is always seen.
const LONGEST_SPAN: usize = 4;
/// So few are timed one by one.
const FEW: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Purpose {
    /// The way to a new anchor, which also shows the benchmarks that it has.
    Survey,
    Search,
    /// Fresh rounds for a step, with its lines. The head is the commit that is taken to be slower.
    Confirm,
}

/// Two commits to compare. They are the same where the question is only whether benchmarks run there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pair {
    pub base: usize,
    pub head: usize,
    pub purpose: Purpose,
    /// How often it was asked for before.
    pub attempt: u32,
}

#[derive(Debug)]
pub struct Request {
    pub pair: Pair,
    /// Empty in a survey, which is of all.
    pub benchmarks: Vec<String>,
}

/// What a pair showed of one benchmark. A failure is missing where it is not there at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Timed(Timing),
    /// It runs, and meets no change.
    Unreached,
    NotInBase(Option<String>),
    NotInHead(Option<String>),
}

/// The outcome for each benchmark, or why a commit could not be built.
pub type Answer = Result<BTreeMap<String, Outcome>, String>;

/// Whether a benchmark runs at a commit, or else its failure.
type State = Result<(), Option<String>>;

#[derive(Default)]
struct Known {
    /// The commits that may change its speed, and whether each edits the benchmark itself.
    reaching: BTreeMap<usize, bool>,
    states: BTreeMap<usize, State>,
    readings: BTreeMap<(usize, usize, Purpose), Readings>,
}

#[derive(Default)]
pub struct Search {
    last: usize,
    scale: Scale,
    span: usize,
    anchors: Vec<usize>,
    /// Commits that an earlier run had for anchors.
    pub familiar: BTreeSet<usize>,
    /// Each commit that undoes an earlier one, after that one.
    pub reverts: Vec<(usize, usize)>,
    benchmarks: BTreeMap<String, Known>,
    /// Commits that were built, or why they could not be.
    builds: BTreeMap<usize, Result<(), String>>,
    timed: BTreeSet<usize>,
}

impl Search {
    /// `least_step` is a share of one.
    pub fn new(commits: usize, least_step: f64) -> Self {
        Self { last: commits.saturating_sub(1), scale: Scale::new(least_step), span: 1, ..Self::default() }
    }

    /// Notes that a commit may change the speed of a benchmark that has been seen.
    pub fn reaches(&mut self, commit: usize, benchmark: &str, edits_it: bool) {
        if let Some(known) = self.benchmarks.get_mut(benchmark) {
            *known.reaching.entry(commit).or_default() |= edits_it;
        }
    }

    /// The benchmarks that have been seen.
    pub fn names(&self) -> BTreeSet<String> {
        self.benchmarks.keys().cloned().collect()
    }

    /// The next anchor comes no later than this commit.
    pub fn horizon(&self) -> usize {
        self.reaching_after(self.position()).into_iter().nth(LONGEST_SPAN - 1).unwrap_or(self.last)
    }

    /// How many commits have been timed.
    pub fn timed(&self) -> usize {
        self.timed.len()
    }

    /// The last commit that has been surveyed.
    pub fn position(&self) -> usize {
        self.anchors.last().copied().unwrap_or_default()
    }

    /// What to measure now. Nothing, once all is settled.
    pub fn request(&self) -> Option<Request> {
        let needs = self.benchmarks.iter().filter_map(|(name, known)| Some((self.trace(known).1?, name)));
        let needs: Vec<_> = needs.collect();
        if let Some(pair) = needs.iter().map(|need| need.0).min() {
            let benchmarks = needs.iter().filter(|need| need.0 == pair).map(|need| need.1.clone()).collect();
            return Some(Request { pair, benchmarks });
        }
        let head = self.next_anchor()?;
        let base = self.anchors.iter().copied().rfind(|&anchor| self.is_built(anchor)).unwrap_or(head);
        Some(Request {
            pair: Pair { base, head, purpose: Purpose::Survey, attempt: 0 },
            benchmarks: Vec::new(),
        })
    }

    fn is_built(&self, commit: usize) -> bool {
        matches!(self.builds.get(&commit), Some(Ok(())))
    }

    fn reaching_after(&self, commit: usize) -> BTreeSet<usize> {
        self.benchmarks
            .values()
            .flat_map(|known| known.reaching.range(commit + 1..).map(|it| *it.0))
            .collect()
    }

    /// To be called when more commits are known to reach a benchmark.
    ///
    /// At most a quarter of the commits become anchors, which leaves a twelfth for halving.
    pub fn fit_spans(&mut self) {
        let wanted = self.last.div_ceil(LONGEST_SPAN).max(FEW);
        self.span = self.reaching_after(0).len().div_ceil(wanted).clamp(1, LONGEST_SPAN);
    }

    fn next_anchor(&self) -> Option<usize> {
        let Some(&at) = self.anchors.last() else { return Some(0) };
        if at == self.last {
            return None;
        }
        if self.benchmarks.is_empty() {
            // Nothing runs yet. Where it begins to is found by halving afterwards.
            return Some((2 * at + 1).min(self.last));
        }
        let reaching = self.reaching_after(at);
        let end = reaching.iter().copied().nth(self.span - 1).unwrap_or(self.last);
        // The ends of a span would not show a change that is undone within it.
        let undone = self.reverts.iter().filter(|(made, undone)| at < *made && *undone <= end);
        let undone = undone.map(|revert| revert.0).filter(|made| reaching.contains(made));
        undone.chain(self.familiar.range(at + 1..=end).copied()).min().or(Some(end))
    }

    pub fn take(&mut self, request: &Request, answer: Answer) {
        let Pair { base, head, purpose, .. } = request.pair;
        if purpose == Purpose::Survey {
            self.anchors.push(head);
        }
        let mut outcomes = match answer {
            Ok(outcomes) => outcomes,
            Err(failure) => {
                let is_base = purpose == Purpose::Confirm && !self.is_built(base) && self.is_built(head);
                self.builds.insert(if is_base { base } else { head }, Err(failure));
                return;
            }
        };
        self.builds.extend([(base, Ok(())), (head, Ok(()))]);
        for name in &request.benchmarks {
            outcomes.entry(name.clone()).or_insert(Outcome::NotInHead(None));
        }
        // A survey is the first attempt of the search.
        let key = (base, head, purpose.max(Purpose::Search));
        for (name, outcome) in outcomes {
            let known = self.benchmarks.entry(name).or_default();
            // What has failed once is not tried again, and so the search ends.
            let mut note = |commit, state: State| {
                let earlier = known.states.entry(commit).or_insert(Ok(()));
                *earlier = earlier.clone().and(state);
            };
            match outcome {
                Outcome::NotInHead(failure) => note(head, Err(failure)),
                Outcome::NotInBase(failure) => {
                    note(base, Err(failure));
                    note(head, Ok(()));
                }
                Outcome::Unreached => {
                    note(head, Ok(()));
                    known.readings.entry(key).or_default().add_unreached();
                }
                Outcome::Timed(timing) => {
                    note(head, Ok(()));
                    known.readings.entry(key).or_default().add(timing);
                    self.timed.extend([base, head]);
                }
            }
        }
    }

    /// All that is settled so far. Those with the largest steps come first.
    pub fn tracks(&self) -> Vec<Track> {
        let track = |(name, known): (&String, &Known)| Track { name: name.clone(), ..self.trace(known).0 };
        let mut tracks: Vec<_> = self.benchmarks.iter().map(track).collect();
        let size =
            |track: &Track| track.steps.iter().map(|step| step.ratio.typical.ln().abs()).fold(0.0, f64::max);
        tracks.sort_by(|left, right| size(right).total_cmp(&size(left)));
        tracks
    }
}
