//! Which differences are called significant, on made samples whose truth is known.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tare_core::analysis::diff;
use tare_core::model::*;

/// 500 samples of a call that takes 1 in `same`, and the rest of its length in `changed`.
fn sampled(length: u32, random: &mut SmallRng) -> Profile {
    let (processes, tracks) = (vec![Process::default()], vec![Track::default()]);
    let measured = [Metric::Cpu, Metric::Samples].into_iter().collect();
    let mut builder = ProfileBuilder::new(Profile { processes, tracks, measured, ..Profile::default() });
    for _ in 0..500 {
        let name = if random.random_ratio(1, length) { "same" } else { "changed" };
        let site = builder.marker(name, Home::Program);
        let stack = builder.stack([site]);
        builder.add(Activity { track: 0, stack, labels: None, cost: Cost::sampled(1, 4_000_000) });
    }
    builder.finish()
}

#[test]
fn a_line_that_few_samples_of_the_slow_side_have_is_not_marked_by_chance() {
    let (random, mut marked) = (&mut SmallRng::seed_from_u64(1), Vec::new());
    for _ in 0..300 {
        let [old, new] = [2, 100].map(|length| sampled(length, random));
        let lines = diff::scaled([&old, &new], [2.0, 100.0]).lines.into_iter();
        marked.extend(lines.filter(|line| line.significant == Some(true)).map(|line| line.function));
    }
    let times = |name: &str| marked.iter().filter(|&it| it == name).count();
    assert!(times("changed") == 300 && times("same") <= 2, "{} and {}", times("changed"), times("same"));
}
