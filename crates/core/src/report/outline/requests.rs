//! The tables of requests, statements and peers.

use unicode_width::UnicodeWidthStr;

use super::{Block, Entry, Room, unless_empty};
use crate::analysis::requests::{Query, Request, Split};
use crate::analysis::tree::seconds as to_seconds;
use crate::analysis::{Place, Summary, peers};
use crate::model::{LabelId, Metric};
use crate::report::{Align, Table, View, safe};
use crate::wording::units::{MISSING, count, counted, or_missing, percent, seconds};
use crate::wording::{brief_statement, shorten_middle};

/// Of the requests' time, or without them of the wall time.
const NOTABLE: f64 = 0.02;
const LEAST_NOTABLE_NS: u64 = 20_000_000;
/// With this share, a request's line gets a row of its own where it does not fit beside the name.
const MAJOR: f64 = 0.1;
/// Of an expression, in columns.
const LEAST_TEXT: usize = 16;
/// From this width on, each text has a column.
const WIDE: usize = 160;
/// Headings give way before names do.
const BRIEF: [(&str, &str); 3] = [("requests", "count"), ("database", "SQL"), ("other waits", "waits")];

/// How many rows a table has, and whether even the smallest may have one.
fn limit(room: Room, usual: usize) -> (usize, bool) {
    match room.layout.view {
        View::Requests => (room.layout.rows.unwrap_or(usize::MAX), true),
        _ => (room.listed(room.layout.rows.unwrap_or(usual)), room.scrolling_rows > 0),
    }
}

/// Those that apply.
pub fn tables(summary: &Summary, room: Room) -> Vec<Block> {
    let has_requests = !summary.requests.rows.is_empty();
    let wall_ns = (summary.profile.wall_s.unwrap_or(0.0) * 1e9) as u64;
    let whole_ns = if summary.is_serving() { summary.requests.sampled_ns() } else { wall_ns };
    let notable_ns = ((NOTABLE * whole_ns as f64) as u64).max(LEAST_NOTABLE_NS);
    let (rows, is_all) = limit(room, room.minor_rows);
    let least_ns =
        if is_all && (has_requests || room.layout.view == View::Requests) { 0 } else { notable_ns };
    let shown =
        |times: &mut dyn Iterator<Item = u64>| times.take(rows).take_while(|&ns| ns >= least_ns).count();

    let (queries, peers) = (&summary.requests.queries, peers::rows(summary));
    let queries = queries.split_at(shown(&mut queries.iter().map(|query| query.time_ns)));
    let peers = peers.split_at(shown(&mut peers.iter().map(|peer| peer.wait_ns)));
    let tables = [requests(summary, room), statements(summary, queries, room), of_peers(peers, least_ns)];
    tables.into_iter().flatten().collect()
}

/// Figures, and then texts.
struct Row<'a> {
    figures: Vec<String>,
    texts: Vec<String>,
    request: Option<LabelId>,
    place: Option<Place<'a>>,
}

fn table(figures: &[&str], texts: &[&str], rows: Vec<Row>) -> Option<Block> {
    let headings =
        figures.iter().map(|&it| (it, Align::Right)).chain(texts.iter().map(|&it| (it, Align::Left)));
    let mut table = Table::new(headings);
    for Row { mut figures, texts: cells, request, place } in rows {
        // Texts without a column go below the first.
        for cells in cells.chunks(texts.len()) {
            table.request_row(request, place.unwrap_or_default(), figures.iter().chain(cells));
            figures.fill(String::new());
        }
    }
    unless_empty(table)
}

fn room_after<'a>(headings: &[&str], figures: impl Iterator<Item = &'a Vec<String>>, room: Room) -> usize {
    let table = Table::new(headings.iter().map(|&it| (it, Align::Right))).with_rows(figures.cloned());
    table.room_after(room.width).max(20)
}

fn located(place: Place) -> String {
    safe::terminal(&place.location().unwrap_or_else(|| place.function.to_owned())).into_owned()
}

fn described(place: Option<Place>, width: usize) -> String {
    place.map(|place| Entry::at(place, Vec::new()).lines(width).concat()).unwrap_or_default()
}

fn requests(summary: &Summary, room: Room) -> Option<Block> {
    let (all, total_ns) = (&summary.requests.rows, summary.requests.total_ns().max(1) as f64);
    let (shown, rest) = all.split_at(limit(room, (room.rows / 2).max(room.minor_rows)).0.min(all.len()));
    let (is_counted, is_wide) = (all.iter().any(|row| row.count.is_some()), room.width >= WIDE);
    let has_waits = summary.profile.measured.has(Metric::Wait);
    let (has_time, has_more) = (!is_counted || room.width >= 100, is_counted && is_wide);
    let columns = [
        ("share", has_time),
        ("time", has_time),
        ("requests", is_counted),
        ("p50", is_counted),
        ("p99", is_counted),
        ("longest", has_more),
        ("queries", has_more),
        ("CPU", has_waits),
        ("database", has_waits),
        ("other waits", has_waits),
    ];
    let figures = |row: &Request| {
        let Split { cpu_ns, database_ns, other_ns } = row.split;
        let cells = [percent(row.total_ns as f64 / total_ns), seconds(to_seconds(row.total_ns))]
            .into_iter()
            .chain([or_missing(row.count, count)])
            .chain([row.p50_s, row.p99_s, row.max_s].map(|length_s| or_missing(length_s, seconds)))
            .chain([or_missing(row.queries, count)])
            .chain(
                [cpu_ns, database_ns, other_ns].map(|time_ns| or_missing(row.split.share(time_ns), percent)),
            );
        cells.zip(columns).filter(|(_, column)| column.1).map(|(cell, _)| cell).collect::<Vec<_>>()
    };
    let mut headings: Vec<_> = columns.iter().filter(|column| column.1).map(|column| column.0).collect();
    let cells: Vec<_> = shown.iter().map(figures).collect();
    let others = (!rest.is_empty()).then(|| figures(&together(rest)));
    let room_left = |headings: &[&str]| room_after(headings, cells.iter().chain(&others), room);
    if shown.iter().any(|row| row.name.width() > room_left(&headings)) {
        headings
            .iter_mut()
            .for_each(|it| *it = BRIEF.iter().find(|pair| pair.0 == *it).map_or(it, |pair| pair.1));
    }
    let width = room_left(&headings);

    let row = |(request, figures): (&Request, Vec<String>)| {
        let (name, place) =
            (safe::terminal(request.name), request.site.map(|site| summary.place(Some(site))));
        let is_major = room.layout.view == View::Requests || request.total_ns as f64 >= MAJOR * total_ns;
        let texts = match place.map(located) {
            _ if is_wide => vec![shorten_middle(&name, width * 2 / 3), described(place, width / 2)],
            Some(at) if name.width() + 2 + at.width() <= width => vec![format!("{name}  {at}")],
            Some(at) if is_major => {
                vec![shorten_middle(&name, width), format!("  {}", shorten_middle(&at, width - 2))]
            }
            _ => vec![shorten_middle(&name, width)],
        };
        Row { figures, texts, request: Some(request.id), place }
    };
    let others = others.map(|figures| last_row(figures, rest.len(), "other name"));
    let rows = shown.iter().zip(cells).map(row).chain(others).collect();
    table(&headings, &["request", "where"][..1 + usize::from(is_wide)], rows)
}

fn together<'a>(rows: &[Request]) -> Request<'a> {
    let sum = |amount: fn(&Request) -> u64| rows.iter().map(amount).fold(0, u64::saturating_add);
    Request {
        count: rows.iter().map(|row| row.count).sum(),
        queries: rows.iter().map(|row| row.queries).sum(),
        total_ns: sum(|row| row.total_ns),
        split: Split {
            cpu_ns: sum(|row| row.split.cpu_ns),
            database_ns: sum(|row| row.split.database_ns),
            other_ns: sum(|row| row.split.other_ns),
        },
        ..Request::default()
    }
}

fn last_row<'a>(figures: Vec<String>, rows: usize, noun: &str) -> Row<'a> {
    Row { figures, texts: vec![counted(rows as u64, noun)], request: None, place: None }
}

fn statements(summary: &Summary, (shown, rest): (&[Query], &[Query]), room: Room) -> Option<Block> {
    shown.first()?;
    let (is_counted, is_wide) = (summary.profile.measured.has(Metric::Executions), room.width >= WIDE);
    let headings = &["database", "runs"][..1 + usize::from(is_counted)];
    let figures = |time_ns: u64, runs: Option<u64>| {
        // No sample met it, which does not make it free.
        let time = if time_ns > 0 { seconds(to_seconds(time_ns)) } else { MISSING.to_owned() };
        [time].into_iter().chain(is_counted.then(|| or_missing(runs, count))).collect::<Vec<_>>()
    };
    let cells: Vec<_> = shown.iter().map(|query| figures(query.time_ns, query.count)).collect();
    let others = (!rest.is_empty()).then(|| {
        let runs = rest.iter().filter_map(|query| query.count).reduce(u64::saturating_add);
        figures(rest.iter().map(|query| query.time_ns).fold(0, u64::saturating_add), runs)
    });
    let width = room_after(headings, cells.iter().chain(&others), room);
    let has_requests = shown.iter().any(|query| query.request.is_some());

    let row = |(query, figures): (&Query, Vec<String>)| {
        let (statement, place) =
            (safe::terminal(query.statement), query.site.map(|site| summary.place(Some(site))));
        let request = query.request.map(|id| safe::terminal(&summary.profile.labels[id as usize].name));
        let at = place.map(|place| shorten_middle(&located(place), width / 2)).unwrap_or_default();
        let request = request.map(|name| shorten_middle(&name, width.saturating_sub(at.width() + 4)));
        let texts = if is_wide {
            let texts = [brief_statement(&statement, width), described(place, width / 3)];
            texts.into_iter().chain(has_requests.then(|| request.unwrap_or_default())).collect()
        } else {
            let request = request.map(|name| format!("  {name}")).unwrap_or_default();
            let left = width.saturating_sub(2 + request.width());
            // The statement says what the line does, so its text is the first to go.
            let at = if left >= 2 * at.width().max(LEAST_TEXT) { described(place, left) } else { at };
            let below = format!("  {at}{request}");
            [brief_statement(&statement, width)].into_iter().chain((below != "  ").then_some(below)).collect()
        };
        Row { figures, texts, request: query.request, place }
    };
    let others = others.map(|figures| last_row(figures, rest.len(), "other statement"));
    let texts = if is_wide { 2 + usize::from(has_requests) } else { 1 };
    table(
        headings,
        &["statement", "where", "request"][..texts],
        shown.iter().zip(cells).map(row).chain(others).collect(),
    )
}

fn of_peers((shown, rest): (&[peers::Peer], &[peers::Peer]), least_ns: u64) -> Option<Block> {
    shown.first()?;
    let row = |wait_ns: u64, name: String| vec![seconds(to_seconds(wait_ns)), name];
    let rest_ns = rest.iter().map(|peer| peer.wait_ns).fold(0, u64::saturating_add);
    let others = (rest_ns >= least_ns.max(1)).then(|| row(rest_ns, counted(rest.len() as u64, "other peer")));
    let rows = shown.iter().map(|peer| row(peer.wait_ns, peer.address.to_owned())).chain(others);
    unless_empty(super::figures_then(&["waiting"], "peer").with_rows(rows))
}
