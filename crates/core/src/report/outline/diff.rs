//! The lines that account for a difference.

use super::header::brief_command;
use super::{Block, Entry, Inside, Room, labelled, places};
use crate::analysis::Place;
use crate::analysis::diff::{Diff, Side, Unit, worth_showing};
use crate::wording::units::{count, counted, percent, seconds, times};

fn amount(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Seconds => seconds(value),
        Unit::Samples => count(value.round() as u64),
        Unit::Share => percent(value),
    }
}

fn signed(unit: Unit, change: f64) -> String {
    match change {
        0.0 => amount(unit, 0.0),
        ..0.0 => format!("-{}", amount(unit, -change)),
        _ => format!("+{}", amount(unit, change)),
    }
}

pub fn diff_title(diff: &Diff) -> String {
    let (unit, old, new) = (diff.unit, diff.old.total, diff.new.total);
    let ratio = if old > 0.0 { format!(", {} as much", times(new / old)) } else { String::new() };
    let totals =
        format!("{} → {} ({}{ratio})", amount(unit, old), amount(unit, new), signed(unit, new - old));
    match unit {
        Unit::Seconds if diff.old.is_imported || diff.new.is_imported => format!("Time: {totals}"),
        Unit::Seconds => format!("CPU time: {totals}"),
        Unit::Samples => format!("Samples: {totals}"),
        Unit::Share => "Shares of each profile".to_owned(),
    }
}

pub fn diff(diff: &Diff, room: Room) -> Vec<Vec<Block>> {
    let (title, unit) = (diff_title(diff), diff.unit);
    let header = vec![Block::Title(title), side("old", &diff.old, room), side("new", &diff.new, room)];

    let (shown, rest) = worth_showing(&diff.lines, room.layout.rows, |change| {
        (change.new - change.old, change.significant != Some(false))
    });
    let figures = |old: f64, new: f64, mark: &str| {
        vec![format!("{mark}{}", signed(unit, new - old)), amount(unit, old), amount(unit, new)]
    };
    let mut entries: Vec<Entry> = (shown.iter())
        .map(|change| {
            let before = Place { expression: change.old_expression.as_deref(), ..change.place() };
            Entry {
                figures: figures(
                    change.old,
                    change.new,
                    if change.significant == Some(false) { "~ " } else { "" },
                ),
                place: change.place(),
                remarks: Vec::from_iter(
                    before.brief_expression().map(|expression| format!("was {expression}")),
                ),
                major: change.significant == Some(true),
                inside: change
                    .inside
                    .as_ref()
                    .filter(|_| change.significant != Some(false))
                    .map(|hot| Inside {
                        share: format!(
                            "{} of {}",
                            percent(hot.share),
                            if change.new > change.old { "new" } else { "old" }
                        ),
                        place: hot.place(),
                        ..Inside::default()
                    })
                    .into_iter()
                    .collect(),
            }
        })
        .collect();
    let label = counted(rest.len() as u64, "other line");
    if !rest.is_empty() {
        let (old, new) = rest.iter().fold((0.0, 0.0), |sum, change| (sum.0 + change.old, sum.1 + change.new));
        entries.push(labelled(&label, figures(old, new, "")));
    }
    let mut changes = Vec::from_iter(places(&["change", "old", "new"], "where", &entries, room));
    if shown.iter().any(|change| change.significant == Some(false)) {
        changes.push(Block::Text(
            "~ is within sampling error. Runs also vary; tare compare allows for that.".to_owned(),
        ));
    }
    vec![header, changes, diff.warnings.iter().cloned().map(Block::Warning).collect()]
}

fn side(label: &str, side: &Side, room: Room) -> Block {
    let facts = [
        brief_command(&side.command, room.width / 2),
        side.clock.clone(),
        side.wall_s.map(|wall_s| format!("{} wall", seconds(wall_s))),
        side.samples.map(|samples| counted(samples, "sample")),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().collect();
    Block::Text(format!(
        "{label}: {}",
        if facts.is_empty() { "imported".to_owned() } else { facts.join("   ") }
    ))
}
