//! Tells whether the counting run did as much work as the timed run.
//!
//! The timed run counts no loops, so this goes by what both runs have: regions' entries, the kernel's figures, and the
//! CPU time outside the hooks.

use rustc_hash::FxHashMap;
use tare_core::analysis::imports::is_importer;
use tare_core::model::{Io, Metric, Profile};
use tare_core::wording::units::{bytes, count, seconds};

/// Exact figures differ if the smaller is under this part of the larger, and lacks at least the amount below.
const ALIKE: f64 = 0.8;
const NOTABLE_BYTES: u64 = 16 << 20;
const NOTABLE_IO_BYTES: u64 = 1 << 20;
const NOTABLE_S: f64 = 0.3;
/// The same work can take half as long again on a busy machine, and counting also slows the code between its hooks.
const LESS_TIME: f64 = 1.8;
const MORE_TIME: f64 = 2.5;
/// Less and more than it takes the interpreter to report a call, which it does outside the hooks.
const CALL_S: [f64; 2] = [15e-9, 500e-9];

/// What a run tells of its work beyond its profile.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// The kernel's figures, without the agent's own reads.
    pub io: Option<Io>,
    pub hooks: HookTime,
}

/// The CPU time of samples, by how they stand to the agent's code.
#[derive(Clone, Copy, Default)]
pub struct HookTime {
    /// In it, which the program alone would not have spent.
    pub inside_ns: u64,
    /// In what it called, which may be either's.
    pub below_ns: u64,
    pub outside_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub profile: &'a Profile,
    pub work: Work,
}

impl Run<'_> {
    fn imports_s(self) -> f64 {
        let profile = self.profile;
        let imports = profile.activities.iter().filter(|activity| {
            profile.frames(activity.stack).any(|site| is_importer(profile.function_of(site)))
        });
        crate::seconds(imports.map(|activity| activity.cost[Metric::Cpu]).sum())
    }

    fn calls(self) -> f64 {
        let of_sites = self.profile.sites.iter().filter_map(|site| site.calls);
        let of_functions = self.profile.functions.iter().filter_map(|function| function.calls);
        of_sites.chain(of_functions).map(|calls| calls as f64).sum()
    }
}

fn is_less(one: u64, other: u64, notable: u64) -> bool {
    (one as f64) < ALIKE * other as f64 && other - one >= notable
}

fn used(what: &str, counted: String, timed: String) -> String {
    format!("The counting run used {counted} of {what} and the timed run {timed}")
}

/// Counting only adds to the kernel's figures. So far less means other work, as when the first run used up a queue or left a cache.
pub fn far_less(timed: Run, counted: Run) -> Option<String> {
    let memory = timed.profile.memory.max_rss_bytes.zip(counted.profile.memory.max_rss_bytes);
    let memory = memory.filter(|&(first, second)| second < first / 2 && first - second >= NOTABLE_BYTES);
    // The first run may have compiled the modules that it imported.
    let time = timed.profile.cpu_s.zip(counted.profile.cpu_s);
    let time = time.filter(|&(first, second)| first - timed.imports_s() >= (5.0 * second).max(0.5));
    let by_time = || time.map(|(first, second)| used("CPU time", seconds(second), seconds(first)));
    memory.map(|(first, second)| used("memory", bytes(second), bytes(first))).or_else(by_time)
}

/// The surest sign that one run did more than the other.
pub fn difference(timed: Run, counted: Run) -> Option<String> {
    // Compiling modules takes memory, reads and writes that the next run is spared.
    let has_compiled = timed.imports_s() > 1.5 * counted.imports_s() + 0.05;
    let by_kernel =
        || memory(timed.profile, counted.profile).or_else(|| io(timed.work.io?, counted.work.io?));
    entries(timed.profile, counted.profile)
        .or_else(|| (!has_compiled).then(by_kernel)?)
        .or_else(|| time(timed, counted))
}

fn entries(timed: &Profile, counted: &Profile) -> Option<String> {
    let by_name = |profile: &Profile| {
        let mut sums = FxHashMap::<String, (u64, f64)>::default();
        for region in &profile.labels {
            let sum = sums.entry(region.name.clone()).or_default();
            *sum = (sum.0.saturating_add(region.calls?), sum.1 + region.total_s);
        }
        Some(sums)
    };
    let (first, second) = (by_name(timed)?, by_name(counted)?);
    // A brief region may be one that polls, or that a timer enters.
    let major = first.iter().filter(|(_, (_, total_s))| *total_s >= 0.1 * timed.wall_s.unwrap_or(0.0));
    let pairs = major.filter_map(|(name, &(entries, _))| Some((name, entries, second.get(name)?.0)));
    let (name, first, second) =
        pairs.filter(|&(_, first, second)| is_less(first.min(second), first.max(second), 2)).min()?;
    Some(format!(
        "The counting run's entries of the region {name} came to {} and the timed run's to {}",
        count(second),
        count(first)
    ))
}

fn memory(timed: &Profile, counted: &Profile) -> Option<String> {
    let (first, second) = timed.memory.max_rss_bytes.zip(counted.memory.max_rss_bytes)?;
    // The high-water mark includes the hooks' own memory, and the readings do not.
    let read = counted.memory.peak_anonymous_bytes.zip(counted.memory.peak_file_bytes);
    let least = read.map_or(0, |(anonymous, files)| second.min(anonymous + files));
    (is_less(second, first, NOTABLE_BYTES) || is_less(first, least, NOTABLE_BYTES))
        .then(|| used("memory", bytes(second), bytes(first)))
}

/// By bytes, since buffers, and so the number of calls, depend on where the output goes.
fn io(timed: Io, counted: Io) -> Option<String> {
    let pairs = [
        ("read", timed.read_bytes, counted.read_bytes),
        ("wrote", timed.written_bytes, counted.written_bytes),
    ];
    let (did, first, second) = pairs
        .into_iter()
        .find(|&(_, first, second)| is_less(first.min(second), first.max(second), NOTABLE_IO_BYTES))?;
    Some(format!("The counting run {did} {} and the timed run {}", bytes(second), bytes(first)))
}

fn time(timed: Run, counted: Run) -> Option<String> {
    let (timed_s, counted_s) = timed.profile.cpu_s.zip(counted.profile.cpu_s)?;
    let (timed_wall_s, counted_wall_s) = timed.profile.wall_s.zip(counted.profile.wall_s)?;
    let HookTime { inside_ns, below_ns, outside_ns } = counted.work.hooks;
    let [inside_s, below_s, outside_s] = [inside_ns, below_ns, outside_ns].map(crate::seconds);
    let (own_s, imports_s) = (timed_s - timed.imports_s(), counted.imports_s());
    // Hooks run in imports too, so only one of the two is sure to come off.
    let most_s = counted_s - imports_s.max(inside_s);
    // Other threads may spin while one is in a hook.
    let spinning_s = (inside_s + below_s) * (counted_s / counted_wall_s - 1.0).max(0.0);
    let least_s = outside_s - imports_s - spinning_s - CALL_S[1] * counted.calls();
    let counting_s = inside_s + CALL_S[0] * counted.calls();
    let is_same = |counted_s: f64, timed_s: f64| (counted_s / timed_s - 1.0).abs() < 0.02;
    // Runs that mostly sleep take equally long anyway.
    let queued_s = crate::seconds(timed.profile.activities.iter().map(|row| row.cost[Metric::Queued]).sum());
    let is_deadline = (is_same(counted_wall_s, timed_wall_s) || is_same(counted_s, timed_s))
        && timed_s >= ((timed_wall_s - queued_s) / 2.0).max(1.0)
        && counting_s >= 0.15 * counted_s
        && counted_s - counting_s < 0.87 * timed_s;
    match () {
        _ if is_deadline => Some(
            "Both runs took equally long, as with a deadline, though counting slows this program".to_owned(),
        ),
        _ if own_s > LESS_TIME * most_s && own_s - most_s >= NOTABLE_S => {
            Some(used("CPU time, apart from imports or counting,", seconds(most_s.max(0.0)), seconds(own_s)))
        }
        _ if least_s > MORE_TIME * own_s && least_s - own_s >= 2.0 * NOTABLE_S => Some(used(
            "CPU time, apart from imports and counting,",
            seconds(least_s),
            seconds(own_s.max(0.0)),
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Of one thread that waits a tenth of a second, where hooks add `added` of the program's time and call half of that.
    fn judged(timed_s: f64, counted_s: f64, added: f64) -> Option<String> {
        let profile =
            |cpu_s: f64| Profile { cpu_s: Some(cpu_s), wall_s: Some(cpu_s + 0.1), ..Profile::default() };
        let [inside_ns, below_ns, outside_ns] =
            [added / 2.0, added / 2.0, 1.0].map(|share| (1e9 * share * counted_s) as u64);
        let work = Work { io: None, hooks: HookTime { inside_ns, below_ns, outside_ns } };
        difference(
            Run { profile: &profile(timed_s), work: Work::default() },
            Run { profile: &profile(counted_s * (1.0 + added)), work },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn slow_hooks_and_a_noisy_machine_are_no_other_work(cpu_s in 0.01..100.0, noise in 0.75..1.5, added in 0.0..20.0) {
            prop_assert_eq!(judged(cpu_s, cpu_s * noise, added), None);
        }

        #[test]
        fn several_times_the_work_shows_through_the_hooks(cpu_s in 0.5..100.0, factor in 3.0..50.0, added in 0.0..1.0) {
            prop_assert!(judged(cpu_s, cpu_s * factor, added).is_some());
            prop_assert!(judged(cpu_s * factor, cpu_s, added).is_some());
        }

        #[test]
        fn a_deadline_shows_where_hooks_take_much_of_the_time(cpu_s in 1.0..100.0, added in 0.5..20.0) {
            prop_assert!(judged(cpu_s, cpu_s / (1.0 + added), added).is_some_and(|said| said.contains("deadline")));
        }
    }
}
