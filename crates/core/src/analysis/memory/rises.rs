//! Finds what keeps growing: lines, and the program's resident memory.

use std::ops::Range;

use super::course::{Course, imports};
use super::trend::{self, FEWEST_POINTS, Onset, Rise};
use super::{Grid, by_line, doubling};
use crate::analysis::Summary;
use crate::model::Profile;

/// What resident memory must gain, and in how long. A program's phases can add up to a ramp.
pub const RESIDENT_BYTES: f64 = (32 << 20) as f64;
pub const RESIDENT_SHARE: f64 = 0.1;
const RESIDENT_S: f64 = 2.5;
const DOUBTFUL_RESIDENT_S: f64 = 10.0;
/// A line that has more of the time in which it grows is building a result, and not leaking beside other work.
const BUILDING_SHARE: f64 = 0.8;

pub struct Resident {
    pub grid: Grid,
    pub rise: Rise,
}

impl Resident {
    pub fn of(profile: &Profile) -> Option<Self> {
        let Course { grid, is_importing, own, busy } = Course::of(profile, Grid::of_timeline(profile));
        let levels = grid.resident(&profile.timeline);
        let is_own =
            |rise: &Rise| is_importing[rise.span.0..].iter().filter(|&&is| is).count() < rise.points / 4;
        let rise = trend::steady_rise(&levels, 0)
            .filter(is_own)
            .or_else(|| while_working(&levels, 0, &own, &busy))?;
        Some(Self { grid, rise })
    }

    pub fn bytes_per_s(&self) -> f64 {
        self.rise.bytes_per_point / self.grid.interval_s
    }

    pub fn grown_bytes(&self) -> f64 {
        self.rise.bytes_per_point * self.rise.points as f64
    }

    pub fn is_notable(&self) -> bool {
        let least_s = if self.rise.is_doubtful() { DOUBTFUL_RESIDENT_S } else { RESIDENT_S };
        self.rise.points as f64 * self.grid.interval_s >= least_s
            && self.grown_bytes() >= RESIDENT_BYTES.max(RESIDENT_SHARE * self.rise.last_bytes as f64)
    }

    /// When it rose, in another grid's points.
    pub fn span_in(&self, grid: &Grid) -> (usize, usize) {
        let [start, end] =
            [self.rise.span.0, self.rise.span.1].map(|point| point * grid.points / self.grid.points);
        (start, end)
    }
}

/// The lines that keep growing, over all their stacks and processes.
pub fn of_lines(summary: &Summary) -> Option<(Grid, Vec<(usize, Rise)>)> {
    let (profile, holdings) = (summary.profile, summary.profile.holdings.as_ref()?);
    let grid = Some(Grid::of_holdings(profile, holdings)).filter(|grid| grid.points >= FEWEST_POINTS)?;
    let (course, is_import) = (Course::of(profile, grid), imports(profile));
    let (own, sample_bytes) = (&course.own[..], holdings.sample_bytes);
    let own_resident = picked(&grid.resident(&profile.timeline), own);
    let in_grid = |range: Range<usize>| own[range.start]..own[range.end];
    let resident = Resident::of(profile).filter(Resident::is_notable).filter(|resident| {
        let (start, end) = resident.span_in(&grid);
        let third = (end - start) / 3;
        course.goes_on(summary, start..start + third, end - third..end)
    });

    let rise = |line: usize, levels: &[u64]| {
        let is_beside_work = |rise: &Rise| {
            let shares = course.shares(summary, rise.span.0..rise.span.1);
            !shares.is_empty() && shares.get(&line).is_none_or(|&share| share < BUILDING_SHARE)
        };
        let goes_on = |earlier, later| course.goes_on(summary, in_grid(earlier), in_grid(later));
        trend::steady_rise(levels, sample_bytes)
            .or_else(|| while_working(levels, sample_bytes, own, &course.busy))
            .or_else(|| among(levels, own, |levels| doubling::rise(levels, &own_resident, goes_on)))
            .or_else(|| {
                among(levels, own, |levels| trend::last_rise(levels, sample_bytes)).filter(is_beside_work)
            })
            .or_else(|| part_of(resident.as_ref()?, &grid, levels))
    };
    let rows = holdings.rows.iter().filter(|row| !row.stack.is_some_and(|id| is_import[id as usize]));
    let lines = by_line(summary, rows).into_iter();
    Some((
        grid,
        lines
            .filter_map(|(line, rows)| Some((line, rise(line, &grid.held(holdings.step_ns, rows))?)))
            .collect(),
    ))
}

fn while_working(levels: &[u64], sample_bytes: u64, own: &[usize], busy: &[usize]) -> Option<Rise> {
    let steady = |points| among(levels, points, |levels| trend::steady_rise(levels, sample_bytes));
    steady(own).or_else(|| Some(Rise { is_while_busy: true, ..steady(busy)? }))
}

fn picked(levels: &[u64], points: &[usize]) -> Vec<u64> {
    points.iter().map(|&point| levels[point]).collect()
}

/// Judges these points as if there were no others.
fn among(levels: &[u64], points: &[usize], judge: impl FnOnce(&[u64]) -> Option<Rise>) -> Option<Rise> {
    judge(&picked(levels, points))
        .map(|rise| Rise { span: (points[rise.span.0], points[rise.span.1]), ..rise })
}

/// While one loop runs and resident memory keeps growing, a line that gains early and late has a part in that, in whatever steps.
fn part_of(resident: &Resident, grid: &Grid, levels: &[u64]) -> Option<Rise> {
    let (start, end) = resident.span_in(grid);
    let floor = trend::floors(trend::before_shutdown(&levels[..=end]));
    let at = |point: usize| floor[point.min(floor.len() - 1)];
    let [early, late] =
        [(start, (start + end) / 2), (start + (end - start) / 3, end)].map(|(from, to)| at(to) - at(from));
    let gained = at(end) - at(start);
    let share = (gained as f64 / resident.grown_bytes()).min(1.0);
    (share >= RESIDENT_SHARE && early.min(late) >= gained / 4).then(|| Rise {
        bytes_per_point: share * resident.bytes_per_s() * grid.interval_s,
        points: resident.rise.points * grid.points / resident.grid.points,
        span: (start, end),
        last_bytes: at(end),
        onset: Onset::Early,
        ..resident.rise
    })
}
