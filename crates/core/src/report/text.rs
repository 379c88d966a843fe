//! Reports for a terminal, each on about one screen.

use super::outline::{self, Block, Room};
use super::style::wrap;
use super::{Style, safe};
use crate::model::Profile;

/// The slowest outermost regions with their top lines. Under pytest, those are the tests.
pub fn slowest_regions(profile: &Profile, count: usize, style: Style) -> String {
    render(&outline::slowest_regions(profile, count, Room::screen(style.width)), style)
}

pub(super) fn render(sections: &[Vec<Block>], style: Style) -> String {
    let paragraph = |text: &str| wrap(&safe::terminal(text), style.width, "  ");
    let block = |block: &Block| match block {
        Block::Title(text) => style.bold(&paragraph(text)) + "\n",
        Block::Text(text) => paragraph(text) + "\n",
        Block::Finding(finding) => paragraph(&finding.note.message) + "\n",
        Block::Warning(note) => style.warning(&paragraph(&format!("Warning: {}", note.message))) + "\n",
        Block::Table(table) => table.text(style),
    };
    let sections = sections.iter().filter(|blocks| !blocks.is_empty());
    sections.map(|blocks| blocks.iter().map(block).collect::<String>()).collect::<Vec<_>>().join("\n")
}
