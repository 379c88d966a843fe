//! The figures of one profile, from which reports and findings are made.

use super::Place;
use super::inside::{Below, Facts};
use super::lines::{Line, Lines};
use super::requests::Requests;
use super::stages::{self, RegionRow};
use super::tables::{self, FunctionRow};
use super::tree::{Cost, Tree};
use crate::model::{GARBAGE_COLLECTION, Language, Metric, Profile, SiteId, StackId};

pub struct Summary<'a> {
    pub profile: &'a Profile,
    pub tree: Tree,
    /// With the most total CPU time first. Totals count recursion once.
    pub functions: Vec<FunctionRow<'a>>,
    /// All cost, each part billed to one line of the user's or to a heading, with the most CPU time first.
    pub lines: Vec<Line>,
    line_of_stack: Vec<Option<usize>>,
    facts: Vec<Facts>,
    pub regions: Vec<RegionRow<'a>>,
    pub requests: Requests<'a>,
}

impl<'a> Summary<'a> {
    /// Takes what [`bill`](super::bill) returns.
    pub fn of(profile: &'a Profile) -> Self {
        let tree = Tree::of(profile);
        let Lines { rows: lines, of_stack, facts } = Lines::of(profile, &tree);
        Self {
            profile,
            functions: tables::functions(profile, &tree),
            lines,
            line_of_stack: of_stack,
            facts,
            regions: stages::rows(profile),
            requests: Requests::of(profile),
            tree,
        }
    }

    /// Whether the program mostly serves requests, so that its clients and not its work set the wall time.
    pub fn is_serving(&self) -> bool {
        let cpu_ns = self.requests.rows.iter().map(|row| row.cpu_ns).fold(0, u64::saturating_add);
        let time_s = super::tree::seconds(self.requests.total_ns());
        cpu_ns > self.tree.all[Metric::Cpu] / 2 || time_s > self.profile.wall_s.unwrap_or(f64::INFINITY) / 3.0
    }

    /// The row of [`lines`](Self::lines) that pays for a stack, unless that line has no cost at all.
    pub fn line_of(&self, stack: Option<StackId>) -> Option<usize> {
        self.line_of_stack[stack.map_or(self.profile.stacks.len(), |stack| stack as usize)]
    }

    /// What a line pays for, by an amount of each stack's own cost.
    pub fn below(&self, line: &Line, amount: impl Fn(StackId, &Cost) -> u64) -> Option<Below<'_>> {
        let amount = |stack: StackId| amount(stack, &self.tree.own[stack as usize]);
        Some(Below::new((self.profile, &self.tree, &self.facts), line.site?, &line.stacks, amount))
    }

    /// The seconds of CPU time in Python's collector, unless that could not have been seen.
    pub fn gc_s(&self) -> Option<f64> {
        let (profile, collects) = (self.profile, |name: &str| name == GARBAGE_COLLECTION);
        let rows = self.functions.iter().filter(|row| collects(row.name));
        // Recordings that tell the kernel's time also ask the interpreter, and need none of its symbols.
        let was_watched = profile.measured.has(Metric::System)
            && profile.functions.iter().any(|function| function.language == Language::Python);
        let was_seen = was_watched || profile.functions.iter().any(|function| collects(&function.name));
        (was_seen && profile.measured.has(Metric::Cpu))
            .then(|| rows.fold(0.0, |sum, row| sum + row.total.cpu_s()))
    }

    pub fn system_s(&self) -> Option<f64> {
        self.profile.measured.has(Metric::System).then(|| self.tree.all[Metric::System] as f64 / 1e3)
    }

    /// The number of CPU samples.
    pub fn samples(&self) -> Option<u64> {
        self.profile.measured.has(Metric::Samples).then_some(self.tree.all[Metric::Samples])
    }

    /// The kernel's figure, or else the sum over the samples.
    pub fn cpu_s(&self) -> Option<f64> {
        self.profile.cpu_s.or(self.profile.measured.has(Metric::Cpu).then(|| self.tree.all.cpu_s()))
    }

    pub fn is_users(&self, site: SiteId) -> bool {
        self.profile.function_of(site).is_yours()
    }

    pub fn is_users_line(&self, line: &Line) -> bool {
        line.site.is_some_and(|site| self.is_users(site))
    }

    pub fn place(&self, site: Option<SiteId>) -> Place<'a> {
        Place::of(self.profile, site)
    }

    /// A line, by the expression that has most of a metric, or else whole.
    pub fn place_by(&self, line: &Line, metric: Metric) -> Place<'a> {
        let Some((site, cost)) = line.heaviest(metric) else { return self.place(line.site) };
        let place = self.place(Some(site));
        let is_bare_name =
            place.expression.is_some_and(|text| text.chars().all(|c| c.is_alphanumeric() || c == '_'));
        let whole = place
            .whole_line(self.profile)
            .filter(|_| is_bare_name || cost[metric] < line.cost[metric] / 3 * 2);
        Place { expression: whole.or(place.expression), ..place }
    }

    /// The lines whose stacks have any of these amounts, each with its sum.
    pub fn by_line(&self, amounts: impl Iterator<Item = (Option<StackId>, u64)>) -> Vec<(&Line, u64)> {
        let mut sums = vec![0; self.lines.len()];
        for (line, amount) in amounts.filter_map(|(stack, amount)| Some((self.line_of(stack)?, amount))) {
            sums[line] += amount;
        }
        self.lines.iter().zip(sums).filter(|&(_, sum)| sum > 0).collect()
    }

    /// The line that pays for the most CPU time at or under the chosen sites.
    pub fn line_above(&self, is_chosen: impl Fn(SiteId) -> bool) -> Option<&Line> {
        let chosen = (0..).zip(&self.profile.stacks).filter(|(_, stack)| is_chosen(stack.1));
        let times =
            self.by_line(chosen.map(|(id, _)| (Some(id), self.tree.total[id as usize].size(self.profile))));
        times.into_iter().max_by_key(|&(_, time)| time).map(|(line, _)| line)
    }

    /// Nothing unless the site is the user's.
    pub fn users_place(&self, site: Option<SiteId>) -> Option<Place<'a>> {
        site.filter(|&site| self.is_users(site)).map(|site| self.place(Some(site)))
    }

    /// A cost's share of the CPU time that was sampled.
    pub fn share(&self, cost: &Cost) -> f64 {
        cost.size(self.profile) as f64 / self.tree.all.size(self.profile).max(1) as f64
    }

    /// How far sampling may have moved a share, at 95% confidence (Agresti and Coull).
    pub fn margin(&self, share: f64) -> Option<f64> {
        let samples = self.samples().filter(|&samples| samples > 0)? as f64;
        let centre = (share * samples + 2.0) / (samples + 4.0);
        Some(1.96 * (centre * (1.0 - centre) / (samples + 4.0)).sqrt())
    }
}
