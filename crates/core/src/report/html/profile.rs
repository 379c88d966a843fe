//! The page of a profile: its outline, around the timeline and the flame graph.

use super::page::{self, Block, Explorer};
use super::plot::{Axis, Plot};
use super::{requests, switches, timeline};
use crate::analysis::Summary;
use crate::model::{Moment, Profile};
use crate::report::Layout;
use crate::report::outline::{self, Header, Outline, Room};
use crate::wording::units::{bytes, seconds};

pub fn profile(profile: &Profile, layout: Layout) -> String {
    let summary = Summary::of(profile);
    let Outline { header, requests, lines, pipelines, details, notes, .. } =
        Outline::of(&summary, Room::PAGE.with(layout));
    let has_timeline = timeline::slices(profile).is_some();
    let mut blocks = overview(&header);
    for note in notes {
        let region = if let outline::Block::Finding(finding) = &note { finding.region } else { None };
        blocks.push(note.into());
        let links = region.map(|id| match profile.labels[id as usize].is_region() {
            true => timeline::links(profile, id),
            false => requests::slow_links(profile, id),
        });
        blocks.extend(links.filter(|links| !links.is_empty()).map(Block::Moments));
    }
    if !requests.is_empty() {
        let mut tables = requests.into_iter().map(Block::from);
        blocks.extend([Block::WholeRunHeading("Requests")].into_iter().chain(tables.next()));
        blocks.extend([Block::Latency].into_iter().chain(tables));
        blocks.extend((!lines.is_empty()).then_some(Block::WholeRunHeading("All code")));
    }
    blocks.extend(lines.into_iter().map(Block::from));
    blocks.extend(has_timeline.then_some(Block::Timeline));
    blocks.push(Block::Explorer(Explorer::Profile));

    blocks.extend((!pipelines.is_empty()).then_some(Block::RangeHeading("Regions")));
    for section in pipelines {
        // The line above a pipeline's table has figures; the one below it says what was left out.
        blocks.extend(section.into_iter().enumerate().map(|(at, block)| match block {
            outline::Block::Text(text) if at == 0 => Block::WholeRunText(text),
            other => other.into(),
        }));
    }
    if !has_timeline {
        blocks.extend(over_time(&profile.timeline));
    }
    for (heading, section) in details {
        blocks.push(Block::WholeRunHeading(heading));
        blocks.extend(section.into_iter().map(Block::from));
    }
    page::page(&header.title, &blocks, Some(switches::data(&summary)))
}

/// For a notebook: the outline alone, with no script or style sheet.
pub fn profile_cell(profile: &Profile) -> String {
    let Outline { header, requests, lines, pipelines, details, notes, .. } =
        Outline::of(&Summary::of(profile), Room::CELL);
    let sections =
        [notes, requests, lines].into_iter().chain(pipelines).chain(details.into_iter().map(|part| part.1));
    let mut blocks = overview(&header);
    blocks.extend(sections.flatten().map(Block::from));
    page::cell(&blocks)
}

fn overview(header: &Header) -> Vec<Block> {
    let remarks = header.remarks.iter().cloned().map(Block::Paragraph);
    [Block::Facts(header.totals.clone())].into_iter().chain(remarks).collect()
}

impl From<outline::Block> for Block {
    fn from(block: outline::Block) -> Self {
        match block {
            outline::Block::Title(text) => Self::Heading(text),
            outline::Block::Text(text) => Self::Paragraph(text),
            outline::Block::Finding(finding) => Self::Finding(finding),
            outline::Block::Warning(note) => Self::Warning(note),
            outline::Block::Table(table) => Self::Table(table),
        }
    }
}

/// Files of version 1 have no timeline, but they do have these.
fn over_time(timeline: &[Moment]) -> Vec<Block> {
    let Some(last) = timeline.last() else { return Vec::new() };
    let time = || Axis::from_zero(last.time_s, 1.0, seconds);
    let most = |value: fn(&Moment) -> f64| timeline.iter().map(value).fold(0.0, f64::max);

    let cores = Axis::from_zero(most(|moment| moment.cores).max(1.0), 1.0, |cores| format!("{cores:.1}"));
    let mut cpu = Plot::new("CPU", "Busy cores.", time(), cores, 138.0, &[]);
    let starts = [0.0].into_iter().chain(timeline.iter().map(|moment| moment.time_s));
    let steps: Vec<_> =
        starts.zip(timeline).flat_map(|(start, m)| [(start, m.cores), (m.time_s, m.cores)]).collect();
    cpu.area(Some(0), 0.25, &[&[(0.0, 0.0)], &steps[..], &[(last.time_s, 0.0)]].concat());
    cpu.line(Some(0), &steps);

    let peak = most(|moment| moment.anonymous_bytes.max(moment.file_bytes) as f64);
    let unit = 1024f64.powf(peak.max(1.0).log(1024.0).floor());
    let sizes = Axis::from_zero(peak, unit, |size| bytes(size as u64));
    let legend = ["anonymous", "mapped files"].map(str::to_owned);
    let mut memory = Plot::new("Resident memory", "", time(), sizes, 120.0, &legend);
    let kinds: [fn(&Moment) -> u64; 2] = [|moment| moment.anonymous_bytes, |moment| moment.file_bytes];
    for (series, size) in kinds.into_iter().enumerate() {
        memory.marked_line(series, &timeline.iter().map(|m| (m.time_s, size(m) as f64)).collect::<Vec<_>>());
    }
    vec![Block::Heading("Over time".to_owned()), Block::Plots(vec![cpu, memory])]
}
