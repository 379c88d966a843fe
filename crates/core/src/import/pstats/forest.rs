//! Call trees that can be cut into parts without losing a nanosecond.

use crate::import::{Fault, within};

pub type NodeId = u32;

#[derive(Clone, Copy)]
pub enum Frame {
    Function(u32),
    /// Calls of which the file does not tell, between a function and time that it must have included.
    Indirect,
    /// Time that a function spent in callees which the file does not list.
    Unlisted,
}

pub struct Node {
    pub frame: Frame,
    pub own: u64,
    pub total: u64,
    pub children: Vec<NodeId>,
}

pub struct Forest {
    pub nodes: Vec<Node>,
    pub roots: Vec<NodeId>,
    /// Parts smaller than this are moved whole, since dividing them all in proportion would double the tree
    /// at every function that has two callers.
    grain: u64,
    max_nodes: usize,
}

impl Forest {
    pub fn new(grain: u64, max_nodes: usize) -> Self {
        Self { nodes: Vec::new(), roots: Vec::new(), grain: grain.max(1), max_nodes }
    }

    pub fn total(&self, node: NodeId) -> u64 {
        self.nodes[node as usize].total
    }

    pub fn add(&mut self, frame: Frame, own: u64, children: Vec<NodeId>) -> Result<NodeId, Fault> {
        within(self.nodes.len() + 1, self.max_nodes, "nodes in its call tree")?;
        let total = own + children.iter().map(|&child| self.total(child)).sum::<u64>();
        self.nodes.push(Node { frame, own, total, children });
        Ok(self.nodes.len() as NodeId - 1)
    }

    /// Moves `amount`, which is less than the tree's total, into a new tree of the same shape.
    pub fn split(&mut self, tree: NodeId, amount: u64) -> Result<NodeId, Fault> {
        let part = self.add(self.nodes[tree as usize].frame, 0, Vec::new())?;
        let mut pending = vec![(tree as usize, part as usize, amount)];
        while let Some((from, to, amount)) = pending.pop() {
            let (own, taken) = self.shares(from, amount);
            self.nodes[from].own -= own;
            self.nodes[from].total -= amount;
            (self.nodes[to].own, self.nodes[to].total) = (own, amount);
            // Positions descend, so removing one leaves the others where they are.
            for (position, share) in taken {
                let child = self.nodes[from].children[position];
                let moved = if share == self.total(child) {
                    self.nodes[from].children.swap_remove(position)
                } else {
                    let copy = self.add(self.nodes[child as usize].frame, 0, Vec::new())?;
                    pending.push((child as usize, copy as usize, share));
                    copy
                };
                self.nodes[to].children.push(moved);
            }
        }
        Ok(part)
    }

    /// How much of `amount` comes from the node's own time, and how much from the child at which position.
    fn shares(&self, node: usize, amount: u64) -> (u64, Vec<(usize, u64)>) {
        let node = &self.nodes[node];
        let in_proportion =
            |part: u64| (u128::from(part) * u128::from(amount) / u128::from(node.total)) as u64;
        let children = || node.children.iter().map(|&child| self.total(child)).enumerate().rev();
        let mut own = in_proportion(node.own);
        let mut left = amount - own;
        let mut taken = Vec::new();
        if amount >= self.grain {
            taken.extend(
                children().map(|(at, total)| (at, in_proportion(total))).filter(|t| t.1 >= self.grain),
            );
            left -= taken.iter().map(|&(_, share)| share).sum::<u64>();
        }
        let mut fill = |room: u64| {
            let share = room.min(left);
            left -= share;
            share
        };
        let large = taken.len();
        for (position, total) in children().filter(|&(_, total)| in_proportion(total) < self.grain) {
            match fill(total) {
                0 => break,
                share => taken.push((position, share)),
            }
        }
        own += fill(node.own - own);
        for (position, share) in &mut taken[..large] {
            *share += fill(self.total(node.children[*position]) - *share);
        }
        taken.sort_unstable_by(|a, b| b.cmp(a));
        (own, taken)
    }
}
