//! Fits `fixed + linear × x + factor × x^power` for a given power, by quasi-likelihood.
//!
//! A fit to logarithms would have no place for a value without samples, which says much about a steep line.

use super::points::Point;

const MOST_STEPS: usize = 12;

#[derive(Clone, Copy, Debug, Default)]
pub struct Curve {
    pub fixed: f64,
    pub linear: f64,
    pub factor: f64,
    pub power: f64,
    /// The deviance from the points. For a true curve it is distributed as χ².
    pub misfit: f64,
}

/// Which of `fixed`, `linear` and `factor` a fit may choose.
pub type Terms = [bool; 3];

pub const CONSTANT: Terms = [true, false, false];
pub const POWER: Terms = [false, false, true];
pub const FIXED_AND_POWER: Terms = [true, false, true];
pub const LINEAR_AND_POWER: Terms = [false, true, true];
pub const ALL_TERMS: Terms = [true, true, true];

impl Point {
    /// It is never quite zero, so that no point gets all the weight.
    fn variance(&self, cost: f64) -> f64 {
        let cost = cost.max(self.grain / 100.0);
        cost * (self.grain + self.spread * cost)
    }

    /// That of a negative binomial, which has this variance.
    fn deviance(&self, cost: f64) -> f64 {
        let (cost, knee) = (cost.max(self.grain * 1e-9), self.grain / self.spread);
        let own = if self.mean > 0.0 { self.mean * (self.mean / cost).ln() } else { 0.0 };
        let shared = (self.mean + knee) * ((self.mean - cost) / (cost + knee)).ln_1p();
        (2.0 * (own - shared) / self.grain).max(0.0)
    }
}

impl Curve {
    pub fn at(&self, x: f64) -> f64 {
        let steep = if self.factor > 0.0 { self.factor * x.powf(self.power) } else { 0.0 };
        self.fixed + self.linear * x + steep
    }

    /// The standard error of its height, relative to that.
    pub fn error(&self, points: &[Point]) -> f64 {
        let precision = |point: &Point| self.at(point.x).powi(2) / point.variance(self.at(point.x));
        points.iter().map(precision).sum::<f64>().max(1.0).sqrt().recip()
    }

    pub fn fit(points: &[Point], terms: Terms, power: f64) -> Self {
        Self::fit_beside(points, terms, power, 0.0)
    }

    /// With `factor` at no less than `given`. No term is negative.
    pub fn fit_beside(points: &[Point], terms: Terms, power: f64, given: f64) -> Self {
        let rows: Vec<[f64; 3]> = points.iter().map(|point| [1.0, point.x, point.x.powf(power)]).collect();
        let cost = |row: &[f64; 3], by: [f64; 3]| by[0] + by[1] * row[1] + (by[2] + given) * row[2];
        let mut costs: Vec<f64> = points.iter().map(|point| point.mean + point.grain / 2.0).collect();
        let mut best = Self { power, misfit: f64::INFINITY, ..Self::default() };
        for _ in 0..MOST_STEPS {
            let mut equations = [[0.0; 4]; 3];
            for ((point, row), &cost) in points.iter().zip(&rows).zip(&costs) {
                let (weight, rest) = (point.variance(cost).recip(), point.mean - given * row[2]);
                for term in (0..3).filter(|&term| terms[term]) {
                    let ([a, b, c, d], weight) = (equations[term], weight * row[term]);
                    equations[term] =
                        [a + weight, b + weight * row[1], c + weight * row[2], d + weight * rest];
                }
            }
            let by = least_squares(&equations, terms);
            costs.iter_mut().zip(&rows).for_each(|(fitted, row)| *fitted = cost(row, by));
            let misfit: f64 = points.iter().zip(&costs).map(|(point, &cost)| point.deviance(cost)).sum();
            let has_settled = (best.misfit - misfit).abs() < 1e-3 * (1.0 + misfit);
            if misfit < best.misfit {
                best = Self { fixed: by[0], linear: by[1], factor: by[2] + given, power, misfit };
            }
            if has_settled {
                break;
            }
        }
        best
    }
}

/// The best solution without a negative term is that of some subset of the terms, and there are only seven.
fn least_squares(equations: &[[f64; 4]; 3], terms: Terms) -> [f64; 3] {
    let mut best = (0.0, [0.0; 3]);
    for bits in 1..8 {
        let subset = [bits & 1 > 0, bits & 2 > 0, bits & 4 > 0];
        if subset[0] & !terms[0] || subset[1] & !terms[1] || subset[2] & !terms[2] {
            continue;
        }
        if let Some(by) = solve(*equations, subset).filter(|by| by[0].min(by[1]).min(by[2]) >= 0.0) {
            let gain = by[0] * equations[0][3] + by[1] * equations[1][3] + by[2] * equations[2][3];
            best = if gain > best.0 { (gain, by) } else { best };
        }
    }
    best.1
}

/// Nothing where the terms cannot be told apart, as a power of 1 from the linear one.
fn solve(mut equations: [[f64; 4]; 3], terms: Terms) -> Option<[f64; 3]> {
    let diagonal = [equations[0][0], equations[1][1], equations[2][2]];
    for term in (0..3).filter(|&term| terms[term]) {
        let pivot = equations[term];
        if pivot[term] <= 1e-10 * diagonal[term] {
            return None;
        }
        for other in (0..3).filter(|&other| terms[other] && other != term) {
            let ([a, b, c, d], ratio) = (equations[other], equations[other][term] / pivot[term]);
            equations[other] =
                [a - ratio * pivot[0], b - ratio * pivot[1], c - ratio * pivot[2], d - ratio * pivot[3]];
        }
    }
    Some([0, 1, 2].map(|term| if terms[term] { equations[term][3] / equations[term][term] } else { 0.0 }))
}
