//! The steps of one comparison.

use tare_core::analysis::comparison::{Revised, admit, same_code, timing_warnings};
use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Kind, Verdict};
use tare_core::report::units;

use super::caveats::caveat_warnings;
use super::context::Context;
use super::entrant::Entrant;
use super::error::{Error, Result};
use super::forecast::Forecast;
use super::revisions::{Changes, Loads, Revisions};
use super::rounds::Stepper;
use super::settings::Settings;
use super::{check, counting};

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
    measure_builds(context, settings, entrants, changes, None)
}

/// Given the revisions, it also sees to it that they do not run one and the same build.
pub(crate) fn measure_builds(
    context: &Context,
    settings: &Settings,
    entrants: &mut [Entrant],
    changes: Option<&Changes>,
    revisions: Option<&Revisions>,
) -> Result<Comparison> {
    let variants = entrants.iter().map(|entrant| entrant.variant.clone()).collect();
    let mut comparison = Comparison { variants, ..Comparison::default() };
    let watch = changes.map(Changes::watch).transpose()?.flatten();
    let differ = changes.is_some_and(|changes| changes.revised(true) != Revised::Nothing);
    let loads = revisions.filter(|_| differ).map(Loads::watch).transpose()?;
    let (mut surveys, mut forecast) = (Vec::new(), Forecast::new(context, settings, entrants.len()));
    for (index, entrant) in entrants.iter_mut().enumerate() {
        context.observer.progress(&format!("trying {}", entrant.label), None);
        let mut watching = watch.as_ref().map(|watch| watch.environment(index)).unwrap_or_default();
        watching.extend(loads.iter().flat_map(|loads| loads.environment(index)));
        surveys.push(entrant.act(|side| side.survey(&watching))?);
        surveys[index].pace.into_iter().for_each(|pace| forecast.saw_pace(index, pace));
    }
    let not_run = watch.and_then(|watch| watch.finding());
    let shared = loads.and_then(|loads| loads.finding(entrants));
    let revised = match &shared {
        Some(shared) if shared.is_certain => Revised::SharedBuild,
        _ => changes.map_or(Revised::Nothing, |changes| changes.revised(not_run.is_none())),
    };
    if settings.rule.kind == Kind::Comparison {
        let took = |side, seconds| forecast.saw_run(side, seconds);
        let checks =
            settings.tolerance.map(|tolerance| check::outputs_timed(context, entrants, tolerance, took));
        let (output, reference_output) = checks.transpose()?.unwrap_or_default();
        comparison.judgement = Some(admit(settings.rule.margin, output, reference_output, revised));
    }
    let mut outcome = Ok(());
    if comparison.judgement.as_ref().is_none_or(|judgement| judgement.verdict != Verdict::Refused) {
        let stepper = Stepper::new(settings, surveys.iter().map(|survey| survey.pace).collect());
        outcome = time(context, stepper, entrants, &mut comparison, &mut forecast);
        if let Some(judgement) = &mut comparison.judgement {
            settings.rule.judge(judgement, &comparison.variants);
        }
        outcome =
            outcome.and_then(|()| counting::add(context, settings, entrants, &surveys, &mut comparison));
        // A signal to all of a job's processes can end the variant first.
        outcome = outcome.or_else(|error| context.go_on().and(Err(error)));
    }
    let same_code = match (&comparison.judgement, &surveys[..]) {
        (Some(judgement), [a, b, ..]) if a.code.is_some() && a.code == b.code => {
            same_code(judgement, revised, a.pace.is_some())
        }
        _ => None,
    };
    let guards = shared.map(|shared| shared.note).into_iter().chain(not_run).chain(same_code);
    let warnings: Vec<Note> =
        guards.chain(caveat_warnings(entrants, &comparison)).chain(timing_warnings(&comparison)).collect();
    comparison.warnings.splice(..0, warnings);
    if matches!(outcome, Err(Error::Interrupted)) && !comparison.round_ends_s.is_empty() {
        let rounds = units::counted(comparison.round_ends_s.len() as u64, "round");
        let message = format!("The run was ended early. These are the results of its first {rounds}.");
        comparison.warnings.insert(0, Note::new("interrupted", message));
        context.unfinished.replace(Some(comparison));
        return Err(Error::Interrupted);
    }
    outcome.map(|()| comparison)
}

fn time(
    context: &Context,
    mut stepper: Stepper,
    entrants: &mut [Entrant],
    comparison: &mut Comparison,
    forecast: &mut Forecast,
) -> Result<()> {
    loop {
        let round = comparison.round_ends_s.len() + 1;
        context.observer.progress(&format!("round {round}"), Some(stepper.share(comparison)));
        if stepper.step(context, entrants, comparison)? {
            return Ok(());
        }
        if round == 1 {
            forecast.saw_round(comparison.round_ends_s[0]);
        }
    }
}
