use proptest::prelude::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::estimate::{critical_value, hodges_lehmann};
use super::summary::sorted;
use super::*;
use crate::model::comparison::{
    Batch, Comparison, Judgement, Kind, Output, OutputCheck, Ratio, Variant, Verdict,
};

const RULE: Rule = Rule { kind: Kind::Comparison, budget_s: 30.0, margin: 0.02, gate: None, rounds: None };

fn variant(times: impl IntoIterator<Item = f64>) -> Variant {
    let batch = |(round, wall_s)| Batch { round, calls: 1, wall_s, ..Batch::default() };
    Variant { batches: (0..).zip(times).map(batch).collect(), ..Variant::default() }
}

fn comparison(a: &[f64], b: &[f64]) -> Comparison {
    let variants = vec![variant(a.iter().copied()), variant(b.iter().copied())];
    let judgement = Some(Judgement { ratio: ratio(&variants[0], &variants[1]), ..Judgement::default() });
    Comparison { variants, judgement, round_ends_s: vec![0.0; a.len()], ..Comparison::default() }
}

fn codes(a: &[f64], b: &[f64]) -> Vec<String> {
    timing_warnings(&comparison(a, b)).into_iter().map(|note| note.code).collect()
}

/// The expected values are the shifts at which `scipy.stats.wilcoxon` (1.18) crosses p = 0.01.
#[test]
fn estimate_and_interval_agree_with_scipy() {
    let critical = [7, 8, 9, 12, 20, 35, 50].map(critical_value);
    assert_eq!(critical, [None, Some(0), Some(1), Some(7), Some(37), Some(159), Some(373)]);
    for (count, expected) in [
        (12, [-0.0370664904683248, -0.10568024953079283, 0.03660722617192737]),
        (50, [-0.03727602504209649, -0.07445771227028507, -0.013123490605383661]),
        (200, [-0.029523619939950653, -0.04088847545163486, -0.018270793868189743]),
    ] {
        let (median, interval) =
            hodges_lehmann(&sorted((0..count).map(|i| f64::from(i * i).sin() * 0.1 - 0.03)));
        let (low, high) = interval.unwrap();
        assert!([median, low, high].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-11), "{count}");
    }
}

#[test]
fn summary_agrees_with_numpy() {
    let summary = wall_summary(&variant([3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0])).unwrap();
    assert_eq!((summary.median, summary.mean, summary.min, summary.max), (3.5, 3.875, 1.0, 9.0));
    assert!(
        (summary.p95 - 7.95).abs() < 1e-12 && (summary.stddev.unwrap() - 2.748376143938713).abs() < 1e-12
    );
    assert_eq!(wall_summary(&variant([])), None);
}

#[test]
fn verdicts_follow_the_interval_and_the_total() {
    let verdict = |b: &[f64]| {
        let sides = [variant(vec![1.0; b.len()]), variant(b.iter().copied())];
        RULE.conclude(sides.each_ref(), &ratio(&sides[0], &sides[1]).unwrap()).0
    };
    assert_eq!(verdict(&[0.9; 8]), Verdict::Faster);
    assert_eq!(verdict(&[0.9; 7]), Verdict::Inconclusive);
    assert_eq!(verdict(&[1.1; 8]), Verdict::Slower);
    assert_eq!(verdict(&[1.01; 8]), Verdict::Same);
    assert_eq!(verdict(&[0.9, 1.1].repeat(10)), Verdict::Inconclusive);
    assert_eq!(verdict(&[&[0.9; 49][..], &[20.0]].concat()), Verdict::Inconclusive);
    assert_eq!(verdict(&[&[0.9; 49][..], &[5.0]].concat()), Verdict::Inconclusive);
}

#[test]
fn the_gate_fails_only_on_a_shown_slowdown() {
    let fails =
        |b: &[f64]| fails_gate(&ratio(&variant(vec![1.0; b.len()]), &variant(b.to_vec())).unwrap(), 0.1);
    assert!(fails(&[1.2; 8]));
    assert!(!fails(&[1.05; 8]));
    assert!(!fails(&[1.0, 1.3].repeat(4)));
    assert!(fails(&[&[0.9; 19][..], &[20.0]].concat().repeat(50)));
}

#[test]
fn a_gap_needs_a_faster_reference() {
    let exactly = |typical| Some(Ratio { typical, interval: Some((typical, typical)), ..Ratio::default() });
    let gap = |b, r| {
        gap_closed(&Judgement { ratio: exactly(b), reference_ratio: exactly(r), ..Judgement::default() })
    };
    assert_eq!([gap(0.75, 0.5), gap(1.25, 0.5), gap(0.75, 1.0)], [Some(0.5), Some(-0.5), None]);
}

#[test]
fn drift_and_slow_calls_are_named_only_where_they_are() {
    let (steady, stepped) = ([1.0; 60], [[1.0; 30], [1.5; 30]].concat());
    let spiky = [&[0.9; 19][..], &[12.0]].concat().repeat(3);
    assert!(codes(&steady, &[0.5; 60]).is_empty());
    assert_eq!(codes(&stepped, &stepped), ["drift"]);
    assert_eq!(codes(&steady, &spiky), ["rare_slow_calls"]);
    let stalled = |time: f64| [&[time; 19][..], &[time + 1.5]].concat().repeat(3);
    assert!(codes(&stalled(1.0), &stalled(0.1)).is_empty());
    assert!(codes(&spiky, &spiky.iter().rev().copied().collect::<Vec<_>>()).is_empty());
}

/// Each round's calls and the two sides' seconds.
fn trace(text: &str) -> Vec<(u64, [f64; 2])> {
    let column = |index| {
        text.lines()
            .skip(1)
            .map(move |line| line.split(',').nth(index).unwrap().parse::<f64>().unwrap() / 1e6)
    };
    if text.starts_with("wall_us") {
        return column(0).collect::<Vec<_>>().as_chunks().0.iter().map(|&pair| (1, pair)).collect();
    }
    let [a, b] = [2, 3].map(|index| column(index).collect::<Vec<_>>());
    a.chunks(8).zip(b.chunks(8)).map(|(a, b)| (8, [a.iter().sum(), b.iter().sum()])).collect()
}

fn replay(trace: &[(u64, [f64; 2])], effect: f64, random: &mut SmallRng) -> (Verdict, bool) {
    let (mut schedule, mut sides, mut elapsed_s) = (Schedule::new(RULE), [variant([]), variant([])], 0.0);
    for (round, &(calls, times)) in (0..).zip(trace.iter().cycle().skip(random.random_range(..trace.len()))) {
        let first = usize::from(random.random::<bool>());
        for (side, wall_s) in sides.iter_mut().zip([times[first], times[1 - first] * effect]) {
            side.batches.push(Batch { round, calls, wall_s, ..Batch::default() });
            elapsed_s += wall_s + if calls > 1 { 0.05 } else { 0.0 };
        }
        if schedule.is_done(&sides, round as usize + 1, elapsed_s) {
            break;
        }
    }
    let ratio = ratio(&sides[0], &sides[1]).unwrap();
    (
        RULE.conclude(sides.each_ref(), &ratio).0,
        ratio.interval.is_some_and(|(low, high)| (low..=high).contains(&effect)),
    )
}

#[test]
fn the_rule_meets_its_rates_on_recorded_noise() {
    let traces = [
        include_str!("../../../../../benches/traces/cmd_quiet.csv"),
        include_str!("../../../../../benches/traces/cmd_noisy.csv"),
        include_str!("../../../../../benches/traces/pyfresh_quiet.csv"),
        include_str!("../../../../../benches/traces/pyfresh_noisy.csv"),
    ]
    .map(trace);
    let mut random = SmallRng::seed_from_u64(1);
    let mut outcomes =
        |effect| (0..400).map(|run| replay(&traces[run % 4], effect, &mut random)).collect::<Vec<_>>();
    let (identical, gain) = (outcomes(1.0), outcomes(0.95));
    assert!(
        identical.iter().filter(|outcome| matches!(outcome.0, Verdict::Faster | Verdict::Slower)).count()
            <= 8
    );
    assert!(gain.iter().filter(|outcome| outcome.0 == Verdict::Faster).count() >= 380);
    assert!(identical.iter().chain(&gain).filter(|outcome| outcome.1).count() >= 760);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_estimate_is_the_median_of_all_pair_means(steps in prop::collection::vec(-20..20, 1..40)) {
        let values = sorted(steps.iter().map(|&step| f64::from(step) / 7.0));
        let means = sorted((0..values.len()).flat_map(|i| values[i..].iter().map(|b| (values[i] + b) / 2.0).collect::<Vec<_>>()));
        prop_assert!((hodges_lehmann(&values).0 - summary::quantile(&means, 0.5)).abs() < 1e-11);
    }

    #[test]
    fn swapping_the_sides_inverts_the_ratio(times in prop::collection::vec((1e-9..1e3, 1e-9..1e3), 8..70)) {
        let (a, b) = (variant(times.iter().map(|pair| pair.0)), variant(times.iter().map(|pair| pair.1)));
        let (there, back) = (ratio(&a, &b).unwrap(), ratio(&b, &a).unwrap());
        let products = [there.typical * back.typical, there.total * back.total, there.interval.unwrap().0 * back.interval.unwrap().1];
        prop_assert!(products.iter().all(|product| (product - 1.0).abs() < 1e-9));
    }
}

#[test]
fn only_a_different_output_of_b_or_an_unreached_change_is_refused() {
    let check = |status| OutputCheck { status, detail: None };
    let refusal = |status, revised| {
        let judgement = admit(0.02, check(status), Some(check(Output::Different)), revised);
        assert_eq!(judgement.verdict == Verdict::Refused, judgement.reason.is_some());
        judgement.reason
    };
    for status in [Output::Unchecked, Output::Identical, Output::Close, Output::Unstable] {
        assert_eq!([refusal(status, Revised::Nothing), refusal(status, Revised::Something)], [None, None]);
        assert!(refusal(status, Revised::UnreachedPython).unwrap().contains("Python lines"));
    }
    assert!(refusal(Output::Different, Revised::UnreachedPython).unwrap().contains("--rtol"));
}

#[test]
fn equal_digests_are_overruled_by_a_revision_or_by_the_times_of_callables() {
    let judgement = |b| comparison(&[1.0; 8], &[b; 8]).judgement.unwrap();
    let warns = |b, revised, are_callables| same_code(&judgement(b), revised, are_callables).is_some();
    assert!(warns(1.05, Revised::Nothing, true) && warns(2.0, Revised::UnreachedPython, false));
    assert!(!warns(2.0, Revised::Nothing, true) && !warns(1.0, Revised::Something, false));
}
