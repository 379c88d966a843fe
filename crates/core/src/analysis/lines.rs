//! Adds up a billed profile by the user's source lines, so that the lines add up to the whole.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::billing::ELSEWHERE;
use super::calls::Call;
use super::inside::{Below, Facts, Inside};
use super::owners;
use super::tree::{self, Cost, Tree};
use crate::model::{
    Activity, FunctionId, LabelId, Metric, ProcessId, Profile, REGION, SiteId, StackId, TrackId,
};

pub use super::calls::{Key, key};
pub use super::owners::USER_LINE;

/// The part of a line's CPU time that makes a thread one of those that worked for it.
const WORKED: u64 = 50;

#[derive(Clone, Debug, Default)]
pub struct Line {
    /// Its heaviest expression, or a heading. Missing for the cost that has no stack.
    pub site: Option<SiteId>,
    pub cost: Cost,
    pub expressions: Vec<(SiteId, Cost)>,
    /// The function in which most of its CPU time went.
    pub callee: Option<FunctionId>,
    /// The part of its CPU time that other threads or processes spent for it.
    pub pool_cpu_ns: u64,
    /// How many threads that took, with the line's own.
    pub threads: usize,
    /// How many of those were in other processes than the line, if most were.
    pub other_processes: Option<usize>,
    /// Its waiting is mostly the work that others did for it, seen from the other side.
    pub waits_for_workers: bool,
    /// These three are by its CPU time.
    pub inside: Option<Inside>,
    pub leaf: Option<FunctionId>,
    pub is_import: bool,
    /// All that it pays for, in the table's order.
    pub stacks: Vec<StackId>,
}

impl Line {
    /// The expression that has the most of a metric, with its cost.
    pub fn heaviest(&self, metric: Metric) -> Option<(SiteId, &Cost)> {
        self.expressions.iter().map(|(site, cost)| (*site, cost)).rev().max_by_key(|(_, cost)| cost[metric])
    }
}

pub struct Lines {
    /// With the most CPU time first.
    pub rows: Vec<Line>,
    /// For each stack, and last for none.
    pub of_stack: Vec<Option<usize>>,
    /// For each function.
    pub facts: Vec<Facts>,
}

/// The way from a stack's line of the user's to its end.
#[derive(Clone, Copy)]
struct Path {
    line: Call,
    is_elsewhere: bool,
}

fn paths(profile: &Profile) -> Vec<Path> {
    let owners = owners::of_stacks(profile, USER_LINE);
    tree::inherit(profile, |caller: Option<Path>, id, site| {
        let function = profile.function_of(site);
        let Some(caller) = caller.filter(|_| owners[id as usize].callee.is_some()) else {
            return Path { line: Call::at(site), is_elsewhere: false };
        };
        Path {
            line: caller.line.then(profile.function_id(site), function),
            is_elsewhere: caller.is_elsewhere || function.name == ELSEWHERE,
        }
    })
}

fn weight(profile: &Profile, cost: &Cost) -> impl Ord + use<> {
    let others = [
        Metric::Wait,
        Metric::Await,
        Metric::PeakResident,
        Metric::Live,
        Metric::Allocated,
        Metric::Reads,
        Metric::Writes,
    ];
    (cost.size(profile), others.map(|metric| cost[metric]))
}

/// What one source line comes to.
#[derive(Default)]
struct Sum {
    cost: Cost,
    /// In the order in which they first came, which settles a tie.
    sites: Vec<(SiteId, Cost)>,
    places: FxHashMap<SiteId, usize>,
    callees: FxHashMap<Option<FunctionId>, Cost>,
}

impl Sum {
    fn add(&mut self, call: Call, cost: &Cost) {
        let at = *self.places.entry(call.site).or_insert(self.sites.len());
        self.sites.extend((at == self.sites.len()).then(|| (call.site, Cost::default())));
        self.sites[at].1 += cost;
        *self.callees.entry(call.callee).or_default() += cost;
        self.cost += cost;
    }

    fn heaviest(&self, profile: &Profile) -> Option<SiteId> {
        self.sites.iter().rev().max_by_key(|(_, cost)| weight(profile, cost)).map(|&(site, _)| site)
    }

    fn callee(&self, profile: &Profile) -> Option<FunctionId> {
        *self.callees.iter().find(|(_, cost)| cost.size(profile) > self.cost.size(profile) / 2)?.0
    }
}

#[derive(Default)]
struct Account {
    own: Sum,
    pool_cpu_ns: u64,
    threads: FxHashMap<TrackId, u64>,
    /// Those in which the line itself ran.
    processes: FxHashSet<ProcessId>,
}

/// One of the things that a line's account is made of.
#[derive(Clone, Copy)]
enum Item {
    /// The stack's own cost.
    Cost,
    Activity {
        thread: TrackId,
        cpu_ns: u64,
    },
    /// Memory that grew and was freed before the end has no cost, and still has its line.
    Held,
}

impl Account {
    fn add(&mut self, profile: &Profile, path: &Path, cost: &Cost, item: Item) {
        match item {
            Item::Cost => {
                self.own.add(path.line, cost);
                self.pool_cpu_ns += if path.is_elsewhere { cost[Metric::Cpu] } else { 0 };
            }
            Item::Activity { thread, cpu_ns } => {
                *self.threads.entry(thread).or_default() += cpu_ns;
                self.processes.extend((!path.is_elsewhere).then(|| profile.process_id(thread)));
            }
            Item::Held => self.own.add(path.line, &Cost::default()),
        }
    }

    /// `crowding` is how much longer than its CPU time work took, for want of a core.
    fn line(self, profile: &Profile, crowding: f64) -> Line {
        let cost = &self.own.cost;
        let workers = self.threads.iter().filter(|(_, cpu_ns)| **cpu_ns > cost[Metric::Cpu] / WORKED);
        let workers: Vec<_> = workers.map(|(&id, &cpu_ns)| (profile.process_id(id), cpu_ns)).collect();
        // A selection may have left out the line's own thread.
        let is_other = |process| !self.processes.is_empty() && !self.processes.contains(&process);
        let others: Vec<_> = workers.iter().filter(|worker| is_other(worker.0)).collect();
        Line {
            site: self.own.heaviest(profile),
            cost: cost.clone(),
            callee: self.own.callee(profile),
            pool_cpu_ns: self.pool_cpu_ns,
            threads: workers.len(),
            other_processes: (2 * others.iter().map(|worker| worker.1).sum::<u64>() > self.pool_cpu_ns).then(
                || {
                    let ids: FxHashSet<_> = others.iter().map(|worker| worker.0).collect();
                    ids.into_iter()
                        .map(|id| profile.processes[id as usize].count() as usize)
                        .fold(0, usize::saturating_add)
                },
            ),
            waits_for_workers: self.pool_cpu_ns as f64 * crowding > cost[Metric::Wait] as f64 / 2.0,
            expressions: self.own.sites,
            ..Line::default()
        }
    }
}

impl Lines {
    pub fn of(profile: &Profile, tree: &Tree) -> Self {
        let paths = paths(profile);
        let mut first_sites = FxHashMap::default();
        let first_sites: Vec<SiteId> = (0..profile.sites.len() as SiteId)
            .map(|site| *first_sites.entry(key(profile, site)).or_insert(site))
            .collect();
        let line_of = |site: SiteId| first_sites[site as usize];

        let costs = (0..).zip(&tree.own).filter(|(_, cost)| !cost.is_zero());
        let held = profile.holdings.iter().flat_map(|holdings| &holdings.rows);
        let activity = |row: &Activity| Item::Activity { thread: row.track, cpu_ns: row.cost[Metric::Cpu] };
        let mut items: Vec<_> = (costs.map(|(stack, _)| (stack, Item::Cost)))
            .chain(profile.activities.iter().filter_map(|row| Some((row.stack?, activity(row)))))
            .chain(held.filter_map(|row| Some((row.stack?, Item::Held))))
            .map(|(stack, item)| (line_of(paths[stack as usize].line.site), stack, item))
            .collect();
        // An account is large, so only one is open at a time.
        items.sort_by_key(|&(line, ..)| line);
        let crowding = 1.0 + tree.all[Metric::Queued] as f64 / tree.all[Metric::Cpu].max(1) as f64;
        let rows = items.chunk_by(|one, next| one.0 == next.0).filter_map(|items| {
            let mut account = Account::default();
            for &(_, stack, item) in items {
                account.add(profile, &paths[stack as usize], &tree.own[stack as usize], item);
            }
            Some(account.line(profile, crowding)).filter(|line| line.site.is_some())
        });
        let stackless = Line { cost: tree.stackless.clone(), ..Line::default() };
        let mut rows: Vec<_> = rows.chain((!tree.stackless.is_zero()).then_some(stackless)).collect();
        rows.sort_by_cached_key(|line| (Reverse(weight(profile, &line.cost)), line.site));

        let numbers: FxHashMap<_, _> = rows.iter().map(|line| line.site.map(line_of)).zip(0..).collect();
        let lines = paths.iter().map(|path| Some(line_of(path.line.site))).chain([None]);
        let of_stack: Vec<_> = lines.map(|line| numbers.get(&line).copied()).collect();
        for (stack, line) in (0..profile.stacks.len() as StackId).zip(&of_stack) {
            line.iter().for_each(|&line| rows[line].stacks.push(stack));
        }
        let facts: Vec<_> = profile.functions.iter().map(Facts::of).collect();
        for line in rows.iter_mut().filter(|line| line.stacks.len() > 1 && line.cost.size(profile) > 0) {
            let Some(site) = line.site else { continue };
            let size = |stack: StackId| tree.own[stack as usize].size(profile);
            let below = Below::new((profile, tree, &facts), site, &line.stacks, size);
            (line.inside, line.leaf) = (below.inside(line.callee), below.leaf());
            line.is_import = below.importing() > line.cost.size(profile) / 2;
        }
        Self { rows, of_stack, facts }
    }
}

/// The lines of each outermost region, its stages included, with the most time first.
pub fn by_pipeline(profile: &Profile) -> FxHashMap<LabelId, Vec<(SiteId, Cost)>> {
    let (owners, pipelines) = (owners::of_stacks(profile, USER_LINE), super::stages::pipelines(profile));
    let mut sums: FxHashMap<LabelId, FxHashMap<Key, Sum>> = FxHashMap::default();
    let placed = profile.by_label(REGION).filter_map(|(region, row)| Some((region, row.stack?, &row.cost)));
    for (region, stack, cost) in placed {
        let site = owners[stack as usize].site;
        let lines = sums.entry(pipelines[region as usize]).or_default();
        lines.entry(key(profile, site)).or_default().add(Call::at(site), cost);
    }
    let sorted = |lines: FxHashMap<Key, Sum>| {
        let line = |sum: Sum| Some((sum.heaviest(profile)?, sum.cost));
        let mut lines: Vec<_> = lines.into_values().filter_map(line).collect();
        lines.sort_by_key(|(site, cost)| (Reverse(cost[Metric::Cpu] + cost[Metric::Wait]), *site));
        lines
    };
    sums.into_iter().map(|(region, lines)| (region, sorted(lines))).collect()
}
