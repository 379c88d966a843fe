//! Reports for a pull request.

use super::outline::Block;
use super::safe;

/// GitHub refuses a comment of more characters, and none takes less than a byte.
const COMMENT_BYTES: usize = 65_536;
const CUT_SHORT: &str = "\nThe rest does not fit into a comment. The other formats have it all.\n";

/// As many whole lines as one comment holds.
pub(super) fn comment(sections: &[Vec<Block>]) -> String {
    let text = render(sections);
    if text.len() <= COMMENT_BYTES {
        return text;
    }
    let mut bytes = CUT_SHORT.len();
    let fits = |line: &&str| {
        bytes += line.len();
        bytes <= COMMENT_BYTES
    };
    text.split_inclusive('\n').take_while(fits).chain([CUT_SHORT]).collect()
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
