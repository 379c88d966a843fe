//! Tells a container that keeps filling, such as a vector or a hash table, from the few steps in which it reserves memory.
//!
//! It takes each step when it is full. So between two steps it has filled what the first of them added.

use std::ops::Range;

use super::trend::{FEWEST_POINTS, LEVELLING, Onset, Rise, SHUTDOWN, floors};

/// A step adds at least this part of what was held. Containers grow by half, or more.
const LEAST_STEP: f64 = 0.3;
/// The next step may be so many times later than the pace foretells.
const OVERDUE: f64 = 1.5;

/// Without the fall at the end. The smaller one after a step, when the old block has been moved to the new, stays.
fn until_freed(levels: &[u64]) -> Option<&[u64]> {
    let top = levels[((1.0 - SHUTDOWN) * levels.len() as f64) as usize..].iter().max()?;
    Some(&levels[..=levels.iter().rposition(|&level| level > top / 2).filter(|_| *top > 0)?])
}

/// `resident` is the whole program's, and `goes_on` says whether it did the same in two stretches.
pub fn rise(
    levels: &[u64],
    resident: &[u64],
    goes_on: impl Fn(Range<usize>, Range<usize>) -> bool,
) -> Option<Rise> {
    let floor = floors(Some(levels).filter(|levels| levels.len() >= FEWEST_POINTS).and_then(until_freed)?);
    let is_step =
        |&point: &usize| (floor[point] - floor[point - 1]) as f64 > LEAST_STEP * floor[point - 1] as f64;
    let steps: Vec<usize> = (1..floor.len()).filter(is_step).collect();
    let &[first, middle, last] = steps.last_chunk()?;
    let added = |step: usize| (floor[step] - floor[step - 1]) as f64;
    let [earlier, later] =
        [(first, middle), (middle, last)].map(|(step, next)| added(step) / (next - step) as f64);
    let (end, fifth) = (floor.len() - 1, floor.len() * 4 / 5);
    let is_geometric = added(middle) >= (1.0 + LEAST_STEP) * added(first)
        && added(last) >= (1.0 + LEAST_STEP) * added(middle)
        && (LEVELLING..1.0 / LEVELLING).contains(&(later / earlier))
        && later * (end - last) as f64 <= OVERDUE * added(last);

    // A vector's pages come as it fills. A hash table has them all at once, and shows nothing until its next step.
    let gained = |since: usize| {
        resident[since..=end].iter().rev().take(3).max().map_or(0, |&now| now.saturating_sub(resident[since]))
            as f64
    };
    let before = last.saturating_sub(3);
    let is_gaining = gained(fifth) >= LEVELLING * later * (end - fifth) as f64;
    let came_at_once =
        resident[end.min(last + 3)].saturating_sub(resident[before]) as f64 >= 0.7 * added(last);
    let may_be_filling = is_gaining || gained(before) >= 0.7 * added(last);
    let is_filling = || last >= fifth || may_be_filling && goes_on(middle..last, fifth..end);
    (is_geometric && first <= end / 2 && is_filling()).then(|| Rise {
        bytes_per_point: later,
        points: floor.len() - first,
        span: (first, end),
        last_bytes: floor[end],
        onset: Onset::Early,
        is_while_busy: false,
        is_in_steps: true,
        unseen_points: if last >= fifth || is_gaining && !came_at_once { 0 } else { end - last },
    })
}
