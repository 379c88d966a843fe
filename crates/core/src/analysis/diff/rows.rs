//! The rows of one profile, by site or by line of the user's, and which of them are the same in two.

use std::collections::BTreeMap;

use super::NOT_SAMPLED;
use super::matching::Pairing;
use crate::analysis::inside::Below;
use crate::analysis::lines::Lines;
use crate::analysis::place::without_arguments;
use crate::analysis::tree::Tree;
use crate::analysis::{Place, owners};
use crate::model::{Cost, Function, Language, Metric, Profile, StackId};

/// A line has a row for any of these, though it takes no CPU time.
const BESIDES_CPU: [Metric; 3] = [Metric::Wait, Metric::Await, Metric::PeakResident];

#[derive(Clone, Default)]
pub struct Row<'a> {
    /// Missing for the rows that are not code.
    function: Option<u32>,
    pub place: Place<'a>,
    /// The line within the function, which edits elsewhere do not move.
    offset: Option<i64>,
    pub cost: Cost,
    pub waits_for_workers: bool,
    /// The hot line inside a library.
    pub inside: Option<(Place<'a>, Cost)>,
    /// The same for waiting and for memory, each with its share of the line.
    pub other_insides: [Option<(Place<'a>, f64)>; 2],
}

/// Innermost Python sites, or whole functions where there is no expression to go by.
pub fn of_sites<'a>(profile: &'a Profile, functions: &[u32], by_expression: bool) -> Vec<Row<'a>> {
    let tree = Tree::of(profile);
    let mut rows = BTreeMap::new();
    for line in
        owners::paid(profile, &tree, owners::PYTHON_SITE).iter().filter(|line| line.cost.size(profile) > 0)
    {
        let mut row = Row { place: Place::of(profile, line.site), ..Row::default() };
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
            &line.cost;
    }
    rows.into_values().chain(not_sampled(profile, &tree)).collect()
}

/// The user's lines in a billed profile, by their whole text. Without `by_line`, their functions.
pub fn of_lines<'a>(profile: &'a Profile, functions: &[u32], by_line: bool) -> Vec<Row<'a>> {
    let (tree, scopes) = (Tree::of(profile), scopes(profile));
    let (Lines { rows: lines, facts, .. }, mut rows) = (Lines::of(profile, &tree), BTreeMap::new());
    let counts = |cost: &Cost| cost.size(profile) > 0 || BESIDES_CPU.iter().any(|&metric| cost[metric] > 0);
    for line in lines.iter().filter(|line| counts(&line.cost)) {
        // A comprehension is a function too, and may be the heavier part of its line on one side only.
        let site =
            line.expressions.iter().map(|site| site.0).min_by_key(|&site| profile.function_of(site).line);
        let inside = line.inside.clone().map(|inside| (inside.place(profile), inside.cost));
        let mut row = Row { place: Place::of(profile, site), inside, ..Row::default() };
        row.waits_for_workers = line.waits_for_workers;
        row.other_insides = [Metric::Wait, Metric::PeakResident].map(|metric| {
            let (site, amount) =
                (line.site.filter(|_| line.cost[metric] > 0)?, |id: StackId| tree.own[id as usize][metric]);
            let inside = Below::new((profile, &tree, &facts), site, &line.stacks, amount).inside(None)?;
            Some((inside.place(profile), inside.amount as f64 / line.cost[metric] as f64))
        });
        if let Some(site) = site.filter(|&site| profile.function_of(site).is_yours()) {
            let id = profile.function_id(site) as usize;
            let id = if by_line { scopes[id] } else { id };
            let first = profile.functions[id].line;
            (row.function, row.place.function) = (Some(functions[id]), &profile.functions[id].name);
            if by_line {
                let heaviest = Place::of(profile, line.site).expression;
                row.place.expression = row.place.whole_line(profile).or(heaviest);
                row.offset =
                    row.place.line.zip(first).map(|(line, first)| i64::from(line) - i64::from(first));
            } else {
                row.place = Place { line: first, expression: None, ..row.place };
            }
        }
        rows.entry((row.function, row.place.line, row.place.function)).or_insert(row).cost += &line.cost;
    }
    rows.into_values().chain(not_sampled(profile, &tree)).collect()
}

/// For each function, the one whose lines it stands on: itself, or the one around a lambda or a comprehension.
fn scopes(profile: &Profile) -> Vec<usize> {
    let named: BTreeMap<_, _> = (profile.functions.iter().enumerate())
        .map(|(id, function)| ((function.file.as_deref(), &*function.name, function.line), id))
        .collect();
    let scope = |(id, function): (usize, &Function)| {
        let (file, line) = (function.file.as_deref(), function.line);
        let name = Place { function: &function.name, line, ..Place::default() }.scope();
        let around = named.range((file, name, None)..=(file, name, line)).next_back();
        around.filter(|_| name != function.name).map_or(id, |(_, &around)| around)
    };
    profile.functions.iter().enumerate().map(scope).collect()
}

fn not_sampled<'a>(profile: &Profile, tree: &Tree) -> Option<Row<'a>> {
    let place = Place { function: NOT_SAMPLED, ..Place::default() };
    Some(Row { place, cost: tree.unsampled(profile)?, ..Row::default() })
}

/// Ids for both sides' rows. With `are_lines`, a line that was rewritten where it stood is still the same.
pub fn matching(rows: &[Vec<Row>; 2], are_lines: bool) -> [Vec<u32>; 2] {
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
    if are_lines {
        pairing.pair(|row| Some((row.place.file?.rsplit('/').next(), row.place.expression?)));
        pairing.pair(|row| Some((row.function?, row.offset?)));
        // The function around a generator may have no samples, and so be missing on one side.
        pairing.pair(|row| Some((row.place.file?.rsplit('/').next(), row.place.scope(), row.place.line?)));
    }
    pairing.finish()
}
