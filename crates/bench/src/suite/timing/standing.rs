//! How far a suite's timing has come, and how long it will take.

use tare_core::analysis::comparison::MIN_ROUNDS;
use tare_core::wording::units::{counted, seconds};

use crate::measure::{duration, is_overrun};

/// One benchmark's, with the share that is done of the measurement under way.
#[derive(Clone, Copy)]
pub enum Advance {
    First(f64),
    Again(f64),
    Over,
}

/// Nobody knows how often a suspect will be measured, so once only suspects are left, the share is that of their
/// present measurement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    unmeasured: u64,
    suspects: u64,
    pub share: f64,
}

impl Standing {
    pub fn of(advances: impl ExactSizeIterator<Item = Advance>) -> Self {
        let (count, mut standing, mut left, mut again) = (advances.len(), Self::default(), 0.0, 0.0);
        for advance in advances {
            match advance {
                Advance::First(share) => {
                    (standing.unmeasured, left) = (standing.unmeasured + 1, left + 1.0 - share)
                }
                Advance::Again(share) => (standing.suspects, again) = (standing.suspects + 1, again + share),
                Advance::Over => {}
            }
        }
        standing.share = match standing {
            Self { unmeasured: 0, suspects: 1.., .. } => again / standing.suspects as f64,
            _ => 1.0 - left / count as f64,
        };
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

    fn shown(advances: &[Advance]) -> (String, f64) {
        let standing = Standing::of(advances.iter().copied());
        (standing.step(3), standing.share)
    }

    #[test]
    fn the_share_moves_with_every_round() {
        assert_eq!(shown(&[First(0.25)]), ("round 3 for 1 benchmark".to_owned(), 0.25));
        assert_eq!(
            shown(&[First(0.5), First(0.0), Again(0.0), Over]),
            ("round 3 for 3 benchmarks".to_owned(), 0.625)
        );
        assert_eq!(
            shown(&[Again(0.5), Again(0.0), Over]),
            ("round 3, measuring 2 suspects again".to_owned(), 0.25)
        );
    }

    #[test]
    fn only_an_overrun_is_announced() {
        assert!(overrun(2.5, 1.0).is_some_and(|notice| notice.contains("about 20 s")));
        assert_eq!((overrun(2.5, 20.0), overrun(0.2, 0.1)), (None, None));
    }
}
