//! Finds the cycles among those who each wait for one other.

use std::collections::BTreeMap;

/// Each in the order of waiting, from its least member. One who waits for itself is a cycle too.
pub fn cycles<T: Copy + Ord>(mut edges: BTreeMap<T, T>) -> Vec<Vec<T>> {
    let mut cycles = Vec::new();
    while let Some((first, mut next)) = edges.pop_first() {
        let mut path = vec![first];
        while let Some(after) = edges.remove(&next) {
            path.push(std::mem::replace(&mut next, after));
        }
        if let Some(start) = path.iter().position(|&it| it == next) {
            let mut cycle = path.split_off(start);
            let least = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
            cycle.rotate_left(least);
            cycles.push(cycle);
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_wait_behind_a_cycle_are_no_part_of_it() {
        let edges = [(1, 5), (5, 3), (3, 4), (4, 5), (2, 3), (6, 6), (7, 8), (8, 9)];
        assert_eq!(cycles(edges.into()), [vec![3, 4, 5], vec![6]]);
    }
}
