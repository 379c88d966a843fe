//! One line's growth, which may be that of a small part of the code below it.

use super::growth::{Growth, Shape};
use super::points::Design;
use crate::analysis::Place;
use crate::model::scale::{Amounts, Extent, Line, Portion, Spot};

/// A portion with fewer samples says nothing of its growth.
const LEAST_SAMPLES: f64 = 8.0;
/// A portion whose power is lower by this much does not account for a line's growth.
const FLATTER: f64 = 0.35;

/// A cost, as measured and as fitted.
#[derive(Clone)]
pub struct Trend {
    /// For each value. Missing where that has no run.
    pub means: Vec<Option<f64>>,
    pub growth: Growth,
}

impl Trend {
    pub(super) fn of(design: &Design, amounts: &Amounts, reach: f64, is_start_up: bool) -> Self {
        Self { means: design.means(amounts), growth: Growth::of(&design.points(amounts), reach, is_start_up) }
    }

    /// At the largest value that has a run.
    pub fn last(&self) -> f64 {
        self.means.iter().rev().flatten().next().copied().unwrap_or(0.0)
    }
}

pub struct Row<'a> {
    pub place: Place<'a>,
    pub cpu: Trend,
    /// The line or function of a library that has most of the forecast.
    pub inside: Option<(Place<'a>, Trend)>,
    /// Its part of the peak, if memory was counted.
    pub peak: Option<Trend>,
    /// For the line and each portion whose exponent is not known: the last mean, and the likeliest power.
    pub(super) unknowns: Vec<(f64, f64)>,
}

impl<'a> Row<'a> {
    pub(super) fn of(line: &'a Line, time: &Design, memory: Option<&Design>, reach: f64) -> Self {
        let all_ns: f64 = line.cpu_ns.values().map(|&cpu_ns| cpu_ns as f64).sum();
        let is_start_up = line.start_up_ns as f64 > all_ns / 2.0;
        let mut cpu = Trend::of(time, &line.cpu_ns, reach, is_start_up);
        let has_samples = |portion: &&Portion| {
            time.points(&portion.cpu_ns).iter().map(|it| it.mean / it.grain).sum::<f64>() >= LEAST_SAMPLES
        };
        let portions: Vec<(&Portion, Trend)> = (line.portions.iter().filter(has_samples))
            .map(|portion| (portion, Trend::of(time, &portion.cpu_ns, reach, false)))
            .collect();
        let unknowns = (portions.iter().map(|portion| &portion.1).chain([&cpu]))
            .filter(|trend| !trend.growth.is_known())
            .map(|trend| (trend.last(), trend.growth.power.typical))
            .collect();

        let mut driver = cpu.clone();
        if let Some((steep, rest)) = steepest(line, &cpu, &portions, time, reach) {
            if steep.growth.expected() > rest.expected() {
                (driver, cpu.growth) = (steep.clone(), steep.growth.plus(&rest));
            } else if steep.growth.is_known() && rest.is_known() {
                cpu.growth = rest.plus(&steep.growth).with_exponent_of(&cpu.growth);
            }
        }
        let leading = |extent: Extent, share: f64| {
            let driver = &driver;
            portions.iter().filter(move |(portion, trend)| {
                let is_flatter = trend.growth.power.typical < driver.growth.power.typical - FLATTER
                    && trend.growth.power.typical < driver.growth.power.low;
                portion.extent == extent && trend.last() > share * driver.last() && !is_flatter
            })
        };
        let function = leading(Extent::Function, 0.5)
            .max_by(|(a, _), (b, _)| a.layer.cmp(&b.layer).then(a.depth.total_cmp(&b.depth)));
        let inside = function.map(|function @ (Portion { spot, .. }, _)| {
            let lines = leading(Extent::Line, 0.5);
            let own =
                lines.filter(|(it, _)| (&it.spot.function, &it.spot.file) == (&spot.function, &spot.file));
            own.max_by(|(a, _), (b, _)| a.depth.total_cmp(&b.depth)).unwrap_or(function)
        });
        // The flatter rest may have held the fit of the whole below that of its largest part.
        if let Some((portion, trend)) = inside.filter(|it| it.1.growth.expected() > cpu.growth.expected()) {
            cpu.growth = trend.growth.plus(&rest(line, portion, time, reach));
        }
        let is_bare_name = |text: &&str| text.chars().all(|c| c.is_alphanumeric() || c == '_');
        let expression = leading(Extent::Expression, 2.0 / 3.0)
            .find_map(|(portion, _)| portion.spot.expression.as_deref().filter(|text| !is_bare_name(text)));
        Self {
            place: Place { expression: expression.or(line.spot.expression.as_deref()), ..place(&line.spot) },
            inside: inside.map(|(portion, trend)| (place(&portion.spot), trend.clone())),
            peak: memory.map(|design| Trend::of(design, &line.peak_bytes, reach, is_start_up)),
            cpu,
            unknowns,
        }
    }
}

/// Of the portions that plainly outgrow the rest of the line, the one that is sure to cost most; and that rest.
fn steepest<'a>(
    line: &Line,
    whole: &Trend,
    portions: &'a [(&Portion, Trend)],
    design: &Design,
    reach: f64,
) -> Option<(&'a Trend, Growth)> {
    let mut rising: Vec<_> = (portions.iter())
        .filter(|(_, trend)| matches!(trend.growth.shape, Shape::Power | Shape::Rising))
        .filter(|(_, trend)| trend.growth.power.typical > whole.growth.power.low)
        .collect();
    rising.sort_by(|(_, a), (_, b)| b.growth.forecast.low.total_cmp(&a.growth.forecast.low));
    rising.into_iter().find_map(|(portion, trend)| {
        let rest = rest(line, portion, design, reach);
        (trend.growth.sure_power > rest.power.high).then_some((trend, rest))
    })
}

/// Of a line without one of its portions.
fn rest(line: &Line, portion: &Portion, design: &Design, reach: f64) -> Growth {
    let without = |(&run, cpu_ns): (&usize, &u64)| {
        (run, cpu_ns.saturating_sub(portion.cpu_ns.get(&run).copied().unwrap_or(0)))
    };
    Growth::of(&design.points(&line.cpu_ns.iter().map(without).collect()), reach, false)
}

fn place(spot: &Spot) -> Place<'_> {
    Place {
        function: &spot.function,
        file: spot.file.as_deref(),
        line: spot.line,
        expression: spot.expression.as_deref(),
        language: spot.language,
        ..Place::default()
    }
}
