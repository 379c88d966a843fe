//! CPU use and resident memory over time, in a bounded number of points.

use tare_core::model::Moment;

use crate::seconds;

const MOST_POINTS: usize = 4096;

/// An interval, with the most that was resident in it.
#[derive(Clone, Copy, Default)]
struct Point {
    end_ns: u64,
    cpu_ns: u64,
    anonymous_bytes: u64,
    file_bytes: u64,
}

impl Point {
    fn followed_by(self, next: Self) -> Self {
        Self {
            end_ns: next.end_ns,
            cpu_ns: self.cpu_ns + next.cpu_ns,
            anonymous_bytes: self.anonymous_bytes.max(next.anonymous_bytes),
            file_bytes: self.file_bytes.max(next.file_bytes),
        }
    }
}

#[derive(Default)]
pub struct Timeline {
    start_ns: u64,
    points: Vec<Point>,
    /// Each point holds two to this power of readings.
    halvings: u32,
    readings_in_last: u64,
}

impl Timeline {
    pub fn starting_at(start_ns: u64) -> Self {
        Self { start_ns, ..Self::default() }
    }

    pub fn add(&mut self, end_ns: u64, cpu_ns: u64, anonymous_bytes: u64, file_bytes: u64) {
        let point = Point { end_ns, cpu_ns, anonymous_bytes, file_bytes };
        if let Some(last) = self.points.last_mut().filter(|_| self.readings_in_last < 1 << self.halvings) {
            *last = last.followed_by(point);
            self.readings_in_last += 1;
            return;
        }
        if self.points.len() == MOST_POINTS {
            self.points =
                self.points.as_chunks().0.iter().map(|&[first, second]| first.followed_by(second)).collect();
            self.halvings += 1;
        }
        self.points.push(point);
        self.readings_in_last = 1;
    }

    pub fn moments(&self) -> Vec<Moment> {
        let starts = std::iter::once(self.start_ns).chain(self.points.iter().map(|point| point.end_ns));
        let moment = |(start_ns, point): (u64, &Point)| Moment {
            time_s: seconds(point.end_ns / 100_000 * 100_000),
            cores: (100.0 * point.cpu_ns as f64 / (point.end_ns - start_ns).max(1) as f64).round() / 100.0,
            anonymous_bytes: point.anonymous_bytes,
            file_bytes: point.file_bytes,
        };
        starts.zip(&self.points).map(moment).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_peak_and_its_load_in_few_points() {
        let mut timeline = Timeline::default();
        for reading in 1..=100_000 {
            let anonymous_bytes = if reading == 77_777 { 900 } else { 10 };
            timeline.add(reading * 1_000_000, 1_500_000, anonymous_bytes, 0);
        }
        let moments = timeline.moments();
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&moments.len()));
        assert_eq!(moments.iter().filter(|moment| moment.anonymous_bytes == 900).count(), 1);
        assert!(moments.iter().all(|moment| moment.cores == 1.5));
        assert_eq!(moments.last().unwrap().time_s, 100.0);
    }
}
