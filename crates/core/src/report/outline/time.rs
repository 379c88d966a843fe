//! Where CPU time went, by line of the user's.

use unicode_width::UnicodeWidthStr;

use super::{Block, Entry, Inside, Room, callees, labelled, places};
use crate::analysis::inside::Extent;
use crate::analysis::lines::Line;
use crate::analysis::owners::{self, Paid};
use crate::analysis::tree::Cost;
use crate::analysis::{Origin, Summary};
use crate::model::{FunctionId, INTERPRETER, Language, Metric, Profile, SiteId};
use crate::report::safe;
use crate::wording::function_name;
use crate::wording::units::{bytes, count, counted, or_missing, percent, seconds};

/// Smaller shares get no row.
const VISIBLE: f64 = 0.005;
const MAJOR: f64 = 0.1;
const DROWNING: f64 = 0.5;
const MOST_IMPORTS: usize = 3;
const NOTABLE_COPIES: u64 = 1 << 20;

pub fn cpu(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let mut lines: Vec<&Line> = summary.lines.iter().filter(|line| line.cost.size(profile) > 0).collect();
    let start_up = take_start_up(summary, &mut lines, room);
    let rest_size: u64 = lines.iter().map(|line| line.cost.size(profile)).sum();
    let visible =
        lines.iter().filter(|line| line.cost.size(profile) as f64 >= VISIBLE * rest_size as f64).count();
    let shown = match room.layout.rows {
        Some(rows) => rows,
        None if lines.len() <= visible.min(room.rows) + 1 => lines.len(),
        None => visible.max(3).min(room.rows),
    };
    let shown = shown.min(lines.len());
    // The rows that the user can change come first.
    lines[..shown].sort_by_key(|line| !summary.is_users_line(line));
    let (shown, rest) = lines.split_at(shown);

    // Python 3.11 and other profilers count only the calls of functions.
    let are_by_function = profile.sites.iter().all(|site| site.calls.is_none());
    let calls = |site, cost: &Cost| calls_at(profile, are_by_function, site, cost);
    let own_calls = |line: &Line| line.heaviest(Metric::Cpu).and_then(|(site, cost)| calls(site, cost));
    let inside_calls = |line: &Line| {
        let inside = line.inside.as_ref().filter(|inside| inside.extent == Extent::Line)?;
        calls(inside.site, &inside.cost)
    };
    let has_calls = shown.iter().any(|line| own_calls(line).or(inside_calls(line)).is_some());
    let with_calls = |mut figures: Vec<String>, calls: Option<(u64, f64)>| {
        let each = calls.filter(|calls| calls.0 > 0).map(|(calls, cpu_s)| cpu_s / calls as f64);
        figures.extend(
            [or_missing(calls, |calls| count(calls.0)), or_missing(each, seconds)]
                .into_iter()
                .filter(|_| has_calls),
        );
        figures
    };
    let figures = |cost: &Cost, calls| {
        let of_rest = (!start_up.is_empty()).then(|| percent(cost.size(profile) as f64 / rest_size as f64));
        with_calls(share_and_time(summary, cost).into_iter().chain(of_rest).collect(), calls)
    };
    let blanks = 2 + usize::from(!start_up.is_empty());
    let entry = |line: &&Line| {
        let figures_of = |inside| Inside {
            figures: with_calls(vec![String::new(); blanks], inside_calls(line)),
            ..inside
        };
        Entry {
            figures: figures(&line.cost, own_calls(line)),
            inside: Vec::from_iter(inside_of(summary, line).map(figures_of)),
            ..line_entry(summary, line)
        }
    };
    let mut entries =
        Vec::from_iter(start_up_entry(summary, &start_up).into_iter().chain(shown.iter().map(entry)));
    let label = counted(rest.len() as u64, "other line");
    if !rest.is_empty() {
        entries.push(labelled(&label, figures(&rest.iter().map(|line| &line.cost).sum(), None)));
    }
    let mut headings = vec!["share", time_heading(summary)];
    headings.extend((!start_up.is_empty()).then_some("of rest"));
    headings.extend(["calls", "per call"].into_iter().filter(|_| has_calls));
    let table = places(&headings, "where", &entries, room);
    let why = "Calls are those of the function around the line: Python 3.11 cannot count them by expression.";
    let why = (has_calls && are_by_function && profile.imported_from.is_none())
        .then(|| Block::Text(why.to_owned()));
    [table, why, with_callees(summary, room), how_to_look_inside(summary)].into_iter().flatten().collect()
}

/// The rows of imports and of the interpreter's start and exit, where they would drown the others.
fn take_start_up<'a>(summary: &Summary, lines: &mut Vec<&'a Line>, room: Room) -> Vec<&'a Line> {
    let is_start_up = |line: &Line| line.is_import || summary.place(line.site).function == INTERPRETER;
    let (start_up, work): (Vec<&Line>, Vec<&Line>) = lines.iter().partition(|line| is_start_up(line));
    let share = summary.share(&start_up.iter().map(|line| &line.cost).sum());
    if room.layout.rows.is_some() || share < DROWNING || !work.iter().any(|line| summary.is_users_line(line))
    {
        return Vec::new();
    }
    *lines = work;
    start_up
}

fn start_up_entry<'a>(summary: &Summary<'a>, lines: &[&Line]) -> Option<Entry<'a>> {
    let major = lines.iter().filter(|line| summary.share(&line.cost) >= MAJOR).take(MOST_IMPORTS);
    let parts = major.flat_map(|line| {
        let (share, place) = (percent(summary.share(&line.cost)), summary.place_by(line, Metric::Cpu));
        [Inside { share, place, ..Inside::default() }].into_iter().chain(inside_of(summary, line))
    });
    let figures = share_and_time(summary, &lines.iter().map(|line| &line.cost).sum());
    (!lines.is_empty())
        .then(|| Entry { inside: parts.collect(), ..labelled("imports, start-up and exit", figures) })
}

fn inside_of<'a>(summary: &Summary<'a>, line: &Line) -> Option<Inside<'a>> {
    let (inside, share) = line.inside.as_ref().map(|inside| (inside, summary.share(&inside.cost)))?;
    (share >= MAJOR / 2.0).then(|| callees::inside(summary, inside, share))
}

/// The calls to show beside a site: their number, and the CPU time that they took together.
fn calls_at(profile: &Profile, are_by_function: bool, site: SiteId, cost: &Cost) -> Option<(u64, f64)> {
    let calls = if are_by_function {
        Some(profile.function_of(site)).filter(|function| !function.name.ends_with('>'))?.calls
    } else {
        profile.sites[site as usize].calls
    };
    Some((calls.filter(|_| profile.measured.has(Metric::Cpu))?, cost.cpu_s()))
}

pub fn time_heading(summary: &Summary) -> &'static str {
    match (summary.profile.measured.has(Metric::Cpu), &summary.profile.imported_from) {
        (false, _) => "samples",
        (true, Some(_)) => "time",
        (true, None) => "CPU",
    }
}

pub fn share_and_time(summary: &Summary, cost: &Cost) -> Vec<String> {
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

fn line_entry<'a>(summary: &Summary<'a>, line: &Line) -> Entry<'a> {
    let profile = summary.profile;
    // What a label goes on to is only the start of its stacks, unless that is the program which a command ran.
    let is_told = |&id: &FunctionId| {
        summary.is_users_line(line)
            || profile.functions[id as usize].file.is_none()
                && !profile.functions[id as usize].name.starts_with('[')
    };
    let threads = (line.pool_cpu_ns > line.cost[Metric::Cpu] / 10).then(|| {
        match (line.other_processes, line.threads) {
            (Some(..2), _) => "in another process".to_owned(),
            (Some(processes), _) => format!("in {processes} other processes"),
            (None, ..2) => "on another thread".to_owned(),
            (None, threads) => format!("on {threads} threads"),
        }
    });
    // A built-in such as `list` only drives what hands the work out.
    let is_built_in = |id: FunctionId| profile.functions[id as usize].is_built_in();
    let place =
        summary.place_by(line, if profile.measured.has(Metric::Cpu) { Metric::Cpu } else { Metric::Samples });
    let callee = line.callee.filter(|id| is_told(id) && !(threads.is_some() && is_built_in(*id)));
    let leaf = line.leaf.filter(|_| line.inside.is_none() && !line.is_import && summary.is_users_line(line));
    let callee = callees::arrows(summary, place, [callee, leaf], false);
    let went = match (callee, threads) {
        (Some(callee), Some(threads)) => Some(format!("{callee}, {threads}")),
        (callee, threads) => callee.or(threads),
    };
    let copied = Some(line.cost[Metric::Copied])
        .filter(|&copied| profile.measured.has(Metric::Copied) && copied >= NOTABLE_COPIES);
    Entry {
        place,
        remarks: went.into_iter().chain(copied.map(|copied| format!("copies ≥ {}", bytes(copied)))).collect(),
        major: summary.share(&line.cost) >= if copied.is_some() { MAJOR / 2.0 } else { MAJOR },
        ..Entry::default()
    }
}

fn how_to_look_inside(summary: &Summary) -> Option<Block> {
    let is_large = |line: &&Line| summary.share(&line.cost) >= 2.0 * MAJOR;
    let line = summary
        .lines
        .iter()
        .take_while(is_large)
        .find(|line| line.site.is_some_and(|site| !summary.is_users(site)))?;
    let is_code =
        line.callee.is_some_and(|id| summary.profile.functions[id as usize].origin() != Origin::Marker);
    let text = "A row without a file is outside your code. --own '*' looks inside everything.";
    is_code.then(|| Block::Text(text.to_owned()))
}

/// The lines say what is slow; this says on whose behalf.
fn with_callees(summary: &Summary, room: Room) -> Option<Block> {
    let profile = summary.profile;
    let functions = summary.functions.iter().filter(|row| {
        profile.functions[row.id as usize].is_yours()
            && row
                .name
                .rsplit(['.', ':'])
                .next()
                .is_some_and(|name| name != "main" && !name.starts_with(['<', '{']))
            && (MAJOR / 2.0..0.95).contains(&summary.share(&row.total))
    });
    let mut text = "With callees:".to_owned();
    let mut named = 0;
    for row in functions.take(room.rows) {
        let name = function_name(&safe::terminal(row.name), room.width / 3);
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
    let language = |site: Option<SiteId>| {
        site.filter(|&site| summary.is_users(site)).map(|site| profile.function_of(site).language)
    };
    if !summary.lines.iter().any(|line| language(line.site) == Some(Language::Python)) {
        return Vec::new();
    }
    let is_listed = |row: &Paid| summary.lines.iter().take(room.rows).any(|listed| listed.site == row.site);
    let entries: Vec<Entry> = (owners::paid(profile, &summary.tree, owners::USER_FRAME).iter())
        .take_while(|row| summary.share(&row.cost) >= MAJOR / 2.0)
        .filter(|row| language(row.site) == Some(Language::Native) && !is_listed(row))
        .take(room.minor_rows)
        .map(|row| {
            let owners = (0..).zip(owners::of_stacks(profile, owners::USER_FRAME));
            let stacks =
                owners.filter(|(_, owner)| Some(owner.site) == row.site).map(|(stack, _)| stack).collect();
            let below = summary
                .below(&Line { site: row.site, stacks, ..Line::default() }, |_, cost| cost.size(profile));
            let (place, leaf) = (summary.place(row.site), below.and_then(|below| below.leaf()));
            Entry {
                remarks: Vec::from_iter(callees::arrows(summary, place, [row.callee, leaf], false)),
                ..Entry::at(place, share_and_time(summary, &row.cost))
            }
        })
        .collect();
    Vec::from_iter(places(&["share", time_heading(summary)], "native code under those lines", &entries, room))
}
