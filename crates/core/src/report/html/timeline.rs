//! When things happened, as the columns that `script/pieces.js` reads. Times there are in slices.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::pack::Pack;
use crate::analysis::entries::{self, Slow};
use crate::analysis::tree::{self, seconds};
use crate::model::{Entry, GARBAGE_COLLECTION, LabelId, Metric, Profile, Series, Slices};
use crate::wording::units;

/// Of each region's slow entries, the longest get a mark on its track, and fewer a link under its finding.
const MOST_MARKS: usize = 30;
const MOST_LINKS: usize = 5;

const SERIES: [(Series, &str); 11] = [
    (Series::Activity(Metric::Cpu), "running"),
    (Series::Activity(Metric::Wait), "waiting"),
    (Series::Activity(Metric::GilWait), "gil"),
    (Series::Activity(Metric::Idle), "idle"),
    (Series::Activity(Metric::Queued), "queued"),
    (Series::Activity(Metric::Await), "awaiting"),
    (Series::Activity(Metric::Unmoved), "unmoved"),
    (Series::RegionOpen, "open"),
    (Series::RegionOwn, "own"),
    (Series::RegionActive, "active"),
    (Series::Entries, "entries"),
];

/// The names of the series that add up to a metric.
pub fn series_of(metric: Metric) -> impl Iterator<Item = &'static str> {
    let is_part = move |series| matches!(series, Series::Activity(part) if part == metric || part.part_of() == Some(metric));
    SERIES.into_iter().filter(move |series| is_part(series.0)).map(|series| series.1)
}

/// Nothing unless there is something to draw.
pub fn slices(profile: &Profile) -> Option<&Slices> {
    let span = profile.span();
    profile
        .slices
        .as_ref()
        .filter(|slices| (!slices.pieces.is_empty() || profile.holdings.is_some()) && span.from_s < span.to_s)
}

/// Adds the columns, and returns the rest. `order` lists the activities as they are packed.
pub fn pack(profile: &Profile, order: &[usize], pack: &mut Pack) -> Option<Value> {
    let slices = slices(profile)?;
    let mut packed_row = vec![0; order.len()];
    (0..).zip(order).for_each(|(row, &activity)| packed_row[activity] = row);
    for (series, name) in SERIES {
        let row =
            |row: u32| if let Series::Activity(_) = series { packed_row[row as usize] } else { row.into() };
        pack_series(pack, name, slices, series, row);
    }

    let collects = tree::under(profile, |function| function.name == GARBAGE_COLLECTION);
    let is_collecting = |&row: &usize| profile.activities[row].stack.is_some_and(|id| collects[id as usize]);
    pack.column("samples.collecting", order.iter().map(|row| is_collecting(row).into()));
    pack.column("group.region", profile.entries.iter().map(|group| group.region.into()));
    pack.column("group.count", profile.entries.iter().map(|group| group.count));
    pack.column("group.total", profile.entries.iter().map(|group| group.total_ns));
    pack.column("group.longest", profile.entries.iter().map(|group| group.longest_ns));

    let moments =
        profile.timeline.iter().map(|m| json!([m.time_s, m.cores, m.anonymous_bytes, m.file_bytes]));
    let marks = entries::slow(profile).into_iter().flat_map(|slow| longest(profile, slow, MOST_MARKS));
    let marks = marks
        .map(|entry| json!([entry.region, seconds(entry.start_ns), address(slices, entry), label(entry)]));
    Some(json!({
        "width": slices.width_ns,
        "step": profile.holdings.as_ref().map(|holdings| holdings.step_ns),
        "span": [profile.span().from_s, profile.span().to_s],
        "moments": moments.collect::<Vec<_>>(),
        "marks": marks.collect::<Vec<_>>(),
    }))
}

fn pack_series(pack: &mut Pack, name: &str, slices: &Slices, series: Series, row: impl Fn(u32) -> u64) {
    let width_ns = slices.width_ns;
    let pieces = (slices.pieces.iter().filter(|piece| piece.series == series))
        .map(|piece| {
            let start = piece.start_ns / width_ns;
            [row(piece.row), start, piece.end_ns.div_ceil(width_ns) - start, piece.amount]
        })
        .collect();
    pack_pieces(pack, name, pieces);
}

/// Each has a row, a start, a length and an amount. They go by row and then by time, so that both are small steps from
/// the piece before.
pub fn pack_pieces(pack: &mut Pack, name: &str, mut pieces: Vec<[u64; 4]>) {
    pieces.sort_unstable();
    let pairs = || [&[0; 4]].into_iter().chain(&pieces).zip(&pieces);
    pack.column(format!("{name}.rows"), pairs().map(|(last, piece)| piece[0] - last[0]));
    let starts = pairs().map(|(last, piece)| if last[0] == piece[0] { piece[1] - last[1] } else { piece[1] });
    pack.column(format!("{name}.starts"), starts);
    pack.column(format!("{name}.lengths"), pieces.iter().map(|piece| piece[2]));
    pack.column(format!("{name}.amounts"), pieces.iter().map(|piece| piece[3]));
}

/// The address and the label of a region's longest slow entries.
pub fn links(profile: &Profile, region: LabelId) -> Vec<(String, String)> {
    let Some(slices) = slices(profile) else { return Vec::new() };
    let slow = entries::slow(profile).into_iter().filter(|slow| slow.region == region);
    let entries = slow.flat_map(|slow| longest(profile, slow, MOST_LINKS));
    entries.map(|entry| (address(slices, entry), label(entry))).collect()
}

fn longest(profile: &Profile, slow: Slow, most: usize) -> Vec<&Entry> {
    let mut entries: Vec<_> = slow.kept(profile).collect();
    entries.sort_by_key(|entry| Reverse(entry.duration_ns));
    entries.truncate(most);
    entries
}

/// Selects all that the entry's thread did in the slices that it touches. `script/address.js` reads it.
pub fn address(slices: &Slices, entry: &Entry) -> String {
    format!("{}&thread={}&measure=Running+and+waiting", range(slices, entry), entry.thread)
}

pub fn range(slices: &Slices, entry: &Entry) -> String {
    let width_ns = slices.width_ns;
    let from_s = seconds(entry.start_ns / width_ns * width_ns);
    let to_s = seconds(entry.end_ns().div_ceil(width_ns).saturating_mul(width_ns));
    format!("#from={from_s}&to={to_s}")
}

pub fn label(entry: &Entry) -> String {
    format!("{} at {:.3} s", units::seconds(seconds(entry.duration_ns)), seconds(entry.start_ns))
}
