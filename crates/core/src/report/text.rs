//! Reports for a terminal, each on about one screen.

use unicode_width::UnicodeWidthStr;

use super::outline::{self, Block, Outline, Room};
use super::style::wrap;
use super::{Style, safe};
use crate::analysis::Summary;
use crate::model::Profile;
use crate::wording::command_line;

/// The slowest outermost regions with their top lines. Under pytest, those are the tests.
pub fn slowest_regions(profile: &Profile, count: usize, style: Style) -> String {
    render(&outline::slowest_regions(profile, count, Room::screen(style.width)), style)
}

/// The report of a billed profile, and a line with the command that looks deeper. `command` shows the same profile again.
pub fn screen(profile: &Profile, style: Style, command: &[String]) -> (String, String) {
    let room = Room::screen(style.width).with(style.layout);
    let mut outline = Outline::of(&Summary::of(profile), room);
    let deeper = outline.deeper.take().and_then(|options| {
        // It is there to be copied, so it is neither wrapped nor escaped.
        let words =
            command_line(&[command, &options].concat()).filter(|words| safe::terminal(words) == *words)?;
        let effect = " opens a line.";
        let fits = words.width() + effect.len() <= style.width;
        Some(format!("{}{}\n", style.bold(&words), if fits { effect } else { "" }))
    });
    (render(&outline.sections(room), style), deeper.unwrap_or_default())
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
