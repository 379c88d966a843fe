//! The page of a check or a search: its outline.

use super::page::{self, Block};
use crate::model::suite::Suite;
use crate::report::suite::{outline, title};

pub fn suite(suite: &Suite) -> String {
    if let Suite::History(history) = suite {
        return page::page(&title(suite), &super::history::blocks(history), None);
    }
    // The outline begins with the title, which the page has already.
    let blocks: Vec<Block> =
        outline(suite, false, usize::MAX).into_iter().flatten().skip(1).map(Block::from).collect();
    page::page(&title(suite), &blocks, None)
}
