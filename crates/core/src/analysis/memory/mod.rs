//! How the memory that lines hold changes over a run.

mod findings;
mod grid;
mod trend;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::findings::{findings, growing_resident};
pub use self::grid::Grid;
use self::trend::{FEWEST_POINTS, Rise};
use super::lines::Line;
use super::{Place, Summary, tree};
use crate::model::{Holding, Metric, Profile};

/// For each of the summary's lines, in bytes a second: zero unless it keeps growing, and missing where it was not measured.
pub fn growth(summary: &Summary) -> Vec<Option<f64>> {
    let Some((grid, rises)) = rises(summary) else { return vec![None; summary.lines.len()] };
    let mut rates = vec![Some(0.0); summary.lines.len()];
    rises.into_iter().for_each(|(line, rise)| rates[line] = Some(rise.bytes_per_point / grid.interval_s));
    rates
}

/// The lines that keep growing, over all their stacks and processes.
fn rises(summary: &Summary) -> Option<(Grid, Vec<(usize, Rise)>)> {
    let (profile, holdings) = (summary.profile, summary.profile.holdings.as_ref()?);
    let grid = Some(Grid::of_holdings(profile, holdings)).filter(|grid| grid.points >= FEWEST_POINTS)?;
    let (is_import, rests) = (imports(profile), grid.rests(&profile.timeline));
    let lines = by_line(
        summary,
        holdings.rows.iter().filter(|row| !row.stack.is_some_and(|id| is_import[id as usize])),
    );
    let rise = |(line, rows)| {
        Some((line, trend::rise(&grid.held(holdings.step_ns, rows), holdings.sample_bytes, &rests)?))
    };
    Some((grid, lines.into_iter().filter_map(rise).collect()))
}

/// The whole line, since what keeps an object is seldom the expression that made it.
pub fn keeping_place<'a>(summary: &Summary<'a>, line: &Line) -> Place<'a> {
    let place = summary.place_by(line, Metric::Live);
    Place { expression: place.whole_line(summary.profile).or(place.expression), ..place }
}

/// A row of the summary's lines, and what it held at each point of a grid.
pub type Held = (usize, Vec<u64>);

/// The lines that a finding says are growing come first, and then those that held the most.
pub fn held_by_line(summary: &Summary) -> Option<(Grid, Vec<Held>)> {
    let holdings = summary.profile.holdings.as_ref()?;
    let grid = Grid::of_holdings(summary.profile, holdings);
    let held = |(line, rows)| (line, grid.held(holdings.step_ns, rows));
    let mut lines: Vec<Held> = by_line(summary, &holdings.rows).into_iter().map(held).collect();
    lines.retain(|(_, levels)| levels.iter().any(|&level| level > 0));
    let leaks = findings::leaks(summary);
    let is_leak = |line: usize| leaks.iter().take(findings::MOST_LINES).any(|leak| leak.line == line);
    lines.sort_by_cached_key(|(line, levels)| Reverse((is_leak(*line), levels.iter().copied().max())));
    Some((grid, lines))
}

fn by_line<'a>(
    summary: &Summary,
    rows: impl IntoIterator<Item = &'a Holding>,
) -> BTreeMap<usize, Vec<&'a Holding>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        summary.line_of(row.stack).into_iter().for_each(|line| lines.entry(line).or_default().push(row));
    }
    lines
}

/// For each stack, whether it is importing a library, which is warm-up however long it takes.
fn imports(profile: &Profile) -> Vec<bool> {
    tree::inherit(profile, |caller: Option<bool>, _, site| {
        let function = profile.function_of(site);
        let is_importer = function.file.as_ref().is_some_and(|file| file.starts_with("<frozen importlib"));
        is_importer || (caller == Some(true) && !function.is_yours())
    })
}
