//! Which sites account for the difference between two profiles.

mod matching;

use std::collections::BTreeMap;

use matching::Pairing;
pub use matching::functions as matching_functions;
use serde::{Deserialize, Serialize};

use super::place::without_arguments;
use super::tree::Tree;
use super::{Place, lines};
use crate::model::{Cost, Language, Metric, Note, Profile};

/// Standard errors. A diff has many rows, so the usual two would mark some by chance.
const SIGNIFICANT: f64 = 3.0;
/// The row for CPU time that the kernel counted beyond the samples.
pub const NOT_SAMPLED: &str = "[not sampled]";

/// What the two profiles have in common to be compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Samples,
    /// Parts of each profile's whole, where only one has times.
    Share,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub unit: Unit,
    pub old: Side,
    pub new: Side,
    /// Largest first. They add up to the difference between the totals.
    pub changes: Vec<Change>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub command: Vec<String>,
    pub wall_s: Option<f64>,
    pub samples: Option<u64>,
    /// In the diff's unit.
    pub total: f64,
}

/// Named and placed as in the new profile, if the site is there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub expression: Option<String>,
    /// Where the expression was edited, what it was before.
    pub old_expression: Option<String>,
    pub old_cpu_s: Option<f64>,
    pub new_cpu_s: Option<f64>,
    /// In the diff's unit.
    pub old: f64,
    pub new: f64,
    /// Beyond sampling error. Missing where the profiles have no sample counts.
    pub significant: Option<bool>,
}

impl Change {
    pub fn place(&self) -> Place<'_> {
        let language = if self.expression.is_some() { Language::Python } else { Language::Native };
        let (file, expression) = (self.file.as_deref(), self.expression.as_deref());
        Place { function: &self.function, file, line: self.line, expression, language }
    }
}

pub fn between(old: &Profile, new: &Profile) -> Diff {
    scaled([old, new], [1.0; 2])
}

/// With each side's figures multiplied by a factor: one over its number of calls gives costs per call.
pub fn scaled(profiles: [&Profile; 2], factors: [f64; 2]) -> Diff {
    let prepared = profiles.map(super::prepare);
    let profiles = [&*prepared[0], &*prepared[1]];
    let unit = match profiles.map(|profile| profile.measured.has(Metric::Cpu)) {
        [true, true] => Unit::Seconds,
        [false, false] => Unit::Samples,
        _ => Unit::Share,
    };
    let functions = matching_functions(profiles[0], profiles[1]);
    let by_expression =
        profiles.iter().all(|profile| profile.sites.iter().any(|site| site.expression.is_some()));
    let rows = [0, 1].map(|side| rows(profiles[side], &functions[side], by_expression));
    let mut joined: BTreeMap<u32, [Option<Row>; 2]> = BTreeMap::new();
    for (side, ids) in matching_rows(&rows).into_iter().enumerate() {
        for (id, row) in ids.into_iter().zip(&rows[side]) {
            joined.entry(id).or_default()[side].get_or_insert(Row { cost: Cost::default(), ..*row }).cost +=
                row.cost;
        }
    }
    let scales = [0, 1].map(|side| Scale::of(profiles[side], &rows[side], unit, factors[side]));
    let mut changes: Vec<Change> = joined.values().map(|sides| change(sides, &scales)).collect();
    changes.sort_by(|left, right| (right.new - right.old).abs().total_cmp(&(left.new - left.old).abs()));
    let [old, new] = scales.map(|scale| Side {
        command: scale.profile.command.clone(),
        wall_s: scale.profile.wall_s,
        samples: scale.profile.measured.has(Metric::Samples).then_some(scale.all[Metric::Samples]),
        total: scale.amount(scale.all),
    });
    Diff { unit, old, new, changes, warnings: warnings(profiles, unit) }
}

/// An innermost Python site, or a whole function where there is no expression to go by.
#[derive(Clone, Copy)]
struct Row<'a> {
    /// Missing for the rows that are not code.
    function: Option<u32>,
    place: Place<'a>,
    /// The line within the function, which edits elsewhere do not move.
    offset: Option<i64>,
    cost: Cost,
}

fn rows<'a>(profile: &'a Profile, functions: &[u32], by_expression: bool) -> Vec<Row<'a>> {
    let tree = Tree::of(profile);
    let mut rows = BTreeMap::new();
    for line in
        lines::billed(profile, &tree, lines::PYTHON_SITE).iter().filter(|line| line.cost.size(profile) > 0)
    {
        let mut row =
            Row { function: None, place: Place::of(profile, line.site), offset: None, cost: Cost::default() };
        let mut column = None;
        if let Some(id) = line.site {
            let (site, function) = (&profile.sites[id as usize], profile.function_of(id));
            row.function = Some(functions[site.function as usize]);
            if by_expression && function.language == Language::Python && site.expression.is_some() {
                row.offset =
                    site.line.zip(function.line).map(|(line, first)| i64::from(line) - i64::from(first));
                column = site.span.map(|span| span.column);
            } else {
                row.place = Place { line: function.line, expression: None, ..row.place };
            }
        }
        rows.entry((row.function, row.place.line, column, row.place.expression)).or_insert(row).cost +=
            line.cost;
    }
    let mut rows: Vec<Row> = rows.into_values().collect();
    let rest_s = profile
        .cpu_s
        .filter(|_| profile.measured.has(Metric::Cpu))
        .map_or(0.0, |cpu_s| cpu_s - tree.all.cpu_s());
    if rest_s > 1e-6 {
        let cost = Cost::of(Metric::Cpu, (rest_s * 1e9) as u64);
        rows.push(Row {
            function: None,
            place: Place { function: NOT_SAMPLED, ..Place::default() },
            offset: None,
            cost,
        });
    }
    rows
}

fn matching_rows(rows: &[Vec<Row>; 2]) -> [Vec<u32>; 2] {
    let mut pairing = Pairing::new([&rows[0], &rows[1]]);
    pairing.join(|row| row.function.is_none().then_some(row.place.function));
    pairing.pair(|row| Some((row.function?, row.place.expression?)));
    pairing.pair(|row| Some((row.function?, row.place.expression?, row.offset?)));
    pairing.join(|row| Some((row.function?, row.place.expression)));
    // An expression whose arguments or constants were edited is still the same site.
    let outline = |row: &Row| {
        let text = row.place.expression?.replace('(', "(....");
        Some(without_arguments(&text).replace(|c: char| c.is_ascii_digit() || "_. ".contains(c), ""))
    };
    pairing.pair(|row| Some((row.function?, outline(row)?, row.offset?)));
    pairing.pair(|row| Some((row.function?, outline(row)?)));
    pairing.finish()
}

/// Turns one side's costs into the diff's unit.
struct Scale<'a> {
    profile: &'a Profile,
    all: Cost,
    factor: f64,
    per_size: f64,
}

impl<'a> Scale<'a> {
    fn of(profile: &'a Profile, rows: &[Row], unit: Unit, factor: f64) -> Self {
        let mut all = Cost::default();
        rows.iter().for_each(|row| all += row.cost);
        let per_size = match unit {
            Unit::Seconds => factor / 1e9,
            Unit::Samples => factor,
            Unit::Share => 1.0 / all.size(profile).max(1) as f64,
        };
        Self { profile, all, factor, per_size }
    }

    fn amount(&self, cost: Cost) -> f64 {
        cost.size(self.profile) as f64 * self.per_size
    }

    fn cpu_s(&self, cost: Cost) -> Option<f64> {
        self.profile.measured.has(Metric::Cpu).then(|| cost[Metric::Cpu] as f64 / 1e9 * self.factor)
    }

    /// Of a Poisson count. A row without samples may just have missed one.
    fn variance(&self, cost: Cost) -> Option<f64> {
        self.profile.measured.has(Metric::Samples).then(|| match cost[Metric::Samples] {
            0 => {
                let sample = self.amount(self.all) / self.all[Metric::Samples].max(1) as f64;
                sample * self.amount(cost).max(sample)
            }
            samples => self.amount(cost).powi(2) / samples as f64,
        })
    }
}

fn change(sides: &[Option<Row>; 2], scales: &[Scale; 2]) -> Change {
    let costs = sides.map(|row| row.map(|row| row.cost).unwrap_or_default());
    let [old, new] = [0, 1].map(|side| scales[side].amount(costs[side]));
    let variance = (0..2).filter_map(|side| scales[side].variance(costs[side])).reduce(|old, new| old + new);
    let place = sides[1].or(sides[0]).map(|row| row.place).unwrap_or_default();
    let old_expression =
        sides[0].and_then(|row| row.place.expression).filter(|&old| Some(old) != place.expression);
    Change {
        function: place.function.to_owned(),
        file: place.file.map(str::to_owned),
        line: place.line,
        expression: place.expression.map(str::to_owned),
        old_expression: old_expression.map(str::to_owned),
        old_cpu_s: scales[0].cpu_s(costs[0]),
        new_cpu_s: scales[1].cpu_s(costs[1]),
        old,
        new,
        significant: variance.map(|variance| (new - old).abs() > SIGNIFICANT * variance.sqrt()),
    }
}

fn warnings(profiles: [&Profile; 2], unit: Unit) -> Vec<Note> {
    let mut warnings = Vec::new();
    for (side, profile) in ["old", "new"].into_iter().zip(profiles) {
        let about = |note: &Note| Note::new(&note.code, format!("In the {side} profile: {}", note.message));
        warnings.extend(profile.warnings.iter().map(about));
        if profile.partial || profile.exit_code.is_some_and(|code| code != 0) {
            let message = format!(
                "The {side} profile's run failed or was cut short, so it may hold less work. Record it again."
            );
            warnings.push(Note::new("run_incomplete", message));
        }
    }
    if unit == Unit::Share {
        let message = "Only one profile has times, so shares are compared. Record both in the same way to compare times.";
        warnings.push(Note::new("profiles_differ", message));
    }
    warnings
}
