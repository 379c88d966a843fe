//! The sink on made events, without a clock or a process.

mod cuts;

use std::ops::Range;

use tare_core::analysis::select::{Selection, select};
use tare_core::analysis::{Summary, prepare};
use tare_core::model::saved::Document;
use tare_core::model::{Cost, Label, Metric, Profile, REGION, Series, TRUNCATED, TrackKind};
use tare_wire::python::{Frame, Symbols, Text};
use tare_wire::session::{self, Session};

use super::{Ending, Sink};
use crate::event::*;

const MS: u64 = 1_000_000;
const TID: u32 = 7;
const TIMES: [Metric; 5] = [Metric::Cpu, Metric::Wait, Metric::Queued, Metric::GilHeld, Metric::LoopHeld];
const STEP: u32 = 0;

/// One Python process with one thread and one region. The code with key `n` is the function `fn`.
struct Run {
    sink: Sink,
    now_ns: u64,
    entries: u64,
}

impl Run {
    fn new(flags: u64, functions: u64) -> Self {
        let sink = Sink::new(Session { flags, ..Session::default() }, 4 * MS, None);
        let mut run = Self { sink, now_ns: 0, entries: 0 };
        let python = Symbols { is_supported: true, ..Symbols::default() };
        run.send(ImageEvent::Began { pid: TID, after_exec: None });
        run.send(ImageEvent::Described(Box::new(Description { python, ..Description::default() })));
        run.send(ImageEvent::ThreadNamed { tid: TID, name: "main".into() });
        run.sink.apply(Event::Label(Label::new(REGION, "step".into(), None)));
        for key in 1..=functions {
            let name = format!("f{key}");
            let [name, file] = [name.as_bytes(), b"/job.py"].map(|data| Text { width: 1, data });
            // One entry of the table, which puts the first instruction on the first line.
            let code = Code::new(key as u32, name, file, &[0x80 | 13 << 3, 0]);
            run.send(ImageEvent::Code(CodeEvent::Object { key, code }));
        }
        run
    }

    fn send(&mut self, event: ImageEvent) {
        self.sink.apply(Event::Image(0, event));
    }

    fn pass(&mut self, time_ns: u64) -> Range<u64> {
        self.now_ns += time_ns;
        self.now_ns - time_ns..self.now_ns
    }

    fn sample(&mut self, tid: u32, keys: &[u64], cpu_ns: u64, capture: Capture) -> ImageEvent {
        let sample =
            Sample::running(tid, self.pass(cpu_ns).end, cpu_ns, Capture { place: place(keys), ..capture });
        ImageEvent::Sample(Sample { labels: vec![STEP], ..sample })
    }

    fn capture(&mut self, tid: u32, keys: &[u64], cpu_ns: u64, capture: Capture) {
        let sample = self.sample(tid, keys, cpu_ns, capture);
        self.send(sample);
    }

    fn compute(&mut self, keys: &[u64], cpu_ns: u64) {
        self.capture(TID, keys, cpu_ns, Capture::default());
    }

    fn first(&mut self, tid: u32, key: u64) {
        self.capture(tid, &[key], MS, Capture { is_first: true, ..Capture::default() });
    }

    fn report(&mut self, stack: Stack, when: Range<u64>, cost: Cost) {
        self.send(ImageEvent::Sample(Sample::new(Track::Thread(TID), stack, when, cost)));
    }

    fn wait(&mut self, keys: &[u64], time_ns: u64) {
        self.send(ImageEvent::Parked { tid: TID, place: Some(Box::new(place(keys))) });
        self.wait_on(time_ns);
    }

    fn wait_on(&mut self, time_ns: u64) {
        let (track, when, cost) = (Track::Thread(TID), self.pass(time_ns), Cost::of(Metric::Wait, time_ns));
        self.send(ImageEvent::Sample(Sample {
            track,
            stack: Stack::Parked,
            labels: vec![STEP],
            serial: None,
            when,
            cost,
        }));
    }

    /// The reader learns of it only at a poll, here some way into the next entry.
    fn queue(&mut self, queued_ns: u64) {
        let end_ns = self.pass(queued_ns).end;
        self.report(
            Stack::Unknown,
            end_ns.saturating_sub(MS)..end_ns + 3 * MS,
            Cost::of(Metric::Queued, queued_ns),
        );
    }

    fn step(&mut self, is_among_brief: bool, work: impl FnOnce(&mut Self)) {
        let start_ns = self.now_ns;
        work(self);
        self.entries += 1;
        self.send(ImageEvent::Entry(TimedEntry {
            tid: TID,
            region: 0,
            when: start_ns..self.now_ns,
            margin_ns: 0,
            is_among_brief,
        }));
    }

    fn progress(&mut self, tally: Tally) {
        let (name, total_s) = ("step".into(), crate::seconds(self.now_ns));
        let regions =
            [(STEP, Label { calls: Some(self.entries), total_s, ..Label::new(REGION, name, None) })].into();
        let tally = Tally { images: 1, ..tally };
        self.sink.apply(Event::Progress(Box::new(Progress {
            wall_ns: self.now_ns,
            tally,
            regions,
            ..Progress::default()
        })));
    }

    fn finish(mut self) -> Profile {
        self.progress(Tally::default());
        self.send(ImageEvent::Ended);
        whole(self.sink.finish(Ending::default()))
    }
}

fn place(keys: &[u64]) -> Place {
    Place {
        frames: keys.iter().rev().map(|&key| Frame::Code { key, offset: 0 }).collect(),
        ..Place::default()
    }
}

/// Checks that the profile can be read, and that its pieces add up to its totals.
fn whole(profile: Profile) -> Profile {
    assert_eq!(profile.check(), Ok(()));
    let mut sums = vec![0; profile.activities.len()];
    let pieces = profile.slices.iter().flat_map(|slices| &slices.pieces);
    pieces
        .filter(|piece| matches!(piece.series, Series::Activity(_)))
        .for_each(|piece| sums[piece.row as usize] += piece.amount);
    assert!(
        sums.into_iter().eq(profile
            .activities
            .iter()
            .map(|row| TIMES.map(|metric| row.cost[metric]).iter().sum::<u64>()))
    );
    profile
}

fn total(profile: &Profile, function: &str, metric: Metric) -> u64 {
    Summary::of(profile).functions.iter().find(|row| row.name == function).map_or(0, |row| row.total[metric])
}

fn slow_lines(profile: &Profile) -> Vec<Option<u32>> {
    let findings = Summary::of(&prepare(profile)).findings();
    findings
        .iter()
        .filter(|finding| finding.note.code == "slow_entries")
        .map(|finding| finding.line)
        .collect()
}

#[test]
fn samples_and_waits_keep_their_moments() {
    let mut run = Run::new(0, 3);
    (0..250).for_each(|_| run.compute(&[1, 2], 4 * MS));
    run.wait(&[1, 3], 700 * MS);
    let selection = Selection { from_s: Some(0.9), to_s: Some(1.25), ..Selection::default() };
    let window = select(run.finish(), &selection).unwrap();
    assert_eq!([Metric::Cpu, Metric::Samples].map(|metric| total(&window, "f2", metric)), [100 * MS, 25]);
    assert_eq!(total(&window, "f3", Metric::Wait), 250 * MS);
}

#[test]
fn a_new_source_and_a_new_label_need_nothing_of_the_sink() {
    const REQUEST: u32 = 1;
    let mut run = Run::new(0, 2);
    run.sink.apply(Event::Label(Label::new("request", "GET /".into(), None)));
    run.compute(&[1], 4 * MS);
    for labels in [vec![REQUEST, STEP], vec![STEP, REQUEST], vec![]] {
        let (track, stack) =
            (Track::Named(TrackKind::Device, "queue 0".into()), Stack::Frames(place(&[1, 2]).frames));
        let (when, cost) = (run.pass(10 * MS), Cost::of(Metric::Wait, 10 * MS));
        run.send(ImageEvent::Sample(Sample { track, stack, labels, serial: None, when, cost }));
    }
    let labels = vec![("request".into(), "GET *".into())];
    let part = select(run.finish(), &Selection { labels, ..Selection::default() }).unwrap();
    let [row] = &part.activities[..] else { panic!("{:?}", part.activities) };
    let track = &part.tracks[row.track as usize];
    assert_eq!((track.kind, &*track.name), (TrackKind::Device, "queue 0"));
    assert_eq!((part.label_of(row, REGION), total(&part, "f2", Metric::Wait)), (Some(STEP), 20 * MS));
}

#[test]
fn a_lagging_count_moves_no_time_between_samples_from_outside() {
    let mut run = Run::new(0, 2);
    // Each takes 10 ms between polls, but the count is 3 ms behind whenever the first is seen.
    for (key, cpu_ms) in [(1, 7), (2, 13)].repeat(100) {
        run.capture(TID, &[key], cpu_ms * MS, Capture { native: Native::Unseen, ..Capture::default() });
    }
    let profile = run.finish();
    let [first, second] = ["f1", "f2"].map(|name| total(&profile, name, Metric::Cpu));
    assert_eq!(first + second, 2000 * MS);
    assert!(first.abs_diff(second) <= 10 * MS, "{first} and {second}");
}

#[test]
fn the_line_on_which_slow_entries_differ_is_named_and_not_their_heaviest() {
    let mut run = Run::new(0, 3);
    for step in 1..=20_000 {
        run.step(false, |run| {
            run.compute(&[1, 2], 4 * MS);
            if step % 50 == 0 {
                run.wait(&[1, 3], 60 * MS);
            }
        });
    }
    let profile = run.finish();
    assert_eq!(slow_lines(&profile), [Some(3)]);
    let row = &Summary::of(&profile).regions[0];
    assert_eq!([row.p50_s, row.p99_s, row.max_s], [0.004, 0.064, 0.064].map(Some));
    assert!(profile.slowest.len() <= 128);
}

#[test]
fn queueing_makes_no_entry_slow_and_hides_none() {
    for (usual_ns, is_among_brief, saves) in
        [(MS / 5, true, false), (3 * MS, false, false), (3 * MS, false, true)]
    {
        let mut run = Run::new(0, 3);
        for step in 1..=1000 {
            run.step(is_among_brief, |run| {
                run.compute(&[1, 2], usual_ns);
                if step % 7 == 0 {
                    run.queue(usual_ns * (step % 30));
                }
                if saves && step % 50 == 0 {
                    (0..10).for_each(|_| run.compute(&[1, 3], 4 * MS));
                }
            });
        }
        assert_eq!(slow_lines(&run.finish()), if saves { vec![Some(3)] } else { vec![] });
    }
}

#[test]
fn gil_waits_go_to_where_the_gil_was_held_and_queueing_to_no_stack() {
    let mut run = Run::new(0, 4);
    let hold = |run: &mut Run, stack| {
        let when = run.pass(MS);
        run.report(stack, when, Cost::of(Metric::GilHeld, 3 * MS));
    };
    hold(&mut run, Stack::WithGil);
    run.compute(&[1, 2], 4 * MS);
    run.capture(TID, &[1, 3], 4 * MS, Capture { lacks_gil: true, ..Capture::default() });
    hold(&mut run, Stack::WithGil);
    run.wait(&[1, 4], MS);
    hold(&mut run, Stack::Parked);
    run.queue(7 * MS);
    let profile = run.finish();
    assert_eq!(["f2", "f3", "f4"].map(|name| total(&profile, name, Metric::GilHeld)), [6 * MS, 0, 3 * MS]);
    let queued = profile.activities.iter().filter(|row| row.cost[Metric::Queued] > 0);
    assert!(queued.map(|row| (row.stack, row.cost[Metric::Queued])).eq([(None, 7 * MS)]));
}

#[test]
fn a_long_step_goes_to_the_line_with_most_of_it_and_not_for_queueing() {
    let mut run = Run::new(0, 40);
    let step = |run: &mut Run, work: &dyn Fn(&mut Run)| {
        let start_ns = run.now_ns;
        work(run);
        let when = start_ns..run.now_ns;
        run.send(ImageEvent::LoopHeld { tid: TID, when, blocked_ns: 0, is_continued: false });
    };
    step(&mut run, &|run| {
        (10..40).for_each(|callee| run.compute(&[1, 2, callee], 4 * MS));
        run.wait(&[1, 3], 30 * MS);
    });
    step(&mut run, &|run| {
        run.queue(200 * MS);
        run.compute(&[1, 4], 20 * MS);
    });
    let profile = run.finish();
    assert_eq!(["f2", "f3", "f4"].map(|name| total(&profile, name, Metric::LoopHeld)), [150 * MS, 0, 0]);
    assert_eq!(total(&profile, "f1", Metric::LongSteps), 1);
}

#[test]
fn an_entry_of_many_minutes_keeps_the_shares_of_its_lines() {
    let mut run = Run::new(0, 3);
    run.step(false, |run| {
        (0..100_000).for_each(|tick| run.compute(&[if tick < 30_000 { 2 } else { 3 }], 4 * MS))
    });
    let profile = run.finish();
    let spent: Vec<f64> = profile.slowest[0].spent.iter().map(|spent| crate::seconds(spent.1)).collect();
    assert!((spent[0] - 120.0).abs() < 5.0 && (spent[1] - 280.0).abs() < 5.0, "{spent:?}");
}

#[test]
fn what_a_short_thread_ran_after_its_sample_is_added_at_that_moment() {
    let mut run = Run::new(0, 1);
    for _ in 0..3 {
        run.first(TID, 1);
        run.pass(50 * MS);
    }
    run.send(ImageEvent::Cpu { clock_ns: 20 * MS });
    let first = select(run.finish(), &Selection { to_s: Some(0.02), ..Selection::default() }).unwrap();
    assert_eq!(total(&first, "f1", Metric::Cpu), 4 * MS);
}

/// Threads of 2 ms each, by the function that they run, their number, and how many of them a sample caught.
fn short_threads(kinds: &[(u64, u32, u32)]) -> Profile {
    let (mut run, mut tid) = (Run::new(0, 3), TID);
    // The first thread is caught once, and lives on.
    run.first(TID, 3);
    for &(function, count, caught) in kinds {
        for index in 0..count {
            tid += 1;
            if index < caught {
                run.first(tid, function);
            }
            run.send(ImageEvent::Tail { tid, function, cpu_ns: if index < caught { MS } else { 2 * MS } });
        }
    }
    run.send(ImageEvent::Cpu { clock_ns: (u64::from(tid - TID) * 2 + 4) * MS });
    run.finish()
}

fn blames_the_ticks(profile: &Profile) -> Option<bool> {
    let note = profile.warnings.iter().find(|note| note.code == "not_sampled")?;
    Some(note.message.contains("between the kernel's ticks") && !note.message.contains("static"))
}

#[test]
fn short_threads_that_missed_the_ticks_go_to_the_samples_of_their_own_kind() {
    let profile = short_threads(&[(1, 400, 10), (2, 40, 20)]);
    assert_eq!(
        ["f1", "f2", "f3"].map(|name| total(&profile, name, Metric::Cpu)),
        [800 * MS, 80 * MS, 4 * MS]
    );
    assert_eq!(blames_the_ticks(&profile), None);
}

#[test]
fn a_stray_sample_does_not_stand_for_a_crowd_of_threads() {
    let profile = short_threads(&[(1, 400, 1), (2, 400, 0)]);
    assert_eq!(["f1", "f3"].map(|name| total(&profile, name, Metric::Cpu)), [13 * MS, 4 * MS]);
    assert_eq!(blames_the_ticks(&profile), Some(true));
}

#[test]
fn a_long_tail_goes_to_the_last_sample_only_if_that_stood_for_long_too() {
    for (last_ms, expected_ms, warning) in [(100, 300, None), (4, 16, Some(true))] {
        let mut run = Run::new(0, 2);
        run.first(TID, 1);
        run.compute(&[2], last_ms * MS);
        run.send(ImageEvent::Tail { tid: TID, function: 1, cpu_ns: 204 * MS });
        run.send(ImageEvent::Cpu { clock_ns: (205 + last_ms) * MS });
        let profile = run.finish();
        assert_eq!(["f1", "f2"].map(|name| total(&profile, name, Metric::Cpu) / MS), [5, expected_ms]);
        assert_eq!(blames_the_ticks(&profile), warning);
    }
}

#[test]
fn a_checkpoint_holds_the_counts_so_far_and_the_end_counts_them_once() {
    let mut run = Run::new(session::COUNT_CALLS | session::COUNT_MEMORY, 1);
    run.send(ImageEvent::Count(CountEvent::Row {
        row: 0,
        subject: RowSubject::Calls { code: 1, offset: None },
    }));
    run.send(ImageEvent::Count(CountEvent::Row {
        row: 1,
        subject: RowSubject::Stack { frames: place(&[1]).frames, addresses: vec![] },
    }));
    let counted = |amounts: [u64; 2]| {
        let rows = amounts.map(|amount| RowCounts { amount, ..RowCounts::default() }).to_vec();
        ImageEvent::Count(CountEvent::Counted(Box::new(Counts { rows, ..Counts::default() })))
    };
    let counts = |profile: &Profile| (profile.functions[0].calls, total(profile, "f1", Metric::Allocated));
    run.send(counted([3, 1001]));
    run.progress(Tally::default());
    let checkpoint = run.sink.snapshot(None);
    assert!(checkpoint.partial && checkpoint.measured.has(Metric::Allocated));
    assert_eq!(counts(&checkpoint), (Some(3), 1001));
    run.send(counted([5, 2003]));
    assert_eq!(counts(&run.finish()), (Some(5), 2003));
}

#[test]
fn endless_new_stacks_are_cut_short_and_their_time_stays() {
    let mut run = Run::new(0, 100);
    run.wait(&[1, 4], MS);
    for tick in 0..100_000 {
        let rare = [1, 3, 10 + tick % 47, 10 + tick % 53, 10 + tick % 59];
        run.compute(if tick % 4 == 0 { &[1, 2] } else { &rare }, 4 * MS);
    }
    run.wait_on(MS);
    let profile = run.finish();
    assert!(profile.activities.len() <= 40_000);
    assert_eq!(
        ["f1", "f2", "f3"].map(|name| total(&profile, name, Metric::Samples)),
        [100_000, 25_000, 75_000]
    );
    assert_eq!(total(&profile, "f4", Metric::Wait), 2 * MS);
    assert!(total(&profile, TRUNCATED, Metric::Samples) > 0);
    assert_eq!(profile.warnings[0].code, "stacks_truncated");
}

#[test]
fn endless_new_functions_go_to_their_callers() {
    let mut run = Run::new(0, 3000);
    (2..=3000).chain([2]).for_each(|key| run.compute(&[1, key], MS));
    let profile = run.finish();
    assert_eq!(profile.functions.len(), crate::resolve::MOST_FUNCTIONS);
    assert_eq!(["f1", "f2", "f3000"].map(|name| total(&profile, name, Metric::Samples)), [3000, 2, 0]);
    assert_eq!(profile.warnings[0].code, "stacks_truncated");
}

/// A first process that runs this many children in turn, of which each runs one of its own. One child is heavy.
fn with_children(children: u32, program: impl Fn(u32) -> String) -> Profile {
    let mut run = Run::new(0, 1);
    for number in 1..=children {
        let (child, grandchild) = (2 * number, 2 * number + 1);
        for (image, parent, program) in
            [(child, TID, "sh".to_owned()), (grandchild, 100 + child, program(number))]
        {
            let (pid, cpu_ns) = (100 + image, if image == children { 900 * MS } else { 4 * MS });
            let command = vec![program, "-c".to_owned(), number.to_string()];
            let sample = run.sample(pid, &[], cpu_ns, Capture::default());
            let entry =
                TimedEntry { tid: pid, region: 0, when: 0..cpu_ns, margin_ns: 0, is_among_brief: false };
            let events = [
                ImageEvent::Began { pid, after_exec: None },
                ImageEvent::Described(Box::new(Description { command, ..Description::default() })),
                ImageEvent::Parent(parent),
                sample,
                ImageEvent::Entry(entry),
            ];
            events.into_iter().for_each(|event| run.sink.apply(Event::Image(image, event)));
        }
        [grandchild, child]
            .into_iter()
            .for_each(|image| run.sink.apply(Event::Image(image, ImageEvent::Ended)));
        run.compute(&[1], MS);
    }
    run.sink.apply(Event::Stopping);
    run.finish()
}

#[test]
fn ended_processes_share_rows_and_keep_their_time_and_their_parents() {
    let profile = with_children(2000, |_| "cc".to_owned());
    assert_eq!(profile.processes.len(), with_children(200, |_| "cc".to_owned()).processes.len());
    assert_eq!(profile.processes.iter().map(|process| process.count()).sum::<u64>(), 4001);
    assert_eq!(profile.entries.iter().map(|group| group.count).sum::<u64>(), 4000);
    assert_eq!(total(&profile, "f1", Metric::Cpu), 2000 * MS);
    let mut cpu_ns = vec![0; profile.processes.len()];
    for row in &profile.activities {
        cpu_ns[profile.tracks[row.track as usize].process as usize] += row.cost[Metric::Cpu];
    }
    let parents = tare_core::analysis::billing::parents(&profile);
    for (id, process) in profile.processes.iter().enumerate().skip(1) {
        let is_heavy = process.command == ["sh", "-c", "1000"];
        assert_eq!(cpu_ns[id], if is_heavy { 900 * MS } else { process.count() * 4 * MS });
        assert_eq!(process.cpu_s, Some(crate::seconds(cpu_ns[id])));
        assert_eq!(process.command.len(), if process.count.is_some() { 2 } else { 3 });
        let parent = &profile.processes[parents[id].unwrap() as usize];
        assert_eq!(parent.command.first().map(String::as_str), (process.command[0] == "cc").then_some("sh"));
    }
}

#[test]
fn so_do_programs_that_each_run_once() {
    let profile = with_children(2000, |number| format!("/tmp/probe{number}"));
    assert!(profile.processes.len() < 300 && profile.tracks.len() < 300);
    assert_eq!(profile.processes.iter().map(|process| process.count()).sum::<u64>(), 4001);
}

#[test]
fn freed_code_is_let_go_but_not_before_its_samples_have_come() {
    for (minor_version, is_kept) in [(11, true), (12, false)] {
        let mut run = Run::new(0, 3);
        let python =
            Symbols { is_supported: true, version: 3 << 24 | minor_version << 16, ..Symbols::default() };
        run.send(ImageEvent::Described(Box::new(Description { python, ..Description::default() })));
        [1].into_iter()
            .chain(10..10_000)
            .chain([2])
            .for_each(|key| run.send(ImageEvent::Code(CodeEvent::Freed { key })));
        (1..=3).for_each(|key| run.compute(&[key], MS));
        let profile = run.finish();
        assert_eq!(
            ["f1", "f2", "f3"].map(|name| total(&profile, name, Metric::Cpu) > 0),
            [is_kept, true, true]
        );
    }
}
