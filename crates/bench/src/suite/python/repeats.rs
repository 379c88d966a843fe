//! Sees to it that a benchmark's later calls do the work of its first, or says that they do not.

use std::collections::BTreeMap;
use std::rc::Rc;

use tare_core::model::Note;
use tare_core::model::suite::Check;
use tare_core::wording::units::count;

use super::listed;
use super::pool::Served;
use crate::error::{Result, caught};
use crate::suite::{Candidate, Project, Sides};
use crate::worker::protocol::{Finding, Probe, Probed, Renewal};
use crate::worker::{Executor, Interpreter, ask};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Treatment {
    Renew(Renewal),
    /// Timed as it is, since only its author knows whether the cache is meant.
    Cached,
    Idle,
    /// What only a process's first call does has grown, and nothing makes another call do it.
    SlowerOnce,
}

/// Each side has one reading of it, so only a gross difference counts.
const ONCE_FACTOR: f64 = 3.0;
const ONCE_SLACK_S: f64 = 5e-3;

impl Treatment {
    /// Both sides must be timed alike.
    fn of([base, head]: &[Probed; 2]) -> Option<Self> {
        let renewals = [
            (Finding::SharedSetup, Renewal::SharedSetup),
            (Finding::Setup, Renewal::Setup),
            (Finding::Input, Renewal::Data),
        ];
        let is_found = |finding| [base.finding, head.finding].contains(&Some(finding));
        if let Some((_, renewal)) = renewals.into_iter().find(|&(finding, _)| is_found(finding)) {
            return Some(Self::Renew(renewal));
        }
        // Later calls then show nothing of the change. A cache that it adds, drops or edits is timed as it is.
        if head.later_code.is_some() && head.later_code == base.later_code {
            return Some(Self::Renew(Renewal::Caches));
        }
        let most_s = ONCE_FACTOR * base.once_s.unwrap_or(0.0) + ONCE_SLACK_S;
        match head.finding {
            Some(Finding::Cache) => Some(Self::Cached),
            Some(_) => Some(Self::Idle),
            None => (base.finding.is_none() && head.once_s > Some(most_s)).then_some(Self::SlowerOnce),
        }
    }

    fn note(self, names: &str) -> Note {
        let fresh = "in a set-up that runs before each call: `benchmark.pedantic(setup=…)`, or asv's `setup`";
        let (code, message) = match self {
            Self::Renew(Renewal::Data) => (
                "input_renewed",
                format!(
                    "In {names}, a call changes its input, so that later ones would do less. tare put the input back before \
                     each call, which the suite's own runner does not. For both, make it {fresh}."
                ),
            ),
            Self::Renew(Renewal::Setup | Renewal::SharedSetup) => (
                "set_up_again",
                format!(
                    "In {names}, a call uses up its input, so that later ones would do less. tare ran the whole test again \
                     for each call, which the suite's own runner does not. For both, make the input {fresh}."
                ),
            ),
            Self::SlowerOnce => (
                "first_call_slower",
                format!(
                    "In {names}, the first call of a process became much slower. Later calls skip that work, and only \
                     they are timed. If it uses up its input, make that {fresh}."
                ),
            ),
            Self::Renew(Renewal::Caches) => (
                "cache_cleared",
                format!(
                    "In {names}, later calls only hit a cache. tare emptied the cache before each call, which \
                     the suite's own runner does not. For both, empty it {fresh}."
                ),
            ),
            Self::Cached => (
                "measures_cache",
                format!(
                    "In {names}, a cache is timed, and not the work that fills it. A slowdown of that work passes \
                     unseen. To time it, empty the cache {fresh}."
                ),
            ),
            Self::Idle => (
                "measures_nothing",
                format!(
                    "In {names}, later calls do next to nothing. Each has used up or changed its input, or \
                     hits a cache, and a slowdown passes unseen. Renew those {fresh}."
                ),
            ),
        };
        Note::new(code, message)
    }
}

/// For the candidates that will be timed. Their workers load no other files.
pub fn prepare(project: &Project, candidates: &mut [Candidate], check: &mut Check) -> Result<()> {
    let mut pairs: Vec<_> = candidates
        .iter_mut()
        .filter_map(|candidate| match &mut candidate.sides {
            Sides::Python(sides) => Some((&candidate.name, &mut **sides)),
            _ => None,
        })
        .collect();
    pairs.iter().flat_map(|(_, sides)| sides.iter()).for_each(Served::enlist);
    let mut treated = BTreeMap::<Treatment, Vec<String>>::new();
    for suite in pairs.chunk_by_mut(|left, right| Rc::ptr_eq(&left.1[0].pool, &right.1[0].pool)) {
        let pools = suite[0].1.each_ref().map(|side| Rc::clone(&side.pool));
        let start = |side: usize| pools[side].start_for_timing(&Vec::new(), false);
        let mut workers = [start(0)?, start(1)?];
        for (name, sides) in suite {
            project
                .context
                .observer
                .progress(&format!("seeing whether later calls of {name} still do its work"), None);
            let mut probed = <[Probed; 2]>::default();
            for side in 0..2 {
                match caught(probe(project, &mut workers[side], name))? {
                    Ok(reply) => probed[side] = reply,
                    // The timing will meet the same failure, and report it.
                    Err(_) => workers[side] = start(side)?,
                }
            }
            let Some(treatment) = Treatment::of(&probed) else { continue };
            if let Treatment::Renew(renewal) = treatment {
                sides.iter_mut().for_each(|side| side.renewal = Some(renewal));
            }
            let factor = probed[1]
                .factor
                .map(|factor| format!(" (a first call takes {} times as long)", rounded(factor)));
            // One warning serves for both.
            let told = match treatment {
                Treatment::Renew(Renewal::SharedSetup) => Treatment::Renew(Renewal::Setup),
                other => other,
            };
            treated.entry(told).or_default().push(format!("{name}{}", factor.unwrap_or_default()));
        }
        workers.iter().for_each(Interpreter::hang_up);
        workers.iter_mut().for_each(Interpreter::stop);
    }
    check.warnings.extend(treated.into_iter().rev().map(|(treatment, names)| treatment.note(&listed(names))));
    Ok(())
}

/// It rests on a few readings, so two digits say all.
fn rounded(factor: f64) -> String {
    let unit = 10f64.powf(factor.log10().floor() - 1.0);
    if factor < 10.0 { format!("{factor:.1}") } else { count(((factor / unit).round() * unit) as u64) }
}

fn probe(project: &Project, worker: &mut Interpreter, name: &str) -> Result<Probed> {
    // There may be a dozen calls.
    let limit = project.job.timeout.map(|limit| limit * 12);
    worker.ready(limit)?;
    ask(worker, Probe { name: name.to_owned() }, limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_are_treated_alike() {
        let side = |finding, code: Option<&str>| Probed {
            finding,
            later_code: code.map(Into::into),
            ..Probed::default()
        };
        let (plain, input) = (|| side(None, None), || side(Some(Finding::Input), None));
        let cached = |code| side(Some(Finding::Cache), code);
        let once = |once_s| Probed { once_s: Some(once_s), ..plain() };
        let cases = [
            ([input(), side(Some(Finding::Setup), None)], Some(Treatment::Renew(Renewal::Setup))),
            ([once(0.01), once(0.02)], None),
            ([once(0.01), once(0.1)], Some(Treatment::SlowerOnce)),
            ([plain(), plain()], None),
            ([plain(), input()], Some(Treatment::Renew(Renewal::Data))),
            ([input(), plain()], Some(Treatment::Renew(Renewal::Data))),
            ([cached(Some("a")), cached(Some("a"))], Some(Treatment::Renew(Renewal::Caches))),
            ([cached(Some("a")), cached(Some("b"))], Some(Treatment::Cached)),
            ([cached(None), cached(None)], Some(Treatment::Cached)),
            ([plain(), cached(Some("a"))], Some(Treatment::Cached)),
            ([cached(Some("a")), plain()], None),
            ([plain(), side(Some(Finding::Idle), None)], Some(Treatment::Idle)),
        ];
        for (number, (sides, expected)) in cases.iter().enumerate() {
            assert_eq!(Treatment::of(sides), *expected, "case {number}");
        }
    }
}
