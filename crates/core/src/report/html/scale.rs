//! The page of `tare scale`: its outline, with plots of the leading lines.

use super::page::{self, Block};
use super::plot::{Axis, Plot};
use crate::analysis::scale::{Outlook, Trend};
use crate::report::scale::{Fit, Measure, outline, title, value};

/// As many as there are shapes of dots.
const PLOTTED: usize = 5;
const STEPS: u32 = 40;
const HEIGHT: f64 = 220.0;
const MEASURED: &str = "at each value, with the fitted curves. The steeper a line, the higher its power.";
const FORECAST: &str = "of the same lines, with the range that the runs allow.";

pub fn scale(outlook: &Outlook, fit: Fit) -> String {
    let [head, cpu, memory, warnings] = outline(outlook, fit);
    // The page has the title already.
    let mut blocks: Vec<Block> =
        head.into_iter().skip(1).chain(warnings).chain(cpu).map(Block::from).collect();
    blocks.extend(plots(outlook, Measure::Cpu, fit, "CPU time"));
    blocks.extend((!memory.is_empty()).then(|| Block::Heading("Memory".to_owned())));
    blocks.extend(memory.into_iter().map(Block::from));
    blocks.extend(plots(outlook, Measure::Peak, fit, "Part of the peak"));
    page::page(&title(outlook), &blocks, None)
}

fn plots(outlook: &Outlook, measure: Measure, fit: Fit, title: &'static str) -> Option<Block> {
    let [mut rows, _] = measure.split(outlook, fit);
    rows.truncate(PLOTTED);
    let names: Vec<_> =
        rows.iter().map(|(row, _)| row.place.location().unwrap_or(row.place.function.to_owned())).collect();
    let trends: Vec<_> = rows.iter().map(|row| row.1).collect();
    let has_forecast = outlook.target > outlook.largest && trends.iter().any(|it| it.growth.is_known());
    let views = [(title, MEASURED, outlook.largest), ("Forecast", FORECAST, outlook.target)];
    let plots = views.into_iter().take(1 + usize::from(has_forecast)).map(|(title, caption, end)| {
        let ranges = trends.iter().filter_map(|it| it.growth.forecast()).filter(|_| end > outlook.largest);
        let costs = trends.iter().flat_map(|trend| dots(outlook, trend)).map(|dot| dot.1);
        let costs = costs.chain(ranges.flat_map(|range| [range.low, range.high])).filter(|&cost| cost > 0.0);
        let (x, y) =
            (Axis::around([outlook.scale.values[0], end], tick), Axis::around(costs, |it| measure.show(it)));
        let floor = y.value(0.0);
        let mut plot = Plot::new(title, caption, x, y, HEIGHT, &names);
        trends
            .iter()
            .enumerate()
            .for_each(|(series, trend)| draw(&mut plot, outlook, series, trend, (floor, end)));
        plot
    });
    (!trends.is_empty()).then(|| Block::Plots(plots.collect()))
}

/// A logarithmic axis has no place for a value without samples.
fn dots(outlook: &Outlook, trend: &Trend) -> Vec<(f64, f64)> {
    let means = outlook.scale.values.iter().zip(&trend.means);
    means.filter_map(|(&value, mean)| Some((value, mean.filter(|&mean| mean > 0.0)?))).collect()
}

fn draw(plot: &mut Plot, outlook: &Outlook, series: usize, trend: &Trend, (floor, end): (f64, f64)) {
    let (first, largest) = (outlook.scale.values[0], outlook.largest);
    let fitted = |value: f64| Some((value, trend.growth.at(value / largest)?));
    if let Some((range, start)) = trend.growth.forecast().zip(fitted(largest)).filter(|_| end > largest) {
        plot.area(Some(series), 0.15, &[start, (end, range.high), (end, range.low)]);
    }
    let values = (0..=STEPS).map(|step| first * (end / first).powf(f64::from(step) / f64::from(STEPS)));
    let curve: Vec<_> = values.filter_map(fitted).filter(|point| point.1 >= floor).collect();
    if !curve.is_empty() {
        plot.line(Some(series), &curve);
    }
    plot.dots(series, &dots(outlook, trend));
}

/// Long numbers would run into each other.
fn tick(at: f64) -> String {
    if at < 1e7 { value(at) } else { format!("{:e}", format!("{at:.3e}").parse().unwrap_or(at)) }
}
