use rand::rngs::SmallRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::*;

const NAME: &str = "work";

/// A history whose truth is known.
struct World {
    /// One call's time at each commit. Missing where the benchmark fails.
    times: Vec<Option<f64>>,
    reaching: BTreeSet<usize>,
    unbuildable: BTreeSet<usize>,
    reverts: Vec<(usize, usize)>,
    /// The standard deviation of a round.
    noise: f64,
}

impl World {
    fn new(commits: usize, steps: &[(usize, f64)]) -> Self {
        let time = |at| Some(steps.iter().filter(|step| step.0 <= at).map(|step| step.1).product());
        let (times, reaching) = ((0..commits).map(time).collect(), (1..commits).collect());
        Self { times, reaching, unbuildable: BTreeSet::new(), reverts: Vec::new(), noise: 0.02 }
    }

    fn answer(&self, Pair { base, head, .. }: Pair, random: &mut SmallRng) -> Answer {
        if self.unbuildable.contains(&base) || self.unbuildable.contains(&head) {
            return Err("no build".to_owned());
        }
        // One round in twenty meets a burst of load.
        let mut noisy = |time: f64| {
            let normal = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            time * (self.noise * normal / 2f64.sqrt()).exp()
                * if random.random_bool(0.025) { 1.3 } else { 1.0 }
        };
        let outcome = match (self.times[base], self.times[head]) {
            (_, None) => Outcome::NotInHead(Some("it fails".to_owned())),
            (None, _) => Outcome::NotInBase(Some("it fails".to_owned())),
            _ if !self.reaching.iter().any(|at| (base.min(head) + 1..=base.max(head)).contains(at)) => {
                Outcome::Unreached
            }
            (Some(old), Some(new)) => {
                let rounds_s = (0..10).map(|_| [noisy(old), noisy(new)]).collect();
                Outcome::Timed(Timing { rounds_s, lines: Some(Vec::new()) })
            }
        };
        Ok([(NAME.to_owned(), outcome)].into())
    }

    /// The track, and how many commits were timed.
    fn search(&self, seed: u64) -> (Track, usize) {
        let (mut search, mut random) = (Search::new(self.times.len(), 0.05), SmallRng::seed_from_u64(seed));
        search.reverts.clone_from(&self.reverts);
        let mut asked = BTreeSet::new();
        while let Some(request) = search.request() {
            assert!(asked.insert(request.pair), "{request:?} again");
            let is_new = search.names().is_empty();
            search.take(&request, self.answer(request.pair, &mut random));
            if is_new {
                self.reaching.iter().for_each(|&at| search.reaches(at, NAME, false));
                search.fit_spans();
            }
        }
        (search.tracks().pop().unwrap_or_default(), search.timed())
    }
}

fn steps(track: &Track) -> Vec<usize> {
    track.steps.iter().map(|step| step.commit).collect()
}

#[test]
fn five_steps_in_200_commits_are_found_by_timing_a_third() {
    for seed in 0..24 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut places: Vec<_> = sample(&mut random, 24, 5).iter().map(|slot| 1 + 8 * slot).collect();
        places.iter_mut().for_each(|place| *place += random.random_range(0..5));
        places.sort();
        let planted: Vec<_> =
            places.iter().map(|&at| (at, [1.1, 0.9, 1.5][random.random_range(0..3)])).collect();
        let mut world = World::new(200, &planted);
        let share = [1.0, 0.6, 0.3, 0.05][seed as usize % 4];
        world.reaching.retain(|at| places.contains(at) || random.random_bool(share));
        let (track, timed) = world.search(seed);
        assert_eq!(steps(&track), places, "seed {seed}");
        assert!(timed <= 66 && track.points.len() <= timed + 1, "seed {seed}: {timed}");
        for (step, (_, ratio)) in track.steps.iter().zip(planted) {
            assert!((step.ratio.typical / ratio).ln().abs() < 0.04, "seed {seed}: {step:?}");
            assert_eq!((step.base + 1, step.new_s > step.old_s), (step.commit, ratio > 1.0));
        }
    }
}

#[test]
fn noise_makes_no_step_and_is_told() {
    for seed in 0..8 {
        let (track, _) = World { noise: 0.15, ..World::new(100, &[]) }.search(seed);
        assert!(track.steps.is_empty() && !track.doubts.is_empty(), "seed {seed}: {:?}", track.steps);
    }
}

#[test]
fn errors_do_not_pile_up_and_a_creep_shows() {
    let creep: Vec<_> = (1..300).map(|at| (at, 1.001)).collect();
    for seed in 0..3 {
        let world = World::new(300, &creep);
        let (track, _) = world.search(seed);
        let misses = track.points.iter().filter(|point| {
            assert!(point.ratio.high / point.ratio.low < 1.25, "{point:?}");
            !(point.ratio.low..=point.ratio.high).contains(&world.times[point.commit].unwrap())
        });
        assert!(misses.count() <= 3 && track.steps.is_empty(), "seed {seed}");
        assert_eq!(track.points.last().unwrap().commit, 299);
    }
}

#[test]
fn a_step_that_is_undone_is_found_wherever_it_lies() {
    for start in 50..54 {
        for length in [1, 2, LONGEST_SPAN] {
            let mut world = World::new(100, &[(start, 1.3), (start + length, 1.0 / 1.3)]);
            world.reverts.extend((length < LONGEST_SPAN).then_some((start, start + length)));
            assert_eq!(steps(&world.search(0).0), [start, start + length]);
        }
    }
}

#[test]
fn commits_that_do_not_run_leave_gaps_and_hide_no_step() {
    let mut world = World::new(100, &[(20, 1.5), (42, 2.0), (70, 0.5)]);
    (0..11).chain(90..100).for_each(|at| world.times[at] = None);
    world.unbuildable.extend(40..45);
    let (track, _) = world.search(0);
    let found: Vec<_> = track.steps.iter().map(|step| (step.base, step.commit)).collect();
    assert_eq!(found, [(19, 20), (39, 45), (69, 70)]);
    let gaps: Vec<_> = track.gaps.iter().map(|gap| (gap.first, gap.last, gap.failure.as_deref())).collect();
    assert_eq!(gaps, [(0, 10, Some("it fails")), (40, 44, Some("no build")), (90, 99, Some("it fails"))]);
    assert_eq!((track.points[0].commit, track.points[0].ratio.typical), (11, 1.0));
}

#[test]
fn any_history_ends_with_a_result_that_can_be_saved() {
    for seed in 0..300 {
        let mut random = SmallRng::seed_from_u64(seed);
        let commits = random.random_range(1..30);
        let mut world = World::new(commits, &[]);
        // Not even the judgement of what a commit reaches is right here.
        world.times.fill_with(|| random.random_bool(0.8).then(|| f64::from(random.random_range(1..3))));
        world.reaching.retain(|_| random.random_bool(0.7));
        world.unbuildable.extend((0..commits).filter(|_| random.random_bool(0.1)));
        let (track, _) = world.search(seed);
        assert!(track.points.is_sorted_by(|left, right| left.commit < right.commit), "seed {seed}");
        assert!(track.steps.iter().all(|step| world.times[step.base] != world.times[step.commit]));
        let (commits, benchmarks) = (vec![Default::default(); commits], vec![track]);
        let history = crate::model::history::History { commits, benchmarks, ..Default::default() };
        assert_eq!(history.validate(), Ok(()), "seed {seed}");
    }
}
