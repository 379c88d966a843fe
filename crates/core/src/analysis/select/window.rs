//! The part of a profile between two moments.

use std::ops::Range;

use super::{Error, Selection};
use crate::analysis::tree::seconds;
use crate::model::{Cost, Memory, Metric, Note, Piece, Profile, Series, Slices, Window, part};
use crate::wording::units::percent;

/// A window is said to be approximate when this share of its time may belong outside it.
const BLURRED: f64 = 0.1;

/// In nanoseconds, moved to the nearest edges of slices. One that reaches the end has none, so that it misses nothing.
pub fn resolve(profile: &Profile, selection: &Selection) -> Result<Range<u64>, Error> {
    let width_ns = profile.slices.as_ref().ok_or(Error::NoTimes)?.width_ns;
    let Window { from_s: first, to_s: last } = profile.span();
    let moment = |given: Option<f64>, otherwise: f64| match given {
        Some(time_s) if time_s.is_nan() => Err(Error::NotSeconds(time_s)),
        Some(time_s) if time_s < 0.0 => Ok(last + time_s),
        _ => Ok(given.unwrap_or(otherwise)),
    };
    let (from_s, to_s) = (moment(selection.from_s, first)?, moment(selection.to_s, last)?);
    if from_s >= last || (to_s <= first && selection.to_s != Some(first)) {
        return Err(Error::Outside(first, last));
    }
    if from_s.max(first) >= to_s {
        return Err(Error::Empty(from_s.max(first), to_s));
    }
    let slice = |time_s: f64| (time_s * 1e9 / width_ns as f64).round() as u64;
    let start = slice(from_s.max(first)).min(((last * 1e9) as u64).saturating_sub(1) / width_ns);
    let end_ns = if to_s >= last { u64::MAX } else { slice(to_s).max(start + 1).saturating_mul(width_ns) };
    Ok(start * width_ns..end_ns)
}

/// How much of a row's total lies before a window's start, and before its end.
#[derive(Clone, Copy, Default)]
struct Reached(u64, u64);

impl Reached {
    fn add(&mut self, piece: &Piece, window: &Range<u64>) {
        *self = Self(self.0 + piece.before(window.start), self.1 + piece.before(window.end));
    }

    /// The window's part of a count that goes with the total. The parts of neighbouring windows add up.
    fn of(self, count: u64, total: u64) -> u64 {
        let before = |reached: u64| part(count.saturating_mul(2), reached, total).div_ceil(2);
        before(self.1) - before(self.0)
    }
}

pub fn keep(profile: &mut Profile, window: &Range<u64>) {
    let span = Window { from_s: seconds(window.start), to_s: seconds(window.end).min(profile.span().to_s) };
    let Some(slices) = &mut profile.slices else { return };
    let mut costs = vec![(Cost::default(), Reached::default()); profile.activities.len()];
    let mut groups = vec![Reached::default(); profile.entries.len()];
    let mut regions = vec![(Reached::default(), 0, 0); profile.labels.len()];
    let (mut cpu_ns, blurred_ns) = (0, blurred_ns(slices, window));
    for piece in &mut slices.pieces {
        let (row, amount) = (piece.row as usize, piece.within(window));
        match piece.series {
            Series::Activity(metric) => costs[row].0 += Cost::of(metric, amount),
            Series::RegionOpen => regions[row].0.add(piece, window),
            Series::RegionOwn => regions[row].1 += amount,
            Series::RegionActive => regions[row].2 += amount,
            Series::Entries => groups[row].add(piece, window),
        }
        if piece.series == Series::Activity(Metric::Cpu) {
            costs[row].1.add(piece, window);
            cpu_ns += amount;
        }
        let (start_ns, end_ns) = (piece.start_ns.max(window.start), piece.end_ns.min(window.end));
        *piece = Piece { start_ns, end_ns, amount, ..*piece };
    }
    slices.pieces.retain(|piece| piece.amount > 0);

    for (activity, (cost, reached)) in profile.activities.iter_mut().zip(costs) {
        let cost = Metric::WITH_CPU.into_iter().fold(cost, |cost, metric| {
            cost.with(metric, reached.of(activity.cost[metric], activity.cost[Metric::Cpu]))
        });
        let steps = part(
            2 * activity.cost[Metric::LongSteps],
            cost[Metric::LoopHeld],
            activity.cost[Metric::LoopHeld],
        );
        activity.cost = cost.with(Metric::LongSteps, steps.div_ceil(2));
    }
    for (group, reached) in profile.entries.iter_mut().zip(groups) {
        let count = reached.of(group.count, group.total_ns);
        if count < group.count {
            // Which of its entries are left is not known, but they all took about equally long.
            group.longest_ns = group.mean_ns();
            [group.total_ns, group.queued_ns] =
                [group.total_ns, group.queued_ns].map(|all| part(all, count, group.count));
            group.count = count;
        }
    }
    for (region, (open, own_ns, active_ns)) in profile.labels.iter_mut().zip(regions) {
        region.samples = open.of(region.samples, (region.total_s * 1e9) as u64);
        [region.total_s, region.self_s, region.active_s] = [open.1 - open.0, own_ns, active_ns].map(seconds);
    }
    profile.slowest.retain(|entry| window.contains(&entry.start_ns));
    keep_memory(profile, span);
    profile.gaps.retain_mut(|gap| {
        *gap = Window { from_s: gap.from_s.max(span.from_s), to_s: gap.to_s.min(span.to_s) };
        gap.length_s() > 0.0
    });
    (profile.wall_s, profile.selected.window) =
        (Some((span.length_s() - profile.missing_s()).max(0.0)), Some(span));
    profile.warnings.extend(approximate(blurred_ns as f64 / cpu_ns as f64));
}

/// The window's CPU time that may belong outside it.
pub fn blurred_ns(slices: &Slices, window: &Range<u64>) -> u64 {
    let is_joined = |piece: &&Piece| {
        piece.series == Series::Activity(Metric::Cpu)
            && piece.end_ns - piece.start_ns > piece.amount.saturating_add(2 * slices.width_ns)
    };
    let part = |piece: &Piece| Some(piece.within(window)).filter(|&amount| amount < piece.amount);
    slices.pieces.iter().filter(is_joined).filter_map(part).sum()
}

/// `blurred` is that time's share.
pub fn approximate(blurred: f64) -> Option<Note> {
    let message = format!(
        "{} of this window's CPU time is in stacks so rare that the file knows only roughly when they ran, and some \
         may belong outside it. Choose a longer window, or record a shorter run.",
        percent(blurred)
    );
    (blurred >= BLURRED).then(|| Note::new("window_approximate", message))
}

fn keep_memory(profile: &mut Profile, span: Window) {
    let mut start_s = 0.0;
    profile.timeline.retain(|moment| {
        std::mem::replace(&mut start_s, moment.time_s) < span.to_s && moment.time_s > span.from_s
    });
    profile.memory = Memory {
        peak_anonymous_bytes: profile.timeline.iter().map(|moment| moment.anonymous_bytes).max(),
        peak_file_bytes: profile.timeline.iter().map(|moment| moment.file_bytes).max(),
        limit_bytes: profile.memory.limit_bytes,
        ..Memory::default()
    };
}
