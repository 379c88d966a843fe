//! The runs and the time of each SQL statement, by line and by request.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Blame, Tally, own_ns};
use crate::model::{Activity, LabelId, Metric, Profile, REQUEST, STATEMENT, SiteId, StackId};

pub struct Query<'a> {
    pub statement: &'a str,
    pub request: Option<LabelId>,
    pub site: Option<SiteId>,
    /// Missing too where a driver sends it by itself, as it does COMMIT.
    pub count: Option<u64>,
    pub time_ns: u64,
    /// The one in which it ran most often.
    pub stack: Option<StackId>,
}

#[derive(Default)]
struct Sum {
    count: u64,
    time_ns: u64,
    sites: Tally,
    most: (u64, Option<StackId>),
}

pub fn rows<'a>(profile: &'a Profile, blame: &Blame, is_pools: impl Fn(&Activity) -> bool) -> Vec<Query<'a>> {
    let is_counted = profile.measured.has(Metric::Executions);
    let mut sums = FxHashMap::<_, Sum>::default();
    for (statement, row) in profile.by_label(STATEMENT).filter(|(_, row)| !is_pools(row)) {
        let (count, time_ns) = (row.cost[Metric::Executions] * u64::from(is_counted), own_ns(&row.cost));
        let sum = sums.entry((statement, profile.label_of(row, REQUEST), blame.line(row.stack))).or_default();
        sum.count = sum.count.saturating_add(count);
        sum.time_ns = sum.time_ns.saturating_add(time_ns);
        sum.sites.add(blame, row.stack, time_ns.saturating_add(count));
        sum.most = sum.most.max((count, row.stack));
    }
    let sums = sums.into_iter().filter(|(_, sum)| sum.count > 0 || sum.time_ns > 0);
    let mut rows: Vec<_> = sums
        .map(|((statement, request, _), sum)| Query {
            statement: &profile.labels[statement as usize].name,
            request,
            site: sum.sites.most_telling(),
            count: (sum.count > 0).then_some(sum.count),
            time_ns: sum.time_ns,
            stack: sum.most.1,
        })
        .collect();
    rows.sort_by_key(|row| (Reverse((row.time_ns, row.count)), row.statement, row.request, row.site));
    rows
}
