//! The last seconds of a recording, as rows for a screen that is drawn again and again.

use super::outline::{Block, MEMORY, Outline, Room, brief_command};
use super::{Layout, Style, View, text};
use crate::analysis::select::Selection;
use crate::analysis::{Part, Summary, bill, memory};
use crate::model::Profile;

pub enum Row {
    Heading(String),
    Plain(String),
}

pub struct Live {
    pub command: String,
    /// The mean number of busy cores.
    pub cores: f64,
    pub rows: Vec<Row>,
}

impl Live {
    pub fn of(whole: &Profile, window_s: f64, view: View, width: usize, height: usize) -> Self {
        const MOST_ROWS: usize = 200;
        let selection = Selection { from_s: Some(-window_s), ..Selection::default() };
        // Billing all of a long recording for each frame would cost too much.
        let recent = Part { whole, selections: &[selection] }.recorded().map(|recent| bill(&recent));
        let profile = recent.unwrap_or_else(|_| bill(whole));
        let summary = Summary::of(&profile);
        let style = Style { width: width.max(40), ..Style::default() };
        // Lines share the screen with waits and findings, and the other views scroll.
        let layout = Layout { view, rows: (view != View::Lines).then_some(MOST_ROWS), measure: None };
        let room = Room {
            rows: (height * 2 / 3).max(4),
            minor_rows: (height / 8).max(2),
            ..Room::screen(style.width)
        };
        let Outline { requests, lines, details, mut notes, .. } = Outline::of(&summary, room.with(layout));

        // A short window always has few samples, and growth shows only over the whole.
        notes.retain(|note| match note {
            Block::Warning(note) => !["few_samples", "window_approximate"].contains(&note.code.as_str()),
            Block::Finding(finding) => finding.note.code != "memory_growth",
            _ => true,
        });
        notes.extend(memory::growing_resident(whole).map(Block::Finding));
        let lines = if lines.is_empty() && requests.is_empty() {
            vec![Block::Text("Nothing has run in this time.".to_owned())]
        } else {
            lines
        };
        let details = details.into_iter().filter(|(heading, _)| *heading != MEMORY).map(|(_, blocks)| blocks);
        let first = requests.into_iter().map(|table| vec![table]).chain([lines]);
        let sections = first.chain(details.chain([notes]).filter(|_| view == View::Lines));
        let mut rows = Vec::new();
        for blocks in sections.filter(|blocks| !blocks.is_empty()) {
            for block in blocks {
                let is_table = matches!(block, Block::Table(_));
                let text = text::render(&[vec![block]], style);
                let kind = |number| if is_table && number == 0 { Row::Heading } else { Row::Plain };
                rows.extend(text.lines().enumerate().map(|(number, line)| kind(number)(line.to_owned())));
            }
            rows.push(Row::Plain(String::new()));
        }
        rows.pop();
        let busy: Vec<f64> = profile.timeline.iter().map(|moment| moment.cores).collect();
        Self {
            command: brief_command(&whole.command, width).unwrap_or_default(),
            cores: busy.iter().sum::<f64>() / busy.len().max(1) as f64,
            rows,
        }
    }
}
