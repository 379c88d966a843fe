//! A profile's large tables as columns of small numbers, which pack to about half the size and are read much sooner.
//!
//! Only the files of continuous recordings have them. Nothing is lost, but stacks and activities change their order.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{
    Activity, Cost, Flow, Function, Metric, Piece, Profile, Series, Site, SiteId, Span, Stack, StackId,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Columns {
    /// What functions share: all but their names and lines.
    files: Vec<Function>,
    function_files: Vec<u32>,
    function_names: Vec<String>,
    function_lines: Vec<Option<u32>>,
    /// The step from the function before, the line within it, and a span's column, further lines and further columns.
    site_functions: Vec<i64>,
    site_lines: Vec<Option<i64>>,
    site_spans: Vec<Option<[i64; 3]>>,
    site_expressions: Vec<Option<String>>,
    site_flows: Vec<Option<Flow>>,
    /// Depth first: how many calls return before each stack, and its site as [`Callees`] numbers it.
    stack_returns: Vec<usize>,
    stack_sites: Vec<usize>,
    /// By stack, each as the step from the one before. Stacks and labels count from 1, and 0 is none.
    activity_stacks: Vec<u32>,
    activity_tracks: Vec<u32>,
    activity_labels: Vec<u32>,
    /// By metric: the activities' pieces, and what their totals have beyond those.
    pieces: BTreeMap<String, Pieces>,
    rests: BTreeMap<String, Vec<i64>>,
}

/// By row and then by time, as steps from the piece before. Times are in slices.
#[derive(Default, Serialize, Deserialize)]
struct Pieces {
    unit: u64,
    rows: Vec<u32>,
    starts: Vec<u64>,
    lengths: Vec<u64>,
    amounts: Vec<u64>,
}

/// A site calls few others, so each goes by its place among those that its caller's site has had. A new one is past them
/// by its id.
struct Callees(Vec<Vec<SiteId>>);

impl Callees {
    fn of(&mut self, caller: Option<SiteId>) -> Option<&mut Vec<SiteId>> {
        self.0.get_mut(caller.map_or(0, |site| site as usize + 1))
    }

    fn number(&mut self, caller: Option<SiteId>, site: SiteId) -> Option<usize> {
        let known = self.of(caller)?;
        known.iter().position(|&other| other == site).or_else(|| {
            known.push(site);
            Some(known.len() - 1 + site as usize)
        })
    }

    fn site(&mut self, caller: Option<SiteId>, number: usize) -> Option<SiteId> {
        let known = self.of(caller)?;
        known.get(number).copied().or_else(|| {
            known.push((number - known.len()).try_into().ok()?);
            known.last().copied()
        })
    }
}

impl Columns {
    /// Takes the tables out of a profile that has no counts.
    pub fn take(profile: &mut Profile) -> Self {
        let mut columns = Self::default();
        let stacks = columns.take_stacks(profile);
        columns.take_code(profile);
        profile.waits.iter_mut().for_each(|wait| wait.stack = stacks[wait.stack as usize]);
        let spent = profile.slowest.iter_mut().flat_map(|entry| &mut entry.spent);
        spent.for_each(|spent| spent.0 = stacks[spent.0 as usize]);
        columns.take_activities(profile, &stacks);
        columns
    }

    fn take_code(&mut self, profile: &mut Profile) {
        let (mut files, mut previous) = (FxHashMap::default(), 0);
        for site in std::mem::take(&mut profile.sites) {
            let (function, line) = (i64::from(site.function), i64::from(site.line.unwrap_or(0)));
            let first = i64::from(profile.functions[site.function as usize].line.unwrap_or(0));
            self.site_functions.push(function - std::mem::replace(&mut previous, function));
            self.site_lines.push(site.line.map(|_| line - first));
            self.site_spans.push(site.span.map(|span| {
                let [column, end_line, end_column] =
                    [span.column, span.end_line, span.end_column].map(i64::from);
                [column, end_line - line, end_column - column]
            }));
            self.site_expressions.push(site.expression);
            self.site_flows.push(site.flow);
        }
        for mut function in std::mem::take(&mut profile.functions) {
            self.function_names.push(std::mem::take(&mut function.name));
            self.function_lines.push(function.line.take());
            self.function_files.push(*files.entry(function).or_insert_with_key(|file| {
                self.files.push(file.clone());
                self.files.len() as u32 - 1
            }));
        }
    }

    /// Returns the new id of each.
    fn take_stacks(&mut self, profile: &mut Profile) -> Vec<StackId> {
        let stacks = std::mem::take(&mut profile.stacks);
        let mut order: Vec<StackId> = (0..stacks.len() as StackId).collect();
        order.sort_unstable_by_key(|&id| (stacks[id as usize].0, stacks[id as usize].1));
        let below = |caller| {
            let first = order.partition_point(|&id| stacks[id as usize].0 < caller);
            order[first..].iter().take_while({
                let stacks = &stacks;
                move |&&id| stacks[id as usize].0 == caller
            })
        };
        let (mut ids, mut callees) =
            (vec![0; stacks.len()], Callees(vec![Vec::new(); profile.sites.len() + 1]));
        let (mut path, mut returns) = (vec![below(None)], 0);
        while let Some(level) = path.last_mut() {
            let Some(&id) = level.next() else {
                returns += usize::from(path.pop().is_some());
                continue;
            };
            let Stack(caller, site) = stacks[id as usize];
            ids[id as usize] = self.stack_returns.len() as StackId;
            self.stack_returns.push(std::mem::take(&mut returns));
            self.stack_sites.extend(callees.number(caller.map(|caller| stacks[caller as usize].1), site));
            path.push(below(Some(id)));
        }
        ids
    }

    fn take_activities(&mut self, profile: &mut Profile, stacks: &[StackId]) {
        let stack = |row: &Activity| row.stack.map_or(0, |stack| stacks[stack as usize] + 1);
        let mut activities: Vec<_> =
            std::mem::take(&mut profile.activities).into_iter().enumerate().collect();
        activities.sort_by_key(|(_, row)| (stack(row), row.track));
        let (mut rows, mut previous) = (vec![0; activities.len()], 0);
        for (new, (old, row)) in (0..).zip(&activities) {
            rows[*old] = new;
            self.activity_stacks.push(stack(row) - std::mem::replace(&mut previous, stack(row)));
            self.activity_tracks.push(row.track);
            self.activity_labels.push(row.labels.map_or(0, |set| set + 1));
        }

        let (mut sums, mut by_metric) = (vec![Cost::default(); rows.len()], BTreeMap::<_, Vec<Piece>>::new());
        let width_ns = profile.slices.as_ref().map_or(1, |slices| slices.width_ns);
        for pieces in profile.slices.iter_mut().map(|slices| &mut slices.pieces) {
            pieces.retain(|piece| {
                let Series::Activity(metric) = piece.series else { return true };
                let row = rows[piece.row as usize];
                sums[row as usize] += Cost::of(metric, piece.amount);
                by_metric.entry(metric.name()).or_default().push(Piece { row, ..*piece });
                false
            });
        }
        let named = |(name, pieces): (&str, _)| (name.to_owned(), Pieces::of(pieces, width_ns));
        self.pieces = by_metric.into_iter().map(named).collect();
        for metric in Metric::ALL {
            let rest = |((_, row), sum): (&(usize, Activity), &Cost)| {
                row.cost[metric].wrapping_sub(sum[metric]) as i64
            };
            let rests: Vec<i64> = activities.iter().zip(&sums).map(rest).collect();
            self.rests.extend(rests.iter().any(|&rest| rest != 0).then(|| (metric.name().to_owned(), rests)));
        }
    }

    /// Nothing if they make no sense. The profile must be checked afterwards.
    pub fn put_into(self, profile: &mut Profile) -> Option<()> {
        let functions = self.function_names.into_iter().enumerate().map(|(at, name)| {
            let file = self.files.get(*self.function_files.get(at)? as usize)?;
            Some(Function { name, line: *self.function_lines.get(at)?, ..file.clone() })
        });
        profile.functions = functions.collect::<Option<_>>()?;

        let past = |base: u32, step: i64| u32::try_from(step.checked_add(base.into())?).ok();
        let mut function = 0;
        for (at, expression) in self.site_expressions.into_iter().enumerate() {
            function = past(function, *self.site_functions.get(at)?)?;
            let first = profile.functions.get(function as usize)?.line.unwrap_or(0);
            let line = self.site_lines.get(at)?.map_or(Some(None), |step| past(first, step).map(Some))?;
            let span = self.site_spans.get(at)?.map_or(Some(None), |[column, lines, columns]| {
                let (column, end_line) = (past(0, column)?, past(line.unwrap_or(0), lines)?);
                Some(Some(Span { column, end_line, end_column: past(column, columns)? }))
            })?;
            profile.sites.push(Site {
                function,
                line,
                span,
                expression,
                flow: *self.site_flows.get(at)?,
                calls: None,
            });
        }

        let (mut path, mut callees) = (Vec::new(), Callees(vec![Vec::new(); profile.sites.len() + 1]));
        for (at, &returns) in self.stack_returns.iter().enumerate() {
            path.truncate(path.len().checked_sub(returns)?);
            let (caller, above) = path.last().copied().unzip();
            let site = callees.site(above, *self.stack_sites.get(at)?)?;
            path.push((profile.stacks.len() as StackId, site));
            profile.stacks.push(Stack(caller, site));
        }

        let mut stack = 0u32;
        for (at, &track) in self.activity_tracks.iter().enumerate() {
            stack = stack.checked_add(*self.activity_stacks.get(at)?)?;
            let (stack, labels) = (stack.checked_sub(1), self.activity_labels.get(at)?.checked_sub(1));
            profile.activities.push(Activity { track, stack, labels, cost: Cost::default() });
        }
        for (metric, pieces) in self.pieces.iter().filter_map(|(name, it)| Some((Metric::named(name)?, it))) {
            pieces.put_into(metric, profile)?;
        }
        for (metric, rests) in self.rests.iter().filter_map(|(name, it)| Some((Metric::named(name)?, it))) {
            for (row, &rest) in profile.activities.iter_mut().zip(rests).filter(|(_, rest)| **rest != 0) {
                row.cost[metric] = row.cost[metric].checked_add_signed(rest)?;
            }
        }
        Some(())
    }
}

impl Pieces {
    fn of(mut pieces: Vec<Piece>, width_ns: u64) -> Self {
        pieces.sort_unstable_by_key(|piece| (piece.row, piece.start_ns));
        let divides = |unit: &u64| pieces.iter().all(|piece| piece.amount.is_multiple_of(*unit));
        let unit = [100_000, 1000].into_iter().find(divides).unwrap_or(1);
        let (mut columns, mut row, mut previous) = (Self { unit, ..Self::default() }, 0, 0);
        for piece in pieces {
            let (step, start) =
                (piece.row - std::mem::replace(&mut row, piece.row), piece.start_ns / width_ns);
            columns.rows.push(step);
            columns.starts.push(start - if step == 0 { previous } else { 0 });
            columns.lengths.push(piece.end_ns.div_ceil(width_ns) - start);
            columns.amounts.push(piece.amount / unit);
            previous = start;
        }
        columns
    }

    fn put_into(&self, metric: Metric, profile: &mut Profile) -> Option<()> {
        let (slices, mut row, mut start) = (profile.slices.as_mut()?, 0u32, 0u64);
        for (at, &step) in self.rows.iter().enumerate() {
            row = row.checked_add(step)?;
            start = self.starts.get(at)?.checked_add(if step == 0 { start } else { 0 })?;
            let (start_ns, amount) =
                (start.checked_mul(slices.width_ns)?, self.amounts.get(at)?.checked_mul(self.unit)?);
            let end_ns = start_ns.checked_add(self.lengths.get(at)?.checked_mul(slices.width_ns)?)?;
            slices.pieces.push(Piece { series: Series::Activity(metric), row, start_ns, end_ns, amount });
            let cost = &mut profile.activities.get_mut(row as usize)?.cost;
            *cost = std::mem::take(cost).with(metric, amount);
        }
        Some(())
    }
}
