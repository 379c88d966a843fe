//! Folded stacks, with frames spelled as py-spy spells them.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{NO_STACK, from_root, label, placement};
use crate::model::{Metric, Process, Profile, Site};
use crate::report::safe;

/// One line for each stack. The counts are CPU samples, or microseconds where the profile has no samples.
pub fn folded(profile: &Profile) -> String {
    let frames: Vec<_> = profile.sites.iter().map(|site| frame(profile, site)).collect();
    let roots: Vec<_> = profile.processes.iter().map(process_frame).collect();
    let mut lines: BTreeMap<String, u128> = BTreeMap::new();
    for activity in profile.activities.iter().filter(|activity| activity.cost.size(profile) > 0) {
        let mut names = Vec::new();
        if roots.len() > 1 {
            names.push(roots[profile.process_id(activity.track) as usize].as_str());
        }
        names.extend(from_root(profile, activity.stack).map(|site| frames[site].as_str()));
        names.extend(activity.stack.is_none().then_some(NO_STACK));
        *lines.entry(names.join(";")).or_default() += u128::from(activity.cost.size(profile));
    }

    // Samples may stand for unequal times, so counts follow the time. Rounding the running sum keeps the total.
    let total = lines.values().sum::<u128>() as f64;
    let samples: f64 = profile.activities.iter().map(|activity| activity.cost[Metric::Samples] as f64).sum();
    let scale = if profile.measured.has(Metric::Samples) && samples > 0.0 { samples / total } else { 1e-3 };
    let (mut text, mut sum, mut written) = (String::new(), 0, 0);
    for (stack, amount) in lines {
        sum += amount;
        let count = (sum as f64 * scale).round() as u128 - written;
        if count > 0 {
            writeln!(text, "{stack} {count}").expect("a string takes any text");
            written += count;
        }
    }
    text
}

fn frame(profile: &Profile, site: &Site) -> String {
    let function = &profile.functions[site.function as usize];
    let name = if function.name.trim().is_empty() { "[unnamed]" } else { &function.name };
    escape(&label(name, function, site.line))
}

fn process_frame(process: &Process) -> String {
    let words: Vec<_> =
        placement(process).map(|place| place + ":").into_iter().chain(process.command.clone()).collect();
    escape(&format!("process {}:\"{}\"", process.pid.unwrap_or(0), words.join(" ")))
}

/// The format cannot quote its separator, so a full-width semicolon takes its place.
fn escape(name: &str) -> String {
    safe::terminal(name).replace(';', "\u{ff1b}")
}
