//! Idle or waiting, on simulated threads that all block in the same call of a queue.

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::select::Selection;
use tare_core::analysis::{Part, Summary, bill};
use tare_core::model::saved::Document;
use tare_core::model::*;

const MS: u64 = 1_000_000;

struct Run {
    builder: ProfileBuilder,
    /// The time in the queue's call.
    blocked_ns: u64,
}

impl Run {
    /// Thread 0 is the first, and the others are workers.
    fn new(workers: u32) -> Self {
        let thread = |tid| Track { tid: Some(tid), ..Track::default() };
        let builder = ProfileBuilder::new(Profile {
            measured: [Metric::Cpu, Metric::Wait].into_iter().collect(),
            processes: vec![Process { pid: Some(0), ..Process::default() }],
            tracks: (0..=workers).map(thread).collect(),
            ..Profile::default()
        });
        Self { builder, blocked_ns: 0 }
    }

    fn wait(&mut self, thread: u32, frames: &[(&str, u32)], on: Blocker, when: Range<u64>) {
        let sites = frames.iter().map(|&(name, line)| {
            let home = if name.contains('.') { Home::Standard } else { Home::Program };
            let (file, language) = (Some(format!("{name}.py")), Language::Python);
            let function = self.builder.function(Function {
                name: name.into(),
                file,
                language,
                home,
                ..Function::default()
            });
            self.builder.site(Site { function, line: Some(line), ..Site::default() })
        });
        let sites: Vec<_> = sites.collect();
        let Some(stack) = self.builder.stack(sites).filter(|_| !when.is_empty()) else { return };
        let (wall_s, cost) =
            (&mut self.builder.profile.wall_s, Cost::of(Metric::Wait, when.end - when.start));
        *wall_s = Some(wall_s.unwrap_or(0.0).max(when.end as f64 / 1e9));
        self.builder.add_at(Activity { track: thread, stack: Some(stack), labels: None, cost }, when);
        self.builder.add_wait(Wait { track: thread, stack, on, visits: 1, role: None });
    }

    fn get(&mut self, thread: u32, when: Range<u64>) {
        self.blocked_ns += when.end - when.start;
        self.wait(thread, &[("serve", 1), ("Queue.get", 1)], Blocker::Futex, when);
    }

    fn work(&mut self, thread: u32, when: Range<u64>) {
        self.wait(thread, &[("serve", 2)], Blocker::Other, when);
    }

    /// The time in the queue's call, and the profile.
    fn finish(self) -> (u64, Profile) {
        let profile = self.builder.finish();
        assert_eq!(profile.check(), Ok(()));
        (self.blocked_ns, profile)
    }
}

fn idle_ns(profile: &Profile) -> u64 {
    bill(profile).activities.iter().map(|row| row.cost[Metric::Idle]).sum()
}

/// The threads queue for fewer connections, each once or many times.
fn pool(seed: u64) -> (u64, Profile) {
    pool_beside(seed, None)
}

/// With a `tick_ns`, the first thread wakes that often.
fn pool_beside(seed: u64, tick_ns: Option<u64>) -> (u64, Profile) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let (size, threads, rounds) = (rng.random_range(1..4), rng.random_range(8..16), rng.random_range(1..12));
    let (mut run, mut free_at, mut done_at) =
        (Run::new(threads), vec![0; size], vec![0; threads as usize + 1]);
    for thread in (0..rounds).flat_map(|_| 1..=threads) {
        let (free_ns, asked_ns) = (free_at.iter_mut().min().unwrap(), done_at[thread as usize]);
        let start_ns = asked_ns.max(*free_ns);
        *free_ns = start_ns + rng.random_range(20..60) * MS;
        run.get(thread, asked_ns..start_ns);
        run.work(thread, start_ns..*free_ns);
        done_at[thread as usize] = *free_ns;
    }
    let end_ns = done_at.into_iter().max().unwrap();
    match tick_ns {
        Some(tick_ns) => (0..end_ns / tick_ns).for_each(|tick| {
            run.wait(0, &[("main", 1)], Blocker::Timer, tick * tick_ns..(tick + 1) * tick_ns)
        }),
        None => run.wait(0, &[("main", 1), ("Thread.join", 1)], Blocker::Futex, 0..end_ns),
    }
    run.finish()
}

/// The first thread hands out jobs, which keep none, one or several of the workers busy.
fn workers(seed: u64) -> (u64, Profile) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let (threads, job_ms) = (rng.random_range(1..12), rng.random_range(2..200));
    let (mut run, mut done_at, mut now_ns) = (Run::new(threads), vec![0; threads as usize], 0);
    for _ in 0..rng.random_range(1..80) {
        let pause_ns = rng.random_range(20..60) * MS;
        run.wait(0, &[("main", 1)], Blocker::Timer, now_ns..now_ns + pause_ns);
        now_ns += pause_ns;
        let (thread, done_ns) = (1..).zip(&mut done_at).min_by_key(|it| *it.1).unwrap();
        let start_ns = now_ns.max(*done_ns);
        run.get(thread, *done_ns..start_ns);
        *done_ns = start_ns + job_ms * MS;
        run.work(thread, start_ns..*done_ns);
    }
    let end_ns = done_at.iter().copied().max().unwrap();
    (1..).zip(done_at).for_each(|(thread, done_ns)| run.get(thread, done_ns..end_ns));
    run.wait(0, &[("main", 2), ("Thread.join", 1)], Blocker::Futex, now_ns..end_ns);
    run.finish()
}

#[test]
fn threads_that_queue_for_a_pool_are_waiting() {
    for seed in 0..60 {
        let (blocked_ns, profile) = pool(seed);
        assert_eq!((blocked_ns > 0, idle_ns(&profile)), (true, 0), "{seed}");
    }
}

#[test]
fn a_thread_that_wakes_often_does_not_make_a_pool_idle() {
    for seed in 0..60 {
        assert_eq!(idle_ns(&pool_beside(seed, Some(10 * MS)).1), 0, "{seed}");
    }
}

#[test]
fn workers_that_get_busy_one_by_one_are_no_pool() {
    let mut run = Run::new(4);
    for job in 0..100 {
        let (thread, start_ns) = (1 + job % 4, u64::from(job) * 50 * MS);
        run.wait(0, &[("main", 1)], Blocker::Timer, start_ns..start_ns + 50 * MS);
        run.get(thread, if job < 4 { 0 } else { start_ns - 100 * MS }..start_ns);
        run.work(thread, start_ns..start_ns + 100 * MS);
    }
    let (blocked_ns, profile) = run.finish();
    assert_eq!(idle_ns(&profile), blocked_ns);
}

#[test]
fn threads_are_not_idle_while_nothing_is_left_to_wake_them() {
    let idle_beside = |frames: &[(&str, u32)], on| {
        let mut run = Run::new(2);
        (1..=2).for_each(|thread| run.get(thread, 0..1000 * MS));
        run.wait(0, frames, on, 0..1000 * MS);
        idle_ns(&run.finish().1)
    };
    assert_eq!(idle_beside(&[("main", 1), ("Thread.join", 1)], Blocker::Futex), 0);
    assert_eq!(idle_beside(&[("main", 1), ("Queue.join", 1)], Blocker::Futex), 0);
    assert_eq!(idle_beside(&[("main", 1), ("Event.wait", 1)], Blocker::Futex), 2000 * MS);
    assert_eq!(idle_beside(&[("main", 1)], Blocker::Timer), 2000 * MS);
}

#[test]
fn workers_between_jobs_are_idle() {
    for seed in 0..60 {
        let (blocked_ns, profile) = workers(seed);
        assert_eq!(idle_ns(&profile), blocked_ns, "{seed}");
    }
}

#[test]
fn the_parts_of_a_run_are_judged_as_the_whole_is() {
    for (_, profile) in (0..20).flat_map(|seed| [pool(seed), workers(seed)]) {
        let idle_in =
            |selection| idle_ns(&Part { whole: &profile, selections: &[selection] }.recorded().unwrap());
        let middle_s = profile.wall_s.map(|wall_s| wall_s / 3.0);
        let windows = [(None, middle_s), (middle_s, None)].map(|(from_s, to_s)| Selection {
            from_s,
            to_s,
            ..Selection::default()
        });
        let threads = (0..profile.tracks.len())
            .map(|tid| Selection { thread: Some(tid.to_string()), ..Selection::default() });
        assert_eq!(windows.map(idle_in).iter().sum::<u64>(), idle_ns(&profile));
        assert_eq!(threads.map(idle_in).sum::<u64>(), idle_ns(&profile));
    }
}

#[test]
fn a_slow_producer_is_blamed_though_a_worker_is_the_busiest_thread() {
    let mut run = Run::new(1);
    run.wait(0, &[("main", 7)], Blocker::Timer, 0..1000 * MS);
    run.get(1, 0..800 * MS);
    let cost = Cost::of(Metric::Cpu, 200 * MS);
    run.builder.add_at(Activity { track: 1, cost, ..Activity::default() }, 800 * MS..1000 * MS);
    run.builder.profile.measured.set([Metric::Queued], true);
    let profile = bill(&run.finish().1);
    let findings = Summary::of(&profile).findings();
    assert_eq!((findings[0].note.code.as_str(), findings[0].line), ("mostly_waiting", Some(7)));
}

#[test]
fn a_wait_in_no_stack_is_damage() {
    let (_, mut profile) = pool(0);
    profile.waits[0].stack = profile.stacks.len() as StackId;
    assert!(profile.check().is_err());
}
