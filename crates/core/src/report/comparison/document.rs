//! The whole report, for a terminal or a pull request.

use std::borrow::Cow;

use super::sentences::{details, heading, machine, sentence};
use super::sweep::sweep_table;
use super::tables::{explanation_table, resource_tables, time_table};
use crate::analysis::comparison::label;
use crate::model::comparison::{Comparison, Comparisons, Kind};
use crate::report::style::wrap;
use crate::report::{Style, Table, safe};

fn tables(comparison: &Comparison) -> impl Iterator<Item = Table> {
    [time_table(comparison)]
        .into_iter()
        .chain(resource_tables(comparison))
        .chain(explanation_table(comparison))
}

/// Names often differ only at the end, which a narrow table would cut off. Then they go into a legend.
fn with_short_names(
    kind: Kind,
    comparison: &Comparison,
    style: Style,
) -> (Option<String>, Cow<'_, Comparison>) {
    let mut named = [time_table(comparison)].into_iter().chain(resource_tables(comparison));
    if comparison.round_ends_s.is_empty() || named.all(|table| table.room_after(style.width + 3) > 0) {
        return (None, Cow::Borrowed(comparison));
    }
    let (mut legend, mut short) = (String::new(), comparison.clone());
    for (index, variant) in short.variants.iter_mut().enumerate() {
        legend += &format!("{}  {}\n", label(kind, index), safe::terminal(&variant.name));
        variant.name = if kind == Kind::Bench { label(kind, index) } else { String::new() };
    }
    (Some(legend), Cow::Owned(short))
}

pub fn text(results: &Comparisons, style: Style) -> String {
    let paragraph = |text: &str| wrap(&safe::terminal(text), style.width, "  ");
    let mut blocks = Vec::new();
    for comparison in &results.comparisons {
        let title = [heading(comparison), sentence(comparison)].into_iter().flatten();
        let title = title.map(|line| style.bold(&safe::terminal(&line)) + "\n");
        blocks.push(title.chain(details(comparison).iter().map(|line| paragraph(line) + "\n")).collect());
        let (legend, comparison) = with_short_names(results.kind, comparison, style);
        blocks.extend(legend);
        blocks.extend(tables(&comparison).map(|table| table.text(style)));
        let warnings =
            comparison.warnings.iter().map(|note| format!("Warning ({}): {}", note.code, note.message));
        blocks.extend(warnings.map(|warning| style.warning(&paragraph(&warning)) + "\n"));
    }
    blocks.extend(sweep_table(results).map(|table| table.text(style)));
    blocks.extend(machine(&results.machine).map(|line| style.dim(&paragraph(&line)) + "\n"));
    blocks.join("\n")
}

pub fn markdown(results: &Comparisons) -> String {
    let mut blocks = Vec::new();
    for comparison in &results.comparisons {
        blocks.extend(heading(comparison).map(|line| format!("### {}\n", safe::markdown(&line))));
        blocks.extend(sentence(comparison).map(|line| format!("**{}**\n", safe::markdown(&line))));
        blocks.extend(details(comparison).iter().map(|line| safe::markdown(line) + "\n"));
        blocks.extend(tables(comparison).map(|table| table.markdown()));
        blocks.extend(comparison.warnings.iter().map(|note| {
            format!("> **Warning ({}):** {}\n", safe::markdown(&note.code), safe::markdown(&note.message))
        }));
    }
    blocks.extend(sweep_table(results).map(|table| format!("### All values\n\n{}", table.markdown())));
    blocks.extend(machine(&results.machine).map(|line| safe::markdown(&line) + "\n"));
    blocks.join("\n")
}
