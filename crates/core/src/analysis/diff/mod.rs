//! Which sites account for the difference between two profiles.

mod matching;
mod others;
mod requests;
mod rows;

use std::collections::BTreeMap;

pub use matching::functions as matching_functions;
pub use others::{Amounts, Others, Shift};
pub use requests::{RequestChange, RequestSide, RequestUnit};
use rows::Row;
use serde::{Deserialize, Serialize};

use super::{Place, bill, prepare};
use crate::model::comparison::HotLine;
use crate::model::{Cost, Language, Metric, Note, Profile, Window};
use crate::wording::{clock, units};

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
    /// By line of the user's, with the largest change of CPU time first. They add up to the difference between the totals.
    pub lines: Vec<Change>,
    /// The same by innermost Python site, whoever wrote it.
    pub changes: Vec<Change>,
    pub requests_unit: Option<RequestUnit>,
    pub requests: Vec<RequestChange>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Side {
    pub command: Vec<String>,
    pub started_unix_s: Option<f64>,
    pub window: Option<Window>,
    /// What it covers, if it is read by the clock.
    #[serde(skip)]
    pub clock: Option<String>,
    pub wall_s: Option<f64>,
    pub samples: Option<u64>,
    /// Other tools' files may hold wall times.
    #[serde(skip)]
    pub is_imported: bool,
    /// Of anonymous memory, with the part that no line accounts for.
    #[serde(skip)]
    pub peak_bytes: Option<u64>,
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
    pub inside: Option<HotLine>,
    #[serde(skip)]
    pub inside_waiting: Option<HotLine>,
    #[serde(skip)]
    pub inside_memory: Option<HotLine>,
    /// Lines have them, and sites do not.
    #[serde(flatten)]
    pub others: Option<Others>,
    #[serde(skip)]
    pub language: Language,
    #[serde(skip)]
    pub cell: Option<u32>,
}

impl Change {
    /// False for a line that only waits, or only holds memory.
    pub fn runs(&self) -> bool {
        self.old > 0.0 || self.new > 0.0
    }

    pub fn place(&self) -> Place<'_> {
        let (file, expression) = (self.file.as_deref(), self.expression.as_deref());
        Place {
            function: &self.function,
            file,
            line: self.line,
            expression,
            cell: self.cell,
            language: self.language,
        }
    }
}

impl HotLine {
    fn at(place: Place, share: f64) -> Self {
        let (file, expression) = (place.file.map(str::to_owned), place.expression.map(str::to_owned));
        Self { function: place.function.to_owned(), file, line: place.line, expression, share }
    }

    pub fn place(&self) -> Place<'_> {
        let (file, expression) = (self.file.as_deref(), self.expression.as_deref());
        let language = file.map(Language::of_file).unwrap_or_default();
        Place { function: &self.function, file, line: self.line, expression, language, cell: None }
    }
}

/// Takes the profiles as they were saved.
pub fn between(old: &Profile, new: &Profile) -> Diff {
    scaled([old, new], [1.0; 2])
}

/// With each side's figures multiplied by a factor: one over its number of calls gives costs per call.
pub fn scaled(profiles: [&Profile; 2], factors: [f64; 2]) -> Diff {
    let (prepared, billed) = (profiles.map(prepare), profiles.map(bill));
    let (profiles, billed) = ([&*prepared[0], &*prepared[1]], billed.each_ref());
    let unit = match profiles.map(|profile| profile.measured.has(Metric::Cpu)) {
        [true, true] => Unit::Seconds,
        [false, false] => Unit::Samples,
        _ => Unit::Share,
    };
    let with_text = profiles.map(|profile| profile.sites.iter().any(|site| site.expression.is_some()));
    // A run may be so short that no sample fell into the user's code, which says nothing of what it could have shown.
    let is_blank = |side: usize| !profiles[side].functions.iter().any(|function| function.is_yours());
    let has_text =
        with_text.contains(&true) && [0, 1].into_iter().all(|side| with_text[side] || is_blank(side));
    let functions = matching_functions(profiles[0], profiles[1]);
    let sites = [0, 1].map(|side| rows::of_sites(profiles[side], &functions[side], has_text));
    let functions = matching_functions(billed[0], billed[1]);
    let lines = [0, 1].map(|side| rows::of_lines(billed[side], &functions[side], has_text));

    let scales = [0, 1].map(|side| Scale::of(profiles[side], &sites[side], unit, factors[side]));
    let (lines, changes) = (changes(&lines, true, &scales), changes(&sites, false, &scales));
    let [old, new] = scales.map(|scale| Side {
        command: scale.profile.command.clone(),
        started_unix_s: scale.profile.started_unix_s,
        window: scale.profile.selected.window,
        clock: clock::covered_by(scale.profile),
        wall_s: scale.profile.wall_s,
        samples: scale.profile.measured.has(Metric::Samples).then_some(scale.all[Metric::Samples]),
        is_imported: scale.profile.imported_from.is_some(),
        peak_bytes: scale.profile.memory.peak_anonymous_bytes,
        total: scale.amount(&scale.all),
    });
    let (requests_unit, requests) = requests::changes(billed);
    Diff { unit, old, new, lines, changes, requests_unit, requests, warnings: warnings(billed, unit) }
}

fn changes(rows: &[Vec<Row>; 2], are_lines: bool, scales: &[Scale; 2]) -> Vec<Change> {
    let mut joined: BTreeMap<u32, [Option<Row>; 2]> = BTreeMap::new();
    for (side, ids) in rows::matching(rows, are_lines).into_iter().enumerate() {
        for (id, row) in ids.into_iter().zip(&rows[side]) {
            match &mut joined.entry(id).or_default()[side] {
                Some(earlier) => earlier.cost += &row.cost,
                none => *none = Some(row.clone()),
            }
        }
    }
    let (profiles, factors) = (scales.each_ref().map(|it| it.profile), scales.each_ref().map(|it| it.factor));
    let others = |sides| are_lines.then(|| Others::of(sides, profiles, factors));
    let mut changes: Vec<_> =
        joined.values().map(|sides| Change { others: others(sides), ..change(sides, scales) }).collect();
    changes.sort_by(|left, right| (right.new - right.old).abs().total_cmp(&(left.new - left.old).abs()));
    changes
}

/// Splits changes into those worth a row and the rest. Beside a significant one, noise is only worth a row if it is large.
pub fn worth_showing<T>(
    changes: &[T],
    rows: Option<usize>,
    facts: impl Fn(&T) -> (f64, bool),
) -> (Vec<&T>, Vec<&T>) {
    const USUAL_ROWS: usize = 10;
    let largest =
        changes.iter().map(&facts).filter(|facts| facts.1).fold(0.0, |most, facts| facts.0.abs().max(most));
    let is_worth = |change: &&T| rows.is_some() || facts(change).1 || facts(change).0.abs() > largest / 4.0;
    let (mut shown, mut rest): (Vec<_>, Vec<_>) = changes.iter().partition(is_worth);
    shown.sort_by_key(|change| !facts(change).1);
    rest.extend(shown.split_off(shown.len().min(rows.unwrap_or(USUAL_ROWS))));
    (shown, rest)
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
        let all: Cost = rows.iter().map(|row| &row.cost).sum();
        let per_size = match unit {
            Unit::Seconds => factor / 1e9,
            Unit::Samples => factor,
            Unit::Share => 1.0 / all.size(profile).max(1) as f64,
        };
        Self { profile, all, factor, per_size }
    }

    fn amount(&self, cost: &Cost) -> f64 {
        cost.size(self.profile) as f64 * self.per_size
    }

    fn cpu_s(&self, cost: &Cost) -> Option<f64> {
        self.profile.measured.has(Metric::Cpu).then(|| cost[Metric::Cpu] as f64 / 1e9 * self.factor)
    }

    /// What one sample stands for.
    fn weight(&self) -> f64 {
        self.amount(&self.all) / self.all[Metric::Samples].max(1) as f64
    }

    /// Of a Poisson count. A row without samples may just have missed one.
    fn variance(&self, cost: &Cost) -> Option<f64> {
        self.profile.measured.has(Metric::Samples).then(|| match cost[Metric::Samples] {
            0 => self.weight() * self.amount(cost).max(self.weight()),
            samples => self.amount(cost).powi(2) / samples as f64,
        })
    }
}

fn change(sides: &[Option<Row>; 2], scales: &[Scale; 2]) -> Change {
    let (sides, nothing) = (sides.each_ref().map(Option::as_ref), Cost::default());
    let costs = sides.map(|row| row.map_or(&nothing, |row| &row.cost));
    let [old, new] = [0, 1].map(|side| scales[side].amount(costs[side]));
    let variance = (0..2).filter_map(|side| scales[side].variance(costs[side])).reduce(|old, new| old + new);
    // Where one side's samples weigh far more, a few too few there would also make its error look small. This is the
    // variance if nothing has changed.
    let has_samples = scales.iter().all(|scale| scale.profile.measured.has(Metric::Samples));
    let pooled = if has_samples { old * scales[1].weight() + new * scales[0].weight() } else { 0.0 };
    let place = sides[1].or(sides[0]).map(|row| row.place).unwrap_or_default();
    let old_expression =
        sides[0].and_then(|row| row.place.expression).filter(|&old| Some(old) != place.expression);
    let larger = usize::from(new > old);
    let inside = sides[larger].and_then(|row| row.inside.as_ref());
    let inside = inside.map(|(place, cost)| HotLine::at(*place, scales[larger].amount(cost) / old.max(new)));
    let other_inside = |(index, metric): (usize, Metric)| {
        let row = sides.into_iter().flatten().max_by_key(|row| row.cost[metric])?;
        row.other_insides[index].map(|(place, share)| HotLine::at(place, share))
    };
    Change {
        inside,
        inside_waiting: other_inside((0, Metric::Wait)),
        inside_memory: other_inside((1, Metric::PeakResident)),
        function: place.function.to_owned(),
        file: place.file.map(str::to_owned),
        line: place.line,
        expression: place.expression.map(str::to_owned),
        old_expression: old_expression.map(str::to_owned),
        old_cpu_s: scales[0].cpu_s(costs[0]),
        new_cpu_s: scales[1].cpu_s(costs[1]),
        old,
        new,
        language: place.language,
        cell: place.cell,
        others: None,
        significant: variance.map(|variance| (new - old).abs() > SIGNIFICANT * variance.max(pooled).sqrt()),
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
    let has_window = profiles.iter().any(|it| it.is_continuous || it.selected.window.is_some());
    if let [Some(old_s), Some(new_s)] = profiles.map(|profile| profile.wall_s)
        && has_window
        && old_s.max(new_s) > 1.1 * old_s.min(new_s)
    {
        let message = format!(
            "The old side covers {} and the new one {}, so every line differs by that alone. Choose windows of one length, without gaps.",
            units::seconds(old_s),
            units::seconds(new_s)
        );
        warnings.push(Note::new("windows_differ", message));
    }
    if unit == Unit::Share {
        let message = "Only one profile has times, so shares are compared. Record both in the same way to compare times.";
        warnings.push(Note::new("profiles_differ", message));
    }
    warnings
}
