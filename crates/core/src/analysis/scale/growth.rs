//! The exponent and the forecast of one cost, with intervals that span every curve which its points allow.

use super::curve::{ALL_TERMS, CONSTANT, Curve, FIXED_AND_POWER, LINEAR_AND_POWER, POWER, Terms};
use super::points::Point;
use crate::model::history::Estimate;
use crate::model::scale::VALUE_COUNTS;

/// A curve is allowed if its misfit is within this of the best one's: the 95% point of χ² with one degree of freedom.
const ALLOWED: f64 = 3.84;
/// By how much a further term must lower the misfit to be believed.
const SHOWN: f64 = 4.0;
/// The same for growth as such, which chooses a factor and a power; and for the growth of an import.
const GROWTH_SHOWN: f64 = 6.0;
const START_UP_GROWTH_SHOWN: f64 = 20.0;
/// Among hundreds of small costs, some look steep by chance. So a power that is to rank one, or to set it apart from its
/// line, must hold with so many times the allowance: at 99.9%.
const SURE: f64 = 2.8;
/// Most lines have no fixed cost, so in the interval a curve pays this for one that is not shown.
const FIXED_PENALTY: f64 = 1.5;
/// A power below this is far more often a fixed cost beside a higher one, so that needs no showing.
const SUBLINEAR: f64 = 0.7;
/// A wider interval leaves the exponent unknown. It widens in step with a power above 2.
const WIDEST: f64 = 1.0;
/// A cost that shows no growth is fixed once its power is known to be below this.
const FLAT: f64 = 0.4;
/// What grows by an unknown power is taken to grow by no more than this one: it may only have crossed a threshold.
const CAUTIOUS_POWER: f64 = 2.0;
const STEEPEST: f64 = 40.0;
/// Keeps the forecast of a very steep curve a number.
const LARGEST: f64 = 1e30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Fixed,
    Power,
    /// It grows, by a power that is not known. Only the low ends of its estimates hold.
    Rising,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Growth {
    pub shape: Shape,
    pub(super) power: Estimate,
    /// The least power that it is sure to have.
    pub(super) sure_power: f64,
    /// Without an exponent, `typical` is the cautious figure by which the cost is ranked.
    pub(super) forecast: Estimate,
    /// They add up to the fitted cost.
    curves: Vec<Curve>,
}

impl Growth {
    /// `reach` is the value of the forecast, over the largest one. A start-up cost is fixed unless it plainly grows.
    pub(super) fn of(points: &[Point], reach: f64, is_start_up: bool) -> Self {
        let last = points.last().map_or(0.0, |point| point.mean);
        let unknown = |power| Self {
            shape: Shape::Unknown,
            power,
            sure_power: 0.0,
            forecast: exactly(last * reach.min(1.0)),
            curves: Vec::new(),
        };
        let seen = points.iter().filter(|point| point.mean > 0.0).count();
        if points.len() < *VALUE_COUNTS.start() || seen == 0 {
            return unknown(Estimate { high: STEEPEST, ..exactly(0.0) });
        }
        let (search, constant) = (Search::new(points), Curve::fit(points, CONSTANT, 0.0));
        let needed = if is_start_up { START_UP_GROWTH_SHOWN } else { GROWTH_SHOWN };
        if constant.misfit - search.least_misfit < needed * search.scatter {
            let high = search.allowed(&[(POWER, 0.0)], search.plain).1.high;
            return match is_start_up || high < FLAT {
                true => Self::fixed(&search, constant, high, reach, is_start_up),
                false => unknown(Estimate { typical: search.plain.power, low: 0.0, high: STEEPEST }),
            };
        }

        let (curves, power) = search.allowed(&search.forms(), search.best);
        let sure = Search { scatter: SURE * search.scatter, ..search };
        let sure_power = sure.allowed(&[(POWER, 0.0), (search.terms, 0.0)], search.best).1.low.min(power.low);
        if seen == 1 || sure_power == 0.0 {
            return unknown(Estimate { low: 0.0, ..power });
        }
        let hidden =
            [(LINEAR_AND_POWER, 0.0), (ALL_TERMS, if search.terms == POWER { FIXED_PENALTY } else { 0.0 })];
        let hidden =
            hidden.into_iter().filter_map(|form| search.with_hidden_term(power.low.ceil().max(2.0), form));
        let forecast = search.forecast(search.best, curves.into_iter().chain(hidden), reach);
        let widest = WIDEST * (power.typical / 2.0).max(1.0);
        // A fixed cost that is not shown only stretches the interval upwards, and cannot make the forecast wild.
        let is_stretched = search.terms == POWER && power.typical - power.low <= widest / 3.0;
        if power.high - power.low <= widest * if is_stretched { 1.5 } else { 1.0 } && power.high < STEEPEST {
            return Self { shape: Shape::Power, power, sure_power, forecast, curves: vec![search.best] };
        }
        let least = forecast.low.min(last * reach.powf(sure_power.min(CAUTIOUS_POWER)));
        Self { shape: Shape::Rising, power, sure_power, forecast: exactly(least), curves: Vec::new() }
    }

    fn fixed(search: &Search, constant: Curve, high: f64, reach: f64, is_start_up: bool) -> Self {
        let hidden = search.with_hidden_term(1.0, (FIXED_AND_POWER, 0.0)).filter(|_| !is_start_up);
        let forecast = search.forecast(constant, hidden, reach);
        Self {
            shape: Shape::Fixed,
            power: Estimate { high, ..exactly(0.0) },
            sure_power: 0.0,
            forecast,
            curves: vec![constant],
        }
    }

    /// Of this cost and another together. The exponent stays this one's.
    pub(super) fn plus(&self, other: &Self) -> Self {
        let (one, two) = (self.forecast, other.forecast);
        Self {
            forecast: Estimate {
                typical: one.typical + two.typical,
                low: one.low + two.low,
                high: one.high + two.high,
            },
            curves: [&self.curves[..], &other.curves].concat(),
            ..*self
        }
    }

    pub(super) fn with_exponent_of(self, other: &Self) -> Self {
        Self { shape: other.shape, power: other.power, ..self }
    }

    pub fn is_known(&self) -> bool {
        matches!(self.shape, Shape::Fixed | Shape::Power)
    }

    pub fn exponent(&self) -> Option<Estimate> {
        self.is_known().then_some(self.power)
    }

    pub fn forecast(&self) -> Option<Estimate> {
        self.is_known().then_some(self.forecast)
    }

    /// The low ends of the exponent and the forecast, which may be all that is known.
    pub fn at_least(&self) -> Option<(f64, f64)> {
        (self.shape != Shape::Unknown).then_some((self.power.low, self.forecast.low))
    }

    /// What costs are ranked by.
    pub fn expected(&self) -> f64 {
        self.forecast.typical
    }

    /// The farther end of the exponent's interval.
    pub fn margin(&self) -> f64 {
        (self.power.high - self.power.typical).max(self.power.typical - self.power.low)
    }

    /// The fitted cost at a value, which is given over the largest one.
    pub fn at(&self, x: f64) -> Option<f64> {
        self.is_known().then(|| self.curves.iter().map(|curve| curve.at(x)).sum::<f64>().min(LARGEST))
    }

    /// The part of it that does not grow.
    pub fn fixed_cost(&self) -> Option<f64> {
        self.is_known().then(|| self.curves.iter().fold(0.0, |sum, curve| sum + curve.fixed))
    }
}

fn exactly(value: f64) -> Estimate {
    Estimate { typical: value, low: value, high: value }
}

/// Tenths, and then wider steps for what may be exponential.
fn powers() -> impl Iterator<Item = f64> {
    let steep = std::iter::successors(Some(4.0), |power| Some(power * 1.2));
    (0..40)
        .map(|tenths| f64::from(tenths) / 10.0)
        .chain(steep.take_while(|&it| it < STEEPEST))
        .chain([STEEPEST])
}

/// The curve with these terms that fits best, of any power.
fn best_of(points: &[Point], terms: Terms) -> Curve {
    let fit = |power: f64| Curve::fit(points, terms, power.clamp(0.0, STEEPEST));
    let better = |one: Curve, other: Curve| if other.misfit < one.misfit { other } else { one };
    let mut best = powers().skip(1).map(fit).fold(fit(0.0), better);
    let mut step = if best.power < 4.0 { 0.05 } else { best.power / 10.0 };
    for _ in 0..5 {
        best = [best.power - step, best.power + step].map(fit).into_iter().fold(best, better);
        step /= 2.0;
    }
    best
}

struct Search<'a> {
    points: &'a [Point],
    /// The best power alone.
    plain: Curve,
    /// With the further terms that are shown to be needed.
    best: Curve,
    terms: Terms,
    least_misfit: f64,
    /// Above 1 where no curve fits as well as the noise would have it. Intervals widen to match.
    scatter: f64,
}

impl<'a> Search<'a> {
    fn new(points: &'a [Point]) -> Self {
        let plain = best_of(points, POWER);
        let (mut best, mut terms, mut least_misfit) = (plain, POWER, plain.misfit);
        for more in [FIXED_AND_POWER, ALL_TERMS] {
            // A curve that fits this well leaves too little to gain.
            if more == ALL_TERMS && least_misfit < SHOWN {
                break;
            }
            let curve = best_of(points, more);
            let is_shown = curve.misfit + SHOWN < least_misfit;
            let is_needed = match more {
                ALL_TERMS => is_shown && curve.power > 1.0,
                _ => is_shown || plain.power < SUBLINEAR,
            };
            if is_needed {
                (best, terms) = (curve, more);
            }
            least_misfit = least_misfit.min(curve.misfit);
        }
        let scatter = (least_misfit / (points.len() - 2) as f64).max(1.0);
        Self { points, plain, best, terms, least_misfit, scatter }
    }

    /// The terms that the exponent's interval allows for, each with its penalty.
    fn forms(&self) -> Vec<(Terms, f64)> {
        match self.terms {
            POWER => vec![(POWER, 0.0), (FIXED_AND_POWER, FIXED_PENALTY)],
            terms => vec![(terms, 0.0)],
        }
    }

    fn limit(&self, best: Curve) -> f64 {
        best.misfit + ALLOWED * self.scatter
    }

    /// Curves of these forms that fit nearly as well as `best`, and the range of their powers.
    fn allowed(&self, forms: &[(Terms, f64)], best: Curve) -> (Vec<Curve>, Estimate) {
        let allowed = |power: f64| {
            let fits = forms.iter().map(move |&(terms, penalty)| {
                let curve = Curve::fit(self.points, terms, power);
                Curve { misfit: curve.misfit + penalty, ..curve }
            });
            fits.filter(|curve| curve.misfit <= self.limit(best))
        };
        let mut curves: Vec<Curve> = powers().flat_map(allowed).chain([best]).collect();
        let low = curves.iter().map(|curve| curve.power).fold(STEEPEST, f64::min);
        let high = curves.iter().map(|curve| curve.power).fold(0.0, f64::max);
        let ends = [(low, powers().filter(|&it| it < low).last()), (high, powers().find(|&it| it > high))];
        let [low, high] = ends.map(|(inside, outside)| {
            let is_allowed = |power| allowed(power).next().is_some();
            let end = outside.map_or(inside, |outside| edge(inside, outside, 5, is_allowed));
            curves.extend(allowed(end));
            end
        });
        (curves, Estimate { typical: best.power, low, high })
    }

    /// The allowed curve that has the most of a whole power. Over a few values, a large linear part with a small
    /// quadratic one looks just like a power of 1.2, and far beyond them it does not.
    fn with_hidden_term(&self, power: f64, (terms, penalty): (Terms, f64)) -> Option<Curve> {
        let is_allowed = |curve: &Curve| curve.misfit + penalty <= self.limit(self.best);
        let likeliest = Some(Curve::fit(self.points, terms, power)).filter(is_allowed)?;
        let with = |factor| Curve::fit_beside(self.points, [terms[0], terms[1], false], power, factor);
        let most = self.points.iter().map(|point| 4.0 * (point.mean + point.grain)).fold(0.0, f64::max);
        Some(with(edge(likeliest.factor, most, 12, |factor| is_allowed(&with(factor)))))
    }

    /// Each curve may also lie higher or lower as a whole, by what its misfit leaves of the limit.
    fn forecast(&self, typical: Curve, others: impl IntoIterator<Item = Curve>, reach: f64) -> Estimate {
        let mut forecast = exactly(typical.at(reach).min(LARGEST));
        for curve in others.into_iter().chain([typical]) {
            let room = (self.limit(typical) - curve.misfit).clamp(0.0, ALLOWED * self.scatter);
            let play = (curve.error(self.points) * room.sqrt()).min(10.0).exp();
            forecast.low = forecast.low.min(curve.at(reach) / play);
            forecast.high = forecast.high.max(curve.at(reach) * play).min(LARGEST);
        }
        forecast
    }
}

/// Where a test stops holding, between a place where it does and one where it does not.
fn edge(mut inside: f64, mut outside: f64, steps: usize, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..steps {
        let middle = (inside + outside) / 2.0;
        *(if holds(middle) { &mut inside } else { &mut outside }) = middle;
    }
    inside
}
