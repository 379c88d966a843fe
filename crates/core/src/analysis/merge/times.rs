//! Lays merged profiles out on one time axis.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::{Holdings, Memory, Metric, Moment, Piece, Profile, ProfileBuilder, Slices};

const TIMELINE_POINTS: usize = 4096;
/// A start further from the first than this, which is decades, is that of a clock which was not set.
const LATEST_S: f64 = 1e9;

/// All of one profile that depends on when it ran.
pub struct Part {
    /// Its host, and its start by that host's clock.
    pub began: Option<(String, f64)>,
    pub length_s: f64,
    pub timeline: Vec<Moment>,
    pub memory: Memory,
    /// From here on, rows are those of the merged profile.
    pub slices: Slices,
    pub holdings: Option<Holdings>,
    pub slowest: Range<usize>,
    pub usage: Range<usize>,
}

/// A profile of several hosts has no one clock.
pub fn began(profile: &Profile) -> Option<(String, f64)> {
    let host = profile.processes.first()?.host.as_ref()?;
    let is_of_one_host = profile.processes.iter().all(|process| process.host.as_ref() == Some(host));
    profile.started_unix_s.filter(|_| is_of_one_host).map(|start_s| (host.clone(), start_s))
}

pub fn lay_out(parts: Vec<Part>, builder: &mut ProfileBuilder) {
    let spans = spans(&parts);
    let merged = &mut builder.profile;
    let end_s = spans.iter().map(|span| span.end).fold(0.0, f64::max);
    if spans.iter().any(|span| span.start > 0.0) {
        merged.wall_s = merged.wall_s.and(Some(end_s));
        merged.selected.window = None;
    }
    merged.timeline =
        timeline(parts.iter().zip(&spans).map(|(part, span)| (span.start, &part.timeline[..])).collect());
    set_peaks(&parts, &spans, merged);
    for (part, span) in parts.into_iter().zip(&spans) {
        let start_ns = (span.start * 1e9) as u64;
        for entry in &mut builder.profile.slowest[part.slowest] {
            entry.start_ns = entry.start_ns.saturating_add(start_ns);
        }
        if let Some(holdings) = part.holdings {
            let is_followed = span.end < end_s && spans.iter().any(|other| other.start > middle(span));
            let holdings = delayed(holdings, span, is_followed, end_s);
            builder.profile.holdings.get_or_insert_default().append(holdings);
        }
        let slicer = builder.slicer();
        slicer.widen_to(part.slices.width_ns);
        for piece in part.slices.pieces {
            slicer.add(Piece {
                start_ns: piece.start_ns + start_ns,
                end_ns: piece.end_ns + start_ns,
                ..piece
            });
        }
    }
}

/// Hosts' clocks differ, so each host's first profile starts at zero. One that began nearly with the one before, as ranks
/// do, starts with it.
fn spans(parts: &[Part]) -> Vec<Range<f64>> {
    let mut spans: Vec<_> = parts.iter().map(|part| 0.0..part.length_s).collect();
    let mut hosts = BTreeMap::<&str, Vec<(f64, usize)>>::new();
    for (index, part) in parts.iter().enumerate() {
        part.began.iter().for_each(|(host, start_s)| hosts.entry(host).or_default().push((*start_s, index)));
    }
    for mut starts in hosts.into_values() {
        starts.sort_by(|left, right| left.0.total_cmp(&right.0));
        let (first_s, mut leader) = (starts[0].0, starts[0]);
        for (start_s, index) in starts.into_iter().filter(|start| start.0 - first_s < LATEST_S) {
            let length_s = parts[index].length_s;
            if start_s - leader.0 > length_s.min(parts[leader.1].length_s) / 2.0 {
                leader = (start_s, index);
            }
            spans[index] = leader.0 - first_s..leader.0 - first_s + length_s;
        }
    }
    spans
}

fn middle(span: &Range<f64>) -> f64 {
    span.start.midpoint(span.end)
}

/// The peaks of the profiles that ran together are summed, as if they had coincided, and the highest sum counts.
fn set_peaks(parts: &[Part], spans: &[Range<f64>], merged: &mut Profile) {
    let [anonymous, file, heap] = [
        |memory: &Memory| memory.peak_anonymous_bytes,
        |memory: &Memory| memory.peak_file_bytes,
        |memory: &Memory| memory.peak_heap_bytes,
    ];
    let sum_at = |time_s: f64, bytes: fn(&Memory) -> Option<u64>| {
        parts.iter().zip(spans).try_fold(0u64, |sum, (part, span)| {
            Some(sum.saturating_add(bytes(&part.memory)? * u64::from(covers(span, time_s))))
        })
    };
    let peak_s = |bytes: fn(&Memory) -> Option<u64>| {
        fullest_s(spans, parts.iter().map(|part| bytes(&part.memory).unwrap_or(0)))
    };
    let anonymous_s = peak_s(anonymous);
    merged.memory = Memory {
        peak_anonymous_bytes: sum_at(anonymous_s, anonymous),
        unattributed_bytes: sum_at(anonymous_s, |memory| memory.unattributed_bytes),
        peak_file_bytes: sum_at(peak_s(file), file),
        peak_heap_bytes: sum_at(peak_s(heap), heap),
        ..merged.memory
    };
    for (part, _) in parts.iter().zip(spans).filter(|(_, span)| !covers(span, anonymous_s)) {
        merged.usage[part.usage.clone()].iter_mut().for_each(|row| row.cost[Metric::PeakResident] = 0);
    }
}

fn covers(span: &Range<f64>, time_s: f64) -> bool {
    (span.start..=span.end).contains(&time_s)
}

/// The middle of a span at which the spans weigh most. A brief overlap at the ends is no running together.
fn fullest_s(spans: &[Range<f64>], weights: impl Iterator<Item = u64>) -> f64 {
    let mut events: Vec<(f64, i128)> = (spans.iter().zip(weights.map(|weight| i128::from(weight) + 1)))
        .flat_map(|(span, weight)| [(span.start, weight), (middle(span), 0), (span.end, -weight)])
        .collect();
    events.sort_by(|left, right| left.0.total_cmp(&right.0).then(right.1.cmp(&left.1)));
    let sums = events.into_iter().scan(0, |sum, (time_s, change)| {
        *sum += change;
        Some((change == 0).then_some((time_s, *sum)))
    });
    sums.flatten().max_by_key(|sum| sum.1).map_or(0.0, |sum| sum.0)
}

/// With `is_followed`, its processes let go of all at its end, since later ones have the memory then.
fn delayed(mut holdings: Holdings, span: &Range<f64>, is_followed: bool, end_s: f64) -> Holdings {
    holdings.widen_to((end_s * 1e9) as u64 / u64::from(u32::MAX / 2));
    let step_s = holdings.step_ns as f64 / 1e9;
    let [first, last] = [span.start, span.end].map(|time_s| (time_s / step_s).round() as u32);
    for row in &mut holdings.rows {
        for point in row.held.iter_mut().chain(&mut row.survivors) {
            point.0 = point.0.saturating_add(first);
        }
        if let Some(&(step, 1..)) = row.held.last().filter(|_| is_followed) {
            row.held.push((last.max(step.saturating_add(1)), 0));
        }
    }
    holdings
}

/// Sums timelines that have these starts. Each stretch without a gap has points of its own, so that a long gap does not blur them.
pub fn timeline(mut timelines: Vec<(f64, &[Moment])>) -> Vec<Moment> {
    timelines.retain(|timeline| !timeline.1.is_empty());
    timelines.sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut stretches: Vec<(Range<f64>, Range<usize>)> = Vec::new();
    for (index, &(start_s, moments)) in timelines.iter().enumerate() {
        let end_s = start_s + moments.last().map_or(0.0, |last| last.time_s);
        match stretches.last_mut().filter(|stretch| start_s <= stretch.0.end + 1e-6) {
            Some((span, members)) => (span.end, members.end) = (span.end.max(end_s), index + 1),
            None => stretches.push((start_s..end_s, index..index + 1)),
        }
    }
    let (most_points, mut all) = (TIMELINE_POINTS.div_ceil(stretches.len().max(1)), Vec::new());
    for (span, members) in stretches {
        let members = &timelines[members];
        let together = members.chunk_by(|left, right| left.0 == right.0);
        let points: usize = together.filter_map(|group| group.iter().map(|it| it.1.len()).max()).sum();
        let points = points.min(most_points);
        let step_s = (span.end - span.start) / points as f64;
        all.extend((span.start > 0.0).then_some(Moment { time_s: span.start, ..Moment::default() }));
        all.extend((1..=points).map(|point| summed(members, span.start + step_s * point as f64, step_s)));
    }
    all
}

fn summed(timelines: &[(f64, &[Moment])], time_s: f64, step_s: f64) -> Moment {
    let mut sum = Moment { time_s, ..Moment::default() };
    for (start_s, moments) in timelines {
        let middle_s = time_s - step_s / 2.0 - start_s;
        let at = moments.partition_point(|moment| moment.time_s < middle_s);
        if let Some(moment) = moments.get(at).filter(|_| middle_s >= 0.0) {
            sum.cores += moment.cores;
            sum.anonymous_bytes = sum.anonymous_bytes.saturating_add(moment.anonymous_bytes);
            sum.file_bytes = sum.file_bytes.saturating_add(moment.file_bytes);
        }
    }
    sum
}
