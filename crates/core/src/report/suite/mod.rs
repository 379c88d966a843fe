//! The reports of `tare check`, `tare bisect` and `tare history`.

mod bisect;
mod check;
pub(super) mod history;
mod json;

pub use json::json;

use super::comparison::explanation_table;
use super::outline::Block;
use super::{Align, Table};
use crate::model::comparison::Comparison;
use crate::model::suite::Suite;
use crate::wording::shorten_start;

/// Of a traceback or a compiler's output, whose end says the most.
const FAILURE_LINES: usize = 12;

/// With `is_brief`, as for a pull request, only what calls for attention gets a row.
pub(super) fn outline(suite: &Suite, is_brief: bool, width: usize) -> Vec<Vec<Block>> {
    match suite {
        Suite::Check(result) => check::outline(result, is_brief, width),
        Suite::Bisect(result) => bisect::outline(result, is_brief),
        Suite::History(result) => history::outline(result, is_brief, width),
    }
}

pub(super) fn title(suite: &Suite) -> String {
    match suite {
        Suite::Check(result) => check::title(result),
        Suite::Bisect(result) => bisect::title(result),
        Suite::History(result) => history::title(result),
    }
}

/// Figures, and then the benchmark's name in the room that they leave.
fn benchmarks<const N: usize>(
    headings: [&str; N],
    rows: Vec<([String; N], &str)>,
    width: usize,
    longest_name: usize,
) -> Block {
    const LEAST_NAME: usize = 12;
    let headings = headings.map(|heading| (heading, Align::Right));
    let bare = Table::new(headings).with_rows(rows.iter().map(|(figures, _)| figures.to_vec()));
    let room = bare.room_after(width).clamp(LEAST_NAME, longest_name);
    let mut table = Table::new(headings.into_iter().chain([("benchmark", Align::Left)]));
    for (figures, name) in rows {
        // Names differ at their ends.
        table.row(figures.into_iter().chain([shorten_start(name, room)]));
    }
    Block::Table(table)
}

fn explanation(comparison: &Comparison) -> Option<Block> {
    explanation_table(comparison).map(Block::Table)
}

fn failure(heading: &str, text: &str) -> Block {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut table = Table::new([(heading, Align::Left)]);
    lines[lines.len().saturating_sub(FAILURE_LINES)..].iter().for_each(|&line| table.row([line]));
    Block::Table(table)
}
