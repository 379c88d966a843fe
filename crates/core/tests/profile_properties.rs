//! What must hold for every profile, checked on random ones against plain sums over the samples.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::merge::Merger;
use tare_core::analysis::{Summary, diff, prepare, tables};
use tare_core::model::saved::Document;
use tare_core::model::*;

/// Few names and long stacks, so that there is recursion of every shape.
fn random_profile(seed: u64) -> Profile {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut builder = ProfileBuilder::default();
    builder.profile.measured = Measured::from_iter([Metric::Cpu, Metric::Samples]);
    builder.profile.processes.push(Process::default());
    builder.profile.tracks.push(Track::default());
    for _ in 0..rng.random_range(1..40) {
        let mut stack = None;
        for _ in 0..rng.random_range(0..9) {
            let (number, line) = (rng.random_range(0..8), rng.random_range(0..3));
            let function = builder.function(Function {
                name: format!("f{number}"),
                file: Some(format!("/{seed}/m{}.py", number % 3)),
                language: [Language::Python, Language::Native][number % 2],
                home: [Home::Program, Home::Standard][number / 4].clone(),
                ..Function::default()
            });
            let expression = [None, Some("g(1)"), Some("g(2)")][rng.random_range(0..3)].map(str::to_owned);
            let site = builder.site(Site { function, line: Some(line), expression, ..Site::default() });
            stack = Some(builder.push(stack, site));
        }
        let samples = rng.random_range(1..100);
        let cost = Cost::sampled(samples, samples * 4_000_000);
        builder.add(Activity { stack, cost, ..Activity::default() });
    }
    builder.finish()
}

fn samples_where(profile: &Profile, wanted: impl Fn(SiteId) -> bool) -> Option<u64> {
    let samples = profile.activities.iter().filter(|sample| profile.frames(sample.stack).any(&wanted));
    Some(samples.map(|sample| sample.cost[Metric::Samples]).sum())
}

fn samples_in(profile: &Profile, function: &str) -> Option<u64> {
    samples_where(profile, |site| profile.function_of(site).name == function)
}

#[test]
fn totals_count_each_sample_once_and_lines_add_up() {
    for profile in (0..200).map(random_profile) {
        let summary = Summary::of(&profile);
        for row in &summary.functions {
            assert_eq!(row.total_samples, samples_in(&profile, row.name));
        }
        for row in tables::sites(&profile, &summary.tree) {
            assert_eq!(row.total_samples, samples_where(&profile, |site| site == row.id));
        }
        assert_eq!(
            Some(summary.lines.iter().map(|line| line.cost[Metric::Samples]).sum()),
            summary.samples()
        );
    }
}

#[test]
fn no_profiling_changes_no_other_total() {
    for mut profile in (0..200).map(random_profile) {
        profile.no_profiling = vec!["f1".into(), "?4".into()];
        let folded = prepare(&profile);
        assert_eq!(folded.check(), Ok(()));
        let summary = Summary::of(&folded);
        assert_eq!(summary.samples(), Summary::of(&profile).samples());
        for row in &summary.functions {
            assert!(!["f1", "f4"].contains(&row.name));
            assert_eq!(row.total_samples, samples_in(&profile, row.name));
        }
    }
}

#[test]
fn merging_adds_up() {
    for seed in 0..200 {
        let parts = [seed, seed + 1, seed].map(random_profile);
        let mut merger = Merger::default();
        parts.iter().for_each(|part| merger.add(part.clone()).unwrap());
        let merged = merger.finish().unwrap();
        assert_eq!(samples_in(&merged, "f0"), parts.iter().map(|part| samples_in(part, "f0")).sum());
    }
}

#[test]
fn a_diff_adds_up_and_a_profile_equals_itself() {
    for seed in 0..200 {
        let (old, new) = (random_profile(seed), random_profile(seed + 1));
        let whole = Summary::of(&new).cpu_s().unwrap() - Summary::of(&old).cpu_s().unwrap();
        let rows: f64 = diff::between(&old, &new).changes.iter().map(|row| row.new - row.old).sum();
        assert!((rows - whole).abs() < 1e-9, "{rows} against {whole}");
        assert!(diff::between(&old, &old).changes.iter().all(|row| row.old == row.new));
    }
}
