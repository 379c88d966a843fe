//! The lines that account for a difference.

use super::header::brief_command;
use super::{Block, Entry, Inside, Room, UNATTRIBUTED, figures_then, labelled, places};
use crate::analysis::Place;
use crate::analysis::diff::{Amounts, Change, Diff, RequestUnit, Shift, Side, Unit, worth_showing};
use crate::model::comparison::HotLine;
use crate::wording::units::{bytes, count, counted, or_missing, percent, seconds, times};

const HEADINGS: [&str; 3] = ["change", "old", "new"];
/// Without figures by line, a peak is worth a word if it moved by this part and by this much.
const NOTABLE_PEAK: (f64, f64) = (0.1, (16 << 20) as f64);

type Spelling = fn(f64) -> String;
/// The place in a library that has most of a line's amount.
type Below = fn(&Change) -> Option<&HotLine>;

/// What changed in one measure.
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
}

fn spelling(unit: Unit) -> Spelling {
    match unit {
        Unit::Seconds => seconds,
        Unit::Samples => |value| count(value.round() as u64),
        Unit::Share => percent,
    }
}

fn size(value: f64) -> String {
    bytes(value as u64)
}

fn signed(spell: Spelling, change: f64) -> String {
    match change {
        0.0 => spell(0.0),
        ..0.0 => format!("-{}", spell(-change)),
        _ => format!("+{}", spell(change)),
    }
}

fn title(name: &str, spell: Spelling, [old, new]: [f64; 2]) -> String {
    let ratio = if old > 0.0 { format!(", {} as much", times(new / old)) } else { String::new() };
    format!("{name}: {} → {} ({}{ratio})", spell(old), spell(new), signed(spell, new - old))
}

pub fn diff(diff: &Diff, room: Room) -> Vec<Vec<Block>> {
    let mut parts = Vec::new();
    for Section { title, blocks } in diff_sections(diff, room) {
        if parts.is_empty() {
            let header =
                vec![Block::Title(title), side("old", &diff.old, room), side("new", &diff.new, room)];
            parts.extend([header, blocks]);
        } else {
            parts.push([Block::Title(title)].into_iter().chain(blocks).collect());
        }
    }
    parts.push(diff.warnings.iter().cloned().map(Block::Warning).collect());
    parts
}

/// CPU time and the measures in which something changed notably. Of the times, that which changed most is first.
pub fn diff_sections(diff: &Diff, room: Room) -> Vec<Section> {
    let cpu_s = diff.new.total - diff.old.total;
    let mut timed =
        vec![(if diff.unit == Unit::Seconds { cpu_s.abs() } else { f64::INFINITY }, cpu(diff, room))];
    // Idle tasks await for as long as the run lasts, so awaiting counts only as far as CPU time leaves the wall time unexplained.
    let unexplained_s =
        diff.old.wall_s.zip(diff.new.wall_s).map_or(0.0, |(old, new)| (new - old - cpu_s).abs());
    let waiting: Below = |change| change.inside_waiting.as_ref();
    for (name, shift, most_s, below) in [
        ("Waiting", diff.waiting(), f64::INFINITY, waiting),
        ("Awaiting", diff.awaiting(), unexplained_s, |_| None),
    ] {
        let [old, new] = shift.totals();
        let section = |table| Section { title: title(name, seconds, [old, new]), blocks: vec![table] };
        timed.extend(
            shifted(&shift, (seconds, below), None, room)
                .map(|table| (most_s.min((new - old).abs()), section(table))),
        );
    }
    timed.sort_by(|left, right| right.0.total_cmp(&left.0));
    let timed = timed.into_iter().map(|(_, section)| section);
    requests(diff, room).into_iter().chain(timed).chain(memory(diff, room)).collect()
}

fn requests(diff: &Diff, room: Room) -> Option<Section> {
    let is_counted = diff.requests_unit? == RequestUnit::SecondsPerRequest;
    let (title, spell, remark): (_, Spelling, _) = match is_counted {
        true => (
            "Time per request served",
            seconds,
            "The figures below are totals, which also grow with the load.",
        ),
        false => (
            "Shares of the requests' time",
            percent,
            "Record both with --requests to compare them per request served.",
        ),
    };
    let mut table =
        figures_then(&["change", "old", "new", "queries"][..3 + usize::from(is_counted)], "request");
    let rows = room.layout.rows.unwrap_or(room.listed(room.rows / 2));
    let (shown, rest) = diff.requests.split_at(rows.min(diff.requests.len()));
    for change in shown {
        let sides = [change.old, change.new];
        // A name that a side never served has no share there, and no known time.
        let [old, new] = sides.map(|side| side.map(|it| it.time).or((!is_counted).then_some(0.0)));
        let queries = sides.map(|side| or_missing(side.and_then(|it| it.queries_per_request), mean_count));
        let mark = if change.significant == Some(false) { "~ " } else { "" };
        let figures = [mark.to_owned() + &or_missing(old.zip(new), |(old, new)| signed(spell, new - old))];
        let figures = figures.into_iter().chain([old, new].map(|time| or_missing(time, spell)));
        let place = Place { file: change.file.as_deref(), line: change.line, ..Place::default() };
        let name = place.location().map_or(change.name.clone(), |at| format!("{}  {at}", change.name));
        table.row(figures.chain(is_counted.then(|| queries.join(" → "))).chain([name]));
    }
    let more =
        (!rest.is_empty()).then(|| format!("{} changed less. ", counted(rest.len() as u64, "other name")));
    let marks = shown
        .iter()
        .any(|it| it.significant == Some(false))
        .then_some("~ is within the spread of their lengths. ");
    let blocks =
        vec![Block::Table(table), Block::Text(more.unwrap_or_default() + marks.unwrap_or_default() + remark)];
    Some(Section { title: title.to_owned(), blocks })
}

fn mean_count(mean: f64) -> String {
    format!("{}", (mean * 10.0).round() / 10.0)
}

fn memory(diff: &Diff, room: Room) -> Option<Section> {
    let shift = diff.memory();
    let of_lines = shift.totals();
    let peaks = diff.old.peak_bytes.zip(diff.new.peak_bytes).map(|(old, new)| [old as f64, new as f64]);
    let [old, new] = peaks.unwrap_or(of_lines);
    let unattributed = Some([old - of_lines[0], new - of_lines[1]].map(|rest| rest.max(0.0)));
    let without_lines = || {
        let is_measured =
            |line: &Change| line.others.is_some_and(|it| it.old_peak_bytes.and(it.new_peak_bytes).is_some());
        let text = match diff.lines.iter().any(is_measured) {
            true => "No one line accounts for it.",
            false => "Record both with --memory to see which lines hold it.",
        };
        let is_notable = (new - old).abs() >= NOTABLE_PEAK.1.max(NOTABLE_PEAK.0 * old.max(new));
        is_notable.then(|| Block::Text(text.to_owned()))
    };
    let block = shifted(
        &shift,
        (size, |change| change.inside_memory.as_ref()),
        unattributed.filter(|&rest| rest != [0.0; 2]),
        room,
    )
    .or_else(without_lines)?;
    Some(Section { title: title("Peak memory", size, [old, new]), blocks: vec![block] })
}

/// Nothing unless a line changed notably.
fn shifted(
    shift: &Shift,
    (spell, below): (Spelling, Below),
    unattributed: Option<[f64; 2]>,
    room: Room,
) -> Option<Block> {
    shift.notable.first()?;
    let (shown, cut) =
        shift.notable.split_at(room.layout.rows.unwrap_or(room.rows.min(5)).min(shift.notable.len()));
    let figures = |[old, new]: [f64; 2]| vec![signed(spell, new - old), spell(old), spell(new)];
    let mut entries: Vec<_> = (shown.iter())
        .map(|&(change, amounts)| Entry {
            remarks: was(change),
            major: true,
            inside: Vec::from_iter(below(change).map(|hot| inside(hot, amounts))),
            ..Entry::at(change.place(), figures(amounts))
        })
        .collect();
    let rest: Vec<&Amounts> = cut.iter().chain(&shift.rest).collect();
    let label = counted(rest.len() as u64, "other line");
    let sums = [0, 1].map(|side| rest.iter().map(|line| line.1[side]).sum());
    entries.extend((!rest.is_empty()).then(|| labelled(&label, figures(sums))));
    entries.extend(unattributed.map(|amounts| labelled(UNATTRIBUTED, figures(amounts))));
    places(&HEADINGS, "where", &entries, room)
}

fn inside(hot: &HotLine, [old, new]: [f64; 2]) -> Inside<'_> {
    let share = format!("{} of {}", percent(hot.share), if new > old { "new" } else { "old" });
    Inside { share, place: hot.place(), ..Inside::default() }
}

fn was(change: &Change) -> Vec<String> {
    let before = Place { expression: change.old_expression.as_deref(), ..change.place() };
    Vec::from_iter(before.brief_expression().map(|expression| format!("was {expression}")))
}

fn cpu(diff: &Diff, room: Room) -> Section {
    let (spell, totals) = (spelling(diff.unit), [diff.old.total, diff.new.total]);
    let title = match diff.unit {
        Unit::Seconds if diff.old.is_imported || diff.new.is_imported => title("Time", spell, totals),
        Unit::Seconds => title("CPU time", spell, totals),
        Unit::Samples => title("Samples", spell, totals),
        Unit::Share => "Shares of each profile".to_owned(),
    };
    let lines: Vec<_> = diff.lines.iter().filter(|line| line.runs()).collect();
    let (shown, rest) = worth_showing(&lines, room.layout.rows, |change| {
        (change.new - change.old, change.significant != Some(false))
    });
    let figures = |old: f64, new: f64, mark: &str| {
        vec![format!("{mark}{}", signed(spell, new - old)), spell(old), spell(new)]
    };
    let mut entries: Vec<Entry> = (shown.iter())
        .map(|change| Entry {
            figures: figures(
                change.old,
                change.new,
                if change.significant == Some(false) { "~ " } else { "" },
            ),
            place: change.place(),
            remarks: was(change),
            major: change.significant == Some(true),
            inside: change
                .inside
                .as_ref()
                .filter(|_| change.significant != Some(false))
                .map(|hot| inside(hot, [change.old, change.new]))
                .into_iter()
                .collect(),
        })
        .collect();
    let label = counted(rest.len() as u64, "other line");
    if !rest.is_empty() {
        let (old, new) = rest.iter().fold((0.0, 0.0), |sum, change| (sum.0 + change.old, sum.1 + change.new));
        entries.push(labelled(&label, figures(old, new, "")));
    }
    let mut changes = Vec::from_iter(places(&HEADINGS, "where", &entries, room));
    if shown.iter().any(|change| change.significant == Some(false)) {
        changes.push(Block::Text(
            "~ is within sampling error. Runs also vary; tare compare allows for that.".to_owned(),
        ));
    }
    Section { title, blocks: changes }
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
