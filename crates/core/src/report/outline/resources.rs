//! I/O and processes.

use std::collections::BTreeSet;

use super::header::brief_command;
use super::{Block, Entry, Room, UNATTRIBUTED, labelled, largest, places};
use crate::analysis::Summary;
use crate::analysis::lines::Line;
use crate::model::{Io, Metric, Process, Selected};
use crate::report::{Align, Table, safe};
use crate::wording::shorten_middle;
use crate::wording::units::{MISSING, bytes, count, counted, or_missing, seconds};

pub fn io(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    if !profile.measured.has(Metric::Reads) {
        return Vec::new();
    }
    let figures = |io: Io| {
        vec![
            count(io.reads),
            bytes(io.read_bytes),
            count(io.writes),
            bytes(io.written_bytes),
            count(io.seeks),
        ]
    };
    // A call costs about as much as moving a page.
    let effort = |io: Io| {
        io.reads
            .saturating_add(io.writes)
            .saturating_add(io.seeks)
            .saturating_add((io.read_bytes + io.written_bytes) / 4096)
    };
    let lines = largest(&summary.lines, room.minor_rows, |line| effort(line.cost.io()));
    let entry = |line: &&Line| {
        let metric = if line.cost[Metric::Reads] > 0 { Metric::Reads } else { Metric::Writes };
        Entry::at(summary.place_by(line, metric), figures(line.cost.io()))
    };
    let mut entries: Vec<Entry> = lines.iter().map(entry).collect();
    // Python reads hundreds of these in every run; the lines above show what its imports cost.
    let data = profile.files.iter().filter(|file| !file.path.ends_with(".pyc"));
    let files = largest(data, room.listed(room.minor_rows), |file| effort(file.io));
    let width = room.width.saturating_sub(55).max(16);
    let labels: Vec<_> =
        files.iter().map(|file| format!("file {}", path_end(&safe::terminal(&file.path), width))).collect();
    entries.extend(files.iter().zip(&labels).map(|(file, label)| labelled(label, figures(file.io))));
    if let Some(rest) = profile.unattributed_io.filter(|&rest| effort(rest) > 0) {
        let mut figures = figures(rest);
        figures[4] = MISSING.to_owned();
        entries.push(labelled(UNATTRIBUTED, figures));
    }
    let table =
        places(&["reads", "read", "writes", "written", "seeks"], "by line, then by file", &entries, room);
    vec![table.unwrap_or_else(|| Block::Text("No reads, writes or seeks.".to_owned()))]
}

/// As many of a path's last parts as fit.
fn path_end(path: &str, width: usize) -> String {
    if path.chars().count() <= width {
        return path.to_owned();
    }
    let mut ends = path.match_indices('/').map(|(at, _)| &path[at..]);
    ends.find(|end| end.chars().count() < width)
        .map_or_else(|| shorten_middle(path, width), |end| format!("…{end}"))
}

pub fn processes(summary: &Summary, room: Room) -> Vec<Block> {
    let (mut all, is_whole) =
        (summary.profile.processes.clone(), summary.profile.selected == Selected::default());
    all.retain(|process| is_whole || process.cpu_s != Some(0.0));
    if all.len() < 2 {
        return Vec::new();
    }
    let hosts = all.iter().map(|process| &process.host).collect::<BTreeSet<_>>().len();
    let ranks = all.iter().filter_map(|process| process.rank).collect::<BTreeSet<_>>().len();
    let mut heading = counted(all.iter().map(Process::count).fold(0, u64::saturating_add), "process");
    if ranks > 1 {
        heading += &format!(" in {}", counted(ranks as u64, "rank"));
    }
    if hosts > 1 {
        heading += &format!(" on {}", counted(hosts as u64, "host"));
    }
    let cpu_us = |process: &&Process| ((process.cpu_s.unwrap_or(0.0) * 1e6) as u64).max(1);
    let shown = largest(&all, room.listed(room.minor_rows + 1), cpu_us);
    if shown.len() < all.len() {
        heading += ", busiest first";
    }
    let wanted = [true, true, ranks > 0, hosts > 1, true];
    let columns = [
        ("CPU", Align::Right),
        ("pid", Align::Right),
        ("rank", Align::Right),
        ("host", Align::Left),
        (&heading, Align::Left),
    ];
    let mut table =
        Table::new(columns.into_iter().zip(wanted).filter_map(|(column, wanted)| wanted.then_some(column)));
    for process in shown {
        let command = or_missing(brief_command(&process.command, room.width * 2 / 3), |command| command);
        let cells = [
            or_missing(process.cpu_s, seconds),
            process
                .count
                .map_or(or_missing(process.pid, |pid| pid.to_string()), |many| format!("{} ×", count(many))),
            or_missing(process.rank, |rank| rank.to_string()),
            or_missing(process.host.as_ref(), |host| shorten_middle(host, room.width / 4)),
            process
                .role
                .as_ref()
                .map_or(command.clone(), |role| format!("{}: {command}", shorten_middle(role, 30))),
        ];
        table.row(cells.into_iter().zip(wanted).filter_map(|(cell, wanted)| wanted.then_some(cell)));
    }
    vec![Block::Table(table)]
}
