//! Builds stacks from a call graph so that every function keeps its own and its cumulative time.
//!
//! Functions are visited callees first. Each one is put on top of as much of its callees' trees as its
//! cumulative time asks for, and the result waits in its pool for its callers. A function is put on any
//! piece of time at most once, so its total is exact however the graph loops.

use std::collections::BTreeMap;

use super::forest::{Forest, Frame, NodeId};
use super::graph::{self, Row};
use crate::import::{Fault, MAX_STACKS, within};

/// A shortfall below this comes from rounding the file's floats.
const ROUNDING_NS: u64 = 100;
const MAX_STEPS: usize = 20_000_000;

#[derive(Clone, Copy)]
struct Tree {
    root: NodeId,
    /// The member of a cycle whose own time this is. That member must not count it a second time.
    owner: Option<u32>,
}

struct Unfolder {
    rows: Vec<Row>,
    components: Vec<Vec<u32>>,
    component_of: Vec<usize>,
    forest: Forest,
    /// For each function, the trees that have it as their root and no caller yet.
    pools: Vec<Vec<Tree>>,
    /// For each function, the part of its cumulative time that is in no tree yet.
    missing: Vec<u64>,
    complete: Vec<bool>,
    steps: usize,
}

pub fn unfold(mut rows: Vec<Row>, timed_edges: bool) -> Result<Forest, Fault> {
    if !timed_edges {
        graph::estimate_times(&mut rows);
    }
    let mut components = graph::components(&rows);
    for members in &mut components {
        // Inner functions first. Among equals, those are the ones that the search reached last.
        members.reverse();
        members.sort_by_key(|&member| rows[member as usize].total);
    }
    let whole: u64 = rows.iter().map(|row| row.own).sum();
    let modest = 100_000 + 4 * rows.iter().map(|row| 1 + row.callees.len()).sum::<usize>();
    let attempt = |grain, max_nodes: usize| {
        Unfolder::new(&rows, &components, Forest::new(grain, max_nodes.min(MAX_STACKS))).run(timed_edges)
    };
    // A coarser grain gives a smaller tree with the same totals.
    attempt(whole / 2000, modest)
        .or_else(|_| attempt(whole / 100, modest))
        .or_else(|_| attempt(u64::MAX, MAX_STACKS))
}

impl Unfolder {
    fn new(rows: &[Row], components: &[Vec<u32>], forest: Forest) -> Self {
        let mut component_of = vec![0; rows.len()];
        for (index, members) in components.iter().enumerate() {
            members.iter().for_each(|&member| component_of[member as usize] = index);
        }
        Self {
            rows: rows.to_vec(),
            components: components.to_vec(),
            component_of,
            forest,
            pools: vec![Vec::new(); rows.len()],
            missing: rows.iter().map(|row| row.total - row.own).collect(),
            complete: vec![false; rows.len()],
            steps: 0,
        }
    }

    fn run(mut self, timed_edges: bool) -> Result<Forest, Fault> {
        // The functions whose pools may make up for a shortfall. With timed edges only a cycle hides calls.
        let mut donors = Vec::new();
        for members in self.components.clone() {
            if timed_edges {
                donors.clear();
            }
            members.iter().try_for_each(|&member| self.plant(member))?;
            donors.extend(members.iter().rev());
            members.iter().try_for_each(|&member| self.grow(member, &mut donors))?;
        }
        self.forest.roots = self.pools.iter().flatten().map(|tree| tree.root).collect();
        Ok(self.forest)
    }

    /// Starts a function's pool with its own time and the callees outside its cycle.
    fn plant(&mut self, function: u32) -> Result<(), Fault> {
        let (mut direct, mut indirect) = (Vec::new(), Vec::new());
        let mut edges = std::mem::take(&mut self.rows[function as usize].callees);
        for edge in &mut edges {
            if self.complete[edge.callee as usize] {
                let wanted = std::mem::take(&mut edge.weight);
                let short = wanted - self.take(function, edge.callee, wanted, &mut direct)?;
                // Time that entered a cycle through this callee may have ended up under another member.
                let cycle = self.component_of[edge.callee as usize];
                let mut members = std::mem::take(&mut self.components[cycle]);
                self.borrow(function, &mut members, short, &mut indirect)?;
                self.components[cycle] = members;
            }
        }
        self.rows[function as usize].callees = edges;
        let mut children: Vec<_> = direct.iter().map(|tree| tree.root).collect();
        if !indirect.is_empty() {
            children.push(self.forest.add(
                Frame::Indirect,
                0,
                indirect.iter().map(|tree| tree.root).collect(),
            )?);
        }
        let own = self.rows[function as usize].own;
        if own > 0 || !children.is_empty() {
            let root = self.forest.add(Frame::Function(function), own, children)?;
            self.pools[function as usize].push(Tree { root, owner: Some(function) });
        }
        Ok(())
    }

    /// Brings a function up to its cumulative time: from its callees if they have enough, else from donors.
    fn grow(&mut self, function: u32, donors: &mut Vec<u32>) -> Result<(), Fault> {
        let index = function as usize;
        let (mut direct, mut indirect) = (Vec::new(), Vec::new());
        let edges = std::mem::take(&mut self.rows[index].callees);
        for edge in &edges {
            self.take(function, edge.callee, edge.weight, &mut direct)?;
        }
        for edge in &edges {
            if self.missing[index] >= ROUNDING_NS {
                self.take(function, edge.callee, u64::MAX, &mut direct)?;
            }
        }
        self.borrow(function, donors, u64::MAX, &mut indirect)?;
        for (owner, children) in self.by_owner(indirect) {
            direct.push(Tree { root: self.forest.add(Frame::Indirect, 0, children)?, owner });
        }
        if self.missing[index] >= ROUNDING_NS {
            direct.push(Tree {
                root: self.forest.add(Frame::Unlisted, self.missing[index], Vec::new())?,
                owner: None,
            });
        }
        self.complete[index] = true;
        for (owner, children) in self.by_owner(direct) {
            let root = self.forest.add(Frame::Function(function), 0, children)?;
            self.pools[index].push(Tree { root, owner });
        }
        Ok(())
    }

    /// Takes up to `limit` from the pools of `donors`, last first, and forgets those that are empty for good.
    fn borrow(
        &mut self,
        function: u32,
        donors: &mut Vec<u32>,
        mut limit: u64,
        taken: &mut Vec<Tree>,
    ) -> Result<(), Fault> {
        let mut position = donors.len();
        while position > 0 && limit.min(self.missing[function as usize]) >= ROUNDING_NS {
            position -= 1;
            let donor = donors[position];
            limit -= self.take(function, donor, limit, taken)?;
            if self.complete[donor as usize] && self.pools[donor as usize].is_empty() {
                donors.remove(position);
            }
        }
        Ok(())
    }

    /// Moves up to `limit` of what `function` is missing from the pool of `source` to `taken`, and tells how much.
    fn take(&mut self, function: u32, source: u32, limit: u64, taken: &mut Vec<Tree>) -> Result<u64, Fault> {
        let before = self.missing[function as usize];
        let mut wanted = limit.min(before);
        let pool = &mut self.pools[source as usize];
        let mut position = pool.len();
        self.steps += 1;
        while wanted > 0 && position > 0 {
            position -= 1;
            self.steps += 1;
            let tree = pool[position];
            if tree.owner == Some(function) {
                continue;
            }
            let amount = wanted.min(self.forest.total(tree.root));
            taken.push(if amount == self.forest.total(tree.root) {
                pool.swap_remove(position)
            } else {
                Tree { root: self.forest.split(tree.root, amount)?, ..tree }
            });
            wanted -= amount;
            self.missing[function as usize] -= amount;
        }
        within(self.steps, MAX_STEPS, "steps to untangle its recursion")?;
        Ok(before - self.missing[function as usize])
    }

    /// Trees stay apart only while their owner has yet to grow.
    fn by_owner(&self, trees: Vec<Tree>) -> BTreeMap<Option<u32>, Vec<NodeId>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for tree in trees {
            groups
                .entry(tree.owner.filter(|&owner| !self.complete[owner as usize]))
                .or_default()
                .push(tree.root);
        }
        groups
    }
}
