//! Live memory over time, through copies, merges, windows and files.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::merge::Merger;
use tare_core::analysis::prepare;
use tare_core::analysis::select::{Selection, select};
use tare_core::model::saved::{self, Document, Saved};
use tare_core::model::*;

const MS: u64 = 1_000_000;

/// `main` calls `f0`, `f1` and so on, each of which holds random amounts.
fn random_profile(seed: u64, functions: usize, steps: u32, step_ns: u64) -> Profile {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut builder = ProfileBuilder::new(Profile {
        measured: Measured::from_iter([Metric::Live]),
        processes: vec![Process::default()],
        wall_s: Some((u64::from(steps) * step_ns) as f64 / 1e9),
        ..Profile::default()
    });
    builder.slicer();
    let mut rows = Vec::new();
    for number in 0..functions {
        let sites = ["main".to_owned(), format!("f{number}")].map(|name| {
            let function = builder.function(Function { name, ..Function::default() });
            builder.site(Site { function, ..Site::default() })
        });
        let mut points = || -> Vec<_> {
            let amounts = (0..steps).map(|step| (step, rng.random_range(1..1 << 20)));
            amounts.filter(|point| point.1 % 2 == 0).collect()
        };
        let row =
            Holding { process: Some(0), stack: builder.stack(sites), held: points(), survivors: points() };
        let cost = Cost::of(Metric::Live, row.survivors.iter().map(|point| point.1).sum());
        builder.profile.usage.push(Usage { process: row.process, stack: row.stack, cost });
        rows.push(row);
    }
    Profile { holdings: Some(Holdings { step_ns, sample_bytes: 0, rows }), ..builder.finish() }
}

fn holdings(profile: &Profile) -> &Holdings {
    profile.holdings.as_ref().unwrap()
}

/// At the end of the step that holds the moment.
fn held_at(profile: &Profile, time_ns: u64) -> u64 {
    let Holdings { step_ns, rows, .. } = holdings(profile);
    let last =
        |row: &Holding| row.held.iter().rfind(|point| u64::from(point.0) <= time_ns / step_ns).copied();
    rows.iter().filter_map(last).map(|point| point.1).sum()
}

fn survivors(profile: &Profile) -> u64 {
    holdings(profile).rows.iter().flat_map(|row| &row.survivors).map(|point| point.1).sum()
}

fn live(profile: &Profile) -> u64 {
    profile.usage.iter().map(|row| row.cost[Metric::Live]).sum()
}

fn window(profile: &Profile, from_s: f64, to_s: f64) -> Profile {
    select(profile.clone(), &Selection { from_s: Some(from_s), to_s: Some(to_s), ..Selection::default() })
        .unwrap()
}

#[test]
fn hidden_functions_leave_their_memory_to_their_caller() {
    for seed in 0..20 {
        let profile = Profile { no_profiling: vec!["f*".into()], ..random_profile(seed, 5, 50, MS) };
        let folded = prepare(&profile);
        assert_eq!((holdings(&folded).rows.len(), survivors(&folded)), (1, live(&profile)));
        (0..50).for_each(|step| assert_eq!(held_at(&folded, step * MS), held_at(&profile, step * MS)));
    }
}

#[test]
fn a_merge_adds_up_at_the_longer_step() {
    for seed in 0..20 {
        let parts = [random_profile(seed, 3, 90, 10 * MS), random_profile(!seed, 4, 30, 30 * MS)];
        let mut merger = Merger::default();
        parts.iter().for_each(|part| merger.add(part.clone()).unwrap());
        let merged = merger.finish().unwrap();
        assert_eq!(survivors(&merged), parts.iter().map(live).sum::<u64>());
        for time_ns in (1..=30).map(|step| step * 30 * MS - 1) {
            assert_eq!(
                held_at(&merged, time_ns),
                parts.iter().map(|part| held_at(part, time_ns)).sum::<u64>()
            );
        }
    }
}

#[test]
fn a_merge_with_a_profile_that_has_none_has_none() {
    let mut merger = Merger::default();
    merger.add(random_profile(0, 1, 10, MS)).unwrap();
    merger.add(Profile::default()).unwrap();
    assert_eq!(merger.finish().unwrap().holdings, None);
}

#[test]
fn windows_share_out_the_survivors_and_keep_what_was_held() {
    for seed in 0..20 {
        let (profile, cut_s) = (random_profile(seed, 3, 100, 10 * MS), 0.203 + seed as f64 / 37.0);
        let [early, late] = [(0.0, cut_s), (cut_s, 1.0)].map(|(from_s, to_s)| window(&profile, from_s, to_s));
        assert_eq!(live(&early) + live(&late), live(&profile));
        assert!((live(&early) as f64 / live(&profile) as f64 - cut_s).abs() < 0.15);
        assert_eq!(live(&window(&late, cut_s, 1.0)), live(&late));
        let cut_ns = (cut_s * 1e9) as u64;
        assert_eq!(held_at(&late, cut_ns + MS), held_at(&profile, cut_ns + MS));
        assert_eq!(held_at(&early, u64::MAX), held_at(&profile, cut_ns - MS / 2));
    }
}

#[test]
fn counts_are_fitted_to_the_length_of_the_timed_run() {
    let counted = random_profile(0, 2, 100, 30 * MS);
    let mut builder = ProfileBuilder::new(Profile { wall_s: Some(1.5), ..Profile::default() });
    builder.copy_counts(&counted, |_| None);
    assert_eq!(held_at(&builder.finish(), 750 * MS), held_at(&counted, 1500 * MS));
}

#[test]
fn a_long_run_takes_bounded_space_and_keeps_its_end() {
    let profile = random_profile(0, 150, 3000, MS);
    let small = profile.copy(Omit::NOTHING);
    assert!(holdings(&profile).points() > 400_000 && holdings(&small).points() < 101_000);
    assert_eq!((survivors(&small), held_at(&small, u64::MAX)), (live(&profile), held_at(&profile, u64::MAX)));
    assert!(matches!(saved::decode(&saved::encode(&small)), Ok(Saved::Profile(read)) if *read == small));
}

#[test]
fn thousands_of_processes_share_rows() {
    let row = |process| Holding { process: Some(process), held: vec![(0, 7)], ..Holding::default() };
    let mut many = Holdings { step_ns: MS, sample_bytes: 0, rows: (0..30_000).map(row).collect() };
    many.shrink();
    assert!(many.rows.len() < 10_000);
    assert_eq!(many.rows.iter().map(Holding::most).sum::<u64>(), 7 * 30_000);
}

#[test]
fn impossible_holdings_are_refused() {
    let faults: [fn(&mut Holdings); 6] = [
        |holdings| holdings.step_ns = 0,
        |holdings| holdings.step_ns = 1 << 61,
        |holdings| holdings.rows[0].stack = Some(99),
        |holdings| holdings.rows[0].process = Some(1),
        |holdings| holdings.rows[0].held.reverse(),
        |holdings| holdings.rows[0].survivors[0].1 = u64::MAX,
    ];
    for fault in faults {
        let mut profile = random_profile(0, 1, 20, MS);
        assert_eq!(profile.check(), Ok(()));
        fault(profile.holdings.as_mut().unwrap());
        assert!(profile.check().is_err());
    }
}
