//! The reports of `tare check`, `tare bisect` and `tare history`.

mod bisect;
mod check;
pub(super) mod history;
mod json;

pub use json::json;

use super::comparison::explanation_rows;
use super::outline::Block;
use super::{Align, Table};
use crate::model::comparison::Comparison;
use crate::model::suite::Suite;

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

fn explanation(comparison: &Comparison) -> Option<Block> {
    explanation_rows(comparison).map(|rows| Block::Table(rows.table()))
}

fn failure(heading: &str, text: &str) -> Block {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let mut table = Table::new([(heading, Align::Left)]);
    lines[lines.len().saturating_sub(FAILURE_LINES)..].iter().for_each(|&line| table.row([line]));
    Block::Table(table)
}
