//! The steps of one comparison.

use tare_core::analysis::comparison::{Revised, admit, same_code, timing_warnings};
use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Kind, Verdict};

use super::context::Context;
use super::entrant::Entrant;
use super::error::Result;
use super::revisions::{Changes, Loads, Revisions};
use super::rounds::Stepper;
use super::settings::Settings;
use super::side::Survey;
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
    let mut surveys = Vec::new();
    for (index, entrant) in entrants.iter_mut().enumerate() {
        context.observer.progress(&format!("trying {}", entrant.label), None);
        let mut watching = watch.as_ref().map(|watch| watch.environment(index)).unwrap_or_default();
        watching.extend(loads.iter().flat_map(|loads| loads.environment(index)));
        surveys.push(entrant.act(|side| side.survey(&watching))?);
    }
    let not_run = watch.and_then(|watch| watch.finding());
    let shared = loads.and_then(|loads| loads.finding(entrants));
    let revised = match &shared {
        Some(shared) if shared.is_certain => Revised::SharedBuild,
        _ => changes.map_or(Revised::Nothing, |changes| changes.revised(not_run.is_none())),
    };
    if settings.rule.kind == Kind::Comparison {
        let checks = settings.tolerance.map(|tolerance| check::outputs(context, entrants, tolerance));
        let (output, reference_output) = checks.transpose()?.unwrap_or_default();
        comparison.judgement = Some(admit(settings.rule.margin, output, reference_output, revised));
    }
    if comparison.judgement.as_ref().is_none_or(|judgement| judgement.verdict != Verdict::Refused) {
        time(context, settings, entrants, &surveys, &mut comparison)?;
        counting::add(context, settings, entrants, &surveys, &mut comparison)?;
    }
    let same_code = match (&comparison.judgement, &surveys[..]) {
        (Some(judgement), [a, b, ..]) if a.code.is_some() && a.code == b.code => {
            same_code(judgement, revised, a.pace.is_some())
        }
        _ => None,
    };
    let guards = shared
        .map(|shared| shared.note)
        .into_iter()
        .chain(not_run)
        .chain(same_code)
        .chain(entrants.iter().flat_map(mutation_warnings));
    let warm_cache = entrants.iter().find_map(|entrant| entrant.side.caveats().warm_cache);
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
    let mut stepper = Stepper::new(settings, surveys.iter().map(|survey| survey.pace).collect());
    loop {
        let (rule, rounds) = (settings.rule, comparison.round_ends_s.len());
        let spent_s = comparison.round_ends_s.last().unwrap_or(&0.0);
        let share = rule.rounds.map_or(spent_s / rule.budget_s, |wanted| rounds as f64 / wanted as f64);
        context.observer.progress(&format!("round {}", rounds + 1), Some(share.min(1.0)));
        if stepper.step(context, entrants, comparison)? {
            break;
        }
    }
    if let Some(judgement) = &mut comparison.judgement {
        settings.rule.judge(judgement, &comparison.variants);
    }
    Ok(())
}

fn mutation_warnings(entrant: &Entrant) -> Vec<Note> {
    let caveats = entrant.side.caveats();
    let kinds = [
        (
            caveats.changed_files,
            "so later runs read other data. Restore it with --prepare or, if it is an output, name it with --check-file.",
        ),
        (
            caveats.changed_shared,
            "so later calls see other data than the first. Make fresh data for every call with --args.",
        ),
        (
            caveats.changed_fresh,
            "which its callers will notice. The times hold, since --args made it afresh for every call; copy it first if the change is not intended.",
        ),
    ];
    let warning = |(names, effect): (Vec<String>, &str)| {
        let message = format!("{} changed its input ({}), {effect}", entrant.label, names.join(", "));
        (!names.is_empty()).then(|| Note::new("input_mutated", message))
    };
    kinds.into_iter().filter_map(warning).collect()
}
