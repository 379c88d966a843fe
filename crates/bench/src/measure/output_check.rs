//! The output check, which comes before anything is timed.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use tare_core::model::comparison::{Output, OutputCheck};

use crate::error::{Error, Result, cannot};
use crate::output;
use crate::output::{Agreement, Judge, Noise, Tolerance};
use crate::process::{Context, scratch};
use crate::side::{Capture, NamedSide, Source};

/// Two runs of A may be close by chance. So before a difference counts as far beyond A's own, A runs again: at least twice,
/// and up to six times while that takes little time.
const MORE_RUNS: RangeInclusive<usize> = 2..=6;
const LITTLE_TIME: Duration = Duration::from_secs(20);

/// B's output against A's, and the reference's if there is one.
/// `took` learns the seconds that each side needs to give its output.
pub(crate) fn outputs(
    context: &Context,
    sides: &mut [NamedSide],
    tolerance: Tolerance,
    mut took: impl FnMut(usize, f64),
) -> Result<(OutputCheck, Option<OutputCheck>)> {
    let mut capture = |index: usize, side: &mut NamedSide| {
        context.observer.progress(&format!("checking the output of {}", side.title()), None);
        let (folder, start) = (scratch()?, Instant::now());
        let captures = side.act(|side| side.capture(folder.path()))?;
        took(index, start.elapsed().as_secs_f64());
        Ok::<_, Error>((folder, captures))
    };
    let (_folder, first) = capture(0, &mut sides[0])?;
    let mut outputs: Vec<Own> =
        first.iter().map(|capture| Own { capture, noise: Noise::default(), instability: None }).collect();
    learn(&mut outputs, &capture(0, &mut sides[0])?.1, tolerance)?;
    let mut checks = Vec::new();
    for index in 1..sides.len() {
        let (_folder, others) = capture(index, &mut sides[index])?;
        let (start, mut runs) = (Instant::now(), 0);
        checks.push(loop {
            let check = judge_all(&mut outputs, &others, &sides[index].label, tolerance)?;
            let is_unstable = outputs.iter().any(|own| own.instability.is_some());
            let has_time =
                runs < *MORE_RUNS.start() || runs < *MORE_RUNS.end() && start.elapsed() < LITTLE_TIME;
            if check.status != Output::Different || !is_unstable || !has_time {
                break overall(check, &first);
            }
            learn(&mut outputs, &capture(0, &mut sides[0])?.1, tolerance)?;
            runs += 1;
        });
    }
    let mut checks = checks.into_iter();
    Ok((checks.next().unwrap_or_default(), checks.next()))
}

/// One of A's outputs, and how its other runs differed from it.
struct Own<'a> {
    capture: &'a Capture,
    noise: Noise,
    instability: Option<String>,
}

fn learn(outputs: &mut [Own], again: &[Capture], tolerance: Tolerance) -> Result<()> {
    // A file that is up to date need not be written again.
    for (own, other) in outputs.iter_mut().zip(again).filter(|pair| pair.1.copy.is_some()) {
        let (noise, agreement) = (&mut own.noise, &mut Agreement::default());
        compare(
            own.capture,
            other,
            &mut Judge { sides: ["one run", "another"], tolerance, noise, is_own: true, agreement },
        )?;
        own.instability = own.instability.take().or(agreement.first_difference.take());
    }
    Ok(())
}

/// The worst of the checks. A tolerance that is named would pass them all.
fn judge_all(
    outputs: &mut [Own],
    others: &[Capture],
    label: &str,
    tolerance: Tolerance,
) -> Result<OutputCheck> {
    let (mut agreement, mut checks) = (Agreement::default(), Vec::new());
    for own in outputs.iter_mut() {
        let other = others.iter().find(|other| other.source == own.capture.source);
        checks.push(judge(own, other, label, tolerance, &mut agreement)?);
    }
    let Some(mut detail) = agreement.explanation() else {
        return Ok(checks.into_iter().rev().max_by_key(|check| check.status).unwrap_or_default());
    };
    if outputs.iter().any(|own| own.instability.is_some()) {
        detail += " A's own runs differ too, but elsewhere or by far less.";
    }
    Ok(OutputCheck { status: Output::Different, detail: Some(detail) })
}

/// Differences go to `agreement`. What it returns holds only if there are none.
fn judge(
    Own { capture: own, noise, instability }: &mut Own,
    other: Option<&Capture>,
    label: &str,
    tolerance: Tolerance,
    agreement: &mut Agreement,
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
    if let Some(cause) = [*own, other].into_iter().filter(|c| is_empty(c)).find_map(|c| c.opaque.as_ref()) {
        return found(
            Output::Unchecked,
            format!("The output cannot be compared: {cause}. Return plain data instead."),
        );
    }
    if let (Source::File(path), None, None, None) = (&own.source, &own.copy, &other.copy, &instability) {
        let path = path.display();
        return Err(Error::Usage(format!("neither A nor {label} wrote --check-file {path}: check its path")));
    }
    // Rounding that the tolerance allows A must not widen that for B.
    let noise = if instability.is_some() { noise } else { &mut Noise::default() };
    compare(own, other, &mut Judge { sides: ["A", label], tolerance, noise, is_own: false, agreement })?;
    if let Some(difference) = instability {
        let remedy = "Fix its seeds and leave out times, or allow for rounding with --rtol.";
        return found(
            Output::Unstable,
            format!("A differs from itself, so {label} cannot be checked in full: {difference}. {remedy}"),
        );
    }
    let status = match () {
        _ if is_empty(own) && !matches!(own.source, Source::File(_)) => Output::Unchecked,
        _ if agreement.is_close => Output::Close,
        _ => Output::Identical,
    };
    Ok(OutputCheck { status, detail: None })
}

/// What could not be looked into is never called identical.
fn overall(worst: OutputCheck, captures: &[Capture]) -> OutputCheck {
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

fn compare(own: &Capture, other: &Capture, judge: &mut Judge) -> Result<()> {
    let name = match &own.source {
        Source::Stdout => "stdout".to_owned(),
        Source::File(path) => path.display().to_string(),
        Source::Returned { .. } => "result".to_owned(),
    };
    let (Some(first), Some(second)) = (&own.copy, &other.copy) else {
        judge.part_ways(format!("{} did not write {name}", judge.sides[usize::from(own.copy.is_some())]));
        return Ok(());
    };
    let is_first = judge.agreement.first_difference.is_none();
    let compared = match own.source {
        Source::Returned { .. } => output::compare_values([first, second], judge),
        _ => output::compare_files([first, second], &name, judge),
    };
    if let Some(difference) = &mut judge.agreement.first_difference
        && is_first
        && own.source == (Source::Returned { again: true })
    {
        difference.insert_str(0, "in the second call, ");
    }
    compared.map_err(cannot(format!("compare {name}")))
}
