//! A run's memory and load at evenly spaced moments.

use std::ops::Range;

use crate::model::{Holding, Holdings, Moment, Profile};

const MOST_POINTS: f64 = 1024.0;

/// Equal intervals that cover a profile's span.
#[derive(Clone, Copy)]
pub struct Grid {
    pub from_s: f64,
    pub interval_s: f64,
    pub points: usize,
}

impl Grid {
    pub fn of_holdings(profile: &Profile, holdings: &Holdings) -> Self {
        let span = profile.span();
        Self::new(profile, (span.to_s - span.from_s) * 1e9 / holdings.step_ns as f64)
    }

    pub fn of_timeline(profile: &Profile) -> Self {
        Self::new(profile, profile.timeline.len() as f64)
    }

    fn new(profile: &Profile, readings: f64) -> Self {
        let (span, points) = (profile.span(), readings.round().clamp(1.0, MOST_POINTS));
        Self { from_s: span.from_s, interval_s: (span.to_s - span.from_s) / points, points: points as usize }
    }

    fn middle_s(&self, point: usize) -> f64 {
        self.from_s + (point as f64 + 0.5) * self.interval_s
    }

    pub fn time_ns(&self, points: Range<usize>) -> Range<u64> {
        let [start, end] =
            [points.start, points.end].map(|point| (self.from_s + point as f64 * self.interval_s) * 1e9);
        start as u64..end as u64
    }

    pub fn touching(&self, time_ns: Range<u64>) -> Range<usize> {
        let [start, end] = [time_ns.start, time_ns.end]
            .map(|time_ns| (time_ns as f64 / 1e9 - self.from_s) / self.interval_s);
        start as usize..(end.ceil() as usize).min(self.points)
    }

    /// What these rows held together.
    pub fn held<'a>(&self, step_ns: u64, rows: impl IntoIterator<Item = &'a Holding>) -> Vec<u64> {
        let mut changes = vec![0; self.points];
        for (step, change) in rows.into_iter().flat_map(Holding::changes) {
            let point = (f64::from(step) * step_ns as f64 / 1e9 - self.from_s) / self.interval_s;
            changes.get_mut(point.round() as usize).into_iter().for_each(|sum| *sum += change);
        }
        let sums = changes.into_iter().scan(0, |sum: &mut i128, change| {
            *sum += change;
            Some(*sum as u64)
        });
        sums.collect()
    }

    /// The program's anonymous resident memory.
    pub fn resident(&self, timeline: &[Moment]) -> Vec<u64> {
        let at = |point| timeline.get(moment_at(timeline, self.middle_s(point))).or(timeline.last());
        (0..self.points).map(|point| at(point).map_or(0, |moment| moment.anonymous_bytes)).collect()
    }

    /// The stretches in which the program had nothing to do, as a server between bursts of requests.
    pub fn rests(&self, timeline: &[Moment]) -> Vec<Range<usize>> {
        /// An idle loop that wakes a few times a second takes less.
        const RESTING_CORES: f64 = 0.002;
        const SHORTEST_S: f64 = 0.5;
        let starts = [self.from_s].into_iter().chain(timeline.iter().map(|moment| moment.time_s));
        let mut used_s = vec![0.0];
        for (start_s, moment) in starts.zip(timeline) {
            used_s.push(used_s[used_s.len() - 1] + (moment.time_s - start_s) * moment.cores);
        }
        let length = ((SHORTEST_S / self.interval_s).ceil() as usize).clamp(1, self.points + 1);
        let mut rests: Vec<Range<usize>> = Vec::new();
        for start in (0..self.points + 1 - length).filter(|_| !timeline.is_empty()) {
            let [first, last] =
                [start, start + length - 1].map(|point| moment_at(timeline, self.middle_s(point)));
            let busy_s = used_s[(last + 1).min(timeline.len())] - used_s[first];
            if busy_s < RESTING_CORES * length as f64 * self.interval_s {
                match rests.last_mut().filter(|rest| rest.end >= start) {
                    Some(rest) => rest.end = start + length,
                    None => rests.push(start..start + length),
                }
            }
        }
        rests
    }
}

fn moment_at(timeline: &[Moment], time_s: f64) -> usize {
    timeline.partition_point(|moment| moment.time_s < time_s)
}
