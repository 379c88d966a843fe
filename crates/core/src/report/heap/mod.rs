//! What the text, Markdown and HTML reports of a heap say.

mod json;

use std::cmp::Reverse;

use unicode_width::UnicodeWidthStr;

pub use self::json::json;
use super::Align::{Left, Right};
use super::Table;
use super::outline::{Block, Room, brief_command};
use crate::analysis::heap::{Amounts, Holder, Kind, Survey};
use crate::model::heap::{Amount, ProcessHeap};
use crate::wording::units::{MISSING, bytes, count, counted, or_missing, seconds};
use crate::wording::{shorten, shorten_middle};

/// Less resident memory outside of objects than this is usual: the interpreter's own, and what allocators keep free.
const NOTABLE_BYTES: u64 = 64 << 20;
/// In columns. A figure's include the gaps.
const FIGURE_WIDTH: usize = 11;
const NARROWEST_PATH: usize = 24;
const NARROWEST_CONTENTS: usize = 15;

pub fn title(survey: &Survey, room: Room) -> String {
    let command = brief_command(&survey.heap.command, room.width.saturating_sub(8));
    command.map_or_else(|| "Heap".to_owned(), |command| format!("Heap of {command}"))
}

/// The head with its title, the holders, the types, the processes, and the remarks.
pub fn outline(survey: &Survey, room: Room) -> [Vec<Block>; 5] {
    let head = vec![Block::Title(title(survey, room)), Block::Text(totals(survey))];
    let warnings = survey.warnings.iter().cloned().map(Block::Warning);
    let remarks = remarks(survey).into_iter().map(Block::Text).chain(warnings).collect();
    let tables = [Some(holders(survey, room)), Some(types(survey, room)), processes(survey, room)];
    let [holders, types, processes] = tables.map(|table| table.into_iter().map(Block::Table).collect());
    [head, holders, types, processes, remarks]
}

pub fn signed(change: i64, format: fn(u64) -> String) -> String {
    let sign = ["-", "", "+"][(change.signum() + 1) as usize];
    format!("{sign}{}", format(change.unsigned_abs()))
}

fn totals(survey: &Survey) -> String {
    let (total, processes) = (survey.total(), &survey.heap.processes);
    let change = survey.interval_s().map(|interval_s| {
        format!(" ({} in {})", signed(total.bytes_change(), bytes), seconds(interval_s.abs()))
    });
    let whose = match &processes[..] {
        [only] => format!("Process {}", only.pid),
        all => format!("{} processes", all.len()),
    };
    format!(
        "{whose}: {} in {}{}, {} resident. Read in {}; {} torn and skipped.",
        bytes(total.now().bytes),
        counted(total.now().objects, "object"),
        change.unwrap_or_default(),
        or_missing(survey.resident_bytes(), bytes),
        seconds(processes.iter().map(|process| process.reading.took_s).sum()),
        count(survey.sum(|reading| reading.torn_objects)),
    )
}

fn remarks(survey: &Survey) -> Vec<String> {
    let (total, untouched) = (survey.total(), survey.sum(|reading| reading.untouched_bytes));
    let of_kind =
        |kind| survey.holders.iter().find(|holder| holder.kind == kind).map(|holder| holder.amounts);
    let is_notable = |part: u64, whole: u64| part >= NOTABLE_BYTES.max(whole / 2);
    let is_most = |part: &Amounts| match survey.has_changes() {
        true => part.bytes_change() > total.bytes_change().max((NOTABLE_BYTES / 8) as i64),
        false => is_notable(part.now().bytes, total.now().bytes.saturating_add(part.now().bytes)),
    };
    let remarks = [
        of_kind(Kind::Unexplained).filter(is_most).map(|_| {
            format!(
                "Most of the {} is in no object. Native code has it, or it lies free between objects that stay. If the first, `tare run --leaks` names the line.",
                if survey.has_changes() { "growth" } else { "memory" }
            )
        }),
        of_kind(Kind::Garbage).filter(|it| is_notable(it.now().bytes, total.now().bytes)).map(|_| {
            "Most of the objects are garbage that awaits Python's collector. Break their cycles, or call gc.collect().".to_owned()
        }),
        (untouched >= NOTABLE_BYTES / 8).then(|| {
            format!("{} of the buffers are not resident: they were never written to, or are swapped out.", bytes(untouched))
        }),
    ];
    remarks.into_iter().flatten().collect()
}

/// Without its module.
fn brief(type_name: &str) -> &str {
    type_name.rsplit('.').next().unwrap_or(type_name)
}

/// As in `dict of Session`.
pub fn contents(holder: &Holder) -> String {
    let what = match (holder.type_name.map(brief), holder.item_type.map(brief)) {
        (Some(own), Some(items)) => format!("{own} of {items}"),
        (Some(own), None) => own.to_owned(),
        (None, Some(items)) => format!("mostly {items}"),
        (None, None) => String::new(),
    };
    if holder.kind == Kind::Shared { format!("{what}, shared") } else { what }
}

fn table(
    survey: &Survey,
    columns: &[&str],
    rows: impl Iterator<Item = (Amounts, bool, [String; 2])>,
) -> Table {
    let is_shown =
        |&(column, _): &(usize, _)| column < columns.len() && (column != 1 || survey.has_changes());
    let aligns = [Right, Right, Right, Left, Left];
    let shown = (0..).zip(columns.iter().map(|&it| it.to_owned())).filter(is_shown);
    Table::new(shown.map(|(column, heading)| (heading, aligns[column]))).with_rows(rows.map(
        |(amounts, has_objects, [name, more])| {
            let Amount { objects, bytes: held } = amounts.now();
            let objects = if has_objects { count(objects) } else { MISSING.to_owned() };
            let cells = [bytes(held), signed(amounts.bytes_change(), bytes), objects, name, more];
            (0..).zip(cells).filter(is_shown).map(|cell| cell.1).collect()
        },
    ))
}

fn sum(all: impl Iterator<Item = Amounts> + Clone) -> Amounts {
    Amounts([0, 1].map(|side| all.clone().map(|it| it.0[side]).sum()))
}

/// Which of so many rows to show: with changes, half for the largest of those, and the rest for the largest now.
fn chosen(all: &[Amounts], rows: usize) -> Vec<bool> {
    let (mut order, mut is_chosen): (Vec<usize>, _) = ((0..all.len()).collect(), vec![false; all.len()]);
    order.sort_by_key(|&row| Reverse(all[row].bytes_change().unsigned_abs()));
    let changed = order.iter().take(rows.div_ceil(2)).filter(|&&row| all[row].bytes_change() != 0).count();
    order[changed..].sort_by_key(|&row| Reverse(all[row].now().bytes));
    order.into_iter().take(rows).for_each(|row| is_chosen[row] = true);
    is_chosen
}

fn holders(survey: &Survey, room: Room) -> Table {
    let amounts = |it: &Holder| if it.kind <= Kind::Garbage { it.amounts } else { Amounts::default() };
    let is_chosen = chosen(&survey.holders.iter().map(amounts).collect::<Vec<_>>(), room.rows);
    let is_shown = |(holder, is_chosen): &(&Holder, bool)| match holder.kind {
        Kind::Path | Kind::Shared => *is_chosen,
        Kind::Rest => false,
        Kind::Garbage | Kind::Unexplained => true,
    };
    let (shown, cut): (Vec<_>, Vec<_>) = survey.holders.iter().zip(is_chosen).partition(is_shown);
    // A path's end says the most, and what it contains gives way first.
    let text_width = room.width.saturating_sub(FIGURE_WIDTH * (2 + usize::from(survey.has_changes())));
    let path = |it: &Holder| {
        shorten_middle(&it.path, text_width.saturating_sub(NARROWEST_CONTENTS).max(NARROWEST_PATH))
    };
    let widest_path = shown.iter().map(|it| path(it.0).width()).max().unwrap_or(0);
    let row = |holder: &Holder| {
        let also = holder.also.filter(|_| holder.kind == Kind::Shared).map(|also| format!(" with {also}"));
        let contents = contents(holder) + &also.unwrap_or_default();
        let cells = [
            path(holder),
            shorten(&contents, text_width.saturating_sub(widest_path).max(NARROWEST_CONTENTS)),
        ];
        (holder.amounts, holder.kind != Kind::Unexplained, cells)
    };
    let (named, last): (Vec<_>, Vec<_>) = shown.iter().map(|it| row(it.0)).partition(|row| row.1);
    let rest =
        (sum(cut.iter().map(|it| it.0.amounts)), true, ["(smaller holders)".to_owned(), String::new()]);
    let rows = named.into_iter().chain((!cut.is_empty()).then_some(rest)).chain(last);
    table(survey, &["holds", "change", "objects", "held by", ""], rows)
}

fn types(survey: &Survey, room: Room) -> Table {
    let all: Vec<_> = survey.types.iter().map(|it| it.1).collect();
    let is_chosen = chosen(&all, room.layout.rows.unwrap_or(room.rows / 2));
    let (shown, cut): (Vec<_>, Vec<_>) = survey.types.iter().zip(is_chosen).partition(|it| it.1);
    let rest = (format!("({} more)", count(cut.len() as u64)), sum(cut.iter().map(|it| it.0.1)));
    let rows = shown.iter().map(|((name, amounts), _)| (name.to_string(), *amounts));
    let rows = rows.chain((!cut.is_empty()).then_some(rest));
    table(survey, &["size", "change", "objects", "type"], rows.map(|it| (it.1, true, [it.0, String::new()])))
}

fn processes(survey: &Survey, room: Room) -> Option<Table> {
    let mut all: Vec<_> = survey.heap.processes.iter().collect();
    all.sort_by_key(|process| Reverse(process.reading.total.bytes));
    let row = |process: &&ProcessHeap| {
        let Amount { objects, bytes: held } = process.reading.total;
        vec![
            bytes(held),
            count(objects),
            or_missing(process.reading.resident_bytes, bytes),
            process.pid.to_string(),
        ]
    };
    let table = Table::new([("holds", Right), ("objects", Right), ("resident", Right), ("process", Left)]);
    (all.len() > 1).then(|| table.with_rows(all.iter().take(room.rows).map(row)))
}
