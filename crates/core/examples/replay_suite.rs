//! Applies `tare check`'s rule to suites of recorded noise, for `benches/suites.py`.
//!
//! Usage: `replay_suite SUITES`, with lines of `calls A_seconds B_seconds` on stdin, one for each round. Prints how many
//! suites of unchanged benchmarks failed the gate, and in how many a regression in one benchmark did.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::comparison::{Rule, Schedule};
use tare_core::analysis::suite::Inquiry;
use tare_core::model::comparison::{Batch, Comparison, Variant};

const BENCHMARKS: usize = 50;
const REGRESSION: f64 = 1.1;
/// What starting pytest adds to a round. The first measurements share that, and a suspect bears it alone.
const START_S: f64 = 0.3;

fn fails_gate(rounds: &[[f64; 3]], effect: f64, random: &mut SmallRng) -> bool {
    let mut inquiry = Inquiry::new(Rule { budget_s: 5.0, gate: Some(0.05), ..Rule::default() }, BENCHMARKS);
    loop {
        let rule = inquiry.rule;
        let start_s = START_S / if inquiry.measurements == 0 { BENCHMARKS as f64 } else { 1.0 };
        let (mut schedule, mut variants, mut elapsed_s) =
            (Schedule::new(rule), [Variant::default(), Variant::default()], 0.0);
        let first = random.random_range(0..rounds.len());
        for (round, &[calls, a_s, b_s]) in (0..).zip(rounds.iter().cycle().skip(first)) {
            let times = if random.random() { [a_s, b_s * effect] } else { [b_s, a_s * effect] };
            for (variant, wall_s) in variants.iter_mut().zip(times) {
                variant.batches.push(Batch { round, calls: calls as u64, wall_s, ..Batch::default() });
            }
            elapsed_s += times[0] + times[1] + if calls > 1.0 { start_s } else { 0.0 };
            if schedule.is_done(&variants, round as usize + 1, elapsed_s) {
                break;
            }
        }
        let round_ends_s = vec![elapsed_s; variants[0].batches.len()];
        if inquiry.take(&Comparison { variants: variants.to_vec(), round_ends_s, ..Comparison::default() }) {
            return inquiry.fails_gate;
        }
    }
}

fn main() {
    let suites: usize =
        std::env::args().nth(1).and_then(|word| word.parse().ok()).expect("a number of suites");
    let round = |line: String| {
        line.split(' ').flat_map(str::parse).collect::<Vec<f64>>().try_into().expect("three numbers")
    };
    let rounds: Vec<[f64; 3]> = std::io::stdin().lines().map_while(Result::ok).map(round).collect();
    let random = &mut SmallRng::seed_from_u64(1);
    let alarms = (0..suites).filter(|_| (0..BENCHMARKS).any(|_| fails_gate(&rounds, 1.0, random))).count();
    let caught = (0..suites).filter(|_| fails_gate(&rounds, REGRESSION, random)).count();
    println!("{alarms} {caught}");
}
