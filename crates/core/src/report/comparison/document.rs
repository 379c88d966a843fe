//! The whole report, for a terminal or a pull request.

use super::sentences::{details, heading, machine, sentence};
use super::tables::{Rows, explanation_rows, resource_rows, time_rows};
use crate::model::comparison::{Comparison, Comparisons};
use crate::report::style::wrap;
use crate::report::{Style, safe};

fn tables(comparison: &Comparison) -> impl Iterator<Item = Rows> {
    [time_rows(comparison)].into_iter().chain(resource_rows(comparison)).chain(explanation_rows(comparison))
}

pub fn text(results: &Comparisons, style: Style) -> String {
    let paragraph = |text: &str| wrap(&safe::terminal(text), style.width, "  ");
    let mut blocks = Vec::new();
    for comparison in &results.comparisons {
        let title = [heading(comparison), sentence(comparison)].into_iter().flatten();
        let title = title.map(|line| style.bold(&safe::terminal(&line)) + "\n");
        blocks.push(title.chain(details(comparison).iter().map(|line| paragraph(line) + "\n")).collect());
        blocks.extend(tables(comparison).map(|rows| rows.table().text(style)));
        let warnings =
            comparison.warnings.iter().map(|note| format!("Warning ({}): {}", note.code, note.message));
        blocks.extend(warnings.map(|warning| style.warning(&paragraph(&warning)) + "\n"));
    }
    blocks.extend(machine(&results.machine).map(|line| style.dim(&paragraph(&line)) + "\n"));
    blocks.join("\n")
}

pub fn markdown(results: &Comparisons) -> String {
    let mut blocks = Vec::new();
    for comparison in &results.comparisons {
        blocks.extend(heading(comparison).map(|line| format!("### {}\n", safe::markdown(&line))));
        blocks.extend(sentence(comparison).map(|line| format!("**{}**\n", safe::markdown(&line))));
        blocks.extend(details(comparison).iter().map(|line| safe::markdown(line) + "\n"));
        blocks.extend(tables(comparison).map(|rows| rows.table().markdown()));
        blocks.extend(comparison.warnings.iter().map(|note| {
            format!("> **Warning ({}):** {}\n", safe::markdown(&note.code), safe::markdown(&note.message))
        }));
    }
    blocks.extend(machine(&results.machine).map(|line| safe::markdown(&line) + "\n"));
    blocks.join("\n")
}
