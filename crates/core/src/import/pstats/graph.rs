//! The call graph of a pstats file.

#[derive(Clone)]
pub struct Row {
    /// Nanoseconds in the function itself.
    pub own: u64,
    /// Nanoseconds with the function anywhere on the stack.
    pub total: u64,
    /// Without the function itself.
    pub callees: Vec<Edge>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub callee: u32,
    /// Nanoseconds in the callee under this caller, or calls until [`estimate_times`] has run.
    pub weight: u64,
}

/// The groups of functions that reach each other, with callees before their callers (Tarjan's algorithm).
pub fn components(rows: &[Row]) -> Vec<Vec<u32>> {
    const DONE: usize = usize::MAX;
    // For a function that is still open, the lowest position in `open` that it is known to reach.
    let mut low: Vec<Option<usize>> = vec![None; rows.len()];
    let (mut open, mut components) = (Vec::new(), Vec::new());
    for start in 0..rows.len() {
        if low[start].is_some() {
            continue;
        }
        low[start] = Some(0);
        open.push(start as u32);
        let mut path = vec![(start, 0, rows[start].callees.iter())];
        while let Some((function, position, edges)) = path.last_mut() {
            let (function, position) = (*function, *position);
            if let Some(edge) = edges.next() {
                let callee = edge.callee as usize;
                if low[callee].is_some() {
                    low[function] = low[function].min(low[callee]);
                } else {
                    low[callee] = Some(open.len());
                    path.push((callee, open.len(), rows[callee].callees.iter()));
                    open.push(edge.callee);
                }
                continue;
            }
            path.pop();
            if low[function] == Some(position) {
                let members = open.split_off(position);
                members.iter().for_each(|&member| low[member as usize] = Some(DONE));
                components.push(members);
            } else if let Some(&(caller, ..)) = path.last() {
                low[caller] = low[caller].min(low[function]);
            }
        }
    }
    components
}

/// Turns calls into times by scaling them in turn to what each callee took and what each caller spent in
/// callees (iterative proportional fitting).
pub fn estimate_times(rows: &mut [Row]) {
    let start = |row: &Row| row.callees.iter().map(|edge| edge.weight.max(1) as f64).collect();
    let mut times: Vec<Vec<f64>> = rows.iter().map(start).collect();
    let edges: usize = times.iter().map(Vec::len).sum();
    for _ in 0..(5_000_000 / (edges + rows.len())).clamp(2, 500) {
        let mut received = vec![f64::MIN_POSITIVE; rows.len()];
        for (row, times) in rows.iter().zip(&times) {
            row.callees.iter().zip(times).for_each(|(edge, time)| received[edge.callee as usize] += time);
        }
        for (row, times) in rows.iter().zip(&mut times) {
            for (edge, time) in row.callees.iter().zip(times.iter_mut()) {
                *time = *time / received[edge.callee as usize] * rows[edge.callee as usize].total as f64;
            }
            let sum = times.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            times.iter_mut().for_each(|time| *time = *time / sum * (row.total - row.own) as f64);
        }
    }
    for (row, times) in rows.iter_mut().zip(times) {
        row.callees.iter_mut().zip(times).for_each(|(edge, time)| edge.weight = time.round() as u64);
    }
}
