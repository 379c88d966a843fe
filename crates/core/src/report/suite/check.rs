//! One table of a suite's benchmarks, and what explains the worst of them.

use std::collections::BTreeSet;

use super::{benchmarks, explanation, failure};
use crate::analysis::comparison::wall_summary;
use crate::model::Note;
use crate::model::comparison::{self, Output};
use crate::model::suite::{Benchmark, Check, Status};
use crate::report::comparison::machine;
use crate::report::outline::Block;
use crate::wording::shorten_start;
use crate::wording::units::{change, count, counted, exact_percent, or_missing, seconds};

const MOST_NAMES: usize = 20;
/// Of a comment, which must keep room for the lines of the worst.
const MOST_ROWS: usize = 100;
/// One cause often fails many benchmarks.
const MOST_BASE_FAILURES: usize = 3;
/// A parameter's whole text can be part of a name.
const LONGEST_NAME: usize = 200;

fn word(status: Status) -> String {
    if status == Status::Refused { "output changed".to_owned() } else { comparison::word(status) }
}

pub fn title(check: &Check) -> String {
    let gate = exact_percent(check.gate);
    let those = |test: fn(&Benchmark) -> bool, what: String| {
        let number = check.benchmarks.iter().filter(|&row| test(row)).count() as u64;
        (number > 0).then(|| format!("{} {what}", counted(number, "benchmark")))
    };
    let faults = [
        those(|row| row.status == Status::Failed, "could not be run".to_owned()),
        those(|row| row.status == Status::Refused, "gave another output".to_owned()),
        those(|row| row.fails_gate, format!("slowed by more than {gate}")),
    ];
    let gap = those(Benchmark::fails_in_base, "could not be run in the base".to_owned());
    match faults.into_iter().flatten().collect::<Vec<_>>() {
        none if none.is_empty() && check.partial => "Check interrupted: there is no verdict".to_owned(),
        none if none.is_empty() && check.has_compared_nothing() => {
            format!(
                "Check failed: nothing was compared{}",
                gap.map_or(String::new(), |gap| format!(", and {gap}"))
            )
        }
        none if none.is_empty() => format!(
            "Check passed: no benchmark is shown to be slower by more than {gate}{}",
            gap.map_or(String::new(), |gap| format!(", but {gap}"))
        ),
        faults => format!("Check failed: {}", faults.join(", ")),
    }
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
    let untraced = |file| {
        format!("tare cannot trace what a change to {file} reaches, so no benchmark counts as unaffected.")
    };
    head.extend(check.untraced.as_ref().map(|file| Block::Text(untraced(file))));
    head.extend(check.warnings.iter().cloned().chain(doubts(check)).map(Block::Warning));

    // An inconclusive result passes, so one that may hide a slowdown must be seen.
    let may_be_slower = |row: &Benchmark| row.ratio().is_some_and(|ratio| ratio.typical > 1.0 + check.gate);
    let is_shown = |row: &&Benchmark| match row.status {
        Status::New | Status::Removed | Status::Unaffected => false,
        Status::Same | Status::Inconclusive => !is_brief || may_be_slower(row),
        _ => true,
    };
    let mut shown: Vec<&Benchmark> = check.benchmarks.iter().filter(is_shown).collect();
    let more = shown.split_off(if is_brief { shown.len().min(MOST_ROWS) } else { shown.len() }).len();
    let mut summary = Vec::from_iter((!shown.is_empty()).then(|| table(&shown, width)));
    summary.extend(
        (more > 0).then(|| Block::Text(format!("The other formats have {} more.", count(more as u64)))),
    );
    if shown.iter().any(|row| row.ratio().is_some()) {
        let legend = "The change is that of a typical round, in which the two take turns. The times are medians of wall time.";
        summary.push(Block::Text(legend.to_owned()));
    }
    if shown.iter().any(|row| row.status == Status::Inconclusive && may_be_slower(row)) {
        summary.push(Block::Text(
            "An inconclusive benchmark passes. A larger --budget or a quieter machine may decide it."
                .to_owned(),
        ));
    }
    let lists = [
        ("Inconclusive", named(check, |row| row.status == Status::Inconclusive && !is_shown(&row))),
        ("New", named(check, |row| row.status == Status::New && !row.fails_in_base())),
        ("Removed", named(check, |row| row.status == Status::Removed)),
        ("Skipped", listed(check.skipped.iter())),
    ];
    summary.extend(
        lists.into_iter().filter_map(|(label, names)| Some(Block::Text(format!("{label}: {}", names?)))),
    );
    let footer = Vec::from_iter(machine(&check.machine).map(Block::Text));
    let details = base_failures(check).into_iter().chain(shown.iter().map(|row| details(row)));
    [head, summary].into_iter().chain(details).chain([footer]).collect()
}

/// Where a regression could have gone unseen, whatever the verdict.
fn doubts(check: &Check) -> Vec<Note> {
    let changes_input = |row: &Benchmark| {
        row.comparison.iter().flat_map(|it| &it.warnings).any(|note| note.code == "input_mutated")
    };
    let failed = named(check, Benchmark::fails_in_base).map(|names| {
        Note::new("base_failed", format!("These fail in the base, and were not compared: {names}"))
    });
    let mutated = named(check, changes_input).map(|names| {
        let message =
            format!("These change their input, so that later calls may do less work than the first: {names}");
        Note::new("input_mutated", message)
    });
    failed.into_iter().chain(mutated).collect()
}

fn base_failures(check: &Check) -> Vec<Vec<Block>> {
    let mut causes = BTreeSet::new();
    let rows = check.benchmarks.iter().filter(|row| row.fails_in_base());
    rows.filter_map(|row| Some((row, row.detail.as_deref()?)))
        .filter(|(_, how)| causes.insert(how.trim_end().lines().last()))
        .take(MOST_BASE_FAILURES)
        .map(|(row, how)| {
            vec![
                Block::Title(shorten_start(&row.name, LONGEST_NAME)),
                failure("how it failed in the base", how),
            ]
        })
        .collect()
}

fn table(rows: &[&Benchmark], width: usize) -> Block {
    let figures = |row: &Benchmark| {
        let wall = |side: usize| wall_summary(row.comparison.as_ref()?.variants.get(side)?);
        let interval = row.ratio().and_then(|ratio| ratio.interval);
        [
            if row.fails_gate { "TOO SLOW".to_owned() } else { word(row.status) },
            or_missing(row.ratio(), |ratio| change(ratio.typical)),
            or_missing(interval, |(low, high)| format!("{} to {}", change(low), change(high))),
            or_missing(wall(0), |wall| seconds(wall.median)),
            or_missing(wall(1), |wall| seconds(wall.median)),
        ]
    };
    let rows = rows.iter().map(|row| (figures(row), row.name.as_str()));
    benchmarks(["status", "change", "99% interval", "base", "now"], rows.collect(), width, LONGEST_NAME)
}

fn named(check: &Check, test: impl Fn(&Benchmark) -> bool) -> Option<String> {
    listed(check.benchmarks.iter().filter(|row| test(row)).map(|row| &row.name))
}

fn listed<'a>(mut all: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut names: Vec<String> =
        all.by_ref().take(MOST_NAMES).map(|name| shorten_start(name, LONGEST_NAME)).collect();
    let more = all.count();
    names.extend((more > 0).then(|| format!("and {} more", count(more as u64))));
    (!names.is_empty()).then(|| names.join(", "))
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
        if let Some(lines) = explanation(comparison) {
            blocks.extend([
                Block::Text("One call's CPU time by line, in the base (A) and now (B):".to_owned()),
                lines,
            ]);
        }
        blocks.extend(
            comparison
                .warnings
                .iter()
                .filter(|_| row.status != Status::Inconclusive)
                .cloned()
                .map(Block::Warning),
        );
    }
    if !blocks.is_empty() {
        blocks.insert(0, Block::Title(shorten_start(&row.name, LONGEST_NAME)));
    }
    blocks
}
