//! Reports for a pull request.

use super::outline::{self, Block, Room};
use super::{Layout, safe};
use crate::analysis::diff::Diff;
use crate::model::Profile;

pub fn profile(profile: &Profile, layout: Layout) -> String {
    render(&outline::profile(profile, Room::DOCUMENT.with(layout)))
}

pub fn diff(diff: &Diff, layout: Layout) -> String {
    render(&outline::diff(diff, Room::DOCUMENT.with(layout)))
}

pub(super) fn render(sections: &[Vec<Block>]) -> String {
    let block = |block: &Block| match block {
        Block::Title(text) => format!("### {}\n", safe::markdown(text)),
        Block::Text(text) => safe::markdown(text) + "\n",
        Block::Finding(finding) => format!("- {}\n", safe::markdown(&finding.note.message)),
        Block::Warning(note) => format!("> **Warning:** {}\n", safe::markdown(&note.message)),
        Block::Table(table) => table.markdown(),
    };
    sections.iter().flatten().map(block).collect::<Vec<_>>().join("\n")
}
