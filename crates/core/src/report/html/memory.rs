//! What the page adds on memory: each line's over time, as `script/memory.js` reads it, and the peak's unexplained part.

use serde_json::{Value, json};

use super::pack::Pack;
use crate::analysis::Summary;
use crate::analysis::memory::{held_by_line, keeping_place};
use crate::model::{Cost, Function, Holding, Home, Metric, Profile, Site, Stack, Usage};
use crate::report::safe;
use crate::wording::units::counted;

/// As many as `style/timeline.css` has colours.
const MOST_LINES: usize = 6;

/// Adds the columns, and returns the rest.
pub fn pack_lines(summary: &Summary, pack: &mut Pack) -> Option<Value> {
    let (grid, mut lines) = held_by_line(summary)?;
    let others = lines.split_off(lines.len().min(MOST_LINES));
    let name =
        |line: usize| safe::terminal(&keeping_place(summary, &summary.lines[line]).to_string()).into_owned();
    let mut layers: Vec<_> = lines.into_iter().map(|(line, levels)| (name(line), levels)).collect();
    let sums = (0..grid.points).map(|point| others.iter().map(|other| other.1[point]).sum());
    layers.extend((!others.is_empty()).then(|| (counted(others.len() as u64, "other line"), sums.collect())));

    let (names, levels): (Vec<_>, Vec<_>) = layers.into_iter().unzip();
    pack.column("held", levels.into_iter().flatten());
    (!names.is_empty()).then(|| json!({ "names": names, "from": grid.from_s, "interval": grid.interval_s }))
}

/// As pieces whose times are in steps. `order` lists the rows as they are packed.
pub fn survivors(rows: &[Holding], order: &[usize]) -> Vec<[u64; 4]> {
    let pieces = |(packed, &row): (u64, &usize)| {
        rows[row].survivors.iter().map(move |&(step, bytes)| [packed, step.into(), 1, bytes])
    };
    (0..).zip(order).flat_map(pieces).collect()
}

/// Gives a stack to the part of the peak that has none, so that shares are of the whole peak.
pub fn add_unattributed(profile: &mut Profile) {
    let Some(bytes) = profile.memory.unattributed_bytes.filter(|&bytes| bytes > 0) else { return };
    let [function, site, stack] =
        [profile.functions.len(), profile.sites.len(), profile.stacks.len()].map(|rows| rows as u32);
    profile.functions.push(Function {
        name: "[unattributed]".to_owned(),
        home: Home::Marker,
        ..Function::default()
    });
    profile.sites.push(Site { function, ..Site::default() });
    profile.stacks.push(Stack(None, site));
    profile.usage.push(Usage {
        process: None,
        stack: Some(stack),
        cost: Cost::of(Metric::PeakResident, bytes),
    });
}
