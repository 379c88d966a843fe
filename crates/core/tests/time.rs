//! Slices, windows and slow entries, on made runs whose truth is known.

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::select::{Error, Selection, select};
use tare_core::analysis::{Part, Summary, prepare};
use tare_core::model::saved::{self, Document, Saved};
use tare_core::model::*;

const MS: u64 = 1_000_000;

struct Run(ProfileBuilder);

impl Run {
    fn new(threads: &[&str]) -> Self {
        let measured = [Metric::Samples, Metric::Cpu, Metric::Wait, Metric::GilWait].into_iter().collect();
        let threads = threads.iter().map(|&name| Track { name: name.into(), ..Track::default() }).collect();
        let processes = vec![Process::default()];
        Self(ProfileBuilder::new(Profile { measured, processes, tracks: threads, ..Profile::default() }))
    }

    fn stack(&mut self, name: &str, line: u32) -> StackId {
        let function = Function { name: name.into(), file: Some("job.py".into()), ..Function::default() };
        let function = self.0.function(function);
        let site = self.0.site(Site { function, line: Some(line), ..Site::default() });
        self.0.push(None, site)
    }

    fn spend(&mut self, thread: u32, stack: StackId, region: Option<u32>, metric: Metric, when: Range<u64>) {
        let cost =
            Cost::of(metric, when.end - when.start).with(Metric::Samples, (metric == Metric::Cpu).into());
        self.0.profile.wall_s = Some(self.0.profile.wall_s.unwrap_or(0.0).max(when.end as f64 / 1e9));
        let labels = self.0.label_set(Vec::from_iter(region));
        self.0.add_at(Activity { track: thread, stack: Some(stack), labels, cost }, when);
    }

    fn finish(self) -> Profile {
        let Ok(Saved::Profile(profile)) = saved::decode(&saved::encode(&self.0.finish())) else { panic!() };
        *profile
    }
}

fn window(profile: &Profile, from_s: Option<f64>, to_s: Option<f64>) -> Result<Profile, Error> {
    select(profile.clone(), &Selection { from_s, to_s, ..Selection::default() })
}

fn total(profile: &Profile, function: &str) -> Cost {
    Summary::of(profile)
        .functions
        .iter()
        .find(|row| row.name == function)
        .map_or(Cost::default(), |row| row.total.clone())
}

#[test]
fn windows_add_up_exactly() {
    for seed in 0..40 {
        let (rng, mut run) = (&mut SmallRng::seed_from_u64(seed), Run::new(&["a", "b"]));
        let mut now = 0;
        for _ in 0..300 {
            let stack = run.stack(["f", "g"][rng.random_range(0..2)], rng.random_range(1..4));
            let metric = [Metric::Cpu, Metric::Wait, Metric::GilWait][rng.random_range(0..3)];
            let end = now + rng.random_range(1..30 * MS);
            run.spend(rng.random_range(0..2), stack, None, metric, std::mem::replace(&mut now, end)..end);
        }
        let (profile, edges) =
            (run.finish(), [rng.random_range(0.1..1.0), rng.random_range(1.1..3.0)].map(Some));
        let mut sum = Cost::default();
        for (from_s, to_s) in [(None, edges[0]), (edges[0], edges[1]), (edges[1], None)] {
            let part = window(&profile, from_s, to_s).unwrap();
            assert_eq!(part.check(), Ok(()));
            sum += total(&part, "f");
        }
        assert_eq!(sum, total(&profile, "f"), "seed {seed}");
    }
}

#[test]
fn a_long_run_stays_small_and_keeps_its_totals_and_its_phases() {
    let (rng, mut run) = (&mut SmallRng::seed_from_u64(1), Run::new(&["a"]));
    let phases =
        ["load", "train"].map(|name| (1..=500).map(|line| run.stack(name, line)).collect::<Vec<_>>());
    let (samples, in_load) = (400_000, 123_457);
    for tick in 0..samples {
        let stack = phases[usize::from(tick >= in_load)][rng.random_range(0..500)];
        run.spend(0, stack, None, Metric::Cpu, tick * 4 * MS..(tick + 1) * 4 * MS);
    }
    let profile = run.finish();
    let pieces = &profile.slices.as_ref().unwrap().pieces;
    assert!(pieces.len() <= 101_000);
    assert_eq!(pieces.iter().map(|piece| piece.amount).sum::<u64>(), samples * 4 * MS);
    let late = window(&profile, Some(in_load as f64 * 0.004), None).unwrap();
    let misplaced_s =
        total(&late, "load").cpu_s() + total(&profile, "train").cpu_s() - total(&late, "train").cpu_s();
    assert!(misplaced_s < 0.001 * profile.wall_s.unwrap(), "{misplaced_s}");

    let brief = window(&profile, Some(1000.0), Some(1002.0)).unwrap();
    assert_eq!(brief.warnings[0].code, "window_approximate");
    assert!(late.warnings.is_empty());
}

#[test]
fn a_window_that_cannot_be_is_refused() {
    let mut run = Run::new(&["a"]);
    let stack = run.stack("f", 1);
    run.spend(0, stack, None, Metric::Wait, 0..5000 * MS);
    let profile = run.finish();
    assert_eq!(window(&profile, Some(6.0), None), Err(Error::Outside(0.0, 5.0)));
    assert_eq!(window(&profile, None, Some(-6.0)), Err(Error::Outside(0.0, 5.0)));
    assert_eq!(window(&profile, Some(3.0), Some(-3.0)), Err(Error::Empty(3.0, 2.0)));
    assert_eq!(window(&Profile { slices: None, ..profile.clone() }, Some(1.0), None), Err(Error::NoTimes));
    let last = window(&profile, Some(-2.0), Some(99.0)).unwrap();
    assert_eq!((last.span(), total(&last, "f").wait_s()), (Window { from_s: 3.0, to_s: 5.0 }, 2.0));
}

/// Steps of 2 ms, of which every fiftieth takes 100 ms more: waiting in a package below line 19, or queued for a core.
fn steps(is_queued: bool) -> Profile {
    let mut run = Run::new(&["main", "helper"]);
    let (work, save) = (run.stack("train", 12), run.stack("train", 19));
    let save = {
        let home = Home::Package("torch".into());
        let function = run.0.function(Function { name: "save".into(), home, ..Function::default() });
        let site = run.0.site(Site { function, line: Some(900), ..Site::default() });
        run.0.push(Some(save), site)
    };
    let region =
        run.0.label(Label { calls: Some(2000), total_s: 8.0, ..Label::new(REGION, "step".into(), None) });
    let mut now = 0;
    for step in 0..2000 {
        let extra_ns = if step % 50 == 49 { 100 * MS } else { 0 };
        let (duration_ns, queued_ns) = (2 * MS + extra_ns, if is_queued { extra_ns } else { 0 });
        run.spend(0, work, Some(region), Metric::Cpu, now..now + 2 * MS);
        if extra_ns > 0 && !is_queued {
            run.spend(0, save, Some(region), Metric::Wait, now + 2 * MS..now + duration_ns);
            let spent = vec![(work, 2 * MS), (save, extra_ns)];
            run.0.profile.slowest.push(Entry {
                region,
                thread: 0,
                start_ns: now,
                duration_ns,
                queued_ns,
                spent,
                ..Entry::default()
            });
        }
        let (total_ns, longest_ns) = (duration_ns, duration_ns);
        run.0.add_entries_at(
            EntryGroup { region, thread: Some(0), count: 1, total_ns, queued_ns, longest_ns },
            now..now,
        );
        now += duration_ns;
    }
    run.spend(1, work, None, Metric::Cpu, 0..7 * MS);
    run.finish()
}

#[test]
fn slow_entries_name_their_line_unless_they_were_queued() {
    let profile = steps(false);
    let summary = Summary::of(&profile);
    let row = &summary.regions[0];
    assert_eq!([row.p50_s, row.p99_s, row.max_s], [0.002, 0.102, 0.102].map(Some));
    let finding = &summary.findings()[0];
    assert_eq!(
        finding.note.message,
        "Slow entries: 40 of 2,000 entries of step take 51.0× the median of 2.00 ms, and 51% of its time. \
         They spend it in job.py:19 in train."
    );
    assert_eq!((finding.file.as_deref(), finding.line), (Some("job.py"), Some(19)));
    assert!(Summary::of(&steps(true)).findings().iter().all(|finding| finding.note.code != "slow_entries"));
}

#[test]
fn a_selection_keeps_the_entries_that_belong_to_it() {
    let profile = steps(false);
    let early = window(&profile, None, Some(0.05)).unwrap();
    let row = &Summary::of(&early).regions[0];
    assert_eq!((row.calls, row.max_s), (Some(25), Some(0.002)));

    let by = |region: Option<&str>, thread: Option<&str>| {
        let labels = Vec::from_iter(region.map(|name| (REGION.to_owned(), name.to_owned())));
        let thread = thread.map(str::to_owned);
        select(profile.clone(), &Selection { labels, thread, ..Selection::default() })
    };
    assert_eq!(by(Some("step"), None).unwrap().cpu_s, Some(4.0));
    assert_eq!(by(None, Some("help*")).unwrap().cpu_s, Some(0.007));
    assert_eq!(by(None, Some("main")).unwrap().labels[0].total_s, 8.0);
    assert_eq!(
        by(Some("stop"), None).unwrap_err().to_string(),
        r#"it has no region "stop"; its regions are "step""#
    );
}

#[test]
fn rare_calls_are_saved_and_show_in_a_window_where_they_are_common() {
    let mut run = Run::new(&["a"]);
    let user = run.stack("main", 1);
    let mut call = |caller, name: &str| {
        let function =
            run.0.function(Function { name: name.into(), home: Home::Standard, ..Function::default() });
        let site = run.0.site(Site { function, ..Site::default() });
        run.0.push(Some(caller), site)
    };
    let outer = call(user, "dumps");
    let inner = call(outer, "escape");
    for tick in 0..1000 {
        run.spend(
            0,
            if tick == 0 { inner } else { user },
            None,
            Metric::Cpu,
            tick * 4 * MS..(tick + 1) * 4 * MS,
        );
    }
    let profile = Profile { has_rare_calls: true, ..run.finish() };
    let samples =
        |profile: &Profile| ["dumps", "escape"].map(|name| total(&prepare(profile), name)[Metric::Samples]);
    assert_eq!(samples(&profile), [1, 0]);
    assert_eq!(samples(&window(&profile, None, Some(0.1)).unwrap()), [1, 1]);
    let billed = |to_s| {
        let selections = &[Selection { to_s, ..Selection::default() }];
        total(&Part { whole: &profile, selections }.billed().unwrap(), "escape")[Metric::Samples]
    };
    assert_eq!([None, Some(0.1)].map(billed), [0, 1]);
}
