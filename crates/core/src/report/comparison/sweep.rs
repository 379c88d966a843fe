//! A whole sweep in one table.

use super::sentences::{heading, outcome};
use super::tables::time;
use crate::analysis::comparison::{ranking, wall_summary};
use crate::model::comparison::{Comparison, Comparisons, Kind, Order};
use crate::report::Align::{Left, Right};
use crate::report::{Table, units};

/// One row for each comparison, if there are several.
pub fn sweep_table(results: &Comparisons) -> Option<Table> {
    let all = Some(&results.comparisons).filter(|all| all.len() > 1)?;
    let median_s = |comparison: &Comparison, variant: usize| {
        Some(wall_summary(comparison.variants.get(variant)?)?.median)
    };
    let median = |comparison: &Comparison, variant| {
        units::or_missing(median_s(comparison, variant), |s| time(comparison, s))
    };
    let title = |comparison: &Comparison| heading(comparison).unwrap_or_default();
    let (columns, cells): (_, Vec<_>) = if results.kind == Kind::Comparison {
        let row = |c: &Comparison| vec![title(c), median(c, 0), median(c, 1), outcome(c)];
        (vec![("A median", Right), ("B median", Right), ("B is", Left)], all.iter().map(row).collect())
    } else if all[0].variants.len() > 1 {
        let row = |c: &Comparison| {
            let ranked = ranking(c);
            let (first, second) = (ranked.first()?.variant, ranked.get(1)?.ratio);
            let doubt = if second.interval.is_some_and(|(low, _)| low > 1.0) { "" } else { "~" };
            let next = format!("{doubt}{}", units::times(second.typical));
            Some(vec![title(c), median(c, first), next, c.variants[first].name.clone()])
        };
        (
            vec![("median", Right), ("next (~ is unclear)", Right), ("fastest", Left)],
            all.iter().filter_map(row).collect(),
        )
    } else {
        let mut timed: Vec<_> = all.iter().filter_map(|c| Some((c, median_s(c, 0)?))).collect();
        let least_s = timed.iter().map(|row| row.1).fold(f64::INFINITY, f64::min);
        if all[0].order == Some(Order::Time) {
            timed.sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        let row =
            |(c, own_s): (&Comparison, f64)| vec![title(c), time(c, own_s), units::times(own_s / least_s)];
        (
            vec![("median", Right), ("over the least (not paired)", Right)],
            timed.into_iter().map(row).collect(),
        )
    };
    Some(Table::new([("sweep", Left)].into_iter().chain(columns)).with_rows(cells))
}
