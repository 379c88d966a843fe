//! The command line of divan, and the tree that it prints. It has no other output.

fn words(options: &str, id: &str) -> Vec<String> {
    // A bench's numbers of threads cannot be chosen apart.
    let bench = id.rsplit_once("::t=").map_or(id, |(bench, _)| bench);
    options.split(' ').chain(["--color", "never", "--exact", bench]).map(str::to_owned).collect()
}

/// Only a test run names the arguments.
pub fn listing() -> Vec<String> {
    ["--test", "--color", "never"].map(str::to_owned).to_vec()
}

/// The limit on the time includes divan's own calibration.
pub fn timing(id: &str) -> Vec<String> {
    words("--bench --sample-count 200 --min-time 0 --max-time 1", id)
}

pub fn profiling(id: &str, seconds: u64) -> Vec<String> {
    words(&format!("--bench --min-time {seconds} --max-time {seconds}"), id)
}

/// The path of each row of the tree, with the rest of its line.
fn rows(tree: &str) -> Vec<(String, &str)> {
    let (mut path, mut rows) = (Vec::new(), Vec::new());
    for line in tree.lines().filter(|line| !line.is_empty()) {
        let (depth, row) = match line.split_once("─ ") {
            Some((indent, row)) => (indent.chars().count() / 3 + 1, row),
            None if line.starts_with([' ', '│']) => continue,
            None => (0, line),
        };
        let (name, rest) = row.split_once("  ").unwrap_or((row, ""));
        path.truncate(depth);
        path.push(name);
        rows.push((path.join("::"), rest.trim()));
    }
    rows
}

pub fn ids(tree: &str) -> Vec<String> {
    let rows = rows(tree);
    let is_leaf =
        |id: &str| id.contains("::") && !rows.iter().any(|row| row.0.starts_with(&format!("{id}::")));
    rows.iter()
        .filter(|(id, rest)| is_leaf(id) && !rest.starts_with("(ignored)"))
        .map(|row| row.0.clone())
        .collect()
}

/// The number of calls, and the median time of one in seconds.
pub fn measured(tree: &str, id: &str) -> Option<(u64, f64)> {
    let (_, figures) = rows(tree).into_iter().find(|row| row.0 == id)?;
    let [_, _, median, _, _, calls] = figures.split('│').map(str::trim).collect::<Vec<_>>()[..] else {
        return None;
    };
    let (number, unit) = median.split_once(' ')?;
    let units =
        [("ps", 1e-12), ("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    Some((
        calls.parse().ok()?,
        number.parse::<f64>().ok()? * units.into_iter().find(|known| known.0 == unit)?.1,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_gives_its_leaves_and_their_times() {
        let tree = "\
speed          fastest   │ slowest   │ median    │ mean      │ samples │ iters
├─ add         1 µs      │ 9 µs      │ 2.5 µs    │ 3 µs      │ 200     │ 800
│              8 MB/s    │ 1 MB/s    │ 3 MB/s    │ 3 MB/s    │         │
├─ off         (ignored) │           │           │           │         │
╰─ text                  │           │           │           │         │
   ╰─ join               │           │           │           │         │
      ╰─ a b   1 ms      │ 2 ms      │ 1.25 ms   │ 1.5 ms    │ 200     │ 200
";
        assert_eq!(ids(tree), ["speed::add", "speed::text::join::a b"]);
        assert_eq!(measured(tree, "speed::text::join::a b"), Some((200, 1.25e-3)));
        assert_eq!(measured(tree, "speed::text"), None);
    }
}
