//! The page of a comparison or a benchmark.

use super::page::{self, Block};
use super::plot::{Axis, Plot, factor};
use crate::analysis::comparison::{label, per_call_wall_s, round_wall_s, wall_summary};
use crate::model::Note;
use crate::model::comparison::{Comparison, Comparisons, Kind, SWEEP_UNFINISHED, Verdict};
use crate::report::comparison::{
    details, explanation_table, heading, machine, resource_tables, sentence, time_table,
};
use crate::report::{Align, Table, units};
use crate::wording::{shorten_apart, shorten_middle};

const BINS: usize = 70;
/// Columns for a variant's name, beside its letter.
const IN_LEGEND: usize = 30;

/// The verdicts, the tables, and plots of the ratio, the distributions, the rounds and any sweep.
pub fn comparison(results: &Comparisons) -> String {
    let variants = results.comparisons.first().map_or(0, |first| first.variants.len());
    let title = match (0..variants).map(|series| fixed_name(results, series)).collect::<Option<Vec<_>>>() {
        Some(names) => fitted(&names, 80).join(if results.kind == Kind::Bench { ", " } else { " vs " }),
        None => format!(
            "Sweep over {}",
            Vec::from_iter(results.comparisons[0].parameters.keys().cloned()).join(", ")
        ),
    };
    page::page(&title, &blocks(results, true), None)
}

fn fitted(labels: &[impl AsRef<str>], width: usize) -> Vec<String> {
    shorten_apart(labels, width, shorten_middle)
}

/// A variant's name, unless it holds a parameter's value and so differs along the sweep.
fn fixed_name(results: &Comparisons, series: usize) -> Option<&str> {
    let mut names = results.comparisons.iter().map(|c| Some(c.variants.get(series)?.name.as_str()));
    let first = names.next()?;
    first.filter(|_| names.all(|name| name == first))
}

/// For a notebook: the verdicts and tables with the distributions, and no script or style sheet.
pub fn comparison_cell(results: &Comparisons) -> String {
    page::cell(&blocks(results, false))
}

fn blocks(results: &Comparisons, in_full: bool) -> Vec<Block> {
    let is_of_sweep = |note: &&Note| note.code == SWEEP_UNFINISHED;
    let warnings = results.comparisons.iter().flat_map(|comparison| &comparison.warnings);
    let mut blocks: Vec<Block> = warnings.filter(is_of_sweep).cloned().map(Block::Warning).collect();
    if results.comparisons.len() > 1 {
        blocks.extend(sweep(results));
    }
    for comparison in &results.comparisons {
        blocks.extend(heading(comparison).map(Block::Heading));
        blocks.extend(sentence(comparison).map(Block::Verdict));
        blocks.extend(details(comparison).into_iter().map(Block::Paragraph));
        blocks.extend(
            comparison.warnings.iter().filter(|note| !is_of_sweep(note)).cloned().map(Block::Warning),
        );
        blocks.push(Block::Table(time_table(comparison)));
        if !comparison.round_ends_s.is_empty() {
            let names = |width| names(results.kind, comparison, width);
            let mut plots = vec![distributions(comparison, &names(17))];
            if in_full {
                plots.push(rounds(comparison, &names(IN_LEGEND)));
                plots.extend(ratios(comparison));
            }
            blocks.push(Block::Plots(plots));
        }
        blocks.extend(
            resource_tables(comparison).into_iter().chain(explanation_table(comparison)).map(Block::Table),
        );
    }
    blocks.extend(machine(&results.machine).map(Block::Paragraph));
    blocks
}

fn names(kind: Kind, comparison: &Comparison, width: usize) -> Vec<String> {
    let names: Vec<_> = comparison.variants.iter().map(|variant| &variant.name).collect();
    fitted(&names, width)
        .iter()
        .enumerate()
        .map(|(at, name)| format!("{}: {name}", label(kind, at)))
        .collect()
}

/// A histogram for each variant, on one axis.
fn distributions(comparison: &Comparison, names: &[String]) -> Plot {
    let times: Vec<_> = comparison.variants.iter().map(per_call_wall_s).collect();
    let x = Axis::around(times.iter().flatten().copied(), units::seconds);
    let y = Axis::places(names, usize::MAX).reversed();
    let caption = "Wall time of one call in each batch, and the median. Log scale.";
    let mut plot = Plot::new("Distribution", caption, x, y, (44.0 * times.len() as f64).max(170.0), &[]);
    for (series, (times, variant)) in times.iter().zip(&comparison.variants).enumerate() {
        let mut bins = [0.0f64; BINS];
        times
            .iter()
            .for_each(|&time| bins[((plot.x.share(time) * BINS as f64) as usize).min(BINS - 1)] += 1.0);
        let (base, fullest) = (series as f64 + 0.4, bins.into_iter().fold(1.0, f64::max));
        let edge = |bin: usize| plot.x.value(bin as f64 / BINS as f64);
        // A lone slow call stays visible beside thousands of usual ones.
        let top = |count: f64| base - if count > 0.0 { (0.75 * count / fullest).max(0.04) } else { 0.0 };
        let steps =
            bins.iter().enumerate().flat_map(|(bin, &n)| [(edge(bin), top(n)), (edge(bin + 1), top(n))]);
        let outline: Vec<_> =
            [(edge(0), base)].into_iter().chain(steps).chain([(edge(BINS), base)]).collect();
        plot.area(Some(series), 0.85, &outline);
        if let Some(summary) = wall_summary(variant) {
            plot.line(None, &[(summary.median, base + 0.05), (summary.median, base - 0.82)]);
        }
    }
    plot
}

fn rounds(comparison: &Comparison, names: &[String]) -> Plot {
    let times: Vec<_> = comparison.variants.iter().map(round_wall_s).collect();
    let x = Axis::from_zero(comparison.round_ends_s.iter().copied().fold(0.0, f64::max), 1.0, units::seconds);
    let y = Axis::around(times.iter().flatten().copied(), units::seconds);
    let caption = "Wall time of one call, log scale. Drift moves all lines.";
    let mut plot = Plot::new("Rounds over time", caption, x, y, 152.0, names);
    for (series, times) in times.into_iter().enumerate() {
        plot.marked_line(series, &comparison.round_ends_s.iter().copied().zip(times).collect::<Vec<_>>());
    }
    plot
}

/// A ratio with its interval, and the variant that it belongs to.
struct Estimate {
    label: String,
    series: usize,
    value: f64,
    interval: Option<(f64, f64)>,
}

fn ratios(comparison: &Comparison) -> Option<Plot> {
    let judgement =
        comparison.judgement.as_ref().filter(|judgement| judgement.verdict != Verdict::Refused)?;
    let estimate =
        |label: &str, series, value, interval| Estimate { label: label.to_owned(), series, value, interval };
    let ratio = judgement.ratio?;
    let mut estimates = vec![
        estimate("B / A, typical (99%)", 1, ratio.typical, ratio.interval),
        estimate("B / A, total (95%)", 1, ratio.total, ratio.total_interval),
    ];
    estimates.extend(
        judgement.reference_ratio.map(|r| estimate("R / A, typical (99%)", 2, r.typical, r.interval)),
    );
    Some(intervals(
        "Ratio",
        "Time over that of A, with its interval. The band is the margin.",
        &estimates,
        judgement.margin,
    ))
}

fn intervals(title: &'static str, caption: &'static str, estimates: &[Estimate], margin: f64) -> Plot {
    let (low, high) = (1.0 / (1.0 + margin), 1.0 + margin);
    let ends =
        estimates.iter().flat_map(|e| e.interval.into_iter().flat_map(<[f64; 2]>::from).chain([e.value]));
    let labels = fitted(&Vec::from_iter(estimates.iter().map(|estimate| &estimate.label)), 24);
    let (x, y) =
        (Axis::around(ends.chain([low, high]), factor), Axis::places(&labels, usize::MAX).reversed());
    let rows = estimates.len() as f64;
    let mut plot = Plot::new(title, caption, x, y, 28.0 * rows, &[]);
    plot.area(None, 0.12, &[(low, -1.0), (high, -1.0), (high, rows), (low, rows)]);
    plot.line(None, &[(1.0, -1.0), (1.0, rows)]);
    for (row, estimate) in estimates.iter().enumerate() {
        let y = row as f64;
        if let Some((low, high)) = estimate.interval {
            let whisker = |x| [(x, y - 0.2), (x, y + 0.2), (x, y)];
            let mut outline = whisker(low).to_vec();
            outline.push((high, y));
            outline.extend(whisker(high));
            plot.line(Some(estimate.series), &outline);
        }
        plot.dots(estimate.series, &[(estimate.value, y)]);
    }
    plot
}

/// All parameter values at a glance.
fn sweep(results: &Comparisons) -> Vec<Block> {
    let all = &results.comparisons;
    let values = |c: &Comparison| c.parameters.values().cloned().collect::<Vec<_>>().join(", ");
    let medians = |series: usize| -> Vec<_> {
        let median = |c: &Comparison| Some(wall_summary(c.variants.get(series)?)?.median);
        all.iter().enumerate().filter_map(|(at, c)| Some((at as f64, median(c)?))).collect()
    };
    let lines: Vec<_> = (0..all[0].variants.len()).map(medians).collect();
    let x =
        Axis::places(&fitted(&Vec::from_iter(all.iter().map(values)), (120 / all.len()).clamp(12, 24)), 24);
    let y = Axis::around(lines.iter().flatten().map(|point| point.1), units::seconds);
    let names: Vec<_> =
        (0..lines.len()).map(|series| fixed_name(results, series).unwrap_or_default()).collect();
    let legend = fitted(&names, IN_LEGEND)
        .into_iter()
        .enumerate()
        .map(|(series, name)| label(results.kind, series) + if name.is_empty() { "" } else { ": " } + &name);
    let caption = "Median wall time of one call for each value. Log scale.";
    let mut times = Plot::new("Sweep", caption, x, y, 190.0, &legend.collect::<Vec<_>>());
    lines.iter().enumerate().for_each(|(series, points)| times.marked_line(series, points));

    let estimates = all.iter().filter_map(|c| {
        let ratio = c.judgement.as_ref().filter(|judgement| judgement.verdict != Verdict::Refused)?.ratio?;
        Some(Estimate { label: heading(c)?, series: 1, value: ratio.typical, interval: ratio.interval })
    });
    let estimates: Vec<_> = estimates.collect();
    let mut plots = vec![times];
    if let Some(judgement) = all[0].judgement.as_ref().filter(|_| !estimates.is_empty()) {
        let caption = "B's time over A's with its 99% interval. Left of the line, B is faster.";
        plots.push(intervals("Ratio by value", caption, &estimates, judgement.margin));
    }
    let verdicts = all.iter().filter_map(|c| Some(vec![heading(c)?, sentence(c)?]));
    let table = Table::new([("parameters", Align::Left), ("verdict", Align::Left)]).with_rows(verdicts);
    let table = (!table.is_empty()).then_some(Block::Table(table));
    table.into_iter().chain([Block::Plots(plots)]).collect()
}
