//! Reports for a pull request.

use super::outline::{self, Block, Room};
use super::safe;
use crate::analysis::diff::Diff;
use crate::model::Profile;

pub fn profile(profile: &Profile) -> String {
    render(&outline::profile(profile, Room::PAGE))
}

pub fn diff(diff: &Diff) -> String {
    render(&outline::diff(diff, Room::PAGE))
}

fn render(sections: &[Vec<Block>]) -> String {
    let block = |block: &Block| match block {
        Block::Title(text) => format!("### {}\n", safe::markdown(text)),
        Block::Text(text) => safe::markdown(text) + "\n",
        Block::Finding(text) => format!("- {}\n", safe::markdown(text)),
        Block::Warning(text) => format!("> **Warning:** {}\n", safe::markdown(text)),
        Block::Table(table) => table.markdown(),
    };
    sections.iter().flatten().map(block).collect::<Vec<_>>().join("\n")
}
