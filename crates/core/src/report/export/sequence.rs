//! Lays each thread's time out as one thing after another, for viewers that have a time axis.
//!
//! A profile knows what happened in each slice, but not in which order. The amounts stay exact.

use crate::model::{Activity, Metric, Profile, Series};

/// A piece that is spread thinly over many slices becomes at most this many stretches.
const MOST_PARTS: u64 = 16;
/// Where a profile has only counts of samples, each takes this long.
pub const SAMPLE_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Stretch {
    pub activity: usize,
    /// `Wait` is without `GilWait`.
    pub metric: Metric,
    /// Since the run began.
    pub start_ns: u64,
    pub length_ns: u64,
}

/// For each thread, stretches that do not overlap, in order. Without times they simply follow each other.
pub fn by_thread(profile: &Profile, metrics: &[Metric]) -> Vec<Vec<Stretch>> {
    let mut threads = vec![Vec::new(); profile.tracks.len()];
    let all = if profile.slices.is_some() { timed(profile) } else { untimed(profile) };
    for stretch in
        all.into_iter().filter(|stretch| stretch.length_ns > 0 && metrics.contains(&stretch.metric))
    {
        threads[profile.activities[stretch.activity].track as usize].push(stretch);
    }
    for stretches in &mut threads {
        stretches.sort_by_key(|stretch| stretch.start_ns);
        let mut free_ns = 0;
        for stretch in stretches {
            stretch.start_ns = stretch.start_ns.max(free_ns);
            free_ns = stretch.start_ns.saturating_add(stretch.length_ns);
        }
    }
    threads
}

/// Fractions that cover 0 to 1 evenly, whichever run of numbers they are taken for.
pub fn scatter(number: usize) -> f64 {
    (number as f64 * 0.618_033_988_749_895).fract()
}

fn timed(profile: &Profile) -> Vec<Stretch> {
    let Some(slices) = &profile.slices else { return Vec::new() };
    let mut stretches = Vec::new();
    for (number, piece) in slices.pieces.iter().enumerate() {
        let Series::Activity(metric) = piece.series else { continue };
        let slack_ns = (piece.end_ns - piece.start_ns).saturating_sub(piece.amount);
        let (parts, phase) = match slack_ns / 2 > slices.width_ns {
            true => ((piece.amount / slices.width_ns).clamp(1, MOST_PARTS), scatter(number)),
            false => (1, 0.0),
        };
        let before = |part: u64| crate::model::part(piece.amount, part, parts);
        stretches.extend((0..parts).map(|part| Stretch {
            activity: piece.row as usize,
            metric,
            start_ns: piece.start_ns
                + before(part)
                + (slack_ns as f64 * (part as f64 + phase) / parts as f64) as u64,
            length_ns: before(part + 1) - before(part),
        }));
    }
    stretches
}

fn untimed(profile: &Profile) -> Vec<Stretch> {
    let length_ns = |activity: &Activity, metric| match metric {
        Metric::Cpu if !profile.measured.has(metric) => {
            activity.cost[Metric::Samples].saturating_mul(SAMPLE_NS)
        }
        _ => activity.cost.exclusive(metric),
    };
    let stretches = profile.activities.iter().enumerate().flat_map(|(activity, row)| {
        [Metric::Cpu, Metric::Wait, Metric::GilWait].map(|metric| Stretch {
            activity,
            metric,
            start_ns: 0,
            length_ns: length_ns(row, metric),
        })
    });
    stretches.collect()
}
