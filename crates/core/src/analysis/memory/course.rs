//! What the program was doing at each point of a grid.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Grid;
use crate::analysis::Summary;
use crate::analysis::tree::{self, under};
use crate::model::{Activity, Function, Language, Metric, Piece, Profile, Series};

/// The points by which growth may be judged.
pub struct Course {
    pub grid: Grid,
    pub is_importing: Vec<bool>,
    /// Without Python's imports and its exit.
    pub own: Vec<usize>,
    /// Without the program's rests either.
    pub busy: Vec<usize>,
}

impl Course {
    pub fn of(profile: &Profile, grid: Grid) -> Self {
        let is_import = imports(profile);
        let in_module =
            under(profile, |function| function.language == Language::Python && function.name == "<module>");
        let is_yours = under(profile, Function::is_yours);
        let has = |marks: &[bool], activity: &Activity| activity.stack.is_some_and(|id| marks[id as usize]);
        let mut runs_script = vec![false; profile.tracks.len()];
        for activity in &profile.activities {
            runs_script[activity.track as usize] |= has(&in_module, activity) && !has(&is_import, activity);
        }

        let (mut importing_ns, mut working_ns) = (Sums::new(&grid), Sums::new(&grid));
        for (piece, activity) in pieces(profile) {
            // Exit handlers and finalisers run in the script's thread, but outside its module.
            let is_work = match runs_script[activity.track as usize] {
                true => has(&in_module, activity),
                false => piece.series == Series::Activity(Metric::Cpu) && has(&is_yours, activity),
            };
            let sums = match (has(&is_import, activity), is_work) {
                (true, _) => &mut importing_ns,
                (_, true) => &mut working_ns,
                _ => continue,
            };
            sums.add(&grid, piece);
        }
        let [importing_ns, working_ns] = [importing_ns, working_ns].map(Sums::finish);
        let is_importing: Vec<bool> = importing_ns
            .iter()
            .zip(&working_ns)
            .map(|(&importing, &working)| importing > working / 2)
            .collect();
        // A host that embeds Python runs a module first, and does its work afterwards.
        let last = working_ns.iter().rposition(|&time_ns| time_ns > 0);
        let end = last.filter(|&last| runs_script.contains(&true) && last >= grid.points / 3);
        let own: Vec<usize> =
            (0..end.map_or(grid.points, |last| last + 1)).filter(|&point| !is_importing[point]).collect();
        let rests = grid.rests(&profile.timeline);
        let busy =
            own.iter().copied().filter(|point| !rests.iter().any(|rest| rest.contains(point))).collect();
        Self { grid, is_importing, own, busy }
    }

    /// Each line's share of the time that was spent in these points.
    pub fn shares(&self, summary: &Summary, points: Range<usize>) -> BTreeMap<usize, f64> {
        let (window, mut times) = (self.grid.time_ns(points), BTreeMap::<usize, f64>::new());
        for (piece, activity) in pieces(summary.profile) {
            if let (Some(line), time_ns @ 1..) = (summary.line_of(activity.stack), piece.within(&window)) {
                *times.entry(line).or_default() += time_ns as f64;
            }
        }
        let all: f64 = times.values().sum();
        times.into_iter().map(|(line, time)| (line, time / all)).collect()
    }

    /// Whether the program was still in the same loop: most of its time went to the same lines.
    pub fn goes_on(&self, summary: &Summary, earlier: Range<usize>, later: Range<usize>) -> bool {
        let [earlier, later] = [earlier, later].map(|points| self.shares(summary, points));
        earlier.iter().filter_map(|(line, share)| Some(later.get(line)?.min(*share))).sum::<f64>() >= 0.5
    }
}

/// The time at each point, as changes from the point before, so that a long piece takes no more work than a short one.
struct Sums(Vec<i128>);

impl Sums {
    fn new(grid: &Grid) -> Self {
        Self(vec![0; grid.points + 1])
    }

    fn add(&mut self, grid: &Grid, piece: &Piece) {
        let Range { start, end } = grid.touching(piece.start_ns..piece.end_ns);
        let start = start.min(end);
        let (second, last) = (end.min(start + 1), end.saturating_sub(1).max(start + 1));
        for points in
            [start..second, second..last.min(end), last..end].into_iter().filter(|it| !it.is_empty())
        {
            let each_ns = i128::from(piece.within(&grid.time_ns(points.start..points.start + 1)));
            self.0[points.start] += each_ns;
            self.0[points.end] -= each_ns;
        }
    }

    fn finish(mut self) -> Vec<i128> {
        (1..self.0.len()).for_each(|point| self.0[point] += self.0[point - 1]);
        self.0.pop();
        self.0
    }
}

fn pieces(profile: &Profile) -> impl Iterator<Item = (&Piece, &Activity)> {
    let pieces = profile.slices.iter().flat_map(|slices| &slices.pieces);
    pieces
        .filter(|piece| matches!(piece.series, Series::Activity(_)))
        .map(|piece| (piece, &profile.activities[piece.row as usize]))
}

/// For each stack, whether it is importing a library, which is warm-up however long it takes.
pub fn imports(profile: &Profile) -> Vec<bool> {
    tree::inherit(profile, |caller: Option<bool>, _, site| {
        let function = profile.function_of(site);
        let is_importer = function.file.as_ref().is_some_and(|file| file.starts_with("<frozen importlib"));
        is_importer || (caller == Some(true) && !function.is_yours())
    })
}
