//! How the memory that lines hold changes over a run.

mod course;
mod doubling;
mod findings;
mod grid;
mod held_by;
mod rises;
mod trend;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::findings::{findings, growing_resident};
pub use self::grid::Grid;
use super::lines::Line;
use super::{Place, Summary};
use crate::model::{Holding, Metric};

/// For each of the summary's lines, in bytes a second: zero unless it keeps growing, and missing where it was not measured.
pub fn growth(summary: &Summary) -> Vec<Option<f64>> {
    let Some((grid, rises)) = rises::of_lines(summary) else { return vec![None; summary.lines.len()] };
    let mut rates = vec![Some(0.0); summary.lines.len()];
    rises.into_iter().for_each(|(line, rise)| rates[line] = Some(rise.bytes_per_point / grid.interval_s));
    rates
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
