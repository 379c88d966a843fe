//! Tells a level that keeps rising from a warm-up, a step, a cache that fills, a sawtooth and noise.
//!
//! It looks at the floor: at each moment, the least that is held from then on. Memory that is given back never raises it.

/// With fewer points nothing can be told.
pub const FEWEST_POINTS: usize = 16;
/// The part of a run that may be warm-up, and the part in which a program may let go of everything as it ends.
const WARM_UP: f64 = 0.25;
pub const SHUTDOWN: f64 = 0.15;
/// A rise that begins after this part of the run is only its last phase.
const LATEST_START: f64 = 0.55;
/// A last phase that is a smaller part of the run is not judged.
const SHORTEST_PHASE: f64 = 0.15;
/// The floor is cut into so many stretches, of which most must rise.
const STRETCHES: usize = 8;
/// A stretch that is so many times steeper than the median holds a step.
const STEEP: f64 = 3.0;
/// Growth is levelling off if its later half has less than this of the earlier's slope, or its last quarter of the whole's.
pub const LEVELLING: f64 = 0.4;

#[derive(Clone, Copy, Debug)]
pub struct Rise {
    pub bytes_per_point: f64,
    /// How long it was seen to last, after any warm-up.
    pub points: usize,
    /// Its first point and its last.
    pub span: (usize, usize),
    /// The floor at its end.
    pub last_bytes: u64,
    pub onset: Onset,
    /// It showed only with the program's rests left out.
    pub is_while_busy: bool,
    /// It is that of a container which reserves more whenever it is full.
    pub is_in_steps: bool,
    /// Since that container's last step, if nothing shows whether it still fills.
    pub unseen_points: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Onset {
    Early,
    /// Well after the warm-up.
    Late,
    /// So late that it was judged by itself.
    LastPhase,
}

impl Rise {
    /// The loading of a data set can look the same.
    pub fn is_doubtful(&self) -> bool {
        self.onset == Onset::Late || self.is_while_busy
    }
}

#[derive(Clone, Copy)]
struct Stretch {
    start: usize,
    points: usize,
    bytes: u64,
}

/// At each point, the least that is held from then on.
pub fn floors(levels: &[u64]) -> Vec<u64> {
    let mut floors = levels.to_vec();
    (1..floors.len()).rev().for_each(|point| floors[point - 1] = floors[point - 1].min(floors[point]));
    floors
}

/// A rise that lasts from its onset to the end, after a start that took most of the run.
pub fn last_rise(levels: &[u64], sample_bytes: u64) -> Option<Rise> {
    let floor = floors(Some(levels).filter(|levels| levels.len() >= FEWEST_POINTS).map(before_shutdown)?);
    let (base, top) = (floor[part(WARM_UP, floor.len())], *floor.last()?);
    let start = floor.partition_point(|&level| level <= base + (top - base) / 50);
    let points = Some(floor.len() - start).filter(|&points| points >= part(SHORTEST_PHASE, floor.len()))?;
    let rise = steady_rise(&levels[start..], sample_bytes).filter(|rise| rise.onset == Onset::Early)?;
    Some(Rise { points, span: (start, floor.len() - 1), onset: Onset::LastPhase, ..rise })
}

/// `sample_bytes` is what one sample stands for, where the levels are estimates.
pub fn steady_rise(levels: &[u64], sample_bytes: u64) -> Option<Rise> {
    let levels = Some(levels).filter(|levels| levels.len() >= FEWEST_POINTS).map(before_shutdown)?;
    let start = part(WARM_UP, levels.len());
    let mut stretches = floor(levels, start)?;
    let last = *stretches.last()?;

    let mut slopes: Vec<f64> = stretches.iter().map(|stretch| slope(&[*stretch])).collect();
    slopes.sort_by(f64::total_cmp);
    let median = Some(slopes[(slopes.len() - 1) / 2]).filter(|&median| median > 0.0)?;
    let before_it = stretches.iter().take_while(|stretch| slope(&[**stretch]) < median / STEEP).count();
    stretches.drain(..before_it);
    let usual_bytes = usual_rise(&levels[start..]);
    stretches.retain(|stretch| stretch.bytes as f64 <= STEEP * median * stretch.points as f64 + usual_bytes);
    let (first, count) = (*stretches.first()?, stretches.len());
    // The first may hold the end of the warm-up, or the leak's onset.
    let is_mixed = count > STRETCHES / 2 && (slope(&[first]) / median - 1.0).abs() > 0.25;
    let bytes_per_point = slope(&stretches[usize::from(is_mixed)..]);
    let is_steady = count >= 3
        && first.start <= part(LATEST_START, levels.len())
        && slope(&stretches[count / 2..]) >= LEVELLING * slope(&stretches[..count / 2])
        && slope(&stretches[count - count.div_ceil(4)..]) >= LEVELLING * bytes_per_point
        && last_slope(levels, sample_bytes) >= LEVELLING * bytes_per_point;

    let base_bytes = (levels[first.start] as f64 - bytes_per_point * first.start as f64).max(0.0);
    let grown_bytes: u64 = stretches.iter().map(|stretch| stretch.bytes).sum();
    let noise_bytes = (2.0 * usual_bytes).max(wandering(&levels[start..], base_bytes, sample_bytes));
    (is_steady && grown_bytes as f64 > noise_bytes).then(|| Rise {
        bytes_per_point,
        points: levels.len() - first.start,
        last_bytes: levels[last.start + last.points],
        span: (first.start, levels.len() - 1),
        onset: if before_it > 0 { Onset::Late } else { Onset::Early },
        is_while_busy: false,
        is_in_steps: false,
        unseen_points: 0,
    })
}

fn part(share: f64, points: usize) -> usize {
    (share * points as f64) as usize
}

/// Without a fall at the end. One from which the level rises again is no shutdown, but a collection.
pub fn before_shutdown(levels: &[u64]) -> &[u64] {
    let ending = part(1.0 - SHUTDOWN, levels.len());
    let top = levels[ending..].iter().copied().max().unwrap_or(0);
    let slack = top.saturating_sub(levels[part(WARM_UP, levels.len())]) / 8;
    let end = levels.iter().rposition(|&level| level >= top - slack).unwrap_or(0);
    let lowest = levels[end..].iter().copied().min().unwrap_or(0);
    if levels[levels.len() - 1] - lowest > slack / 4 { levels } else { &levels[..=end] }
}

/// At most how fast the floor rose in the last fifth. On a plateau, noise hides all of that from [`floor`].
fn last_slope(levels: &[u64], sample_bytes: u64) -> f64 {
    let [fifth, end] = [0.8, 0.95].map(|share| &levels[part(share, levels.len())..]);
    let mean = end.iter().map(|&level| level as f64).sum::<f64>() / end.len() as f64;
    let falls = fifth.iter().scan(0, |top, &level| {
        *top = level.max(*top);
        Some(*top - level)
    });
    // The lowest of many estimates is too low.
    let noise = (falls.max().unwrap_or(0) as f64 / 2.0).min(3.0 * (mean * sample_bytes as f64).sqrt());
    let lowest = fifth.iter().copied().min().unwrap_or(0) as f64 + noise;
    (mean - lowest) / (fifth.len() - end.len().div_ceil(2)) as f64
}

fn slope(stretches: &[Stretch]) -> f64 {
    let sum = |figure: fn(&Stretch) -> f64| stretches.iter().map(figure).sum::<f64>();
    sum(|stretch| stretch.bytes as f64) / sum(|stretch| stretch.points as f64)
}

/// From `start` on, without the last stretch, of which it is too early to say whether it will be given back. Nothing if
/// memory is given back so late that little is left.
fn floor(levels: &[u64], start: usize) -> Option<Vec<Stretch>> {
    let (mut unreturned, mut longest_loan) = (Vec::new(), 0);
    for (point, &level) in levels.iter().enumerate() {
        while let Some(taken) = unreturned.pop_if(|taken| levels[*taken] > level) {
            longest_loan = longest_loan.max(if point > start { point - taken } else { 0 });
        }
        unreturned.push(point);
    }
    let reach =
        (levels.len() - 1 - start).checked_sub(longest_loan).filter(|&reach| reach >= 2 * longest_loan)?;
    let lowest_from = |point| unreturned[unreturned.partition_point(|&low| low < point)];
    let mut lows: Vec<usize> =
        (0..=STRETCHES).map(|edge| lowest_from(start + reach * edge / STRETCHES)).collect();
    lows.dedup();
    let stretch = |(&start, &end): (&usize, &usize)| Stretch {
        start,
        points: end - start,
        bytes: levels[end] - levels[start],
    };
    Some(lows.iter().zip(&lows[1..]).map(stretch).collect())
}

/// The median of the rises from one reading to the next. A trough between two readings is missed by about as much.
fn usual_rise(levels: &[u64]) -> f64 {
    let mut rises: Vec<f64> = changes(levels).filter(|&change| change > 0.0).collect();
    rises.sort_by(f64::total_cmp);
    rises.get(rises.len() / 2).copied().unwrap_or(0.0)
}

/// How far the estimate of a steady set of blocks may move as they are replaced: four standard deviations.
fn wandering(levels: &[u64], base_bytes: f64, sample_bytes: u64) -> f64 {
    let seen: f64 = changes(levels).map(|change| change.min(0.0).powi(2)).sum();
    4.0 * (2.0 * seen.min(base_bytes * sample_bytes as f64)).sqrt()
}

fn changes(levels: &[u64]) -> impl Iterator<Item = f64> {
    levels.windows(2).map(|pair| pair[1] as f64 - pair[0] as f64)
}
