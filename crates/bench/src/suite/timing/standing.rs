//! How far a suite's timing has come, and how long it will take.

use tare_core::analysis::comparison::MIN_ROUNDS;
use tare_core::analysis::suite::MOST_MEASUREMENTS;
use tare_core::wording::units::{counted, seconds};

use crate::measure::{duration, is_overrun};

/// The part of a benchmark's progress that its first measurement makes, where more may follow.
const FIRST: f64 = 0.8;

/// One benchmark's, with the share that is done of the measurement under way.
#[derive(Clone, Copy)]
pub enum Advance {
    First(f64),
    /// After so many measurements.
    Again(u32, f64),
    Over,
}

/// Nobody knows how often a suspect will be measured, so each keeps room for the most, and the share never falls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    unmeasured: u64,
    suspects: u64,
    pub share: f64,
}

impl Standing {
    pub fn of(advances: impl ExactSizeIterator<Item = Advance>, confirms: bool) -> Self {
        let (count, mut standing) = (advances.len() as f64, Self::default());
        let first = if confirms { FIRST } else { 1.0 };
        for advance in advances {
            let done = match advance {
                Advance::First(share) => first * share,
                Advance::Again(made, share) => {
                    first + (1.0 - first) * (f64::from(made - 1) + share) / f64::from(MOST_MEASUREMENTS - 1)
                }
                Advance::Over => 1.0,
            };
            standing.unmeasured += u64::from(matches!(advance, Advance::First(_)));
            standing.suspects += u64::from(matches!(advance, Advance::Again(..)));
            standing.share += done / count;
        }
        standing
    }

    pub fn step(&self, round: usize) -> String {
        match self.unmeasured {
            0 => format!("round {round}, measuring {} again", counted(self.suspects, "suspect")),
            _ => format!("round {round} for {}", counted(self.unmeasured + self.suspects, "benchmark")),
        }
    }
}

/// What to say if the fewest rounds of this length take far more than the budget.
pub fn overrun(round_s: f64, budget_s: f64) -> Option<String> {
    let least_s = round_s * MIN_ROUNDS as f64;
    is_overrun(least_s, budget_s).then(|| {
        format!(
            "a round takes about {} with its fresh processes, so the {MIN_ROUNDS} that a verdict needs will take about {}, \
             beyond the budget of {}. Suspects then take as long again, or longer",
            seconds(round_s),
            duration(least_s),
            seconds(budget_s)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::Advance::{Again, First, Over};
    use super::*;

    fn shown(advances: &[Advance], confirms: bool) -> (String, f64) {
        let standing = Standing::of(advances.iter().copied(), confirms);
        (standing.step(3), standing.share)
    }

    #[test]
    fn the_share_moves_with_every_round() {
        assert_eq!(shown(&[First(0.25)], false), ("round 3 for 1 benchmark".to_owned(), 0.25));
        assert_eq!(
            shown(&[First(0.5), First(0.0), Again(1, 0.0), Over], true),
            ("round 3 for 3 benchmarks".to_owned(), 0.55)
        );
        assert_eq!(
            shown(&[Again(1, 0.5), Again(1, 0.0), Over], true).0,
            "round 3, measuring 2 suspects again"
        );
    }

    #[test]
    fn the_share_never_falls() {
        let again = (1..MOST_MEASUREMENTS).flat_map(|made| [Again(made, 0.0), Again(made, 0.9)]);
        let course: Vec<_> = [First(0.0), First(0.9)].into_iter().chain(again).chain([Over]).collect();
        for &other in &course {
            let shares: Vec<_> = course.iter().map(|&advance| shown(&[advance, other], true).1).collect();
            assert!(shares.is_sorted_by(|earlier, later| earlier < later) && shares[shares.len() - 1] <= 1.0);
        }
    }

    #[test]
    fn only_an_overrun_is_announced() {
        assert!(overrun(2.5, 1.0).is_some_and(|notice| notice.contains("about 20 s")));
        assert_eq!((overrun(2.5, 20.0), overrun(0.2, 0.1)), (None, None));
    }
}
