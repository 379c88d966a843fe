//! Says which holder keeps what a growing line allocates.
//!
//! The agent does not note where small blocks are, so the two are matched by what they gained in the same time.

use super::{Grid, by_line};
use crate::analysis::Summary;
use crate::model::heap::HolderGain;

/// Gains within this factor are alike: a line's is sampled.
const ALIKE: f64 = 1.35;

/// For each of these rows of the summary's lines, if that is beyond doubt.
pub fn of_lines<'a>(summary: &Summary<'a>, lines: &[usize]) -> Vec<Option<&'a str>> {
    let (profile, holders) = (summary.profile, &summary.profile.holder_gains);
    let Some((holdings, &HolderGain { from_s, to_s, .. })) = profile.holdings.as_ref().zip(holders.first())
    else {
        return vec![None; lines.len()];
    };
    let (grid, mut rows) = (Grid::of_holdings(profile, holdings), by_line(summary, &holdings.rows));
    let gain = |line: &usize| {
        let levels = grid.held(holdings.step_ns, rows.remove(line).unwrap_or_default());
        let at =
            |time_s: f64| levels[(((time_s - grid.from_s) / grid.interval_s) as usize).min(grid.points - 1)];
        steady_gain([from_s, from_s.midpoint(to_s), to_s].map(at))
    };
    let gains: Vec<f64> = holders.iter().map(|holder| holder.bytes as f64).collect();
    let found = matches(&lines.iter().map(gain).collect::<Vec<_>>(), &gains);
    found.into_iter().map(|holder| Some(holders[holder?].path.as_str())).collect()
}

/// From what a line held at the first reading, halfway, and at the second. One that began to grow only late has none:
/// the holders' gains are then those of the program's start.
fn steady_gain([first, middle, last]: [u64; 3]) -> f64 {
    let gain = last.saturating_sub(first);
    if 4 * middle.saturating_sub(first) >= gain { gain as f64 } else { 0.0 }
}

/// For each line's gain, the index of its holder's.
fn matches(lines: &[f64], holders: &[f64]) -> Vec<Option<usize>> {
    let is_alike = |left: f64, right: f64| left > 0.0 && left <= right * ALIKE && right <= left * ALIKE;
    let only = |fits: &dyn Fn(usize) -> bool| {
        let mut all = (0..holders.len()).filter(|&holder| fits(holder));
        all.next().filter(|_| all.next().is_none())
    };
    let twin = |&line: &f64| only(&|holder| is_alike(line, holders[holder]));
    let twins: Vec<_> = lines.iter().map(twin).collect();
    let is_contested = |holder: &usize| twins.iter().filter(|&&twin| twin == Some(*holder)).count() > 1;
    let found: Vec<_> = twins.iter().map(|twin| twin.filter(|holder| !is_contested(holder))).collect();
    // The other lines may all fill one holder, along with lines that gain too little for a finding.
    let rest: f64 = lines.iter().zip(&found).filter(|it| it.1.is_none()).map(|it| it.0).sum();
    let has_room = |holder: usize| !found.contains(&Some(holder)) && holders[holder] * ALIKE >= rest;
    let common = only(&has_room).filter(|&holder| holders[holder] <= 3.0 * rest);
    found.iter().zip(lines).map(|(own, &gain)| own.or(common.filter(|_| gain > 0.0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_began_after_the_imports_is_not_matched_with_them() {
        assert_eq!(matches(&[steady_gain([0, 0, 10])], &[10.0]), [None]);
        assert_eq!(matches(&[steady_gain([5, 9, 15])], &[10.0]), [Some(0)]);
    }

    #[test]
    fn a_holder_is_named_only_where_no_other_fits() {
        assert_eq!(matches(&[10.0, 4.0], &[4.2, 9.0]), [Some(1), Some(0)]);
        assert_eq!(matches(&[10.0, 9.0], &[20.0, 1.0]), [Some(0), Some(0)]);
        assert_eq!(matches(&[10.0, 4.0], &[4.0]), [None, Some(0)]);
        assert_eq!(matches(&[10.0, 10.0], &[10.0, 10.5]), [None, None]);
        assert_eq!(matches(&[10.0, 10.0], &[10.0]), [None, None]);
        assert_eq!(matches(&[0.0], &[5.0]), [None]);
    }
}
