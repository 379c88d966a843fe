//! Trims a file of a continuous recording, since those pile up. No line and no library's stack loses any time.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::prepare::{RARE_SHARE, stand_ins};
use crate::model::{Cost, Label, Metric, Moment, Omit, Profile, ProfileBuilder, Series, Unit};

/// A file tells only so finely when things happened: for each second, and at the least and the most.
const PIECES: (f64, [usize; 2]) = (30.0, [2000, 100_000]);
const MOMENTS: (f64, [usize; 2]) = (1.0, [120, 4096]);
/// With fewer activities than this, a file is small enough with all its calls and digits.
const FEW_ACTIVITIES: usize = 1000;
/// Far less than one sample stands for.
const UNIT_NS: u64 = 100_000;

fn most((each_s, [least, most]): (f64, [usize; 2]), wall_s: f64) -> usize {
    ((each_s * wall_s) as usize).clamp(least, most)
}

pub fn trimmed(profile: &Profile) -> Profile {
    let (wall_s, is_large) = (profile.wall_s.unwrap_or(0.0), profile.activities.len() >= FEW_ACTIVITIES);
    // Reports of the file would leave these calls out. The frames of a wait say whether it is idle, so they stay.
    let mut stand_ins = is_large.then(|| stand_ins(profile, RARE_SHARE / 4.0));
    for stand_ins in stand_ins.iter_mut() {
        profile.waits.iter().for_each(|wait| stand_ins[wait.stack as usize] = wait.stack);
    }
    let stand_in = &|stack| stand_ins.as_ref().map_or(stack, |stacks| stacks[stack as usize]);
    let used = used_labels(profile);
    let label = &|label: &Label| !used.contains(&(&label.key, &label.name, label.parent));

    let mut builder = ProfileBuilder::like(profile);
    builder.copy(profile, Omit { stand_in, label, ..Omit::NOTHING });
    builder.slicer().most_pieces = most(PIECES, wall_s);
    let mut profile = builder.finish();
    profile.timeline = Moment::fewer(&profile.timeline, most(MOMENTS, wall_s));
    profile.timeline.iter_mut().for_each(|moment| moment.time_s = (moment.time_s * 1e4).round() / 1e4);
    if is_large {
        round(&mut profile);
    }
    profile
}

/// The reader names each label once, for all files.
fn used_labels(profile: &Profile) -> FxHashSet<(&String, &String, Option<u32>)> {
    let has_figures = |label: &Label| label.total_s > 0.0 || label.calls.is_some_and(|calls| calls > 0);
    let counted = (0..).zip(&profile.labels).filter(|(_, label)| has_figures(label)).map(|(id, _)| id);
    let sampled = profile.activities.iter().flat_map(|row| profile.labels_in(row.labels)).copied();
    let used = counted.chain(sampled).chain(profile.entries.iter().map(|group| group.region));
    let used: FxHashSet<_> = used.flat_map(|id| profile.around(id)).collect();
    used.into_iter().map(|id| &profile.labels[id as usize]).map(|it| (&it.key, &it.name, it.parent)).collect()
}

/// The last digits of times are noise, which does not pack. What one piece loses the next gains, so totals stay.
fn round(profile: &mut Profile) {
    let Some(slices) = &mut profile.slices else { return };
    let mut carried = FxHashMap::<Metric, u64>::default();
    for row in &mut profile.activities {
        let counts = row.cost.iter().filter(|(metric, _)| metric.unit() != Unit::Nanoseconds);
        row.cost = counts.fold(Cost::default(), |cost, (metric, amount)| cost.with(metric, amount));
    }
    slices.pieces.retain_mut(|piece| {
        let Series::Activity(metric) = piece.series else { return true };
        if metric.unit() != Unit::Nanoseconds {
            return true;
        }
        let carried_ns = carried.entry(metric).or_default();
        let all_ns = piece.amount + *carried_ns;
        (piece.amount, *carried_ns) = (all_ns / UNIT_NS * UNIT_NS, all_ns % UNIT_NS);
        profile.activities[piece.row as usize].cost += Cost::of(metric, piece.amount);
        piece.amount > 0
    });
}
