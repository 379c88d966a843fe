//! CPU use and resident memory over time, in a bounded number of points.

use tare_core::model::Moment;

use crate::event::Peaks;
use crate::seconds;

const MOST_POINTS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub anonymous_bytes: u64,
    pub file_bytes: u64,
}

/// An interval, with the most that was resident in it.
#[derive(Clone, Copy, Default)]
struct Point {
    end_ns: u64,
    cpu_ns: u64,
    resident: Resident,
}

impl Point {
    fn followed_by(self, next: Self) -> Self {
        let anonymous_bytes = self.resident.anonymous_bytes.max(next.resident.anonymous_bytes);
        let file_bytes = self.resident.file_bytes.max(next.resident.file_bytes);
        Self {
            end_ns: next.end_ns,
            cpu_ns: self.cpu_ns + next.cpu_ns,
            resident: Resident { anonymous_bytes, file_bytes },
        }
    }
}

#[derive(Default)]
pub struct Timeline {
    points: Vec<Point>,
    /// Each point holds two to this power of readings.
    halvings: u32,
    readings_in_last: u64,
    pub peaks: Option<Peaks>,
}

impl Timeline {
    pub fn add(&mut self, end_ns: u64, cpu_ns: u64, processes: &[Resident]) {
        let resident = Resident {
            anonymous_bytes: processes.iter().map(|process| process.anonymous_bytes).sum(),
            // Processes mostly map the same files.
            file_bytes: processes.iter().map(|process| process.file_bytes).max().unwrap_or(0),
        };
        if let Some(largest) =
            processes.iter().map(|process| process.anonymous_bytes + process.file_bytes).max()
        {
            let peaks = self.peaks.get_or_insert_default();
            peaks.largest_process_bytes = peaks.largest_process_bytes.max(largest);
            peaks.anonymous_bytes = peaks.anonymous_bytes.max(resident.anonymous_bytes);
            peaks.file_bytes = peaks.file_bytes.max(resident.file_bytes);
        }
        let point = Point { end_ns, cpu_ns, resident };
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
        let starts = std::iter::once(0).chain(self.points.iter().map(|point| point.end_ns));
        let moment = |(start_ns, point): (u64, &Point)| Moment {
            time_s: seconds(point.end_ns / 100_000 * 100_000),
            cores: (100.0 * point.cpu_ns as f64 / (point.end_ns - start_ns).max(1) as f64).round() / 100.0,
            anonymous_bytes: point.resident.anonymous_bytes,
            file_bytes: point.resident.file_bytes,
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
            timeline.add(reading * 1_000_000, 1_500_000, &[Resident { anonymous_bytes, file_bytes: 0 }]);
        }
        let moments = timeline.moments();
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&moments.len()));
        assert_eq!(moments.iter().filter(|moment| moment.anonymous_bytes == 900).count(), 1);
        assert!(moments.iter().all(|moment| moment.cores == 1.5));
        assert_eq!(moments.last().unwrap().time_s, 100.0);
    }
}
