//! The reports of `tare scale`.

mod json;

pub use json::json;

use super::outline::Block;
use super::{Align, Style, Table, safe};
use crate::analysis::Place;
use crate::analysis::scale::{DEFAULT_REACH, Growth, Outlook, Row, Shape, Trend};
use crate::wording::units::{MISSING, bytes, count, counted, or_missing, seconds, three_digits};
use crate::wording::{function_name, shorten, shorten_middle};

/// A line with less of both the largest run and the forecast gets no row, unless rows are asked for.
const VISIBLE: f64 = 0.01;
const LEAST_PLACE: usize = 24;

/// Which lines get a row, and how wide it may be.
#[derive(Clone, Copy)]
pub struct Fit {
    asked_rows: Option<usize>,
    most_rows: usize,
    width: usize,
}

impl Fit {
    pub fn screen(style: Style) -> Self {
        Self { asked_rows: style.layout.rows, most_rows: 10, width: style.width }
    }

    pub fn document(style: Style) -> Self {
        Self { most_rows: 25, width: 200, ..Self::screen(style) }
    }
}

/// A kind of cost, with its unit.
#[derive(Clone, Copy)]
pub enum Measure {
    Cpu,
    Peak,
}

impl Measure {
    pub fn show(self, amount: f64) -> String {
        match self {
            Self::Cpu => duration(amount),
            Self::Peak if amount >= u64::MAX as f64 => format!("{amount:.0e} B"),
            Self::Peak => bytes(amount as u64),
        }
    }

    /// The lines that have this cost, by their forecast of it.
    pub fn ranked<'a, 'b>(self, outlook: &'b Outlook<'a>) -> Vec<(&'b Row<'a>, &'b Trend)> {
        let trend = |row: &'b Row<'a>| match self {
            Self::Cpu => Some((row, &row.cpu)),
            Self::Peak => Some((row, row.peak.as_ref()?)),
        };
        let mut rows: Vec<_> = outlook.rows.iter().filter_map(trend).collect();
        rows.retain(|(_, trend)| trend.means.iter().flatten().any(|&mean| mean > 0.0));
        rows.sort_by(|a, b| b.1.growth.expected().total_cmp(&a.1.growth.expected()));
        rows
    }

    /// Those that get a row, and the rest.
    pub fn split<'a, 'b>(self, outlook: &'b Outlook<'a>, fit: Fit) -> [Vec<(&'b Row<'a>, &'b Trend)>; 2] {
        let rows = self.ranked(outlook);
        let [now, then] = [Trend::last, |trend: &Trend| trend.growth.expected()]
            .map(|figure| VISIBLE * rows.iter().map(|row| figure(row.1)).sum::<f64>());
        let mut room = fit.asked_rows.unwrap_or(fit.most_rows);
        let is_shown = |(_, trend): &(&Row, &Trend)| {
            let is_visible = fit.asked_rows.is_some() || trend.last() > now || trend.growth.expected() > then;
            let is_shown = is_visible && room > 0;
            room -= usize::from(is_shown);
            is_shown
        };
        <[_; 2]>::from(rows.into_iter().partition::<Vec<_>, _>(is_shown))
    }
}

pub fn title(outlook: &Outlook) -> String {
    format!("How {} grows with {}", shorten_middle(&outlook.scale.command, 200), outlook.scale.parameter)
}

/// The title and the runs, CPU time, memory, and warnings.
pub fn outline(outlook: &Outlook, fit: Fit) -> [Vec<Block>; 4] {
    let cpu = table(outlook, Measure::Cpu, fit).into_iter().chain(total(outlook).map(Block::Text));
    [
        vec![Block::Title(title(outlook)), Block::Text(runs(outlook))],
        cpu.collect(),
        Vec::from_iter(table(outlook, Measure::Peak, fit)),
        outlook.warnings().into_iter().map(Block::Warning).collect(),
    ]
}

fn runs(outlook: &Outlook) -> String {
    let scale = outlook.scale;
    let ends = [scale.values[0], outlook.largest]
        .map(|at| format!("{} at {}", or_missing(outlook.mean_at(at, |run| run.cpu_s), seconds), value(at)));
    let ends = if outlook.largest > scale.values[0] { ends.join(" to ") } else { ends[0].clone() };
    let more = if scale.partial || outlook.is_settled() {
        ""
    } else {
        " Larger values or more --budget would narrow the exponents."
    };
    format!("{}, with CPU time of {ends}.{more}", counted(scale.runs.len() as u64, "run"))
}

fn total(outlook: &Outlook) -> Option<String> {
    let (parameter, target) = (&outlook.scale.parameter, value(outlook.target));
    let default =
        outlook.scale.forecast.is_none().then(|| {
            format!("The forecast is for {DEFAULT_REACH}× the largest value; --forecast sets another.")
        });
    let total = outlook.total().map(|total| {
        let [typical, low, high] = [total.typical, total.low, total.high].map(duration);
        format!("In all, {typical} of CPU time at {parameter} = {target} ({low} to {high}).")
    });
    total.into_iter().chain(default).reduce(|total, default| format!("{total} {default}"))
}

fn table(outlook: &Outlook, measure: Measure, fit: Fit) -> Option<Block> {
    let [shown, rest] = measure.split(outlook, fit);
    let figures = |trend: &Trend| {
        let show = |amount| measure.show(amount);
        let forecast = match (trend.growth.forecast(), trend.growth.at_least()) {
            (Some(forecast), _) => show(forecast.typical),
            (None, least) => or_missing(least, |(_, least)| format!("≥ {}", show(least))),
        };
        let most = or_missing(trend.growth.forecast(), |forecast| show(forecast.high));
        vec![grows_as(&trend.growth, &outlook.scale.parameter), show(trend.last()), forecast, most]
    };
    let mut rows = Vec::new();
    for (row, trend) in &shown {
        rows.push((figures(trend), "", row.place));
        let inside = row.inside.iter().filter(|_| matches!(measure, Measure::Cpu));
        rows.extend(inside.map(|(place, trend)| (figures(trend), "  in ", *place)));
    }
    let others = counted(rest.len() as u64, "other line");
    let others_last: f64 = rest.iter().map(|row| row.1.last()).sum();
    if others_last > 0.0 {
        let last = measure.show(others_last);
        rows.push((
            vec![String::new(), last, String::new(), String::new()],
            "",
            Place { function: &others, ..Place::default() },
        ));
    }

    let first = if matches!(measure, Measure::Cpu) { "grows as" } else { "peak grows as" };
    let [now, then] = [outlook.largest, outlook.target].map(|at| format!("at {}", value(at)));
    let headings = [first, &now, &then, "up to"].map(|heading| (heading, Align::Right));
    let bare = Table::new(headings).with_rows(rows.iter().map(|row| row.0.clone()));
    let room = bare.room_after(fit.width).max(LEAST_PLACE);
    let mut table = Table::new(headings.into_iter().chain([("where", Align::Left)]));
    for (mut figures, indent, place) in rows {
        for line in whereabouts(indent, place, room) {
            table.row(figures.iter().chain([&line]));
            figures.fill(String::new());
        }
    }
    (!table.is_empty()).then_some(Block::Table(table))
}

/// A second line takes what the first has no room for. A library's line means little without its function.
fn whereabouts(indent: &str, place: Place, room: usize) -> Vec<String> {
    let function = function_name(&safe::terminal(place.scope()), room - 4);
    let Some(location) = place.location() else {
        return vec![indent.to_owned() + &shorten_middle(&safe::terminal(place.function), room)];
    };
    let location = indent.to_owned() + &shorten_middle(&safe::terminal(&location), room - indent.len());
    let expression = place.brief_expression().map(|text| safe::terminal(&text).into_owned());
    let is_named = expression.is_none() || !indent.is_empty();
    let mut lines = vec![location];
    for text in is_named.then_some(function).into_iter().chain(expression) {
        let longer = format!("{}  {text}", lines[lines.len() - 1]);
        if shorten(&longer, room) == longer {
            lines.pop();
            lines.push(longer);
        } else {
            lines.push(shorten(&format!("    {text}"), room));
        }
    }
    lines
}

/// `n^2.0 ±0.1`.
pub fn grows_as(growth: &Growth, parameter: &str) -> String {
    let name = if parameter.chars().count() <= 4 { parameter } else { "n" };
    match (growth.shape, growth.exponent(), growth.at_least()) {
        (Shape::Fixed, ..) => "fixed".to_owned(),
        (_, Some(exponent), _) => format!("{name}^{:.1} ±{:.1}", exponent.typical, growth.margin().max(0.1)),
        (_, None, Some((least, _))) => format!("≥ {name}^{:.1}", (least * 10.0).floor() / 10.0),
        (_, None, None) => MISSING.to_owned(),
    }
}

/// `16,000`, `0.25`.
pub fn value(value: f64) -> String {
    // A product such as 100 × 0.07 has stray digits.
    let value = format!("{value:.14e}").parse().unwrap_or(value);
    match value {
        1e15.. => format!("{value:e}"),
        _ if value.fract() == 0.0 => count(value as u64),
        _ => value.to_string(),
    }
}

/// `59.0 min`, `3.20 days`.
fn duration(time_s: f64) -> String {
    const UNITS: [(f64, &str); 4] =
        [(31_557_600.0, "years"), (86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    match UNITS.iter().find(|(unit_s, _)| time_s >= 2.0 * unit_s) {
        Some((unit_s, unit)) if time_s / unit_s >= 1e4 => format!("{:.0e} {unit}", time_s / unit_s),
        Some((unit_s, unit)) => format!("{} {unit}", three_digits(time_s / unit_s)),
        None => seconds(time_s),
    }
}
