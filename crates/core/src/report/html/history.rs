//! The page of a history: its outline, with a plot for each benchmark.

use super::page::Block;
use super::plot::{Axis, Plot, factor};
use crate::model::history::{History, Point, Track};
use crate::report::suite::history::{details, footer, head};
use crate::wording::units::change;

const CAPTION: &str = "by commit, relative to the first, with its 99% interval. Squares are steps, and grey is where it does not run.";
/// The colours of the time, of its steps, and of gaps.
const TIME: usize = 0;
const STEP: usize = 1;
const GAP: usize = 2;

pub fn blocks(history: &History) -> Vec<Block> {
    let mut blocks: Vec<Block> = head(history, usize::MAX).into_iter().map(Block::from).collect();
    for track in &history.benchmarks {
        blocks.push(Block::Heading(track.name.clone()));
        blocks.extend((!track.points.is_empty()).then(|| Block::Plots(vec![plot(history, track)])));
        blocks.extend(details(history, track, &mut { usize::MAX }).into_iter().map(Block::from));
    }
    blocks.extend(footer(history).map(Block::from));
    blocks
}

fn plot(history: &History, track: &Track) -> Plot {
    let ids: Vec<_> = history.commits.iter().map(|commit| format!("{:.7}", commit.id)).collect();
    // With room for labels, and so that noise does not fill the plot.
    let values = || track.points.iter().flat_map(|point| [point.ratio.low, point.ratio.high]);
    let (low, high) = (values().fold(1.0, f64::min), values().fold(1.0, f64::max));
    let margin = (high / low).powf(0.12).max(1.0 + history.least_step.clamp(0.0, 1.0));
    let (low, high) = (low / margin, high * margin);
    let mut plot =
        Plot::narrow("Time", CAPTION, Axis::places(&ids, 5), Axis::around([low, high], factor), 150.0);

    for gap in &track.gaps {
        let (left, right) = (gap.first as f64 - 0.5, gap.last as f64 + 0.5);
        plot.area(
            Some(GAP),
            0.25,
            &[(left, low / 2.0), (right, low / 2.0), (right, 2.0 * high), (left, 2.0 * high)],
        );
    }
    let is_joined = |before: &Point, after: &Point| {
        !track.gaps.iter().any(|gap| (before.commit..after.commit).contains(&gap.first))
    };
    let line = |points: &[Point], value: fn(&Point) -> f64| -> Vec<_> {
        points.iter().map(|point| (point.commit as f64, value(point))).collect()
    };
    for run in track.points.chunk_by(is_joined) {
        let (below, above) = (line(run, |point| point.ratio.low), line(run, |point| point.ratio.high));
        plot.area(Some(TIME), 0.25, &below.into_iter().chain(above.into_iter().rev()).collect::<Vec<_>>());
        let typical = line(run, |point| point.ratio.typical);
        plot.line(Some(TIME), &typical);
        // Many dots would hide the interval.
        if run.len() == 1 || track.points.len() <= 24 {
            plot.dots(TIME, &typical);
        }
    }
    for step in &track.steps {
        if let Some(point) = track.points.iter().find(|point| point.commit == step.commit) {
            let place = (step.commit as f64, point.ratio.typical);
            plot.dots(STEP, &[place]);
            plot.label(place, change(step.ratio.typical), step.ratio.typical > 1.0);
        }
    }
    plot
}
