//! The command line and the files of criterion.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use serde::Deserialize;

use super::harness::{Bench, Measured, Program, escaped, words};
use super::listing::{Entry, Listing, Outcome};
use crate::error::{Error, Result};
use crate::launch::Environment;
use crate::process::scratch;
use crate::side::Recorded;

/// A variable that it reads.
pub const MARK: &str = "CRITERION_DEBUG";
/// An option that came in 0.4, with the quick mode and with fractions of a second.
const RECENT: &str = "discard-baseline";

/// Cheapest first. Only the quick mode cuts short a group that sets its own times. But it has no warm-up, and counts
/// a bench's set-up against its time, so it may end after a few cold calls. A first call may also outlast a warm-up.
const METHODS: [&str; 5] = [
    "--quick --significance-level 0.5 --measurement-time 0.04",
    "--quick --significance-level 0.5 --measurement-time 5",
    "--sample-size 10 --measurement-time 0.05 --warm-up-time 0.03",
    "--sample-size 10 --measurement-time 0.05 --warm-up-time 0.3",
    "--sample-size 10 --measurement-time 0.05 --warm-up-time 3",
];
const FIRST_WITH_WARM_UP: usize = 2;
const IN_WHOLE_SECONDS: &str = "--sample-size 10 --measurement-time 1 --warm-up-time 1";
/// It lists a longer id by this many bytes and three dots.
const LONGEST_TITLE: usize = 100;

struct Criterion<'a> {
    program: Rc<Program<'a>>,
    /// As it is listed.
    title: String,
    is_recent: bool,
    method: usize,
}

#[derive(Deserialize)]
struct Sample {
    iters: Vec<f64>,
    /// In nanoseconds, unless there is another unit.
    times: Vec<f64>,
    /// That of a custom measurement, such as cycles or bytes. The files do not have it.
    #[serde(skip)]
    other_unit: Option<String>,
}

pub fn list<'a>(program: Program<'a>) -> Result<Listing<'a>> {
    let (home, [is_recent]) = (scratch()?, program.holds([RECENT]));
    let listed = program.run(&words("--bench --list"), &environment(home.path()))?.stdout;
    let titles =
        listed.lines().filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")));
    let titles: Vec<_> = titles.collect();
    if titles.is_empty() {
        return Ok(Listing::broken("It lists no benches when it is given --list.".to_owned(), true));
    }
    let (program, mut listing, mut seen) = (Rc::new(program), Listing::default(), BTreeSet::new());
    for title in titles.into_iter().filter(|title| program.wants(title)) {
        if !seen.insert(title) {
            listing
                .left_out
                .push(format!("All but the last bench named {title}. Give each a name of its own."));
            continue;
        }
        program.announce(title);
        let bench = Criterion { program: Rc::clone(&program), title: title.to_owned(), is_recent, method: 0 };
        let first = bench.sample(0);
        if let Ok(Sample { other_unit: Some(unit), .. }) = &first {
            listing.left_out.push(format!("{title}, which measures {unit}. tare check compares times."));
            continue;
        }
        let method = first.and_then(|first| bench.first_sound_method(first));
        let ran = method.map(|method| Outcome::Ran(Rc::new(Criterion { method, ..bench })));
        listing.entries.extend(Entry::tried(title, ran.map(|ran| vec![Entry::new(title, ran)]))?);
    }
    Ok(listing)
}

/// Its results go to `home`, and not to the project's baselines.
fn environment(home: &Path) -> Environment {
    vec![("CRITERION_HOME".into(), home.into())]
}

/// A pattern, since older releases take no other filter. A title may be cut short, and numbered to make it unique.
fn only(title: &str) -> String {
    let literal = |text| escaped(text, "\\.+*?()|[]{}^$");
    let numbered = title.rsplit_once(" #").filter(|(_, number)| number.parse::<u32>().is_ok());
    let stem = numbered.map_or(title, |(stem, _)| stem);
    match stem.strip_suffix("...").filter(|_| stem.len() >= LONGEST_TITLE) {
        Some(start) => format!("^{}", literal(start)),
        None => format!("^({}|{})$", literal(title), literal(stem)),
    }
}

impl Criterion<'_> {
    fn is_quick(&self, method: usize) -> bool {
        self.is_recent && method < FIRST_WITH_WARM_UP
    }

    fn first_sound_method(&self, first: Sample) -> Result<usize> {
        let later = (1..METHODS.len()).map(|method| self.sample(method));
        for (method, sample) in [Ok(first)].into_iter().chain(later).enumerate() {
            if sample?.is_sound(self.is_quick(method)) || !self.is_recent {
                return Ok(method);
            }
        }
        // Each call has a set-up that is far longer than itself, and a longer warm-up changes nothing.
        Ok(FIRST_WITH_WARM_UP)
    }

    fn sample(&self, method: usize) -> Result<Sample> {
        let (home, options) = (scratch()?, if self.is_recent { METHODS[method] } else { IN_WHOLE_SECONDS });
        let mut words = words(&format!("--bench --noplot --nresamples 1001 {options} --save-baseline"));
        // A baseline with an absolute path is saved there, even if the bench sets an `output_directory`.
        words.extend([home.path().join("baseline").display().to_string(), only(&self.title)]);
        let ran = self.program.run(&words, &environment(home.path()))?;
        let sample =
            saved(home.path(), &self.title).ok_or_else(|| Error::failed("reported no time", ran.stderr))?;
        Ok(Sample { other_unit: other_unit(&ran.stdout), ..sample })
    }
}

/// From its estimate, which is called a time whatever it measures: `time:   [12.1 cycles 12.3 cycles 12.4 cycles]`.
fn other_unit(printed: &str) -> Option<String> {
    let (estimate, _) = printed.rsplit_once("time:   [")?.1.split_once(']')?;
    let last = estimate.rsplit(|letter: char| letter.is_ascii_digit()).next()?.trim();
    let is_time = ["ps", "ns", "µs", "us", "ms", "s"].contains(&last);
    (!is_time).then(|| if last.is_empty() { "a plain number" } else { last }.to_owned())
}

impl Sample {
    /// Whether it is long enough that cold caches and the clock's own cost do not show.
    fn is_sound(&self, is_quick: bool) -> bool {
        let Measured { calls, call_s } = self.measured(is_quick);
        let total_s = calls as f64 * call_s;
        match is_quick {
            // One that is not doubled is of the very first call.
            true => total_s >= if self.iters.first() < self.iters.last() { 5e-3 } else { 5.0 },
            false => total_s >= 1e-3 || calls >= 1000,
        }
    }

    /// Of the quick mode's two batches, the first may be cold.
    fn measured(&self, is_quick: bool) -> Measured {
        let sum = |values: &[f64]| values.iter().skip(usize::from(is_quick)).sum::<f64>();
        Measured {
            calls: sum(&self.iters) as u64,
            call_s: sum(&self.times) / 1e9 / sum(&self.iters).max(1.0),
        }
    }
}

fn saved(folder: &Path, title: &str) -> Option<Sample> {
    let about = fs::read(folder.join("benchmark.json")).unwrap_or_default();
    let about: serde_json::Value = serde_json::from_slice(&about).unwrap_or_default();
    if about["title"] == title {
        return serde_json::from_slice(&fs::read(folder.join("sample.json")).ok()?).ok();
    }
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| saved(&entry.path(), title))
}

impl Bench for Criterion<'_> {
    fn method(&self) -> usize {
        self.method
    }

    fn time(&self, method: usize) -> Result<Measured> {
        Ok(self.sample(method)?.measured(self.is_quick(method)))
    }

    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Recorded> {
        let (home, options) = (scratch()?, words(&format!("--bench --profile-time {seconds}")));
        let extra = [recorder.clone(), environment(home.path())].concat();
        self.program.run(&[options, vec![only(&self.title)]].concat(), &extra).map(|_| None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_is_that_of_the_estimate() {
        let unit =
            |estimate| other_unit(&format!("sum  time:   [{estimate}]\n  thrpt:  [1 B/s 2 B/s 3 B/s]\n"));
        assert_eq!(unit("998.10 ns 1.0012 µs 1.0100 µs"), None);
        assert_eq!(unit("12.1 cycles 12.3 cycles 12.4 cycles").as_deref(), Some("cycles"));
        assert_eq!(unit("1.0 2.0 3.0").as_deref(), Some("a plain number"));
    }

    #[test]
    fn a_few_cold_calls_are_no_measurement() {
        let sample = |iters: [f64; 2], times: [f64; 2]| Sample {
            iters: iters.into(),
            times: times.into(),
            other_unit: None,
        };
        assert!(!sample([1.0, 1.0], [306.0, 306.0]).is_sound(true));
        assert!(!sample([1.0, 1.0], [2e8, 2e8]).is_sound(true));
        assert!(!sample([4.0, 8.0], [400.0, 540.0]).is_sound(true));
        let slow = sample([1.0, 2.0], [9e8, 4e8]);
        assert!(slow.is_sound(true));
        assert_eq!(slow.measured(true), Measured { calls: 2, call_s: 0.2 });
    }
}
