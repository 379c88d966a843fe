//! The command line and the files of criterion.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::side::Environment;

fn words(options: &str) -> Vec<String> {
    options.split(' ').map(str::to_owned).collect()
}

/// Its results go to `home`, and not to the project's baselines.
pub fn environment(home: &Path) -> Environment {
    vec![("CRITERION_HOME".into(), home.into())]
}

pub fn listing() -> Vec<String> {
    words("--bench --list")
}

pub fn ids(listing: &str) -> Vec<String> {
    let id =
        |line: &str| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")).map(str::to_owned);
    listing.lines().filter_map(id).collect()
}

/// Older releases take only a pattern.
fn only(id: &str) -> String {
    let escaped =
        id.chars().flat_map(|c| "\\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]));
    format!("^{}$", escaped.collect::<String>())
}

/// The quick mode, from 0.4 on, also cuts short a group that sets its own times.
pub fn timing(id: &str, help: &str) -> Vec<String> {
    let brief = if help.contains("--quick") {
        "--quick --significance-level 0.5"
    } else {
        "--warm-up-time 1 --sample-size 10"
    };
    let time = if help.contains("--quick") { "0.03" } else { "1" };
    [words(&format!("--bench --noplot --nresamples 1001 --measurement-time {time} {brief}")), vec![only(id)]]
        .concat()
}

pub fn profiling(id: &str, seconds: u64) -> Vec<String> {
    [words(&format!("--bench --profile-time {seconds}")), vec![only(id)]].concat()
}

/// The number of calls, and the mean time of one in seconds.
pub fn measured(folder: &Path) -> Option<(u64, f64)> {
    #[derive(Deserialize)]
    struct Sample {
        iters: Vec<f64>,
        times: Vec<f64>,
    }
    if let Ok(bytes) = fs::read(folder.join("new/sample.json")) {
        let sample: Sample = serde_json::from_slice(&bytes).ok()?;
        let calls: f64 = sample.iters.iter().sum();
        return Some((calls as u64, sample.times.iter().sum::<f64>() / 1e9 / calls)).filter(|_| calls >= 1.0);
    }
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| measured(&entry.path()))
}
