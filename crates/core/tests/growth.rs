//! Leaks and their look-alikes, in made runs whose every allocation is known.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::Summary;
use tare_core::analysis::memory::growth;
use tare_core::analysis::select::{Selection, select};
use tare_core::model::*;

const MIB: f64 = (1 << 20) as f64;
const STEPS: u32 = 800;
const WALL_S: f64 = 80.0;
const SAMPLE: f64 = MIB / 4.0;
const SEEDS: u64 = 100;

/// Bytes, by the share of the run that has passed.
type Shape<'a> = &'a mut dyn FnMut(f64) -> f64;

struct Run(ProfileBuilder, Vec<Piece>);

impl Run {
    fn new() -> Self {
        let mut builder = ProfileBuilder::new(Profile {
            measured: Measured::from_iter([Metric::Live]),
            processes: vec![Process::default(); 4],
            wall_s: Some(WALL_S),
            memory: Memory { limit_bytes: Some(16 << 30), ..Memory::default() },
            ..Profile::default()
        });
        builder.slicer();
        Self(builder, Vec::new())
    }

    /// A line of `job.py`, which goes on to a function of the standard library in the file `via`.
    fn holds_via(mut self, line: u32, via: &str, process: u32, shape: Shape) -> Self {
        let sites = ["job.py", via].map(|file| self.site(file, "<module>", line));
        let (process, stack) = (Some(process), self.0.stack(sites));
        let held: Vec<_> = (0..STEPS).map(|step| (step, shape(share(step)) as u64)).collect();
        let live = held[held.len() - 1].1.max(1);
        self.0.profile.usage.push(Usage { process, stack, cost: Cost::of(Metric::Live, live) });
        let empty = Holdings { step_ns: 100_000_000, sample_bytes: SAMPLE as u64, rows: Vec::new() };
        let row = Holding { process, stack, held, survivors: vec![(STEPS - 1, live)] };
        self.0.profile.holdings.get_or_insert(empty).rows.push(row);
        self
    }

    fn holds(self, line: u32, shape: Shape) -> Self {
        self.holds_via(line, "json.py", 0, shape)
    }

    /// The program works until `busy` of the run has passed, and then rests.
    fn resident(mut self, busy: f64, shape: Shape) -> Self {
        let moment = |step| Moment {
            time_s: share(step) * WALL_S,
            cores: if share(step) <= busy { 1.0 } else { 0.0 },
            anonymous_bytes: shape(share(step)) as u64,
            file_bytes: 0,
        };
        self.0.profile.timeline = (0..STEPS).map(moment).collect();
        self
    }

    /// The script's thread spends a part of the run in these lines of these files, in equal shares.
    fn runs(mut self, from: f64, to: f64, places: &[(&str, &str, u32)]) -> Self {
        self.0.profile.tracks.resize(1, Track::default());
        self.0.profile.measured.set([Metric::Cpu], true);
        for &(file, name, line) in places {
            let is_import = file.starts_with("<frozen");
            let frames = [("job.py", "<module>"); 1].into_iter().filter(|_| is_import).chain([(file, name)]);
            let sites: Vec<_> = frames.map(|(file, name)| self.site(file, name, line)).collect();
            let stack = self.0.stack(sites);
            let [start_ns, end_ns] = [from, to].map(|share| (share * WALL_S * 1e9) as u64);
            let (row, amount) =
                (self.0.profile.activities.len() as u32, (end_ns - start_ns) / places.len() as u64);
            self.0.profile.activities.push(Activity {
                stack,
                cost: Cost::of(Metric::Cpu, amount),
                ..Activity::default()
            });
            self.1.push(Piece { series: Series::Activity(Metric::Cpu), row, start_ns, end_ns, amount });
        }
        self
    }

    fn site(&mut self, file: &str, name: &str, line: u32) -> SiteId {
        let home = if file == "job.py" { Home::Program } else { Home::Standard };
        let (name, file, language) = (name.to_owned(), Some(file.to_owned()), Language::Python);
        let function = self.0.function(Function { name, file, home, language, ..Function::default() });
        self.0.site(Site { function, line: Some(line), ..Site::default() })
    }

    fn finish(self) -> Profile {
        Profile { slices: Some(Slices { width_ns: 1_000_000, pieces: self.1 }), ..self.0.finish() }
    }

    fn findings(self) -> Vec<(Option<u32>, String)> {
        findings(&self.finish())
    }

    /// What line 1 gains over the whole run, if it is found to leak.
    fn leak(self) -> Option<f64> {
        let profile = self.finish();
        let summary = Summary::of(&profile);
        let row = summary.lines.iter().position(|line| summary.place(line.site).line == Some(1))?;
        summary
            .findings()
            .iter()
            .any(|finding| finding.line == Some(1))
            .then(|| growth(&summary)[row].unwrap() * WALL_S)
    }
}

fn findings(profile: &Profile) -> Vec<(Option<u32>, String)> {
    Summary::of(profile).findings().into_iter().map(|finding| (finding.line, finding.note.message)).collect()
}

fn share(step: u32) -> f64 {
    f64::from(step + 1) / f64::from(STEPS)
}

fn poisson(rng: &mut SmallRng, mean: f64) -> f64 {
    let mut left = mean;
    let arrives = |_: &u32| {
        left += rng.random::<f64>().ln();
        left > 0.0
    };
    (0..).take_while(arrives).count() as f64
}

/// What sampling sees of a line that keeps `bytes` over the run.
fn sampled_leak(seed: u64, bytes: f64) -> impl FnMut(f64) -> f64 {
    let (mut rng, mut held) = (SmallRng::seed_from_u64(seed), 0.0);
    move |_| {
        held += SAMPLE * poisson(&mut rng, bytes / SAMPLE / f64::from(STEPS));
        held
    }
}

/// What sampling sees of a steady `bytes`, in blocks that are replaced so many times in the run.
fn sampled_churn(seed: u64, bytes: f64, turnovers: f64) -> impl FnMut(f64) -> f64 {
    let (mut rng, mut held, each) = (SmallRng::seed_from_u64(!seed), bytes, turnovers / f64::from(STEPS));
    move |_| {
        held += SAMPLE * (poisson(&mut rng, each * bytes / SAMPLE) - poisson(&mut rng, each * held / SAMPLE));
        held
    }
}

fn for_seeds(mut check: impl FnMut(u64, &mut SmallRng)) {
    (0..SEEDS).for_each(|seed| check(seed, &mut SmallRng::seed_from_u64(seed)));
}

#[track_caller]
fn assert_leaks(run: Run, bytes: f64, seed: u64) {
    let found = run.leak().map(|found| found / bytes);
    assert!(found.is_some_and(|ratio| (ratio - 1.0).abs() < 0.2), "seed {seed}: {found:?} of the truth");
}

#[test]
fn look_alikes_are_no_leak() {
    for_seeds(|seed, rng| {
        let (size, at) = (rng.random_range(20.0..2000.0) * MIB, rng.random_range(0.02..0.8));
        let (teeth, slowness) = (1.7 * 200f64.powf(rng.random()), rng.random_range(0.02..0.3));
        let (mut level, mut churn) = (0.0, sampled_churn(seed, 60.0 * MIB, rng.random_range(0.5..20.0)));
        let mut noise = sampled_churn(seed, 60.0 * MIB, 300.0);
        let run = Run::new()
            .holds(1, &mut |t| size * (t / at).min(1.0))
            .holds(2, &mut |t| if t > at + 0.19 { size } else { 0.0 })
            .holds(3, &mut |t| size * (t * teeth).fract())
            .holds(4, &mut |t| size * (1.0 - (-t / slowness).exp()))
            .holds(5, &mut churn)
            .holds(6, &mut |t| size * (t - 0.65 - at / 3.0).max(0.0))
            .holds(7, &mut |t| size * (t * 3.3).floor())
            .holds(8, &mut |_| size * rng.random::<f64>())
            .holds(9, &mut |_| {
                level = if rng.random_bool(0.03) { 0.0 } else { level + MIB };
                level
            })
            .holds(11, &mut |t| {
                (60.0 * MIB + noise(t)) / 2.0 * ((t - 0.3) / (at - 0.3).max(0.01)).clamp(0.0, 1.0)
            })
            .holds(12, &mut |t| size * if t < 0.9 { (t - 0.35).max(0.0) } else { t - 0.9 })
            .holds_via(10, "<frozen importlib._bootstrap>", 0, &mut |t| size * t);
        assert_eq!(run.findings(), [], "seed {seed}");
    });
}

#[test]
fn a_sampled_leak_has_its_rate_beside_churn() {
    for_seeds(|seed, rng| {
        let bytes = rng.random_range(100.0..400.0) * MIB;
        let (mut leak, mut churn) = (sampled_leak(seed, bytes), sampled_churn(seed, 10.0 * MIB, 200.0));
        assert_leaks(Run::new().holds(1, &mut |t| leak(t) + churn(t)), bytes, seed);
    });
}

#[test]
fn one_percent_of_a_sawtooth_is_found() {
    for_seeds(|seed, rng| {
        let (tooth, teeth) = (500.0 * MIB, rng.random_range(40.0..1000.0));
        let bytes = 0.01 * tooth * teeth;
        let mut done = 0.0;
        let mut shape = |t| {
            done += teeth / f64::from(STEPS) * rng.random_range(0.75..1.25);
            bytes * t + tooth * done.fract()
        };
        assert_leaks(Run::new().holds(1, &mut shape), bytes, seed);
    });
}

#[test]
fn a_leak_is_found_after_a_warm_up_beside_a_step_and_before_a_shutdown() {
    for_seeds(|seed, rng| {
        let (bytes, warm, step) = (100.0 * MIB, rng.random_range(0.01..0.4), rng.random_range(0.5..0.9));
        let end = rng.random_range(0.88..1.0);
        let shapes: [Shape; 5] = [
            &mut |t| bytes * t + 20.0 * bytes * (t / warm).min(1.0),
            &mut |t| bytes * (t - warm).max(0.0),
            &mut |t| bytes * t + if t > step { 5.0 * bytes } else { 0.0 },
            &mut |t| if t < end { bytes * t } else { 0.0 },
            &mut |t| bytes * (t * (12.0 + 20.0 * warm)).floor() / (12.0 + 20.0 * warm),
        ];
        shapes.into_iter().for_each(|shape| assert_leaks(Run::new().holds(1, shape), bytes, seed));
    });
}

#[test]
fn workers_add_up_and_those_that_are_replaced_do_not() {
    for_seeds(|seed, _| {
        let worker = |run: Run, id| {
            run.holds_via(1, "json.py", id, &mut sampled_leak(4 * seed + u64::from(id), 50.0 * MIB))
        };
        assert_leaks((0..4).fold(Run::new(), worker), 200.0 * MIB, seed);
    });
    let in_turn = |run: Run, id| {
        run.holds_via(1, "json.py", id, &mut |t| {
            99.0 * MIB * Some(4.0 * t - f64::from(id)).filter(|&age| age < 1.0).unwrap_or(0.0)
        })
    };
    assert_eq!((0..4).fold(Run::new(), in_turn).findings(), []);
}

#[test]
fn a_server_that_has_gone_quiet_still_leaks_and_a_busy_one_with_a_full_cache_does_not() {
    let run = |busy| Run::new().holds(1, &mut |t| 100.0 * MIB * t.min(0.4)).resident(busy, &mut |_| 0.0);
    assert_leaks(run(0.4), 100.0 * MIB, 0);
    assert_eq!(run(1.0).leak(), None);
}

#[test]
fn the_finding_names_the_line_the_rate_and_the_day() {
    let run =
        || Run::new().holds(14, &mut |t| 160.0 * MIB * t).resident(1.0, &mut |t| (3936.0 + 160.0 * t) * MIB);
    let said = "Memory growth: job.py:14 keeps 2.00 MiB more each second, 160 MiB by the end. \
                At that rate 16.0 GiB are full in 1.7 hours.";
    assert_eq!(run().findings(), [(Some(14), said.to_owned())]);
    let both = run().holds(9, &mut |t| 80.0 * MIB * t).findings();
    assert!(both[0].1.ends_with("With the 2 lines that grow, 16.0 GiB are full in 68 minutes."), "{both:?}");
    assert_eq!(both[1].0, Some(9));
}

#[test]
fn a_window_is_judged_by_itself() {
    let profile = Run::new().holds(1, &mut |t| 400.0 * MIB * (t - 0.7).max(0.0)).0.finish();
    assert_eq!(findings(&profile), []);
    let late = select(profile, &Selection { from_s: Some(-20.0), ..Selection::default() }).unwrap();
    assert!(findings(&late)[0].1.contains("5.00 MiB more each second"));
}

#[test]
fn resident_memory_that_keeps_growing_says_what_to_do() {
    let grows = || Run::new().resident(1.0, &mut |t| (50.0 + 160.0 * t + 30.0 * (t * 37.0).fract()) * MIB);
    assert!(matches!(&grows().findings()[..], [(None, said)] if said.ends_with("--leaks names the line.")));
    let unseen = grows().holds(1, &mut |_| MIB).findings();
    assert!(matches!(&unseen[..], [(None, said)] if said.contains("No line holds it")));

    let phase = |from: f64| move |t: f64| 160.0 * MIB * (t - from).clamp(0.0, 0.25);
    let phases = (0..4).fold(grows(), |run, line| run.holds(line, &mut phase(f64::from(line) / 4.0)));
    assert_eq!(phases.findings(), []);
    assert_eq!(Run::new().resident(1.0, &mut |t| 900.0 * MIB * t.min(0.7)).findings(), []);
    assert_eq!(Run::new().resident(1.0, &mut |t| (4000.0 + 50.0 * t) * MIB).findings(), []);
}

const IMPORT: (&str, &str, u32) = ("<frozen importlib._bootstrap>", "_find_and_load", 20);
const EXIT: (&str, &str, u32) = ("job.py", "save_at_exit", 30);
const LOOP: [(&str, &str, u32); 2] = [("job.py", "<module>", 1), ("job.py", "<module>", 2)];
const OTHER: (&str, &str, u32) = ("job.py", "<module>", 3);

#[test]
fn a_leak_is_found_between_a_slow_start_and_a_slow_exit_and_a_load_before_other_work_is_none() {
    for_seeds(|seed, rng| {
        let from = rng.random_range(0.1..0.6);
        let (to, bytes) = (from + rng.random_range(0.15..0.35), 450.0 * MIB);
        let run = |before, during: &[_], after| {
            let run = Run::new().holds(1, &mut |t| bytes * ((t - from) / (to - from)).clamp(0.0, 1.0));
            run.runs(0.0, from, &[before]).runs(from, to, during).runs(to, 1.0, &[after])
        };
        if to > 0.34 {
            assert_leaks(run(IMPORT, &LOOP, EXIT), bytes / (to - from), seed);
            assert_leaks(run(OTHER, &LOOP, EXIT), bytes / (to - from), seed);
        }
        if to < 0.7 {
            assert_eq!(run(IMPORT, &LOOP, OTHER).leak(), None, "seed {seed}");
        }
        if from > 0.65 * to {
            assert_eq!(run(OTHER, &LOOP[..1], EXIT).leak(), None, "a result is built; seed {seed}");
        }
    });
}

#[test]
fn a_container_that_doubles_leaks_until_it_stops_filling() {
    for_seeds(|seed, rng| {
        let (bytes, factor) = (rng.random_range(20.0..900.0) * MIB, [1.5, 2.0f64][seed as usize % 2]);
        let capacity = |filled: f64| factor.powf(filled.log(factor).ceil());
        let (stop, is_table) = (rng.random_range(0.1..0.75), rng.random_bool(0.5));
        let run = |stop: f64| {
            let filled = |t: f64| bytes * t.min(stop);
            let resident = &mut |t| if is_table { capacity(filled(t)) } else { filled(t) };
            Run::new().holds(1, &mut |t| capacity(filled(t))).resident(1.0, resident).runs(0.0, stop, &LOOP)
        };
        assert_leaks(run(1.0), bytes, seed);
        assert_eq!(run(stop).runs(stop, 1.0, &[OTHER]).leak(), None, "seed {seed}");
    });
}

#[test]
fn a_table_whose_last_step_is_long_past_is_not_said_to_grow_still() {
    let capacity = |t: f64| 128.0 * MIB * (t / 0.6).log2().floor().exp2();
    let said = |resident: &mut dyn FnMut(f64) -> f64| {
        let run = Run::new().holds(1, &mut |t| capacity(t)).resident(1.0, resident);
        run.runs(0.0, 1.0, &LOOP).findings().remove(0).1
    };
    let (table, vector) = (said(&mut |t| capacity(t)), said(&mut |t| 64.0 * MIB * t / 0.6));
    assert!(table.contains("It may have stopped") && table.contains("If growth goes on"), "{table}");
    assert!(vector.contains(" keeps ") && vector.contains("At that rate"), "{vector}");
}

#[test]
fn a_table_that_was_just_moved_ends_with_its_new_block_alone() {
    let moving = |t: f64| if (0.9..0.93).contains(&t) { 1.5 } else { 1.0 };
    let held = &mut |t: f64| 128.0 * MIB * (t / 0.9).log2().floor().exp2() * moving(t);
    let found = Run::new().holds(1, held).findings();
    assert!(found[0].1.contains("in ever larger steps, 128 MiB by the end"), "{found:?}");
}

#[test]
fn the_line_that_has_what_resident_memory_gains_is_named_whatever_its_steps() {
    let run = || {
        Run::new().holds(1, &mut |t| 100.0 * MIB * (t * 3.3).ceil()).resident(1.0, &mut |t| 330.0 * MIB * t)
    };
    let found = run().runs(0.0, 1.0, &LOOP).leak().unwrap();
    assert!((0.8..1.01).contains(&(found / (330.0 * MIB))), "{found}");
    assert_eq!(run().runs(0.0, 0.6, &LOOP).runs(0.6, 1.0, &[OTHER]).findings(), []);
}

#[test]
fn the_forecast_includes_what_no_line_holds() {
    let found =
        Run::new().holds(1, &mut |t| 160.0 * MIB * t).resident(1.0, &mut |t| 4096.0 * MIB * t).findings();
    assert!(
        found[0].1.ends_with("takes 51.2 MiB more each second, so 16.0 GiB are full in 4.0 minutes."),
        "{found:?}"
    );
    assert!(found[1].1.contains("No line holds most of it"));
}

#[test]
fn filling_a_block_that_was_reserved_at_the_start_is_named_and_has_no_forecast() {
    let mut run = Run::new().holds(1, &mut |_| 900.0 * MIB).resident(1.0, &mut |t| 900.0 * MIB * t);
    run.0.profile.memory.unattributed_bytes = Some(1 << 20);
    run.0.profile.usage[0].cost[Metric::PeakResident] = 900 << 20;
    let [(Some(1), said)] = &run.findings()[..] else { panic!("the line is not named once") };
    assert!(said.starts_with("Memory filling") && !said.contains("full in"), "{said}");
}
