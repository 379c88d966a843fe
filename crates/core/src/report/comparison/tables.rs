//! A comparison's tables.

use crate::analysis::Place;
use crate::analysis::comparison::{Summary, calls, cpu_summary, label, wall_summary};
use crate::analysis::diff::worth_showing;
use crate::model::Unit;
use crate::model::comparison::{Comparison, Kind, TimeUnit, Variant};
use crate::model::resource::{About, RESOURCES, Resource};
use crate::report::Align::{Left, Right};
use crate::report::{Table, units};
use crate::wording::function_name;

/// The variant's name, after its letter in a comparison.
fn title(comparison: &Comparison, index: usize, variant: &Variant) -> String {
    match comparison.judgement {
        Some(_) => format!("{}  {}", label(Kind::Comparison, index), variant.name),
        None => variant.name.clone(),
    }
}

/// In the unit that the comparison asks for, with three digits or more.
pub(super) fn time(comparison: &Comparison, seconds: f64) -> String {
    let Some((scale, symbol)) = comparison.time_unit.map(TimeUnit::scale) else {
        return units::seconds(seconds);
    };
    let value = seconds * scale;
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 12.0) as usize } else { 0 };
    format!("{value:.decimals$} {symbol}")
}

/// Wall and CPU time for one call: two rows for each variant. Where nothing was timed, just the names.
pub fn time_table(comparison: &Comparison) -> Table {
    let titled =
        comparison.variants.iter().enumerate().map(|(at, variant)| (title(comparison, at, variant), variant));
    if comparison.round_ends_s.is_empty() {
        return Table::new([("not timed", Left)]).with_rows(titled.map(|(title, _)| vec![title]));
    }
    let row = |start: [String; 3], summary: Option<Summary>| {
        let times = summary
            .iter()
            .flat_map(|s| [s.median, s.mean, s.p95, s.min])
            .map(|seconds| time(comparison, seconds));
        start.into_iter().chain(times).collect()
    };
    let cells = titled.flat_map(|(title, variant)| {
        let wall = row([title, units::count(calls(variant)), "wall".into()], wall_summary(variant));
        [wall, row([String::new(), String::new(), "CPU".into()], cpu_summary(variant))]
    });
    let figures = ["calls", "time", "median", "mean", "p95", "min"].map(|heading| (heading, Right));
    Table::new([("variant", Left)].into_iter().chain(figures)).with_rows(cells)
}

/// What one call takes: a table for each group of which something was measured.
pub fn resource_tables(comparison: &Comparison) -> Vec<Table> {
    let mut measured = RESOURCES.to_vec();
    measured.retain(|&(resource, _)| comparison.variants.iter().any(|it| it.resources[resource].is_some()));
    let table = |group: &[(Resource, About)]| {
        let cells = comparison.variants.iter().enumerate().map(|(at, variant)| {
            let figures = group.iter().map(|&(resource, about)| {
                units::or_missing(variant.resources[resource], |amount| match about.unit {
                    Unit::Count => units::count(amount),
                    Unit::Bytes => units::bytes(amount),
                    Unit::Nanoseconds => time(comparison, amount as f64 / 1e9),
                })
            });
            [title(comparison, at, variant)].into_iter().chain(figures).collect()
        });
        let headings = group.iter().map(|(_, about)| (about.heading, Right));
        Table::new([("per call", Left)].into_iter().chain(headings)).with_rows(cells)
    };
    measured.chunk_by(|left, right| left.1.group == right.1.group).map(table).collect()
}

/// The lines that account for the difference, for one call.
pub fn explanation_table(comparison: &Comparison) -> Option<Table> {
    let changes = comparison
        .lines
        .as_deref()
        .or(comparison.explanation.as_deref())
        .filter(|changes| !changes.is_empty())?;
    let row = |old_s: f64, new_s: f64, mark: &str, place: String| {
        let sign = if new_s > old_s { "+" } else { "" };
        let change = format!("{mark}{sign}{}", units::seconds(new_s - old_s));
        vec![units::seconds(old_s), units::seconds(new_s), change, place]
    };
    let (listed, rest) =
        worth_showing(changes, None, |change| (change.new_cpu_s - change.old_cpu_s, change.significant));
    let mut cells = Vec::new();
    for change in listed {
        let place = Place { file: change.file.as_deref(), line: change.line, ..Place::default() };
        let place =
            place.location().filter(|_| change.line.is_some()).map(|text| text + "  ").unwrap_or_default();
        let what = change.expression.clone().unwrap_or_else(|| function_name(&change.function, 60));
        cells.push(row(
            change.old_cpu_s,
            change.new_cpu_s,
            if change.significant { "" } else { "~" },
            place + &what,
        ));
        if let Some(hot) = change.inside.as_ref().filter(|_| change.significant) {
            let side = if change.new_cpu_s > change.old_cpu_s { "B" } else { "A" };
            let text = format!("  {} of {side} in {}", units::percent(hot.share), hot.place());
            cells.push(vec![String::new(), String::new(), String::new(), text]);
        }
    }
    if !rest.is_empty() {
        let (old_s, new_s) =
            rest.iter().fold((0.0, 0.0), |(old, new), c| (old + c.old_cpu_s, new + c.new_cpu_s));
        cells.push(row(old_s, new_s, "", units::counted(rest.len() as u64, "other line")));
    }
    let place = ("where (~ is within sampling error)", Left);
    Some(Table::new([("A CPU", Right), ("B CPU", Right), ("change", Right), place]).with_rows(cells))
}
