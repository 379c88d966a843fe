//! The command line of divan, and the tree that it prints. It has no other output, and benches print into it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::harness::{Bench, Measured, Program, Ran, words};
use super::listing::{Entry, Listing, Outcome};
use crate::error::{Error, Result};
use crate::launch::Environment;
use crate::side::Recorded;

/// A variable that it reads.
pub const MARK: &str = "DIVAN_MAX_TIME";

const ROUND_S: f64 = 0.05;
/// The median of three leaves out a cold first call.
const LEAST_SAMPLES: f64 = 3.0;
const MOST_SAMPLES: f64 = 400.0;

struct Divan<'a> {
    program: Rc<Program<'a>>,
    id: String,
    /// For a bench that has several numbers of threads.
    threads: Option<u32>,
    /// Its place among those with the same id, such as equal arguments.
    place: usize,
    samples: u32,
}

/// The figures of a leaf.
#[derive(Debug, PartialEq)]
struct Row {
    threads: Option<u32>,
    samples: u64,
    /// With the median.
    measured: Measured,
}

pub fn list<'a>(program: Program<'a>, target: &str) -> Result<Listing<'a>> {
    // From 0.1.19 on it gives cargo-nextest a plain list. Before, only a test run names the arguments.
    let as_nextest = vec![("NEXTEST".into(), "1".into())];
    let mut ids = match program.attempt(&words("--list --format terse --include-ignored"), &as_nextest)? {
        ran if ran.status.success() => listed(&ran.stdout, &target.replace('-', "_")),
        _ => leaves(&program.run(&words("--test --color never"), &Vec::new())?.stdout),
    };
    if ids.is_empty() {
        return Ok(Listing::broken("It lists no benches.".to_owned(), true));
    }
    let (program, mut listing, mut seen) = (Rc::new(program), Listing::default(), BTreeSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    for id in ids {
        // An id begins with the name of its crate.
        let name = id.split_once("::").map_or(&*id, |(_, rest)| rest);
        if program.wants(name) {
            program.announce(name);
            listing.entries.extend(Entry::tried(name, first_run(&program, &id, name))?);
        }
    }
    Ok(listing)
}

fn first_run<'a>(program: &Rc<Program<'a>>, id: &str, name: &str) -> Result<Vec<Entry<'a>>> {
    let bench = |threads, place, samples: f64| Divan {
        program: Rc::clone(program),
        id: id.to_owned(),
        threads,
        place,
        samples: samples.clamp(LEAST_SAMPLES, MOST_SAMPLES) as u32,
    };
    let ran = bench(None, 0, LEAST_SAMPLES).sample()?;
    let mut rows = rows(&ran.stdout);
    if rows.is_empty() {
        let is_skipped =
            ran.stdout.contains("(ignored)") || ran.stderr.contains("No benchmark function registered");
        return if is_skipped {
            Ok(vec![Entry::new(name, Outcome::Skipped(None))])
        } else {
            Err(no_time(ran))
        };
    }
    // A single number of threads has no branch, so that one is an argument's name.
    if rows.iter().all(|row| row.threads == rows[0].threads) {
        rows.iter_mut().for_each(|row| row.threads = None);
    }
    let entry = |(at, row): (usize, &Row)| {
        let place = rows[..at].iter().filter(|earlier| earlier.threads == row.threads).count();
        let sample_s = row.measured.call_s * row.measured.calls as f64 / row.samples as f64;
        let name = row.threads.map_or(name.to_owned(), |threads| format!("{name}::t={threads}"));
        Entry::new(&name, Outcome::Ran(Rc::new(bench(row.threads, place, ROUND_S / sample_s))))
    };
    Ok(rows.iter().enumerate().map(entry).collect())
}

fn no_time(ran: Ran) -> Error {
    Error::failed("reported no time; tare reads divan from 0.1.11 on", ran.stderr)
}

impl Divan<'_> {
    fn run(&self, options: &str, extra: &Environment) -> Result<Ran> {
        let mut words = words(&format!("--bench --color never {options}"));
        words.extend(self.threads.map(|threads| format!("--threads={threads}")));
        words.extend(["--exact".to_owned(), self.id.clone()]);
        self.program.run(&words, extra)
    }

    /// The limit includes divan's calibration, which would use up a short one of the bench's own.
    fn sample(&self) -> Result<Ran> {
        self.run(&format!("--sample-count {} --min-time 0 --max-time 3", self.samples), &Vec::new())
    }
}

impl Bench for Divan<'_> {
    fn time(&self, _: usize) -> Result<Measured> {
        let ran = self.sample()?;
        rows(&ran.stdout).get(self.place).map(|row| row.measured).ok_or_else(|| no_time(ran))
    }

    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Recorded> {
        self.run(&format!("--min-time {seconds} --max-time {seconds}"), recorder).map(|_| None)
    }
}

/// An argument may span lines, and the program may have printed before an id.
fn listed(list: &str, root: &str) -> Vec<String> {
    let (root, mut pieces) = (format!("{root}::"), list.split(": benchmark\n").collect::<Vec<_>>());
    pieces.pop();
    let id = |piece: &str| {
        let last_line = piece.rfind('\n').map_or(0, |end| end + 1);
        let starts: Vec<usize> = piece.match_indices(&root).map(|(at, _)| at).collect();
        let of_line = starts.iter().rfind(|&&at| at == 0 || piece[..at].ends_with('\n'));
        piece[*of_line.or(starts.iter().find(|&&at| at >= last_line)).unwrap_or(&last_line)..].to_owned()
    };
    pieces.into_iter().map(id).collect()
}

/// The paths of the benches in a tree, without their branches for threads.
fn leaves(tree: &str) -> Vec<String> {
    let (mut path, mut paths, mut root) = (Vec::new(), Vec::<String>::new(), None);
    for line in tree.lines() {
        let Some((indent, row)) = line.split_once("─ ") else {
            // A crate's name follows a blank line or the start, while other lines were printed by a bench.
            root = if line.is_empty() { None } else { root.filter(|_| !path.is_empty()).or(Some(line)) };
            continue;
        };
        let name = row.strip_suffix("(ignored)").map_or(row, str::trim_end);
        path.truncate(indent.chars().count() / 3);
        if name.strip_prefix("t=").is_none_or(|threads| threads.parse::<u32>().is_err()) {
            path.push(name);
            paths.push(format!("{}::{}", root.unwrap_or_default(), path.join("::")));
        }
    }
    let is_leaf = |id: &&String| !paths.iter().any(|other| other.starts_with(&format!("{id}::")));
    paths.iter().filter(is_leaf).cloned().collect()
}

/// A leaf's name is printed before it runs, and its figures end a line afterwards.
fn rows(tree: &str) -> Vec<Row> {
    let (mut rows, mut threads) = (Vec::new(), None);
    for line in tree.lines() {
        let branch = line.split_once("─ t=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        threads = branch.or(threads);
        rows.extend(figures(line).map(|(samples, measured)| Row {
            threads: threads.take(),
            samples,
            measured,
        }));
    }
    rows
}

fn figures(line: &str) -> Option<(u64, Measured)> {
    const UNITS: [(&str, f64); 7] =
        [("ps", 1e-12), ("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let mut columns = line.rsplit('│').map(str::trim);
    let (calls, samples) = (columns.next()?.parse().ok()?, columns.next()?.parse().ok()?);
    let (number, unit) = columns.nth(1)?.split_once(' ')?;
    let call_s = number.parse::<f64>().ok()? * UNITS.into_iter().find(|known| known.0 == unit)?.1;
    (samples > 0).then_some((samples, Measured { calls, call_s }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn figures_are_found_whatever_was_printed() {
        let tree = "\
speed          fastest   │ slowest   │ median    │ mean      │ samples │ iters
╰─ a │ b                 │           │           │           │         │
   ├─ t=1      1 µs      │ 9 µs      │ 2 s       │ 3 µs      │ 200     │ 800
   │           8 MB/s    │ 1 MB/s    │ 3 MB/s    │ 3 MB/s    │         │
   ╰─ t=4      hello
1 │ 2
again1 ms      │ 2 ms      │ 1.25 ms   │ 1.5 ms    │ 100     │ 200
";
        let row =
            |threads, samples, calls, call_s| Row { threads, samples, measured: Measured { calls, call_s } };
        assert_eq!(rows(tree), [row(Some(1), 200, 800, 2.0), row(Some(4), 100, 200, 1.25e-3)]);
    }

    #[test]
    fn a_test_run_gives_its_leaves() {
        let tree = "loading\nspeed\n├─ add\nprinted\n├─ off   (ignored)\n╰─ join\n   ╰─ a  b\n      ├─ t=1\n      ╰─ t=2\n\n";
        assert_eq!(leaves(tree), ["speed::add", "speed::off", "speed::join::a  b"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn any_argument_is_listed(arguments in prop::collection::vec("[a: \n│─]{0,8}", 1..4), printed in "[a \n]{0,8}") {
            let ids: Vec<_> = arguments.iter().map(|argument| format!("speed::f::{argument}")).collect();
            let list: String = ids.iter().map(|id| format!("{id}: benchmark\n")).collect();
            let printed = if ids[0].contains('\n') { printed + "\n" } else { printed };
            prop_assert_eq!(listed(&format!("{printed}{list}{printed}"), "speed"), ids);
        }
    }
}
