//! The output check, which comes before anything is timed.

use std::path::Path;
use std::time::Instant;

use tare_core::model::comparison::{Output, OutputCheck};

use super::context::{Context, scratch};
use super::entrant::Entrant;
use super::error::{Error, Result, cannot};
use super::output::{self, Agreement, Tolerance};
use super::side::{Capture, Source};

/// B's output against A's, and the reference's if there is one.
pub(crate) fn outputs(
    context: &Context,
    entrants: &mut [Entrant],
    tolerance: Tolerance,
) -> Result<(OutputCheck, Option<OutputCheck>)> {
    outputs_timed(context, entrants, tolerance, |_, _| ())
}

/// `took` learns the seconds that each side needs to give its output.
pub(crate) fn outputs_timed(
    context: &Context,
    entrants: &mut [Entrant],
    tolerance: Tolerance,
    mut took: impl FnMut(usize, f64),
) -> Result<(OutputCheck, Option<OutputCheck>)> {
    let mut capture = |index: usize, entrant: &mut Entrant| {
        context.observer.progress(&format!("checking the output of {}", entrant.label), None);
        let (folder, start) = (scratch()?, Instant::now());
        let captures = entrant.act(|side| side.capture(folder.path()))?;
        took(index, start.elapsed().as_secs_f64());
        Ok::<_, Error>((folder, captures))
    };
    let (_folder, first) = capture(0, &mut entrants[0])?;
    let unstable: Vec<Option<String>> = {
        let (_folder, second) = capture(0, &mut entrants[0])?;
        // A file that is up to date need not be written again.
        let against_first = |pair: (&Capture, &Capture)| match pair.1.copy {
            Some(_) => Ok(compare(pair.0, pair.1, ["one run", "another"], tolerance)?.difference()),
            None => Ok(None),
        };
        first.iter().zip(&second).map(against_first).collect::<Result<_>>()?
    };
    let mut checks = Vec::new();
    for (index, entrant) in entrants.iter_mut().enumerate().skip(1) {
        let (_folder, others) = capture(index, entrant)?;
        let mut each = Vec::new();
        for (own, instability) in first.iter().zip(&unstable) {
            let other = others.iter().find(|other| other.source == own.source);
            each.push(judge(own, other, instability.as_deref(), &entrant.label, tolerance)?);
        }
        checks.push(overall(each, &first));
    }
    let mut checks = checks.into_iter();
    Ok((checks.next().unwrap_or_default(), checks.next()))
}

fn judge(
    own: &Capture,
    other: Option<&Capture>,
    instability: Option<&str>,
    label: &str,
    tolerance: Tolerance,
) -> Result<OutputCheck> {
    let found = |status, detail: String| Ok(OutputCheck { status, detail: Some(detail) });
    let Some(other) = other else {
        return found(
            Output::Unchecked,
            "A command's stdout cannot be compared with what a callable returns.".into(),
        );
    };
    let is_empty = |capture: &Capture| capture.copy.as_deref().is_some_and(is_empty_file);
    // A worker that gave up on a whole value has written nothing.
    if let Some(cause) = [own, other].into_iter().filter(|c| is_empty(c)).find_map(|c| c.opaque.as_ref()) {
        return found(
            Output::Unchecked,
            format!("The output cannot be compared: {cause}. Return plain data instead."),
        );
    }
    if let Some(difference) = instability {
        let remedy = "Fix its seeds and leave out times, or allow for rounding with --rtol.";
        return found(
            Output::Unstable,
            format!("A differs from itself, so {label} cannot be checked: {difference}. {remedy}"),
        );
    }
    if let (Source::File(path), None, None) = (&own.source, &own.copy, &other.copy) {
        let path = path.display();
        return Err(Error::Usage(format!("neither A nor {label} wrote --check-file {path}: check its path")));
    }
    let status = match compare(own, other, ["A", label], tolerance)? {
        Agreement::Differs(difference) => {
            return found(Output::Different, format!("First difference: {difference}."));
        }
        _ if is_empty(own) && !matches!(own.source, Source::File(_)) => Output::Unchecked,
        Agreement::Identical => Output::Identical,
        Agreement::Close => Output::Close,
    };
    Ok(OutputCheck { status, detail: None })
}

/// The worst of the checks. What could not be looked into is never called identical.
fn overall(checks: Vec<OutputCheck>, captures: &[Capture]) -> OutputCheck {
    let worst = checks.into_iter().rev().max_by_key(|check| check.status).unwrap_or_default();
    match captures.iter().find_map(|capture| capture.opaque.as_ref()) {
        Some(opaque) if worst.status <= Output::Close => {
            let detail =
                format!("The output cannot be compared in full: {opaque}. Return plain data instead.");
            OutputCheck { status: Output::Unchecked, detail: Some(detail) }
        }
        _ => worst,
    }
}

fn is_empty_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() == 0)
}

fn compare(own: &Capture, other: &Capture, sides: [&str; 2], tolerance: Tolerance) -> Result<Agreement> {
    let name = match &own.source {
        Source::Stdout => "stdout".to_owned(),
        Source::File(path) => path.display().to_string(),
        Source::Returned { .. } => "result".to_owned(),
    };
    let (Some(first), Some(second)) = (&own.copy, &other.copy) else {
        let lacking = sides[usize::from(own.copy.is_some())];
        return Ok(Agreement::Differs(format!("{lacking} did not write {name}")));
    };
    let agreement = match own.source {
        Source::Returned { .. } => output::compare_values([first, second], sides, tolerance),
        _ => output::compare_files([first, second], &name, sides, tolerance),
    };
    Ok(match agreement.map_err(cannot(format!("compare {name}")))? {
        Agreement::Differs(difference) if own.source == (Source::Returned { again: true }) => {
            Agreement::Differs(format!("in the second call, {difference}"))
        }
        agreement => agreement,
    })
}
