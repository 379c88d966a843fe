//! Time by request, by SQL statement and by peer.

mod lines;
mod queries;
pub mod slow;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub use self::lines::{Blame, Tally};
pub use self::queries::Query;
use super::billing::ELSEWHERE;
use super::{entries, tree};
use crate::model::{Activity, Cost, LabelId, Metric, Profile, REQUEST, STATEMENT, SiteId, part};

/// Where the time of requests went. The three parts add up to their sampled length.
#[derive(Clone, Copy, Debug, Default)]
pub struct Split {
    /// Outside statements.
    pub cpu_ns: u64,
    pub database_ns: u64,
    pub other_ns: u64,
}

/// All requests of one name.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub id: LabelId,
    pub name: &'a str,
    pub count: Option<u64>,
    /// The sum of their exact lengths where they were counted, and else of the samples.
    pub total_ns: u64,
    pub split: Split,
    /// With that in statements, and that of the pools which worked for them.
    pub cpu_ns: u64,
    pub wait_ns: u64,

    pub queries: Option<u64>,
    pub p50_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub max_s: Option<f64>,
    /// The squared standard error of the mean length, in seconds.
    pub variance: Option<f64>,
    /// Their own time by line.
    pub lines: Vec<(SiteId, u64)>,
    pub site: Option<SiteId>,
}

/// Both lists have the most time first.
#[derive(Default)]
pub struct Requests<'a> {
    pub rows: Vec<Request<'a>>,
    pub queries: Vec<Query<'a>>,
    pub blame: Blame,
}

impl Split {
    pub fn sum_ns(&self) -> u64 {
        self.cpu_ns.saturating_add(self.database_ns).saturating_add(self.other_ns)
    }

    pub fn share(&self, time_ns: u64) -> Option<f64> {
        (self.sum_ns() > 0).then(|| time_ns as f64 / self.sum_ns() as f64)
    }
}

/// The time that a stack itself accounts for: waiting for the GIL or the loop is other code's doing.
pub fn own_ns(cost: &Cost) -> u64 {
    cost[Metric::Cpu].saturating_add(cost.exclusive(Metric::Wait)).saturating_add(cost[Metric::Await])
}

fn turn_ns(cost: &Cost) -> u64 {
    [Metric::GilWait, Metric::Ready, Metric::Queued]
        .map(|it| cost[it])
        .into_iter()
        .fold(0, u64::saturating_add)
}

/// What the activities of one request come to.
#[derive(Default)]
struct Sums {
    outside: Cost,
    in_statements: Cost,
    /// By line: the CPU time of the pools that worked for it, and the time for which it was blocked.
    pools: FxHashMap<Option<SiteId>, [u64; 2]>,
    lines: Tally,
}

impl<'a> Requests<'a> {
    /// Takes a billed profile.
    pub fn of(profile: &'a Profile) -> Self {
        let is_used = |key: &str| profile.labels.iter().any(|label| label.key == key);
        if !profile.measured.has(Metric::Cpu) || !is_used(REQUEST) && !is_used(STATEMENT) {
            return Self::default();
        }
        let (blame, elsewhere) = (Blame::of(profile), tree::under(profile, |it| it.name == ELSEWHERE));
        let is_pools = |row: &Activity| row.stack.is_some_and(|stack| elsewhere[stack as usize]);
        let mut sums = FxHashMap::<LabelId, Sums>::default();
        for (id, row) in profile.by_label(REQUEST) {
            let (sum, line) = (sums.entry(id).or_default(), blame.line(row.stack));
            match (profile.label_of(row, STATEMENT).is_some(), is_pools(row)) {
                // A database in the same recording: its work is the statement's wait once more.
                (true, true) => continue,
                (false, true) => {
                    sum.pools.entry(line).or_default()[0] += row.cost[Metric::Cpu];
                    continue;
                }
                (true, false) => sum.in_statements += &row.cost,
                (false, false) => {
                    sum.outside += &row.cost;
                    sum.pools.entry(line).or_default()[1] += row.cost.exclusive(Metric::Wait);
                }
            }
            sum.lines.add(&blame, row.stack, own_ns(&row.cost));
        }
        let is_counted = profile.measured.has(Metric::Executions);
        let labels = (0..).zip(&profile.labels).zip(entries::durations(profile));
        let rows = labels.filter(|((_, label), _)| label.key == REQUEST).map(|((id, label), lengths)| {
            let sum = sums.remove(&id).unwrap_or_default();
            let count = label.calls.filter(|_| is_counted);
            let lengths = Some(lengths).filter(|_| count > Some(0));
            let sampled = sum.sampled();
            Request {
                id,
                name: &label.name,
                count,
                total_ns: lengths.as_ref().map_or(sampled.split.sum_ns(), |it| it.total_ns()),
                queries: is_counted.then(|| sum.in_statements[Metric::Executions]),
                p50_s: lengths.as_ref().and_then(|it| it.quantile_s(0.5)),
                p99_s: lengths.as_ref().and_then(|it| it.quantile_s(0.99)),
                max_s: lengths.as_ref().and_then(|it| it.longest_s()),
                variance: lengths.as_ref().and_then(|it| it.variance_of_mean()),
                lines: sum.lines.lines(),
                site: sum.lines.most_telling(),
                ..sampled
            }
        });
        let is_there =
            |row: &Request| row.total_ns > 0 || row.cpu_ns > 0 || row.count.max(row.queries) > Some(0);
        let mut rows: Vec<_> = rows.filter(is_there).collect();
        add_queueing(
            &mut rows,
            profile.activities.iter().map(|row| row.cost[Metric::Queued]).fold(0, u64::saturating_add),
        );
        rows.sort_by_key(|row| (Reverse(row.total_ns), row.name));
        Self { rows, queries: queries::rows(profile, &blame, is_pools), blame }
    }

    pub fn get(&self, id: LabelId) -> Option<&Request<'a>> {
        self.rows.iter().find(|row| row.id == id)
    }

    pub fn total_ns(&self) -> u64 {
        self.rows.iter().map(|row| row.total_ns).fold(0, u64::saturating_add)
    }

    pub fn sampled_ns(&self) -> u64 {
        self.rows.iter().map(|row| row.split.sum_ns()).fold(0, u64::saturating_add)
    }
}

/// Under `run`, time queued for a core has no labels. It explains what exact lengths have beyond their samples, as far as it goes.
fn add_queueing(rows: &mut [Request], queued_ns: u64) {
    let beyond_ns =
        |row: &Request| row.total_ns.saturating_sub(row.split.sum_ns()) * u64::from(row.split.sum_ns() > 0);
    let all_ns = rows.iter().map(beyond_ns).fold(0, u64::saturating_add);
    rows.iter_mut().for_each(|row| row.split.other_ns += part(beyond_ns(row), queued_ns, all_ns));
}

impl Sums {
    fn sampled<'a>(&self) -> Request<'a> {
        let Self { outside, in_statements, pools, .. } = self;
        // A line that is blocked while a pool works for it spends that time once, on the CPU.
        let covered_ns: u64 = pools.values().map(|&[pool_ns, blocked_ns]| pool_ns.min(blocked_ns)).sum();
        let pool_ns: u64 = pools.values().map(|times| times[0]).sum();
        let all: Cost = [outside, in_statements].into_iter().sum();
        let whole_ns = own_ns(&all).saturating_add(turn_ns(&all));
        let (cpu_ns, database_ns) = (outside[Metric::Cpu].saturating_add(covered_ns), own_ns(in_statements));
        Request {
            split: Split {
                cpu_ns,
                database_ns,
                other_ns: whole_ns.saturating_sub(cpu_ns).saturating_sub(database_ns),
            },
            cpu_ns: all[Metric::Cpu].saturating_add(pool_ns),
            wait_ns: whole_ns.saturating_sub(all[Metric::Cpu]).saturating_sub(covered_ns),

            ..Request::default()
        }
    }
}
