//! The command line of Google Benchmark, and the JSON file that it writes.

use std::collections::BTreeSet;
use std::fs;
use std::rc::Rc;
use std::time::Instant;

use serde_json::Value;

use super::harness::{Bench, Measured, Program, escaped};
use super::listing::{Entry, Listing, Outcome};
use crate::error::{Error, Result};
use crate::launch::Environment;
use crate::process::{ending, scratch};
use crate::side::Recorded;

pub const OPTION: &str = "--benchmark_list_tests";
/// In a program that holds the library, and in one that loads it.
pub const MARKS: [&str; 2] = ["benchmark_list_tests", "_ZN9benchmark10Initialize"];

const ROUND_S: f64 = 0.03;
/// The library's own least time.
const USUAL_S: f64 = 0.5;
/// Its filters are POSIX's extended expressions, in which libstdc++ lets nothing else be escaped.
const SPECIAL: &str = "\\.+*?()|[{^$";
/// A pattern for every ending of a longer line would be nested too deeply.
const LONGEST_ENDING: usize = 200;

struct Runner<'a> {
    program: Program<'a>,
    /// From 1.8 on, a time without its unit gets a warning. Before, one with it is refused.
    unit: &'static str,
}

struct Google<'a> {
    runner: Rc<Runner<'a>>,
    name: String,
    /// Its place among those with the same name.
    place: usize,
    least_s: f64,
}

/// A benchmark with one set of arguments and one number of threads, over all its repetitions.
#[derive(Debug, PartialEq)]
struct Instance {
    name: String,
    /// Missing if it skipped itself.
    result: Option<std::result::Result<Measured, String>>,
    /// Of a repetition, by the clock that ran furthest.
    spent_s: f64,
}

pub fn list<'a>(program: Program<'a>, help: &str) -> Result<Listing<'a>> {
    let listed = |filter: &str| {
        let words = [
            format!("{OPTION}=true"),
            "--benchmark_format=console".into(),
            format!("--benchmark_filter={filter}"),
        ];
        // A `main` of the project's own may fail where the filter matches nothing.
        let run = if filter == "." { Program::run } else { Program::attempt };
        run(&program, &words, &Vec::new()).map(|ran| ran.stdout)
    };
    // What the program prints by itself, it also prints around an empty list.
    let (all, none) = (listed(".")?, listed("^$")?);
    let mut lines: Vec<&str> = all.lines().filter(|line| !line.is_empty()).collect();
    for printed in none.lines() {
        if let Some(at) = lines.iter().position(|line| *line == printed) {
            lines.remove(at);
        }
    }
    if lines.is_empty() {
        return Err(Error::failed("lists no benchmarks", ""));
    }
    let runner = Rc::new(Runner { program, unit: if help.contains("<float>s") { "s" } else { "" } });
    let (mut listing, mut seen) = (Listing::default(), BTreeSet::new());
    for line in lines {
        if !seen.contains(line) && line.char_indices().any(|(at, _)| runner.program.wants(&line[at..])) {
            runner.program.announce(line);
            let mut entries = Entry::tried(line, first_run(&runner, line))?;
            entries.retain(|entry| !seen.contains(&entry.name));
            seen.extend(entries.iter().map(|entry| entry.name.clone()));
            listing.entries.extend(entries);
        }
    }
    Ok(listing)
}

fn first_run<'a>(runner: &Rc<Runner<'a>>, line: &str) -> Result<Vec<Entry<'a>>> {
    let mut instances = runner.run(&only(line), 0.0, &Vec::new())?;
    if instances.is_empty() {
        // The program printed that line, or the start of it.
        instances = runner.run(&endings(line), 0.0, &Vec::new())?;
    }
    let entry = |(at, instance): (usize, &Instance)| {
        let place = instances[..at].iter().filter(|earlier| earlier.name == instance.name).count();
        // The library stops at the first batch that lasts long enough, which must not be the cold first call.
        let least_s = (2.5 * instance.spent_s).clamp(ROUND_S, USUAL_S);
        let bench = Google { runner: Rc::clone(runner), name: instance.name.clone(), place, least_s };
        let outcome = match &instance.result {
            Some(Ok(_)) => Outcome::Ran(Rc::new(bench)),
            Some(Err(message)) => Outcome::Failed(gave_up(message).of("It").to_string()),
            None => Outcome::Skipped(None),
        };
        Entry::new(&instance.name, outcome)
    };
    Ok(instances.iter().enumerate().map(entry).collect())
}

fn only(name: &str) -> String {
    format!("^{}$", escaped(name, SPECIAL))
}

/// For `abc`, that is `^((a)?b)?c$`.
fn endings(line: &str) -> String {
    let letters: Vec<char> = line.chars().collect();
    let letters = &letters[letters.len().saturating_sub(LONGEST_ENDING)..];
    let letters: Vec<_> = letters.iter().map(|letter| escaped(&letter.to_string(), SPECIAL)).collect();
    format!("^{}{}$", "(".repeat(letters.len().saturating_sub(1)), letters.join(")?"))
}

fn gave_up(message: &str) -> Error {
    Error::failed("reported an error:", message)
}

impl Runner<'_> {
    /// A benchmark's own iterations, least time and repetitions outrank the command line's.
    fn run(&self, filter: &str, least_s: f64, extra: &Environment) -> Result<Vec<Instance>> {
        let folder = scratch()?;
        let file = folder.path().join("results.json");
        let words = [
            format!("--benchmark_filter={filter}"),
            format!("--benchmark_min_time={least_s:.3}{}", self.unit),
            format!("--benchmark_out={}", file.display()),
            "--benchmark_out_format=json".to_owned(),
        ];
        // A `main` of the project's own may fail where a benchmark reports an error.
        let ran = self.program.attempt(&words, extra)?;
        let written = fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let is_unmatched =
            written.as_ref().is_some_and(String::is_empty) && ran.stderr.contains("Failed to match");
        match written.as_deref().and_then(instances) {
            Some(instances) if ran.status.code().is_some() => Ok(instances),
            None if is_unmatched => Ok(Vec::new()),
            _ if ran.status.success() => Err(Error::failed(
                "wrote no JSON to the file that --benchmark_out names: have its `main` pass its arguments to \
                 benchmark::Initialize, and leave the file reporter alone",
                ran.stderr,
            )),
            _ => Err(Error::failed(ending(ran.status), ran.stderr)),
        }
    }
}

fn instances(written: &str) -> Option<Vec<Instance>> {
    // It writes one value a line, and counters that are not finite as JSON does not allow.
    let lines = written.lines().map(|line| {
        let (entry, comma) = line.strip_suffix(',').map_or((line, ""), |entry| (entry, ","));
        match entry.rsplit_once("\": ") {
            Some((key, value)) if value.parse::<f64>().is_ok_and(|number| !number.is_finite()) => {
                format!("{key}\": null{comma}")
            }
            _ => line.replace(char::is_control, " "),
        }
    });
    let report: Value = serde_json::from_str(&lines.collect::<String>()).ok()?;
    let name = |run: &Value| run["run_name"].as_str().or(run["name"].as_str()).unwrap_or_default().to_owned();
    let key =
        |run: &Value| (name(run), run["family_index"].as_u64(), run["per_family_instance_index"].as_u64());
    let instance = |runs: &[Value]| {
        // One that reports only aggregates still has its mean.
        let mut own: Vec<&Value> = runs.iter().filter(|run| run["run_type"] != "aggregate").collect();
        if own.is_empty() {
            own.extend(runs.iter().find(|run| run["aggregate_name"] == "mean"));
        }
        let name = name(own.first()?);
        let mean_s = |clock: &str| {
            Some(own.iter().map(|run| seconds(run, clock)).sum::<Option<f64>>()? / own.len() as f64)
        };
        let calls: f64 = own.iter().filter_map(|run| run["iterations"].as_f64()).sum();
        // This is the manual time, where a benchmark takes its own.
        let measured = mean_s("real_time").map(|call_s| Measured { calls: calls as u64, call_s });
        let result = match own.iter().find(|run| run["error_occurred"] == true || run["skipped"] == true) {
            Some(run) => run["error_message"].as_str().map(|message| Err(message.to_owned())),
            None => Some(measured.ok_or_else(|| "its time is not a number".to_owned())),
        };
        let call_s = ["real_time", "cpu_time"].into_iter().filter_map(mean_s).fold(0.0, f64::max);
        Some(Instance { name, result, spent_s: call_s * calls / own.len() as f64 })
    };
    let runs = report["benchmarks"].as_array()?;
    Some(runs.chunk_by(|left, right| key(left) == key(right)).filter_map(instance).collect())
}

fn seconds(run: &Value, clock: &str) -> Option<f64> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    Some(run[clock].as_f64()? * units.into_iter().find(|(unit, _)| run["time_unit"] == *unit)?.1)
}

impl Bench for Google<'_> {
    fn time(&self, _: usize) -> Result<Measured> {
        let instances = self.runner.run(&only(&self.name), self.least_s, &Vec::new())?;
        let own = instances.into_iter().filter(|instance| instance.name == self.name).nth(self.place);
        let result = own.and_then(|instance| instance.result);
        result
            .ok_or_else(|| Error::failed("reported no time, although its first run did", ""))?
            .map_err(|message| gave_up(&message))
    }

    /// One with fixed iterations takes several runs.
    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Recorded> {
        let start = Instant::now();
        while start.elapsed().as_secs() < seconds {
            self.runner.run(&only(&self.name), USUAL_S, recorder)?;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repetitions_aggregates_skips_and_errors_are_read() {
        let run = |name: &str, more: &str| {
            format!(
                "{{\n\"run_name\": \"{name}\",\n\"time_unit\": \"s\",\n\"rate\": -NaN,\n\"iterations\": 2,\n{more}\n}}"
            )
        };
        let aggregate = |kind: &str, time: u32| {
            format!("\"run_type\": \"aggregate\", \"aggregate_name\": \"{kind}\", \"real_time\": {time}")
        };
        let runs = [
            run("repeated", "\"real_time\": 1"),
            run("repeated", "\"real_time\": 3,\n\"ratio\": inf"),
            run("repeated", &aggregate("stddev", 9)),
            run("summed", &aggregate("mean", 5)),
            run("summed", &aggregate("cv", 9)),
            run("skipped", "\"skipped\": true, \"real_time\": 0"),
            run("broken", "\"error_occurred\": true, \"error_message\": \"no file\""),
        ];
        let read = instances(&format!("{{\"benchmarks\": [\n{}\n]}}", runs.join(",\n"))).unwrap();
        let timed = |calls, call_s| Some(Ok(Measured { calls, call_s }));
        let results: Vec<_> = read.into_iter().map(|instance| instance.result).collect();
        assert_eq!(results, [timed(4, 2.0), timed(2, 5.0), None, Some(Err("no file".to_owned()))]);
    }
}
