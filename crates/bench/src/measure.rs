//! The steps of one comparison.

use std::time::Instant;

use tare_core::analysis::comparison::{Rule, label, ratio, timing_warnings};
use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Judgement, Kind, Output, Variant, Verdict};

use super::context::Context;
use super::error::Result;
use super::output::Tolerance;
use super::revisions::Changes;
use super::rounds::Rounds;
use super::side::{Side, Survey};
use super::{check, counting};

#[derive(Clone, Debug)]
pub struct Settings {
    pub rule: Rule,
    /// Missing where outputs are not checked.
    pub tolerance: Option<Tolerance>,
    /// Untimed calls: before the rounds for a command, in each worker for a callable.
    pub warmup: Option<u64>,
    pub round_calls: Option<u64>,
    pub memory: bool,
    pub io: bool,
    /// Report the bytes that the timed calls read from disk.
    pub disk: bool,
    pub explain: bool,
}

impl Settings {
    /// Times alone.
    pub fn new(rule: Rule) -> Self {
        Self {
            rule,
            tolerance: None,
            warmup: None,
            round_calls: None,
            memory: false,
            io: false,
            disk: false,
            explain: false,
        }
    }
}

/// A side and what it is called.
pub struct Entrant<'a> {
    pub(crate) side: Box<dyn Side + 'a>,
    pub(crate) variant: Variant,
    /// What messages call it: `A`, or in a benchmark its name.
    pub(crate) label: String,
}

impl<'a> Entrant<'a> {
    pub fn new(kind: Kind, index: usize, variant: Variant, side: impl Side + 'a) -> Self {
        let label = if kind == Kind::Bench { format!("`{}`", variant.name) } else { label(kind, index) };
        Self { side: Box::new(side), variant, label }
    }

    /// Does something with the side, and puts its name to a failure.
    pub(crate) fn act<T>(&mut self, action: impl FnOnce(&mut dyn Side) -> Result<T>) -> Result<T> {
        action(self.side.as_mut()).map_err(|error| match self.label.contains('`') {
            true => error.of(&self.label),
            false => error.of(&format!("{} (`{}`)", self.label, self.variant.name)),
        })
    }
}

/// Compares A, B and perhaps a reference, or measures any number of variants.
pub fn measure(context: &Context, settings: &Settings, entrants: &mut [Entrant]) -> Result<Comparison> {
    measure_revisions(context, settings, entrants, None)
}

pub(crate) fn measure_revisions(
    context: &Context,
    settings: &Settings,
    entrants: &mut [Entrant],
    changes: Option<&Changes>,
) -> Result<Comparison> {
    let variants = entrants.iter().map(|entrant| entrant.variant.clone()).collect();
    let mut comparison = Comparison { variants, ..Comparison::default() };
    let watch = changes.map(Changes::watch).transpose()?.flatten();
    let mut surveys = Vec::new();
    for (index, entrant) in entrants.iter_mut().enumerate() {
        context.observer.progress(&format!("trying {}", entrant.label), None);
        let watching = watch.as_ref().map(|watch| watch.environment(index)).unwrap_or_default();
        surveys.push(entrant.act(|side| side.survey(&watching))?);
    }
    let not_run = watch.and_then(|watch| watch.finding());
    let only_python = changes.is_some_and(Changes::is_only_python);
    if settings.rule.kind == Kind::Comparison {
        let mut judgement = Judgement { margin: settings.rule.margin, ..Judgement::default() };
        if let Some(tolerance) = settings.tolerance {
            (judgement.output, judgement.reference_output) = check::outputs(context, entrants, tolerance)?;
        }
        if judgement.output.status == Output::Different {
            judgement.verdict = Verdict::Refused;
            judgement.reason = Some(
                "Correct B, or allow for rounding with --rtol or --atol; --no-check times it as it is."
                    .into(),
            );
        } else if not_run.is_some() && only_python {
            judgement.verdict = Verdict::Refused;
            judgement.reason =
                Some("Nothing but Python lines changed, so any difference would be noise.".into());
        }
        comparison.judgement = Some(judgement);
    }
    if comparison.judgement.as_ref().is_none_or(|judgement| judgement.verdict != Verdict::Refused) {
        time(context, settings, entrants, &surveys, &mut comparison)?;
        counting::add(context, settings, entrants, &surveys, &mut comparison)?;
    }
    let could_be_same = changes.is_none_or(|changes| changes.is_empty() || not_run.is_some() && only_python);
    let same_code = same_code(&comparison, &surveys).filter(|_| could_be_same);
    let guards = not_run.into_iter().chain(same_code).chain(entrants.iter().flat_map(mutation_warnings));
    let warm_cache = entrants.iter().find_map(|entrant| entrant.side.warm_cache());
    let warm_cache = warm_cache
        .map(|cause| Note::new("cache_not_cold", format!("The cache may not have been cold. {cause}")));
    let warnings: Vec<Note> = guards.chain(warm_cache).chain(timing_warnings(&comparison)).collect();
    comparison.warnings.splice(..0, warnings);
    Ok(comparison)
}

fn time(
    context: &Context,
    settings: &Settings,
    entrants: &mut [Entrant],
    surveys: &[Survey],
    comparison: &mut Comparison,
) -> Result<()> {
    let (paces, start) = (surveys.iter().map(|survey| survey.pace).collect(), Instant::now());
    let mut rounds = Rounds { context, settings, paces, random: rand::rng() };
    rounds.run(entrants, comparison, || start.elapsed().as_secs_f64())?;
    if let (Some(judgement), [a, b, reference @ ..]) = (&mut comparison.judgement, &comparison.variants[..]) {
        judgement.ratio = ratio(a, b);
        judgement.reference_ratio = reference.first().and_then(|reference| ratio(a, reference));
        (judgement.verdict, judgement.reason) =
            judgement.ratio.map(|ratio| settings.rule.conclude([a, b], &ratio)).unwrap_or_default();
    }
    Ok(())
}

fn same_code(comparison: &Comparison, surveys: &[Survey]) -> Option<Note> {
    let judgement = comparison.judgement.as_ref()?;
    // Arguments are only summarised and native code is not seen, so a plain difference overrules the digest.
    let interval = judgement.ratio.and_then(|ratio| ratio.interval);
    let is_apart = interval.is_some_and(|(low, high)| low > 1.1 || high < 0.9);
    let differs = surveys[0].pace.is_some() && (is_apart || judgement.output.status == Output::Different);
    let message = "A and B ran the same code with the same arguments, so any difference is noise. Unless that is \
                   intended, check that B is the new code and that nothing replaces it with the old.";
    (surveys[0].code.is_some() && surveys[0].code == surveys[1].code && !differs)
        .then(|| Note::new("same_code", message))
}

fn mutation_warnings(entrant: &Entrant) -> Vec<Note> {
    let mutations = entrant.side.mutations();
    let kinds = [
        (
            mutations.files,
            "so later runs read other data. Restore it with --prepare or, if it is an output, name it with --check-file.",
        ),
        (
            mutations.shared,
            "so later calls see other data than the first. Make fresh data for every call with --args.",
        ),
        (
            mutations.fresh,
            "which its callers will notice. The times hold, since --args made it afresh for every call; copy it first if the change is not intended.",
        ),
    ];
    let warning = |(names, effect): (Vec<String>, &str)| {
        let message = format!("{} changed its input ({}), {effect}", entrant.label, names.join(", "));
        (!names.is_empty()).then(|| Note::new("input_mutated", message))
    };
    kinds.into_iter().filter_map(warning).collect()
}
