//! The rounds, run on sides with exact times and a clock that only they move.

use std::cell::{Cell, RefCell};

use rand::SeedableRng;
use rand::rngs::SmallRng;
use tare_core::analysis::comparison::{Rule, ratio};
use tare_core::model::comparison::{Kind, Variant};

use super::*;
use crate::launch::Environment;
use crate::side::{Recorded, Side, Timed};
use crate::{Error, Observer};

#[derive(Default)]
struct World {
    now_s: Cell<f64>,
    /// Each side's letter when it times a batch, and in lower case when it starts a worker.
    events: RefCell<String>,
}

impl Observer for World {
    fn progress(&self, _: &str, _: Option<f64>) {}

    fn is_interrupted(&self) -> bool {
        false
    }
}

/// The seconds for a call, given the time.
type Cost = fn(f64) -> f64;

struct Mock<'a>(&'a World, char, Cost);

impl Side for Mock<'_> {
    fn open(&mut self) -> Result<()> {
        self.0.events.borrow_mut().push(self.1.to_ascii_lowercase());
        Ok(())
    }

    fn time(&mut self, calls: u64) -> Result<Timed> {
        let wall_s = self.2(self.0.now_s.get()) * calls as f64;
        self.0.now_s.set(self.0.now_s.get() + wall_s);
        self.0.events.borrow_mut().push(self.1);
        let timed = Timed { batch: Batch { calls, wall_s, ..Batch::default() }, ..Timed::default() };
        if wall_s > 0.0 { Ok(timed) } else { Err(Error::failed("broke", "")) }
    }

    fn record(&mut self, _: &Environment, _: u64) -> Result<Recorded> {
        unreachable!()
    }
}

fn settings() -> Settings {
    Settings { rule: Rule { budget_s: 32.0, ..Rule::default() }, ..Settings::default() }
}

fn calibration(call_s: f64) -> Option<Calibration> {
    Some(Calibration { start_s: 0.0, call_s, overhead_s: 0.0, can_batch: true })
}

fn run(
    settings: &Settings,
    calibration: Option<Calibration>,
    costs: [Cost; 2],
) -> Result<(Comparison, String)> {
    let world = World::default();
    let context = Context::new(&world, None);
    let mut sides = [0, 1].map(|at| {
        NamedSide::new(
            Kind::Comparison,
            at,
            Variant::default(),
            Box::new(Mock(&world, ['A', 'B'][at], costs[at])),
        )
    });
    let mut comparison = Comparison { variants: vec![Variant::default(); 2], ..Comparison::default() };
    let mut stepper =
        Stepper { random: SmallRng::seed_from_u64(1), ..Stepper::new(settings, vec![calibration; 2]) };
    while !stepper.step_by(&context, &mut sides, &mut comparison, || world.now_s.get())? {}
    Ok((comparison, world.events.take()))
}

fn spent_s(settings: &Settings, costs: [Cost; 2]) -> f64 {
    run(settings, None, costs).unwrap().0.round_ends_s.last().unwrap().floor()
}

#[test]
fn it_stops_at_the_first_look_that_settles_it() {
    assert_eq!(spent_s(&settings(), [|_| 0.002, |_| 0.001]), 4.0);
    // 200 calls take 12 s.
    assert_eq!(spent_s(&settings(), [|_| 0.04, |_| 0.02]), 16.0);
    assert_eq!(spent_s(&settings(), [|_| 0.02, |now| 0.02 * (now * 1e6).sin().exp()]), 32.0);
    assert_eq!(spent_s(&settings(), [|_| 10.0, |_| 5.0]), 8.0 * 15.0);
}

#[test]
fn load_that_starts_halfway_is_not_an_effect() {
    let cost: Cost = |now| if now < 2.0 { 0.002 } else { 0.006 };
    let (comparison, events) = run(&settings(), None, [cost, cost]).unwrap();
    assert_eq!(ratio(&comparison.variants[0], &comparison.variants[1]).unwrap().typical, 1.0);
    let a_first = events.as_bytes().chunks(4).filter(|round| round[2] == b'A').count();
    assert!((0.4..0.6).contains(&(a_first as f64 / comparison.round_ends_s.len() as f64)));
}

#[test]
fn every_round_has_fresh_warmed_workers_and_the_calls_asked_for() {
    let mut settings = Settings { round_calls: Some(5), warmup: Some(3), ..settings() };
    settings.rule.rounds = Some(4);
    let (comparison, events) = run(&settings, calibration(0.01), [|_| 0.01; 2]).unwrap();
    assert_eq!([events.matches('b').count(), events.matches('B').count()], [4, 4 * (3 + 5)]);
    assert_eq!(calls(&comparison.variants[1]), 4 * 5);
}

#[test]
fn a_late_failure_gives_no_result() {
    let error = run(&settings(), None, [|_| 0.1, |now| if now < 3.0 { 0.1 } else { 0.0 }]).unwrap_err();
    assert_eq!(error.to_string(), "B (``) broke");
}

#[test]
fn batches_are_long_enough_and_equal_within_reason() {
    let plan = |calibrations: [Option<Calibration>; 2]| Plan::new(&calibrations, &settings());
    assert_eq!(
        plan([calibration(3e-5), calibration(1.1e-5)]),
        Plan { batch_calls: vec![110; 2], usual_turns: 8, long_turns: 64 }
    );
    assert_eq!(
        plan([calibration(1.0), calibration(1.1e-6)]),
        Plan { batch_calls: vec![1, 1091], usual_turns: 1, long_turns: 2 }
    );
    let costly_arguments =
        calibration(1e-7).map(|calibration| Calibration { overhead_s: 0.009, ..calibration });
    assert_eq!(plan([costly_arguments; 2]).batch_calls, [2, 2]);
    assert_eq!(split(10, 4), [4, 3, 3]);
}
