//! Known truth, replayed through the schedule and the fit with the noise of sampling and of a shared machine.

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::tally::with_parameter;
use super::*;
use crate::model::history::Estimate;
use crate::model::saved::{self, Saved};
use crate::model::scale::{Extent, Layer, Line, Portion, Run, Scale, Spot};
use crate::report::{Format, Style};

const TICK_NS: u64 = 4_000_000;
const VALUES: [f64; 4] = [2000.0, 4000.0, 8000.0, 16_000.0];
const LARGEST: f64 = 16_000.0;

/// Seconds at a value, which is given over the largest one.
type Truth = fn(f64) -> f64;

struct Machine(SmallRng);

impl Machine {
    /// A factor of about 1 ± `deviation`.
    fn noise(&mut self, deviation: f64) -> f64 {
        (deviation * ((0..12).map(|_| self.0.random::<f64>()).sum::<f64>() - 6.0)).exp()
    }

    /// As a line that takes turns with others gets them: by Poisson's law.
    fn samples(&mut self, cpu_s: f64) -> u64 {
        let (mut left, mut samples) = (cpu_s * 1e9 / TICK_NS as f64, 0);
        loop {
            left += (1.0 - self.0.random::<f64>()).ln();
            if left < 0.0 {
                return samples;
            }
            samples += 1;
        }
    }
}

fn spot(function: String, line: usize) -> Spot {
    Spot { function, file: Some("a.py".into()), line: Some(line as u32), ..Spot::default() }
}

/// Each line is a sum of truths. Where it has several, they are functions of a library.
fn replay(seed: u64, lines: &[&[Truth]], values: &[f64], budget_s: f64) -> Scale {
    let function = |at| Portion {
        spot: spot(format!("inner{at}"), at),
        extent: Extent::Function,
        layer: Layer::Package,
        depth: 1.0,
        cpu_ns: Default::default(),
    };
    let line = |(at, truths): (usize, &&[Truth])| Line {
        spot: spot("main".into(), at),
        portions: (0..truths.len()).filter(|_| truths.len() > 1).map(function).collect(),
        ..Line::default()
    };
    let mut scale = Scale {
        values: values.to_vec(),
        lines: lines.iter().enumerate().map(line).collect(),
        ..Scale::default()
    };
    let (mut machine, mut schedule) = (Machine(SmallRng::seed_from_u64(seed)), Schedule::new(budget_s));
    let (mut spent_s, mut round) = (0.0, 0);
    while let Some(plan) = schedule.next_round(&scale, spent_s) {
        for value in plan {
            let is_crowded = machine.0.random_bool(0.1);
            let slowness = machine.noise(0.1) * if is_crowded { 1.5 } else { 1.0 } / 1.05;
            let mut run = Run { value, round, ..Run::default() };
            for (line, truths) in scale.lines.iter_mut().zip(lines) {
                for (at, truth) in truths.iter().enumerate() {
                    let cpu_s = truth(values[value] / LARGEST) * slowness * machine.noise(0.04);
                    let samples = machine.samples(cpu_s);
                    let inner = line.portions.get_mut(at).map(|portion| &mut portion.cpu_ns);
                    for amounts in inner.into_iter().chain([&mut line.cpu_ns]) {
                        *amounts.entry(scale.runs.len()).or_default() += samples * TICK_NS;
                    }
                    (run.cpu_s, run.samples) = (run.cpu_s + cpu_s, run.samples + samples);
                }
            }
            spent_s += run.cpu_s;
            scale.runs.push(Run {
                wall_s: run.cpu_s,
                sampled_s: (run.samples * TICK_NS) as f64 / 1e9,
                ..run
            });
        }
        round += 1;
    }
    scale
}

/// How many of the seeds pass each of the checks.
fn passes<const N: usize>(
    seeds: Range<u64>,
    lines: &[&[Truth]],
    budget_s: f64,
    checks: impl Fn(&Outlook) -> [bool; N],
) -> [usize; N] {
    let mut counts = [0; N];
    for seed in seeds {
        let passed = checks(&Outlook::of(&replay(seed, lines, &VALUES, budget_s)));
        counts.iter_mut().zip(passed).for_each(|(count, passed)| *count += usize::from(passed));
    }
    counts
}

fn row<'a>(outlook: &'a Outlook, line: u32) -> &'a Row<'a> {
    outlook.rows.iter().find(|row| row.place.line == Some(line)).unwrap()
}

fn covers(estimate: Option<Estimate>, truth: f64) -> bool {
    estimate.is_some_and(|it| (it.low..=it.high).contains(&truth))
}

fn is_near(estimate: Option<Estimate>, truth: f64) -> bool {
    estimate.is_some_and(|it| (it.typical - truth).abs() <= 0.2)
}

fn codes(outlook: &Outlook) -> Vec<String> {
    outlook.warnings().into_iter().map(|note| note.code).collect()
}

#[test]
fn lines_with_a_twentieth_of_the_run_get_their_exponents() {
    let lines: [&[Truth]; 5] = [
        &[|x| 0.05 * x],
        &[|x| 0.05 * x * (x * LARGEST).ln() / LARGEST.ln()],
        &[|x| 0.05 * x * x],
        &[|x| 0.05 * x * x * x],
        &[|x| 0.03 + 0.77 * x],
    ];
    let truths = [1.0, 1.11, 2.0, 3.0];
    let counts = passes(0..100, &lines, 60.0, |outlook| {
        let exponent = |line: usize| row(outlook, line as u32).cpu.growth.exponent();
        std::array::from_fn::<_, 8, _>(|at| [is_near, covers][at / 4](exponent(at % 4), truths[at % 4]))
    });
    // A cubic line has hardly a sample below the two largest values.
    let (near, covered) = counts.split_at(4);
    assert!(near[..3].iter().all(|&count| count >= 90) && near[3] >= 65, "{counts:?}");
    assert!(covered.iter().all(|&count| count >= 90), "{counts:?}");
}

#[test]
fn a_fixed_cost_is_not_taken_for_a_lower_power() {
    let lines: [&[Truth]; 4] =
        [&[|x| 0.04 + 0.6 * x * x], &[|_| 0.2], &[|x| 0.1 + 0.1 * x], &[|x| 0.2 + 0.4 * x * x]];
    let counts = passes(0..40, &lines, 30.0, |outlook| {
        let growth = |line| &row(outlook, line).cpu.growth;
        let is_sound = |line: u32, power: f64| {
            let truth_s = lines[line as usize][0](100.0);
            match growth(line).at_least() {
                Some(least) if !growth(line).is_known() => least.0 <= power && least.1 <= truth_s,
                _ => covers(growth(line).exponent(), power) && covers(growth(line).forecast(), truth_s),
            }
        };
        [is_sound(0, 2.0), growth(1).shape == Shape::Fixed, is_sound(2, 1.0), is_sound(3, 2.0)]
    });
    assert!(counts.iter().all(|&count| count >= 36), "{counts:?}");
}

#[test]
fn a_small_square_within_a_linear_line_is_in_its_range() {
    let lines: [&[Truth]; 3] =
        [&[|x| 0.38 * x + 0.02 * x * x], &[|x| 0.32 * x + 0.08 * x * x], &[|x| 0.2 * x + 0.2 * x * x]];
    let counts = passes(0..40, &lines, 30.0, |outlook| {
        [0, 1, 2].map(|line| covers(row(outlook, line as u32).cpu.growth.forecast(), lines[line][0](100.0)))
    });
    assert!(counts.iter().all(|&count| count >= 36), "{counts:?}");
}

#[test]
fn over_a_wide_span_the_square_is_told_from_the_linear_part() {
    let lines: [&[Truth]; 1] = [&[|x| 0.01 + 0.5 * x + 3.0 * x * x]];
    for seed in 0..10 {
        let scale = replay(seed, &lines, &[16.0, 64.0, 250.0, 1000.0, 4000.0, LARGEST], 60.0);
        let outlook = Outlook::of(&scale);
        assert!(covers(outlook.total(), lines[0][0](100.0)), "{seed}: {:?}", outlook.rows[0].cpu.growth);
    }
}

#[test]
fn a_small_square_inside_a_library_leads_the_forecast() {
    let lines: [&[Truth]; 2] = [&[|x| 0.3 * x, |x| 0.04 * x * x, |x| 0.05 * x], &[|x| 0.6 * x]];
    let counts = passes(0..40, &lines, 60.0, |outlook| {
        let top = &outlook.rows[0];
        let is_named = top.inside.as_ref().is_some_and(|inside| inside.0.function == "inner1");
        [top.place.line == Some(0) && is_named, covers(top.cpu.growth.forecast(), 435.0)]
    });
    assert!(counts.iter().all(|&count| count >= 36), "{counts:?}");
}

#[test]
fn no_line_is_forecast_below_the_code_inside_it() {
    let counts = passes(0..20, &[&[|x| 0.1 * x, |x| x * x]], 10.0, |outlook| {
        let Row { cpu, inside, .. } = &outlook.rows[0];
        [inside.as_ref().is_some_and(|inside| inside.1.growth.expected() <= cpu.growth.expected())]
    });
    assert_eq!(counts, [20]);
}

#[test]
fn among_many_small_lines_none_leads_by_chance() {
    let small: [Truth; 20] = [|x| 0.01 * x; 20];
    let mut lines: Vec<&[Truth]> = vec![&[|x| 0.4 * x], &small];
    lines.extend([&[(|x| 0.004 * x) as Truth][..]; 40]);
    let counts = passes(0..10, &lines, 20.0, |outlook| {
        [outlook.rows[0].place.line == Some(0), (0.5..2.0).contains(&(outlook.expected_s() / 76.0))]
    });
    assert!(counts.iter().all(|&count| count >= 9), "{counts:?}");
}

#[test]
fn a_line_that_runs_only_at_the_largest_value_has_no_forecast() {
    let scale = replay(0, &[&[|x| 0.5 * x], &[|x| if x < 1.0 { 0.0 } else { 0.2 }]], &VALUES, 10.0);
    let outlook = Outlook::of(&scale);
    let last = &outlook.rows[1];
    assert_eq!((last.place.line, last.cpu.growth.shape), (Some(1), Shape::Unknown));
    assert_eq!(last.cpu.means[..3], [Some(0.0); 3]);
}

#[test]
fn runs_stop_when_the_exponents_are_known_or_the_budget_is_spent() {
    let spent_s = |scale: Scale| scale.runs.iter().map(|run| run.wall_s).sum::<f64>();
    let (clear, faint): ([&[Truth]; 1], [&[Truth]; 2]) =
        ([&[|x| x * x]], [&[|x| x], &[|x| 0.05 * x * x * x]]);
    for seed in 0..10 {
        assert!(spent_s(replay(seed, &clear, &VALUES, 600.0)) < 40.0);
        assert!((15.0..22.0).contains(&spent_s(replay(seed, &faint, &VALUES, 20.0))));
        assert_eq!(replay(seed, &clear, &VALUES, 0.001).runs.len(), VALUES.len());
    }
}

#[test]
fn values_that_cannot_support_a_forecast_are_called_so() {
    let warned = |lines: &[&[Truth]], values: &[f64], forecast| {
        codes(&Outlook::of(&Scale { forecast, ..replay(1, lines, values, 20.0) }))
    };
    assert_eq!(warned(&[&[|x| x * x]], &VALUES, None), [""; 0]);
    assert_eq!(warned(&[&[|x| x * x]], &VALUES, Some(1e9)), ["forecast_unsupported"]);
    assert_eq!(warned(&[&[|x| x * x]], &[15_000.0, 15_500.0, LARGEST], None), ["forecast_unsupported"]);
    assert_eq!(warned(&[&[|_| 0.1], &[|x| 0.001 * x * x]], &VALUES, None), ["forecast_unsupported"]);
    let doubling: Truth = |x| (22.0 * (x - 1.0)).exp2();
    let values = [16.0, 18.0, 20.0, 22.0].map(|it| it / 22.0 * LARGEST);
    assert_eq!(warned(&[&[doubling]], &values, None), ["may_be_exponential", "forecast_unsupported"]);
}

#[test]
fn whatever_file_is_accepted_can_be_reported() {
    let mut random = SmallRng::seed_from_u64(0);
    let sound = replay(0, &[&[|x| 0.3 * x, |x| 0.1 * x * x], &[|_| 0.1]], &VALUES, 3.0);
    let mut accepted = 0;
    for _ in 0..150 {
        let mut scale = sound.clone();
        for _ in 0..3 {
            let figure = [0.0, 1e-9, 1.0, 1e11, 1e18, -1.0][random.random_range(0..6)];
            let (run, value) = (random.random_range(0..scale.runs.len()), random.random_range(0..5));
            match random.random_range(0..8) {
                0 => scale.runs.iter_mut().for_each(|run| (run.cpu_s, run.wall_s) = (figure, figure)),
                1 => scale.runs[run].sampled_s = figure,
                2 => scale.runs.iter_mut().for_each(|run| run.samples = (figure * 1e3) as u64),
                3 => scale.runs.iter_mut().for_each(|run| run.value = run.value.min(value)),
                4 => scale.runs[run].value = value,
                5 => scale.forecast = Some(figure),
                6 => scale.values[value / 4 * 3] = figure,
                _ => _ = scale.lines[0].cpu_ns.insert(run + value, (figure * 1e3) as u64),
            }
        }
        let Ok(saved @ Saved::Scale(_)) = saved::decode(&saved::encode(&scale)) else { continue };
        accepted += 1;
        for format in [Format::Text, Format::Html] {
            let report = String::from_utf8(format.render(&saved, Style::default()).unwrap()).unwrap();
            assert!(report.contains("grows") && !report.contains("NaN"), "{report}");
        }
    }
    assert!((30..140).contains(&accepted), "{accepted}");
}

#[test]
fn a_value_is_replaced_only_where_it_is_a_whole_number() {
    assert_eq!(with_parameter("sort 200.txt 2000 1200 -k200", "200", "n"), "sort {n}.txt 2000 1200 -k{n}");
}
