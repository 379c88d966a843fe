//! Where CPU time and waiting went.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;

use super::{Block, Entry, Room, labelled, largest, places};
use crate::analysis::Origin;
use crate::analysis::lines::{self, Line};
use crate::analysis::tree::{self, Cost};
use crate::analysis::{Place, SiteRow, Summary};
use crate::model::{Language, Metric};
use crate::report::safe;
use crate::wording::shorten;
use crate::wording::units::{MISSING, bytes, count, counted, or_missing, percent, seconds};

/// Smaller shares get no row.
const VISIBLE: f64 = 0.005;
const MAJOR: f64 = 0.1;
const NOTABLE_COPIES: u64 = 1 << 20;

pub fn cpu(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let calls = |line: &Line| {
        let site = line.site?;
        let whole_function = profile.imported_from.as_ref().and(profile.function_of(site).calls);
        profile.sites[site as usize].calls.or(whole_function)
    };
    let lines = cpu_lines(summary);
    let visible = lines.iter().filter(|line| summary.share(&line.cost) >= VISIBLE).count();
    let shown =
        if lines.len() <= visible.min(room.rows) + 1 { lines.len() } else { visible.max(3).min(room.rows) };
    let (shown, rest) = lines.split_at(shown.min(lines.len()));
    let has_calls = profile.measured.has(Metric::Cpu) && shown.iter().any(|line| calls(line).is_some());

    let figures = |cost: &Cost, calls: Option<u64>| {
        let mut figures = share_and_time(summary, cost);
        if has_calls {
            let each = calls.filter(|&calls| calls > 0).map(|calls| cost.cpu_s() / calls as f64);
            figures.extend([or_missing(calls, count), or_missing(each, seconds)]);
        }
        figures
    };
    let mut entries: Vec<Entry> =
        shown.iter().map(|line| entry(summary, line, figures(&line.cost, calls(line)))).collect();
    let label = counted(rest.len() as u64, "other line");
    if !rest.is_empty() {
        let mut cost = Cost::default();
        rest.iter().for_each(|line| cost += line.cost);
        entries.push(labelled(&label, figures(&cost, None)));
    }
    if entries.is_empty() {
        return Vec::new();
    }
    let headings = ["share", time_heading(summary), "calls", "per call"];
    let table = places(&headings[..if has_calls { 4 } else { 2 }], "where", &entries, room);
    let is_spread = shown.first().is_some_and(|line| summary.share(&line.cost) < 2.0 * MAJOR);
    let callers =
        is_spread.then(|| heavy_calls(summary, room)).flatten().or_else(|| with_callees(summary, room));
    [Some(table), callers].into_iter().flatten().collect()
}

/// The lines that used CPU time. Those that stand for the same whole source line are joined.
fn cpu_lines(summary: &Summary) -> Vec<Line> {
    let profile = summary.profile;
    let (mut lines, mut rows) = (Vec::<Line>::new(), FxHashMap::default());
    for line in summary.lines.iter().filter(|line| line.cost.size(profile) > 0) {
        let place = summary.place(line.site);
        let whole = whole_line(summary, place).map(|_| (place.function, place.file, place.line));
        match whole.map(|key| *rows.entry(key).or_insert(lines.len())).and_then(|row| lines.get_mut(row)) {
            Some(first) => first.cost += line.cost,
            None => lines.push(*line),
        }
    }
    lines.sort_by_key(|line| Reverse(line.cost.size(profile)));
    lines
}

fn time_heading(summary: &Summary) -> &'static str {
    match (summary.profile.measured.has(Metric::Cpu), &summary.profile.imported_from) {
        (false, _) => "samples",
        (true, Some(_)) => "time",
        (true, None) => "CPU",
    }
}

fn share_and_time(summary: &Summary, cost: &Cost) -> Vec<String> {
    let share = summary.share(cost);
    let margin = summary.margin(share).map(|margin| format!(" ±{:.0}", (margin * 100.0).max(1.0)));
    // Margins of one and two digits would otherwise push the shares out of line.
    let width = if summary.margin(0.5).is_some_and(|widest| widest >= 0.095) { 4 } else { 0 };
    let time = if summary.profile.measured.has(Metric::Cpu) {
        seconds(cost.cpu_s())
    } else {
        count(cost[Metric::Samples])
    };
    vec![format!("{}{:width$}", percent(share), margin.unwrap_or_default()), time]
}

fn entry<'a>(summary: &Summary<'a>, line: &Line, figures: Vec<String>) -> Entry<'a> {
    let profile = summary.profile;
    let place = summary.place(line.site);
    let callee = line.callee.map(|callee| format!("→ {}", profile.functions[callee as usize].name));
    let copied = Some(line.cost[Metric::Copied])
        .filter(|&copied| profile.measured.has(Metric::Allocated) && copied >= NOTABLE_COPIES);
    Entry {
        figures,
        place: Place { expression: whole_line(summary, place).or(place.expression), ..place },
        remarks: callee
            .into_iter()
            .chain(copied.map(|copied| format!("copies ≥ {}", bytes(copied))))
            .collect(),
        major: summary.share(&line.cost) >= if copied.is_some() { MAJOR / 2.0 } else { MAJOR },
    }
}

/// A bare name says little, so its whole line stands in for it.
fn whole_line<'a>(summary: &Summary<'a>, place: Place) -> Option<&'a str> {
    place.expression.filter(|text| text.chars().all(|c| c.is_alphanumeric() || c == '_'))?;
    Some(summary.profile.sources.get(place.file?)?.get(&place.line?)?.trim())
}

/// Where time is spread thinly over a library's lines, the calls that lead there are the thing to change.
fn heavy_calls(summary: &Summary, room: Room) -> Option<Block> {
    const ROWS: usize = 4;
    let share = |site: &&SiteRow| summary.share(&site.total);
    let is_own_line =
        |site: &&SiteRow| summary.lines.iter().take(room.rows).any(|line| line.site == Some(site.id));
    let mut calls: Vec<&SiteRow> = (summary.sites.iter())
        .filter(|site| summary.is_users(site.id) && !is_runner(site.file) && site.expression.is_some())
        .filter(|site| (2.0 * MAJOR..0.8).contains(&share(site)) && !is_own_line(site))
        .collect();
    calls.sort_by(|left, right| share(right).total_cmp(&share(left)));
    // In a chain of calls that all have the same time, one is enough.
    calls.dedup_by(|inner, outer| share(outer) - share(inner) < MAJOR / 5.0);
    let entry = |site: &&SiteRow| Entry {
        figures: share_and_time(summary, &site.total),
        place: summary.place(Some(site.id)),
        ..Entry::default()
    };
    let entries: Vec<Entry> = calls.iter().take(ROWS).map(entry).collect();
    let headings = ["share", time_heading(summary)];
    (!entries.is_empty()).then(|| places(&headings, "calls, with all that they lead to", &entries, room))
}

/// A test runner's frames lie above everything, and tell nothing.
fn is_runner(file: Option<&str>) -> bool {
    file.is_some_and(|file| file.contains("/_pytest/") || file.contains("/pluggy/"))
}

/// The lines say what is slow; this says on whose behalf.
fn with_callees(summary: &Summary, room: Room) -> Option<Block> {
    let profile = summary.profile;
    let functions = summary.functions.iter().filter(|row| {
        let is_users = profile.functions[row.id as usize].origin() == Origin::User;
        is_users
            && !is_runner(row.file)
            && row.name != "<module>"
            && (MAJOR / 2.0..0.95).contains(&summary.share(&row.total))
    });
    let mut text = "With callees:".to_owned();
    let mut named = 0;
    for row in functions.take(room.rows) {
        let name = shorten(&safe::terminal(row.name), room.width / 3);
        let item =
            format!("{} {name} {}", if named == 0 { "" } else { "," }, percent(summary.share(&row.total)));
        if text.width() + item.width() > room.width {
            break;
        }
        text += &item;
        named += 1;
    }
    (named > 1).then_some(Block::Text(text))
}

/// The user's native lines under Python, which the main table bills to the Python call.
pub fn native(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let language = |line: &Line| {
        line.site.filter(|&site| summary.is_users(site)).map(|site| profile.function_of(site).language)
    };
    if !summary.lines.iter().any(|line| language(line) == Some(Language::Python)) {
        return Vec::new();
    }
    let is_listed = |line: &Line| summary.lines.iter().take(room.rows).any(|listed| listed.site == line.site);
    let entries: Vec<Entry> = (lines::billed(profile, &summary.tree, lines::USER_FRAME).iter())
        .take_while(|line| summary.share(&line.cost) >= MAJOR / 2.0)
        .filter(|line| language(line) == Some(Language::Native) && !is_listed(line))
        .take(room.minor_rows)
        .map(|line| entry(summary, line, share_and_time(summary, &line.cost)))
        .collect();
    let headings = ["share", time_heading(summary)];
    Vec::from_iter(
        (!entries.is_empty()).then(|| places(&headings, "native code under those lines", &entries, room)),
    )
}

pub fn waiting(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let notable_s = (profile.wall_s.unwrap_or(0.0) * MAJOR / 2.0).max(0.01);
    let lines = summary
        .waiting_lines()
        .filter(|line| profile.measured.has(Metric::Wait) && line.cost.wait_s() >= notable_s);
    let lines = largest(lines, room.minor_rows, |line| line.cost[Metric::Wait]);
    let has_gil = lines.iter().any(|line| line.cost[Metric::GilWait] > line.cost[Metric::Wait] / 100);
    let entries: Vec<Entry> = (lines.iter())
        .map(|line| {
            let gil =
                line.site.map_or(MISSING.to_owned(), |_| seconds(tree::seconds(line.cost[Metric::GilWait])));
            let figures = [seconds(line.cost.wait_s())].into_iter().chain(has_gil.then_some(gil)).collect();
            Entry { figures, place: summary.place(line.site), ..Entry::default() }
        })
        .collect();
    let headings = &["waiting", "for GIL"][..1 + usize::from(has_gil)];
    Vec::from_iter((!entries.is_empty()).then(|| places(headings, "where", &entries, room)))
}
