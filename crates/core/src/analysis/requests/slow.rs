//! What the slowest requests of one name did that the usual ones did not.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Blame, own_ns};
use crate::analysis::libraries::Kind;
use crate::analysis::tree;
use crate::model::{
    Activity, Entry, EntryGroup, GARBAGE_COLLECTION, LabelId, Metric, PEER, Profile, REQUEST, STATEMENT,
    SiteId, StackId,
};

/// A request is slow at this many times the median.
const SLOW: u64 = 3;
/// With fewer, none is the usual one.
const FEWEST: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Line(SiteId),
    /// Waiting at this line until a pool had a connection or a thread to spare.
    Pool(SiteId),
    Collector,
    Gil,
    Loop,
}

/// The slow requests of one name.
pub struct Slow<'a> {
    pub request: LabelId,
    pub count: u64,
    pub total_ns: u64,
    /// Of all with that name.
    pub all_count: u64,
    pub all_ns: u64,
    pub median_ns: u64,
    /// Those that the profile holds whole.
    pub kept: Vec<&'a Entry>,
}

/// One for each name that has any.
pub fn all(profile: &Profile) -> Vec<Slow<'_>> {
    let mut names = BTreeMap::<LabelId, Vec<&EntryGroup>>::new();
    let is_request = |group: &&EntryGroup| profile.labels[group.region as usize].key == REQUEST;
    for group in
        profile.entries.iter().filter(is_request).filter(|_| profile.measured.has(Metric::Executions))
    {
        names.entry(group.region).or_default().push(group);
    }
    names.into_iter().filter_map(|(request, groups)| of(profile, request, groups)).collect()
}

fn of<'a>(profile: &'a Profile, request: LabelId, mut groups: Vec<&EntryGroup>) -> Option<Slow<'a>> {
    let sums = |groups: &[&EntryGroup]| {
        groups.iter().fold((0, 0), |sum, it| (sum.0 + it.count, sum.1 + it.total_ns))
    };
    let (all_count, all_ns) = Some(sums(&groups)).filter(|sums| sums.0 >= FEWEST)?;
    groups.sort_by_key(|group| group.mean_ns());
    let mut shorter = 0;
    let median = groups.iter().find(|group| {
        shorter += group.count;
        shorter >= all_count.div_ceil(2)
    });
    let median_ns = median.map(|group| group.mean_ns()).filter(|&median_ns| median_ns > 0)?;
    let is_slow = |length_ns: u64| length_ns / SLOW >= median_ns;
    groups.retain(|group| is_slow(group.mean_ns()));
    let (count, total_ns) = Some(sums(&groups)).filter(|sums| sums.0 > 0)?;
    let kept = profile.slowest.iter().filter(|entry| entry.region == request && is_slow(entry.duration_ns));
    Some(Slow { request, count, total_ns, all_count, all_ns, median_ns, kept: kept.collect() })
}

/// Tells the cause of a stack's time.
pub struct Causes<'a> {
    profile: &'a Profile,
    blame: &'a Blame,
    collects: Vec<bool>,
    pools: FxHashSet<StackId>,
}

impl<'a> Causes<'a> {
    pub fn of(profile: &'a Profile, blame: &'a Blame) -> Self {
        let in_pool = tree::under(profile, |function| Kind::Pool.has(function));
        // A pool also computes, opens connections and tries them out, which is no wait for a free one.
        let waits_there = |row: &&Activity| {
            row.cost[Metric::Cpu] < own_ns(&row.cost) / 2
                && [PEER, STATEMENT].iter().all(|key| profile.label_of(row, key).is_none())
        };
        let stacks = profile.activities.iter().filter(waits_there).filter_map(|row| row.stack);
        let pools = stacks.filter(|&stack| in_pool[stack as usize]).collect();
        Self { profile, blame, collects: tree::under(profile, |it| it.name == GARBAGE_COLLECTION), pools }
    }

    fn at(&self, stack: StackId) -> Option<Cause> {
        let line = self.blame.line(Some(stack))?;
        Some(match () {
            _ if self.collects[stack as usize] => Cause::Collector,
            _ if self.pools.contains(&stack) => Cause::Pool(line),
            _ => Cause::Line(line),
        })
    }

    fn add(&self, sums: &mut BTreeMap<Cause, f64>, spent: &[(StackId, u64)], [gil_ns, ready_ns]: [u64; 2]) {
        let spent = spent.iter().filter_map(|&(stack, time_ns)| Some((self.at(stack)?, time_ns)));
        for (cause, time_ns) in spent.chain([(Cause::Gil, gil_ns), (Cause::Loop, ready_ns)]) {
            *sums.entry(cause).or_default() += time_ns as f64;
        }
    }

    /// Each cause with its part of the time by which the slow requests are longer, the largest first.
    pub fn explain(&self, slow: &Slow) -> Vec<(Cause, f64)> {
        let (mut in_kept, mut in_all) = (BTreeMap::new(), BTreeMap::new());
        slow.kept.iter().for_each(|it| self.add(&mut in_kept, &it.spent, [it.gil_ns, it.ready_ns]));
        for (_, row) in self.profile.by_label(REQUEST).filter(|&(id, _)| id == slow.request) {
            let spent = row.stack.map(|stack| (stack, own_ns(&row.cost)));
            self.add(&mut in_all, spent.as_slice(), [row.cost[Metric::GilWait], row.cost[Metric::Ready]]);
        }
        let kept_ns: f64 = slow.kept.iter().map(|entry| entry.duration_ns as f64).sum();
        // The kept ones stand for all that were slow, and are held against as many usual ones.
        let scale = (slow.total_ns as f64 / kept_ns).max(1.0);
        let per_usual = slow.kept.len() as f64 / (slow.all_count - slow.count).max(1) as f64;
        let extra = |(cause, slow_ns): (Cause, f64)| {
            let usual_ns = (in_all.get(&cause).unwrap_or(&0.0) - slow_ns * scale).max(0.0);
            Some((cause, slow_ns - usual_ns * per_usual)).filter(|extra| extra.1 > 0.0)
        };
        let mut extras: Vec<_> = in_kept.into_iter().filter_map(extra).collect();
        extras.sort_by(|left, right| right.1.total_cmp(&left.1));
        // Time that no sample explains has no cause.
        let measured_ns = kept_ns - (slow.all_ns - slow.total_ns) as f64 * per_usual;
        let whole_ns = extras.iter().map(|extra| extra.1).sum::<f64>().max(measured_ns);
        extras.into_iter().map(|(cause, time_ns)| (cause, time_ns / whole_ns)).collect()
    }
}
