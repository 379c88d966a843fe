//! What a comparison found, in words. All of it is plain text that each format escapes.

use crate::analysis::comparison::{Ranked, drift, gap_closed, ranking};
use crate::model::comparison::{Comparison, Judgement, Machine, Order, Output, Ratio, Verdict, word};
use crate::wording::units;

/// The parameter values, as in `size = 10`.
pub fn heading(comparison: &Comparison) -> Option<String> {
    let values: Vec<_> =
        comparison.parameters.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

/// The verdict, as in `B is 2.9× faster (2.8× to 3.0×), output identical`. A benchmark has none.
pub fn sentence(comparison: &Comparison) -> Option<String> {
    let judgement = comparison.judgement.as_ref()?;
    let output = output(judgement.output.status);
    Some(match (judgement.verdict, judgement.ratio) {
        (Verdict::Faster | Verdict::Slower, Some(ratio)) => format!("B is {}, {output}", difference(&ratio)),
        (Verdict::Same, Some(ratio)) => {
            let margin = units::exact_percent(judgement.margin);
            format!("B is the same as A to within {margin} ({}), {output}", relative(&ratio))
        }
        (Verdict::Inconclusive, Some(ratio)) => {
            format!("Inconclusive: B takes {}, {output}", relative(&ratio))
        }
        _ if judgement.output.status == Output::Different => "Verdict refused: the outputs differ".to_owned(),
        _ => "Verdict refused: the changed code never ran".to_owned(),
    })
}

/// What B is, in few words.
pub(super) fn outcome(comparison: &Comparison) -> String {
    let Some(judgement) = &comparison.judgement else { return String::new() };
    match (judgement.verdict, judgement.ratio) {
        (Verdict::Faster | Verdict::Slower, Some(ratio)) => difference(&ratio),
        (Verdict::Same, _) => "the same".to_owned(),
        (verdict, _) => word(verdict),
    }
}

/// A line for each variant of a benchmark that has several.
fn ranks(comparison: &Comparison) -> Vec<String> {
    if comparison.judgement.is_some() || comparison.variants.len() < 2 {
        return Vec::new();
    }
    let mut ranked = ranking(comparison);
    if comparison.order == Some(Order::Given) {
        ranked.sort_by_key(|place| place.variant);
    }
    let line = |place: &Ranked| {
        let Ratio { typical, interval, .. } = place.ratio;
        let standing = match interval {
            _ if place.rank == 1 => "the fastest".to_owned(),
            Some((low, _)) if low > 1.0 => difference(&place.ratio),
            Some((low, high)) => format!("not shown to be slower ({})", factors([low, high]).join(" to ")),
            None => format!("{} the time, from too few rounds to be sure", factors([typical])[0]),
        };
        format!("Rank {}, {standing}: {}", place.rank, comparison.variants[place.variant].name)
    };
    ranked.iter().map(line).collect()
}

/// The sentences that follow the verdict, or a benchmark's ranking.
pub fn details(comparison: &Comparison) -> Vec<String> {
    let mut lines = ranks(comparison);
    let judgement = comparison.judgement.as_ref();
    if let Some(judgement) = judgement {
        lines.extend(judgement.output.detail.clone());
        lines.extend(judgement.reason.clone());
        lines.extend(reference(judgement));
        let check = judgement.reference_output.iter().filter(|check| check.status == Output::Different);
        lines.extend(check.filter_map(|check| check.detail.clone()));
    }
    if let Some(&elapsed_s) = comparison.round_ends_s.last() {
        let rounds = units::counted(comparison.round_ends_s.len() as u64, "round");
        let mut facts = vec![format!("{rounds} in {}", units::seconds(elapsed_s))];
        let total = comparison.ratio().map(|ratio| ratio.total);
        facts.extend(total.map(|total| format!("total ratio B/A {}", factors([total])[0])));
        facts.extend(drift(comparison).map(|change| format!("drift {:+.1}%", change * 100.0)));
        lines.push(facts.join("; "));
    }
    lines
}

/// The machine, its load and its speed, on one line.
pub fn machine(machine: &Machine) -> Option<String> {
    let span = |name: &str, ends: [Option<f64>; 2], show: fn(f64) -> String| {
        let ends: Vec<String> = ends.into_iter().flatten().map(show).collect();
        (!ends.is_empty()).then(|| format!("{name} {}", ends.join(" → ")))
    };
    let facts = [
        machine.cpu.clone(),
        machine.cores.map(|cores| units::counted(cores, "core")),
        machine.kernel.clone(),
        machine.python.as_ref().map(|version| format!("Python {version}")),
        machine.workers.as_ref().map(|workers| format!("calls in {workers}")),
        span("load", [machine.load_before, machine.load_after], |load| format!("{load:.1}")),
        span("fixed work", [machine.fixed_work_before_s, machine.fixed_work_after_s], units::seconds),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    (!facts.is_empty()).then(|| format!("Machine: {}", facts.join(", ")))
}

fn reference(judgement: &Judgement) -> Option<String> {
    let ratio = judgement.reference_ratio?;
    let output = output(judgement.reference_output.as_ref().map_or(Output::Unchecked, |check| check.status));
    Some(match gap_closed(judgement) {
        Some(share) => {
            let effect = if share < 0.0 { "widened the gap to R by" } else { "closed" };
            let object = if share < 0.0 { "" } else { " of the gap to R" };
            format!(
                "B {effect} {}{object}. R is {}, {output}",
                units::percent(share.abs()),
                difference(&ratio)
            )
        }
        None => format!("There is no gap to close: R takes {}, {output}", relative(&ratio)),
    })
}

fn output(status: Output) -> String {
    match status {
        Output::Close => "output close (within the tolerance)".to_owned(),
        _ => format!("output {}", word(status)),
    }
}

/// `2.9× faster (2.8× to 3.0×)`.
fn difference(ratio: &Ratio) -> String {
    let (low, high) = ratio.interval.unwrap_or((ratio.typical, ratio.typical));
    let (word, [typical, low, high]) = match ratio.typical {
        ..1.0 => ("faster", factors([1.0 / ratio.typical, 1.0 / high, 1.0 / low])),
        _ => ("slower", factors([ratio.typical, low, high])),
    };
    let interval = ratio.interval.map(|_| format!(" ({low} to {high})")).unwrap_or_default();
    format!("{typical} {word}{interval}")
}

/// `0.98× to 1.03× the time of A`.
fn relative(ratio: &Ratio) -> String {
    let range = match ratio.interval {
        Some((low, high)) => factors([low, high]).join(" to "),
        None => factors([ratio.typical]).concat(),
    };
    format!("{range} the time of A")
}

/// Factors with as many decimals as the first one needs.
fn factors<const N: usize>(values: [f64; N]) -> [String; N] {
    let decimals = match values[0] {
        20.0.. => 0,
        2.0.. => 1,
        0.99..1.01 => 3,
        0.1.. => 2,
        small => (1.0 - small.log10().floor()).min(12.0) as usize,
    };
    values.map(|value| format!("{value:.decimals$}×"))
}
