//! Where merged profiles lie on the time axis.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tare_core::analysis::Summary;
use tare_core::analysis::merge::Merger;
use tare_core::analysis::select::{Selection, select};
use tare_core::model::*;

/// One core runs a function that is named after the bytes which it holds throughout.
fn run(host: &str, start_s: f64, length_s: f64, bytes: u64) -> Profile {
    let moment = |point| Moment {
        time_s: length_s * f64::from(point) / 10.0,
        cores: 1.0,
        anonymous_bytes: bytes,
        file_bytes: 0,
    };
    let mut builder = ProfileBuilder::new(Profile {
        measured: Measured::from_iter([Metric::Cpu, Metric::PeakResident, Metric::Live]),
        processes: vec![Process { host: Some(host.into()), ..Process::default() }],
        tracks: vec![Track::default()],
        started_unix_s: Some(1.8e9 + start_s),
        wall_s: Some(length_s),
        timeline: (1..=10).map(moment).collect(),
        memory: Memory { peak_anonymous_bytes: Some(bytes), ..Memory::default() },
        ..Profile::default()
    });
    let function = builder.function(Function { name: bytes.to_string(), ..Function::default() });
    let site = builder.site(Site { function, ..Site::default() });
    let (stack, length_ns) = (builder.stack([site]), (length_s * 1e9) as u64);
    builder.add_at(
        Activity { track: 0, stack, labels: None, cost: Cost::of(Metric::Cpu, length_ns) },
        0..length_ns,
    );
    builder.profile.usage.push(Usage {
        process: Some(0),
        stack,
        cost: Cost::of(Metric::PeakResident, bytes),
    });
    let rows = vec![Holding { process: Some(0), stack, held: vec![(0, bytes)], survivors: Vec::new() }];
    Profile { holdings: Some(Holdings { step_ns: 100_000_000, sample_bytes: 0, rows }), ..builder.finish() }
}

/// In many orders.
fn merges(mut runs: Vec<Profile>) -> impl Iterator<Item = Profile> {
    (0..10).map(move |seed| {
        runs.shuffle(&mut SmallRng::seed_from_u64(seed));
        let mut merger = Merger::default();
        runs.iter().for_each(|run| merger.add(run.clone()).unwrap());
        merger.finish().unwrap()
    })
}

fn running(profile: &Profile, from_s: f64, to_s: f64) -> Vec<String> {
    let selection = Selection { from_s: Some(from_s), to_s: Some(to_s), ..Selection::default() };
    let window = select(profile.clone(), &selection).unwrap();
    let summary = Summary::of(&window);
    let busy = summary.functions.iter().filter(|row| row.total[Metric::Cpu] > 0);
    let mut names: Vec<_> = busy.map(|row| row.name.to_owned()).collect();
    names.sort();
    names
}

fn cores_at(profile: &Profile, time_s: f64) -> f64 {
    profile.timeline.iter().find(|moment| moment.time_s >= time_s).unwrap().cores
}

fn held_at(profile: &Profile, time_s: f64) -> u64 {
    let holdings = profile.holdings.as_ref().unwrap();
    let step = ((time_s * 1e9) as u64 / holdings.step_ns) as u32;
    holdings.rows.iter().filter_map(|row| Some(row.held.iter().rfind(|point| point.0 <= step)?.1)).sum()
}

#[test]
fn recordings_that_follow_each_other_keep_their_times() {
    // The first two overlap by a moment, and a gap follows.
    for merged in merges(vec![run("a", 0.0, 4.25, 10), run("a", 4.0, 4.0, 30), run("a", 20.0, 2.0, 20)]) {
        assert_eq!(merged.wall_s, Some(22.0));
        assert_eq!(running(&merged, 1.0, 3.0), ["10"]);
        assert_eq!(running(&merged, 5.0, 19.0), ["30"]);
        assert_eq!(running(&merged, 9.0, 22.0), ["20"]);
        assert_eq!([2.0, 6.0, 15.0, 21.0].map(|time_s| cores_at(&merged, time_s)), [1.0, 1.0, 0.0, 1.0]);
        assert_eq!([2.0, 6.0, 15.0, 21.0].map(|time_s| held_at(&merged, time_s)), [10, 30, 0, 20]);
        assert_eq!(merged.memory.peak_anonymous_bytes, Some(30));
        assert_eq!(merged.usage.iter().map(|row| row.cost[Metric::PeakResident]).sum::<u64>(), 30);
    }
}

#[test]
fn ranks_start_together_whatever_their_hosts_clocks_say() {
    for merged in merges(vec![run("a", 0.0, 4.0, 1), run("a", 0.5, 4.0, 2), run("b", 3600.0, 3.0, 4)]) {
        assert_eq!((merged.wall_s, merged.memory.peak_anonymous_bytes), (Some(4.0), Some(7)));
        assert_eq!(running(&merged, 0.0, 0.25), ["1", "2", "4"]);
        assert_eq!(cores_at(&merged, 0.1), 3.0);
    }
}

#[test]
fn a_short_recording_within_a_long_one_stays_where_it_was() {
    for merged in merges(vec![run("a", 0.0, 10.0, 1), run("a", 6.0, 2.0, 2)]) {
        assert_eq!((merged.wall_s, merged.memory.peak_anonymous_bytes), (Some(10.0), Some(3)));
        assert_eq!(running(&merged, 0.0, 5.0), ["1"]);
        assert_eq!([1.0, 7.0, 9.0].map(|time_s| cores_at(&merged, time_s)), [1.0, 2.0, 1.0]);
    }
}
