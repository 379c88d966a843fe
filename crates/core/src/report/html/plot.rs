//! Small SVG plots that need no script and no style sheet.

use std::fmt::Write;

use unicode_width::UnicodeWidthChar;

use crate::report::safe;
use crate::wording::{shorten_apart, shorten_middle, units};

const WIDTH: f64 = 600.0;
const INK: &str = "currentColor";
const TOP: f64 = 28.0;
const BOTTOM: f64 = 34.0;
const SECOND_ROW: f64 = 14.5;
/// Text of a plot this wide can still be read on a phone.
const NARROW: f64 = 400.0;
const RIGHT: f64 = 30.0;

/// Okabe and Ito's colours, which stay apart for colour-blind readers, on light and on dark.
const COLOURS: [&str; 6] = ["#2b8fd6", "#e08a00", "#8a8f98", "#cc79a7", "#009e73", "#56b4e9"];
/// Each series has a shape as well: a circle, a square, a triangle, a diamond and a triangle on its tip.
const SHAPES: [&str; 5] = [
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4l4 7h-8z",
    "m0-4.5l4 4.5l-4 4.5l-4-4.5z",
    "m0 4l4-7h-8z",
];

pub enum Mark {
    Stroke { path: String, colour: &'static str, width: f64, opacity: f64 },
    Fill { path: String, colour: &'static str, opacity: f64 },
    Label { x: f64, y: f64, anchor: &'static str, label: String },
}

/// A range of values with its ticks.
pub struct Axis {
    low: f64,
    high: f64,
    logarithmic: bool,
    has_places: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From zero to a little above the largest value. Ticks are round multiples of `unit`.
    pub fn from_zero(largest: f64, unit: f64, show: impl Fn(f64) -> String) -> Self {
        let high = if largest > 0.0 && largest.is_finite() { largest * 1.03 } else { unit };
        let ticks = round_steps(0.0, high / unit).map(|tick| (tick * unit, show(tick * unit))).collect();
        Self { low: 0.0, high, logarithmic: false, has_places: false, ticks }
    }

    /// Around positive values, on a scale that gives equal ratios equal room.
    pub fn around(values: impl IntoIterator<Item = f64>, show: impl Fn(f64) -> String) -> Self {
        let (low, high) = values.into_iter().fold((f64::MAX, 0.0f64), |(l, h), v| (l.min(v), h.max(v)));
        let (low, high) = if 0.0 < low && low <= high { (low, high) } else { (1.0, 1.0) };
        let padding = (high / low).powf(0.05).max(1.02);
        let (low, high) = (low / padding, high * padding);
        let decades = (high / low).log10();
        let ticks: Vec<f64> = if decades < 0.8 {
            round_steps(low, high).collect()
        } else {
            let factors: &[f64] = if decades < 2.2 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            let powers =
                (low.log10().floor() as i32..=high.log10().ceil() as i32).step_by(1 + decades as usize / 7);
            powers.flat_map(|power| factors.iter().map(move |factor| factor * 10f64.powi(power))).collect()
        };
        let ticks =
            ticks.into_iter().filter(|tick| (low..=high).contains(tick)).map(|tick| (tick, show(tick)));
        Self { low, high, logarithmic: true, has_places: false, ticks: ticks.collect() }
    }

    /// One place for each label, at 0, 1, 2 and so on. At most `most` of them are written.
    pub fn places(labels: &[String], most: usize) -> Self {
        let ticks = labels.iter().enumerate().step_by(labels.len().div_ceil(most).max(1));
        let ticks = ticks.map(|(at, label)| (at as f64, label.clone())).collect();
        Self { low: -0.5, high: labels.len() as f64 - 0.5, logarithmic: false, has_places: true, ticks }
    }

    /// The same, running the other way.
    pub fn reversed(self) -> Self {
        Self { low: self.high, high: self.low, ..self }
    }

    /// Where a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low));
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    pub fn value(&self, share: f64) -> f64 {
        match self.logarithmic {
            true => self.low * (self.high / self.low).powf(share),
            false => self.low + (self.high - self.low) * share,
        }
    }
}

fn round_steps(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let rough = (high - low) / 5.5;
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
    (0..8).map(move |index| ((low / step).ceil() + f64::from(index)) * step).filter(move |&tick| tick <= high)
}

/// A factor such as `0.25×`, without the zeros that a tick does not need.
pub fn factor(value: f64) -> String {
    if value < 1000.0 {
        format!("{}×", format!("{value:.2e}").parse::<f64>().unwrap_or(value))
    } else {
        units::times(value)
    }
}

/// Cuts the middle out of a long label, since labels tend to differ at their ends.
pub fn shorten(label: &str, most: usize) -> String {
    let letters: Vec<char> = label.chars().collect();
    if letters.len() <= most {
        return label.to_owned();
    }
    letters[..most / 2].iter().chain(&['…']).chain(&letters[letters.len() - (most - 1) / 2..]).collect()
}

/// What a label takes in the widest of the usual fonts, roughly.
fn text_width(text: &str) -> f64 {
    let letter = |c: char| match c {
        _ if c.width() == Some(2) || "mwMW…%@".contains(c) => 11.5,
        _ if "fijlrt .,:;/-'()".contains(c) => 4.6,
        _ if c.is_uppercase() || "=+×#".contains(c) => 9.0,
        _ => 7.4,
    };
    safe::terminal(text).chars().map(letter).sum()
}

pub struct Plot {
    pub title: &'static str,
    pub caption: &'static str,
    pub width: f64,
    pub height: f64,
    pub marks: Vec<Mark>,
    pub x: Axis,
    y: Axis,
    left: f64,
    top: f64,
}

impl Plot {
    /// A plot with its grid and a legend, which names the series in order.
    pub fn new(
        title: &'static str,
        caption: &'static str,
        x: Axis,
        y: Axis,
        height: f64,
        legend: &[String],
    ) -> Self {
        Self::of_size(title, caption, x, y, (WIDTH, height), legend)
    }

    /// One without a legend, for phones too.
    pub fn narrow(title: &'static str, caption: &'static str, x: Axis, y: Axis, height: f64) -> Self {
        Self::of_size(title, caption, x, y, (NARROW, height), &[])
    }

    fn of_size(
        title: &'static str,
        caption: &'static str,
        x: Axis,
        y: Axis,
        (width, height): (f64, f64),
        legend: &[String],
    ) -> Self {
        let left = 14.0 + y.ticks.iter().map(|(_, label)| text_width(label)).fold(30.0, f64::max);
        let mut marks = Vec::new();
        let (mut across, mut down) = (left, 14.0);
        for (series, label) in shorten_apart(legend, 34, shorten_middle).into_iter().enumerate() {
            if across + text_width(&label) > width - RIGHT {
                (across, down) = (left, down + 16.0);
            }
            marks.push(dots(series, [(across + 4.0, down)]));
            let next = across + text_width(&label) + 26.0;
            marks.push(Mark::Label { x: across + 13.0, y: down, anchor: "start", label });
            across = next;
        }
        let top = if legend.is_empty() { 10.0 } else { down - 14.0 + TOP };
        let mut plot = Self { title, caption, width, height: top + height + BOTTOM, marks, x, y, left, top };
        plot.grid();
        plot
    }

    pub fn most_pixels(&self) -> f64 {
        (1.4 * self.width).min(640.0)
    }

    fn grid(&mut self) {
        let (mut path, floor) = (String::new(), self.height - BOTTOM);
        let mut labels = Vec::new();
        for (value, label) in &self.x.ticks {
            let (x, half) = (self.at((*value, 0.0)).0, text_width(label) / 2.0);
            path += &self::path([(x, self.top), (x, floor)]);
            labels.push((x.max(half).min(self.width - half), half + 2.0, label));
        }
        // Labels that would run into each other are thinned out evenly. Names cannot be guessed, so they take two rows first.
        let are_apart = |&step: &usize| {
            labels
                .iter()
                .zip(labels.iter().skip(step))
                .all(|(one, next)| (next.0 - one.0).abs() >= one.1 + next.1)
        };
        let step = (1..labels.len()).find(are_apart).unwrap_or(labels.len().max(1));
        let (rows, step) = if self.x.has_places && step > 1 { (2, step.div_ceil(2)) } else { (1, step) };
        for (at, &(x, _, label)) in labels.iter().step_by(step).enumerate() {
            let y = floor + 12.0 + SECOND_ROW * (at % rows) as f64;
            self.marks.push(Mark::Label { x, y, anchor: "middle", label: label.clone() });
        }
        for (value, label) in &self.y.ticks {
            let y = self.at((0.0, *value)).1;
            path += &self::path([(self.left, y), (self.width - RIGHT, y)]);
            self.marks.push(Mark::Label { x: self.left - 7.0, y, anchor: "end", label: label.clone() });
        }
        self.marks.push(Mark::Stroke { path, colour: INK, width: 1.0, opacity: 0.13 });
    }

    fn at(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let floor = self.height - BOTTOM;
        (
            self.left + (self.width - RIGHT - self.left) * self.x.share(x),
            floor - (floor - self.top) * self.y.share(y),
        )
    }

    fn path(&self, points: &[(f64, f64)]) -> String {
        path(points.iter().map(|&point| self.at(point)))
    }

    /// A line in the colour of a series, or in that of the text.
    pub fn line(&mut self, series: Option<usize>, points: &[(f64, f64)]) {
        self.marks.push(Mark::Stroke {
            path: self.path(points),
            colour: colour(series),
            width: 1.6,
            opacity: 0.9,
        });
    }

    pub fn area(&mut self, series: Option<usize>, opacity: f64, outline: &[(f64, f64)]) {
        self.marks.push(Mark::Fill { path: self.path(outline), colour: colour(series), opacity });
    }

    pub fn dots(&mut self, series: usize, points: &[(f64, f64)]) {
        self.marks.push(dots(series, points.iter().map(|&point| self.at(point))));
    }

    /// Names a point, unless that would run into another label. It is above the point, or else below.
    pub fn label(&mut self, point: (f64, f64), label: String, is_above: bool) {
        let (x, y) = self.at(point);
        let half = |text: &str| text_width(text) / 2.0;
        let x = x.max(self.left + half(&label));
        let is_free = |&y: &f64| {
            !self.marks.iter().any(|mark| {
                matches!(mark, Mark::Label { x: across, y: down, label: other, anchor: "middle" }
                    if (across - x).abs() < half(&label) + half(other) && (down - y).abs() < 11.5)
            })
        };
        let places = [11.0, 23.0].map(|away| if is_above { y - away } else { y + away });
        if let Some(y) = places.into_iter().filter(|&y| y > 5.0).find(is_free) {
            self.marks.push(Mark::Label { x, y, anchor: "middle", label });
        }
    }

    /// A line with enough of its points marked to tell its series by shape.
    pub fn marked_line(&mut self, series: usize, points: &[(f64, f64)]) {
        self.line(Some(series), points);
        let marked: Vec<_> = points.iter().copied().step_by(points.len().div_ceil(40).max(1)).collect();
        self.dots(series, &marked);
    }
}

fn colour(series: Option<usize>) -> &'static str {
    series.map_or(INK, |series| COLOURS[series % COLOURS.len()])
}

fn path(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    points.into_iter().fold(String::new(), |mut path, (x, y)| {
        let command = if path.is_empty() { 'M' } else { 'L' };
        write!(path, "{command}{x:.1} {y:.1}").expect("a string takes any text");
        path
    })
}

fn dots(series: usize, points: impl IntoIterator<Item = (f64, f64)>) -> Mark {
    let path = points.into_iter().map(|point| path([point]) + SHAPES[series % SHAPES.len()]).collect();
    Mark::Fill { path, colour: colour(Some(series)), opacity: 1.0 }
}
