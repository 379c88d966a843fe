//! The steps of one comparison.

use tare_core::analysis::comparison::{Revised, admit, same_code, timing_warnings};
use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Kind, Verdict};
use tare_core::wording::units;

use super::caveats::caveat_warnings;
use super::forecast::Forecast;
use super::rounds::Stepper;
use super::settings::Settings;
use super::{counting, output_check};
use crate::error::{Error, Result};
use crate::process::Context;
use crate::revisions::{Changes, Loads};
use crate::side::NamedSide;

/// Compares A, B and perhaps a reference, or measures any number of variants.
///
/// Given the changes between two revisions, it also sees to it that they run, each from its own build.
pub fn measure(
    context: &Context,
    settings: &Settings,
    sides: &mut [NamedSide],
    changes: Option<&Changes>,
) -> Result<Comparison> {
    let variants = sides.iter().map(|side| side.variant.clone()).collect();
    let mut comparison = Comparison { variants, ..Comparison::default() };
    let watch = changes.map(Changes::watch).transpose()?.flatten();
    let differing = changes.filter(|changes| changes.revised(true) != Revised::Nothing);
    let loads = differing.map(|changes| Loads::watch(changes.revisions)).transpose()?;
    let (mut dry_runs, mut forecast) = (Vec::new(), Forecast::new(context, settings, sides.len()));
    for (index, side) in sides.iter_mut().enumerate() {
        context.observer.progress(&format!("trying {}", side.label), None);
        let mut watching = watch.as_ref().map(|watch| watch.environment(index)).unwrap_or_default();
        watching.extend(loads.iter().flat_map(|loads| loads.environment(index)));
        dry_runs.push(side.act(|side| side.dry_run(&watching))?);
        if let Some(calibration) = dry_runs[index].calibration {
            forecast.saw_calibration(index, calibration);
        }
    }
    let not_run = watch.and_then(|watch| watch.finding());
    let shared = loads.and_then(|loads| loads.finding(sides));
    let revised = match &shared {
        Some(shared) if shared.is_certain => Revised::SharedBuild,
        _ => changes.map_or(Revised::Nothing, |changes| changes.revised(not_run.is_none())),
    };
    if settings.rule.kind == Kind::Comparison {
        let took = |side, seconds| forecast.saw_run(side, seconds);
        let checks =
            settings.tolerance.map(|tolerance| output_check::outputs(context, sides, tolerance, took));
        let (output, reference_output) = checks.transpose()?.unwrap_or_default();
        comparison.judgement = Some(admit(settings.rule.margin, output, reference_output, revised));
    }
    let mut outcome = Ok(());
    if comparison.verdict() != Verdict::Refused {
        let stepper = Stepper::new(settings, dry_runs.iter().map(|dry_run| dry_run.calibration).collect());
        outcome = time(context, stepper, sides, &mut comparison, &mut forecast);
        if let Some(judgement) = &mut comparison.judgement {
            settings.rule.judge(judgement, &comparison.variants);
        }
        outcome = outcome.and_then(|()| counting::add(context, settings, sides, &dry_runs, &mut comparison));
        // A signal to all of a job's processes can end the variant first.
        outcome = outcome.or_else(|error| context.go_on().and(Err(error)));
    }
    let same_code = match (&comparison.judgement, &dry_runs[..]) {
        (Some(judgement), [a, b, ..]) if a.code.is_some() && a.code == b.code => {
            same_code(judgement, revised, a.calibration.is_some())
        }
        _ => None,
    };
    let guards = shared.map(|shared| shared.note).into_iter().chain(not_run).chain(same_code);
    let warnings: Vec<Note> =
        guards.chain(caveat_warnings(sides, &comparison)).chain(timing_warnings(&comparison)).collect();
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
    sides: &mut [NamedSide],
    comparison: &mut Comparison,
    forecast: &mut Forecast,
) -> Result<()> {
    loop {
        let round = comparison.round_ends_s.len() + 1;
        context.observer.progress(&format!("round {round}"), Some(stepper.share(comparison)));
        if stepper.step(context, sides, comparison)? {
            return Ok(());
        }
        if round == 1 {
            forecast.saw_round(comparison.round_ends_s[0]);
        }
    }
}
