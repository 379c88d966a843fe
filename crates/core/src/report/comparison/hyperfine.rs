//! The exports of hyperfine 1.x, so that its users' scripts keep working. Variants that were not timed are left out.

use std::collections::BTreeMap;
use std::iter::repeat;

use serde::Serialize;

use super::sentences::heading;
use crate::analysis::comparison::{calls, per_call_wall_s, wall_summary};
use crate::model::comparison::{Comparison, Comparisons, Order, TimeUnit, Variant};
use crate::report::safe;

#[derive(Serialize)]
struct Entry<'a> {
    command: String,
    mean: f64,
    stddev: Option<f64>,
    median: f64,
    user: f64,
    system: f64,
    min: f64,
    max: f64,
    times: Vec<f64>,
    exit_codes: Vec<i32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    parameters: &'a BTreeMap<String, String>,
}

fn entries(results: &Comparisons) -> Vec<Entry<'_>> {
    let variants =
        results.comparisons.iter().flat_map(|c| c.variants.iter().map(move |variant| (c, variant)));
    variants.filter_map(|(comparison, variant)| entry(comparison, variant)).collect()
}

fn entry<'a>(comparison: &'a Comparison, variant: &Variant) -> Option<Entry<'a>> {
    let wall = wall_summary(variant)?;
    let (cpu_s, system_s) =
        variant.batches.iter().fold((0.0, 0.0), |sum, b| (sum.0 + b.cpu_s, sum.1 + b.system_s));
    let count = calls(variant) as f64;
    // A callable's name does not hold its parameters, and rows must be told apart.
    let unnamed =
        heading(comparison).filter(|_| comparison.parameters.values().any(|v| !variant.name.contains(v)));
    let is_own_name = variant.name != variant.command && variant.revision.is_none();
    Some(Entry {
        command: match unnamed {
            Some(parameters) if !is_own_name => format!("{} ({parameters})", variant.name),
            _ => variant.name.clone(),
        },
        mean: wall.mean,
        stddev: wall.stddev,
        median: wall.median,
        user: (cpu_s - system_s).max(0.0) / count,
        system: system_s / count,
        min: wall.min,
        max: wall.max,
        times: per_call_wall_s(variant),
        exit_codes: variant.exit_codes.iter().copied().chain(repeat(0)).take(variant.batches.len()).collect(),
        parameters: &comparison.parameters,
    })
}

pub fn json(results: &Comparisons) -> String {
    let document = BTreeMap::from([("results", entries(results))]);
    serde_json::to_string_pretty(&document).expect("all keys are text") + "\n"
}

pub fn csv(results: &Comparisons) -> String {
    let entries = entries(results);
    let names = entries.first().into_iter().flat_map(|entry| entry.parameters.keys());
    let headings = ["command", "mean", "stddev", "median", "user", "system", "min", "max"].map(String::from);
    let mut rows: Vec<Vec<String>> =
        vec![headings.into_iter().chain(names.map(|name| format!("parameter_{name}"))).collect()];
    for e in &entries {
        // hyperfine writes 0 for the deviation of a single run, and its readers expect a number.
        let figures = [e.mean, e.stddev.unwrap_or(0.0), e.median, e.user, e.system, e.min, e.max];
        let cells = [inert(&e.command)].into_iter().chain(figures.map(|figure| figure.to_string()));
        rows.push(cells.chain(e.parameters.values().map(|value| inert(value))).collect());
    }
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.write_record(row)).expect("writing to memory cannot fail");
    String::from_utf8_lossy(&writer.into_inner().expect("writing to memory cannot fail")).into_owned()
}

/// A cell that a spreadsheet will not run as a formula.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
    format!("{}{}", if is_formula { "'" } else { "" }, safe::terminal(text))
}

pub fn markdown(results: &Comparisons) -> String {
    let (mut entries, first) = (entries(results), results.comparisons.first());
    let suited = match entries.first().map_or(1.0, |entry| entry.mean) {
        1.0.. => (1.0, "s"),
        1e-3.. => (1e3, "ms"),
        1e-6.. => (1e6, "µs"),
        _ => (1e9, "ns"),
    };
    let (scale, unit) = first.and_then(|first| first.time_unit).map_or(suited, TimeUnit::scale);
    let decimals = if unit == "s" { 3 } else { 1 };
    if first.is_some_and(|first| first.order == Some(Order::Time)) {
        entries.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    }
    let mut table = format!("| Command | Mean [{unit}] | Min [{unit}] | Max [{unit}] | Relative |\n");
    table += "|:---|---:|---:|---:|---:|\n";
    let Some(fastest) = entries.iter().min_by(|a, b| a.mean.total_cmp(&b.mean)) else { return table };
    let time = |seconds: f64| format!("{:.decimals$}", seconds * scale);
    for entry in &entries {
        let relative = entry.mean / fastest.mean;
        let spread = entry.stddev.map(|stddev| format!(" ± {}", time(stddev))).unwrap_or_default();
        let deviations = entry.stddev.zip(fastest.stddev).filter(|_| !std::ptr::eq(entry, fastest));
        let relative_spread = deviations
            .map(|(own, base)| format!(" ± {:.2}", relative * (own / entry.mean).hypot(base / fastest.mean)))
            .unwrap_or_default();
        let (name, mean, min, max) =
            (code(&entry.command), time(entry.mean), time(entry.min), time(entry.max));
        table += &format!("| {name} | {mean}{spread} | {min} | {max} | {relative:.2}{relative_spread} |\n");
    }
    table
}

/// A code span as hyperfine writes it, or escaped text where a span in a table could not hold it.
fn code(text: &str) -> String {
    if text.contains(['`', '\\', '<']) || text.trim().is_empty() {
        return safe::markdown(text);
    }
    format!("`{}`", safe::terminal(text).replace('|', "\\|"))
}
