//! Each point's time over the first's.
//!
//! Multiplying the ratios of neighbours would add up their errors. So some points are also tied to the first directly,
//! and a Kalman smoother weighs the two.

use crate::model::history::{Estimate, Point};

/// The logarithm of a ratio, and half the width of its interval.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Logarithm {
    pub value: f64,
    pub error: f64,
}

impl Logarithm {
    pub fn inverse(self) -> Self {
        Self { value: -self.value, ..self }
    }

    pub fn estimate(self) -> Estimate {
        let Self { value, error } = self;
        Estimate { typical: value.exp(), low: (value - error).exp(), high: (value + error).exp() }
    }
}

pub(super) struct Link {
    pub commit: usize,
    /// Over the point before.
    pub change: Logarithm,
    /// Over the first point.
    pub tie: Option<Logarithm>,
}

pub(super) fn points(links: &[Link]) -> Vec<Point> {
    let share = |part: f64, rest: f64| if part > 0.0 { part / (part + rest) } else { 0.0 };
    let (mut mean, mut variance, mut levels) = (0.0, 0.0, Vec::new());
    for link in links {
        (mean, variance) = (mean + link.change.value, variance + link.change.error.powi(2));
        if let Some(tie) = link.tie {
            let gain = share(variance, tie.error.powi(2));
            (mean, variance) = (mean + gain * (tie.value - mean), (1.0 - gain) * variance);
        }
        levels.push((mean, variance));
    }
    for at in (1..links.len()).rev() {
        let ((mean, variance), (later, later_variance)) = (levels[at - 1], levels[at]);
        let (step, noise) = (links[at].change.value, links[at].change.error.powi(2));
        let gain = share(variance, noise);
        levels[at - 1] = (
            mean + gain * (later - mean - step),
            variance + gain * gain * (later_variance - variance - noise),
        );
    }
    let point = |(link, (value, variance)): (&Link, (f64, f64))| Point {
        commit: link.commit,
        ratio: Logarithm { value, error: variance.max(0.0).sqrt() }.estimate(),
    };
    links.iter().zip(levels).map(point).collect()
}
