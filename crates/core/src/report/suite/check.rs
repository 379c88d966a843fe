//! One table of a suite's benchmarks, and what explains the worst of them.

use super::{explanation, failure};
use crate::analysis::comparison::wall_summary;
use crate::model::comparison::{Output, Ratio};
use crate::model::suite::{Benchmark, Check, Status};
use crate::report::comparison::machine;
use crate::report::outline::Block;
use crate::report::{Align, Table};
use crate::wording::shorten_start;
use crate::wording::units::{count, counted, or_missing, seconds};

const MOST_NAMES: usize = 20;
const LEAST_NAME: usize = 12;

fn word(status: Status) -> &'static str {
    match status {
        Status::Failed => "failed",
        Status::Refused => "output changed",
        Status::Slower => "slower",
        Status::Inconclusive => "inconclusive",
        Status::Same => "same",
        Status::Faster => "faster",
        Status::New => "new",
        Status::Removed => "removed",
        Status::Unaffected => "unaffected",
    }
}

pub fn title(check: &Check) -> String {
    let gate = format!("{}%", (check.gate * 1e6).round() / 1e4);
    let those = |test: fn(&Benchmark) -> bool, what: String| {
        let number = check.benchmarks.iter().filter(|&row| test(row)).count() as u64;
        (number > 0).then(|| format!("{} {what}", counted(number, "benchmark")))
    };
    let faults = [
        those(|row| row.status == Status::Failed, "could not be run".to_owned()),
        those(|row| row.status == Status::Refused, "gave another output".to_owned()),
        those(|row| row.fails_gate, format!("slowed by more than {gate}")),
    ];
    match faults.into_iter().flatten().collect::<Vec<_>>() {
        none if none.is_empty() && check.partial => "Check interrupted: there is no verdict".to_owned(),
        none if none.is_empty() => {
            format!("Check passed: no benchmark is shown to be slower by more than {gate}")
        }
        faults => format!("Check failed: {}", faults.join(", ")),
    }
}

fn ratio(row: &Benchmark) -> Option<Ratio> {
    row.comparison.as_ref()?.judgement.as_ref()?.ratio
}

pub fn outline(check: &Check, is_brief: bool, width: usize) -> Vec<Vec<Block>> {
    let mut rows: Vec<&Benchmark> = check.benchmarks.iter().collect();
    rows.sort_by_key(|row| row.status);
    let numbers = rows.chunk_by(|left, right| left.status == right.status);
    let mut numbers: Vec<_> =
        numbers.map(|rows| format!("{} {}", count(rows.len() as u64), word(rows[0].status))).collect();
    numbers.extend(
        (!check.skipped.is_empty()).then(|| format!("{} skipped", count(check.skipped.len() as u64))),
    );
    let mut head = vec![
        Block::Title(title(check)),
        Block::Text(format!("Against {}: {}.", check.base, numbers.join(", "))),
    ];
    let untraced =
        |file| format!("tare cannot trace what a change to {file} reaches, so it timed every benchmark.");
    head.extend(check.untraced.as_ref().map(|file| Block::Text(untraced(file))));
    head.extend(check.warnings.iter().cloned().map(Block::Warning));

    // An inconclusive result passes, so one that may hide a slowdown must be seen.
    let may_be_slower = |row: &Benchmark| ratio(row).is_some_and(|ratio| ratio.typical > 1.0 + check.gate);
    let is_shown = |row: &&Benchmark| match row.status {
        Status::New | Status::Removed | Status::Unaffected => false,
        Status::Same | Status::Inconclusive => !is_brief || may_be_slower(row),
        _ => true,
    };
    let shown: Vec<&Benchmark> = check.benchmarks.iter().filter(is_shown).collect();
    let mut summary = Vec::from_iter((!shown.is_empty()).then(|| table(&shown, width)));
    if shown.iter().any(|row| row.status == Status::Inconclusive && may_be_slower(row)) {
        summary.push(Block::Text(
            "An inconclusive benchmark passes. A larger --budget or a quieter machine may decide it."
                .to_owned(),
        ));
    }
    summary.extend(
        [("New", Status::New), ("Removed", Status::Removed)]
            .into_iter()
            .filter_map(|list| listed(check, list)),
    );
    let footer = Vec::from_iter(machine(&check.machine).map(Block::Text));
    [head, summary].into_iter().chain(shown.iter().map(|row| details(row))).chain([footer]).collect()
}

fn table(rows: &[&Benchmark], width: usize) -> Block {
    let headings = ["status", "change", "99% interval", "base", "now"].map(|heading| (heading, Align::Right));
    let change =
        |ratio: f64| format!("{:+.*}%", usize::from((ratio - 1.0).abs() < 0.0995), 100.0 * (ratio - 1.0));
    let figures = |row: &Benchmark| {
        let wall = |side: usize| wall_summary(row.comparison.as_ref()?.variants.get(side)?);
        let interval = ratio(row).and_then(|ratio| ratio.interval);
        [
            if row.fails_gate { "TOO SLOW" } else { word(row.status) }.to_owned(),
            or_missing(ratio(row), |ratio| change(ratio.typical)),
            or_missing(interval, |(low, high)| format!("{} to {}", change(low), change(high))),
            or_missing(wall(0), |wall| seconds(wall.median)),
            or_missing(wall(1), |wall| seconds(wall.median)),
        ]
    };
    let (mut bare, mut table) =
        (Table::new(headings), Table::new(headings.into_iter().chain([("benchmark", Align::Left)])));
    rows.iter().for_each(|row| bare.row(figures(row)));
    let room = bare.room_after(width).max(LEAST_NAME);
    // Names differ at their ends.
    rows.iter().for_each(|row| table.row(figures(row).into_iter().chain([shorten_start(&row.name, room)])));
    Block::Table(table)
}

fn listed(check: &Check, (label, status): (&str, Status)) -> Option<Block> {
    let mut names: Vec<String> =
        check.benchmarks.iter().filter(|row| row.status == status).map(|row| row.name.clone()).collect();
    let more = names.split_off(names.len().min(MOST_NAMES)).len();
    names.extend((more > 0).then(|| format!("and {} more", count(more as u64))));
    (!names.is_empty()).then(|| Block::Text(format!("{label}: {}", names.join(", "))))
}

/// Empty where the table says it all.
fn details(row: &Benchmark) -> Vec<Block> {
    let mut blocks = Vec::new();
    if row.status == Status::Failed {
        blocks.extend(row.detail.as_deref().map(|detail| failure("how it failed", detail)));
    }
    if let Some(comparison) = row.comparison.as_ref().filter(|_| row.status != Status::Same) {
        let output = comparison.judgement.as_ref().map(|judgement| &judgement.output);
        let output = output.filter(|output| matches!(output.status, Output::Different | Output::Unstable));
        let why = row
            .detail
            .as_ref()
            .filter(|_| row.status <= Status::Slower)
            .map(|detail| format!("It was measured because {detail}."));
        blocks
            .extend(why.into_iter().chain(output.and_then(|output| output.detail.clone())).map(Block::Text));
        blocks.extend(explanation(comparison));
        blocks.extend(
            comparison
                .warnings
                .iter()
                .filter(|_| row.status != Status::Inconclusive)
                .cloned()
                .map(Block::Warning),
        );
    }
    blocks.splice(
        ..0,
        (!blocks.is_empty()).then(|| Block::Title(row.name.clone())).into_iter().collect::<Vec<_>>(),
    );
    blocks
}
