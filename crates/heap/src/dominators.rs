//! Finds each node's immediate dominator: the nearest node that all paths from the root to it pass through.
//!
//! It is Lengauer and Tarjan's algorithm with path compression. The iterative ones are quadratic on linked lists, and
//! petgraph's takes several times the memory of the whole graph.

use crate::graph::{NONE, Node, ROOT, References};
use crate::tables::{AHEAD, Bits, warm};

/// By node. The root is its own, and a node that it does not reach has [`NONE`].
pub fn immediate(graph: &References) -> Vec<Node> {
    let Search { numbers, order, parents } = Search::of(graph);
    let dominators = of_numbered(Predecessors::of(graph, &numbers, &parents), parents);
    let mut result = numbers;
    // This settles the leaves that the search left out, and the rest is written over.
    let mut is_numbered = Bits::below(result.len());
    (0..).zip(&result).for_each(|(node, &number)| is_numbered.add_if(node, number != NONE));
    for node in (0..result.len() as Node).filter(|&node| is_numbered.has(node)) {
        graph.of(node).iter().for_each(|&target| result[target as usize] = node);
    }
    for (&node, dominator) in order.iter().zip(dominators) {
        result[node as usize] = order[dominator as usize];
    }
    result
}

/// Numbers the nodes depth first.
struct Search {
    /// By node. Most objects refer to none and have one referrer, which dominates them. Those get no number.
    numbers: Vec<u32>,
    /// By number: the node, and the number of its parent.
    order: Vec<Node>,
    parents: Vec<u32>,
}

impl Search {
    fn of(graph: &References) -> Self {
        let mut is_done = plain_leaves(graph);
        // In a linked list, each node's first target is the next to be needed.
        let first_target = |node| graph.of(node).iter().copied().find(|&it| !is_done.has(it)).unwrap_or(ROOT);
        let firsts: Vec<Node> = (0..graph.ends.len() as Node).map(first_target).collect();
        // It holds the targets themselves, so that the way back reads no node again.
        let mut stack = vec![(ROOT, 0)];
        let (mut order, mut parents) = (Vec::new(), Vec::new());
        while let Some((node, parent)) = stack.pop() {
            if !is_done.add(node) {
                let (number, next) = (order.len() as u32, firsts[node as usize] as usize);
                warm([firsts[next], graph.ends[next]].into_iter());
                order.push(node);
                parents.push(parent);
                stack.extend(
                    graph.of(node).iter().rev().filter(|&&it| !is_done.has(it)).map(|&it| (it, number)),
                );
            }
        }
        let mut numbers = firsts;
        numbers.fill(NONE);
        (0..).zip(&order).for_each(|(number, &node)| numbers[node as usize] = number);
        Self { numbers, order, parents }
    }
}

fn plain_leaves(graph: &References) -> Bits {
    let [mut once, mut twice, mut leaves] = [(); 3].map(|()| Bits::below(graph.ends.len()));
    graph.targets.iter().for_each(|&target| twice.add_if(target, once.add(target)));
    for (node, ends) in (1..).zip(graph.ends.windows(2)) {
        leaves.add_if(node, (ends[0] == ends[1]) & !twice.has(node));
    }
    leaves
}

/// By number.
struct Predecessors {
    /// The first of all.
    first: Vec<u32>,
    /// Those that come after the node itself. A tree has none.
    starts: Vec<u32>,
    later: Vec<u32>,
}

impl Predecessors {
    fn of(graph: &References, numbers: &[u32], parents: &[u32]) -> Self {
        let (mut first, mut starts) = (parents.to_vec(), vec![0u32; parents.len() + 1]);
        numbered_references(graph, numbers, |source, target| {
            first[target as usize] = first[target as usize].min(source);
            starts[target as usize] += u32::from(source > target);
        });
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut later = vec![0; starts[parents.len()] as usize];
        numbered_references(graph, numbers, |source, target| {
            if source > target {
                starts[target as usize] -= 1;
                later[starts[target as usize] as usize] = source;
            }
        });
        Self { first, starts, later }
    }
}

/// Visits the references between nodes that have numbers. It gathers some first, so that the loads overlap.
fn numbered_references(graph: &References, numbers: &[u32], mut visit: impl FnMut(u32, u32)) {
    let (mut pairs, mut count) = ([(0, 0); AHEAD], 0);
    for (node, &source) in (0..).zip(numbers).filter(|it| *it.1 != NONE) {
        for &target in graph.of(node) {
            pairs[count] = (source, target);
            count += 1;
            if count == AHEAD {
                visit_gathered(&mut pairs, numbers, &mut visit);
                count = 0;
            }
        }
    }
    visit_gathered(&mut pairs[..count], numbers, &mut visit);
}

#[inline]
fn visit_gathered(pairs: &mut [(u32, Node)], numbers: &[u32], visit: &mut impl FnMut(u32, u32)) {
    pairs.iter_mut().for_each(|pair| pair.1 = numbers[pair.1 as usize]);
    let mut count = 0;
    for at in 0..pairs.len() {
        pairs[count] = pairs[at];
        count += usize::from(pairs[at].1 != NONE);
    }
    pairs[..count].iter().for_each(|&(source, target)| visit(source, target));
}

/// A node in the tree of the search, with all that a step up needs in one place.
#[derive(Clone, Copy)]
struct Link {
    ancestor: u32,
    /// The node with the least semidominator on the way to the ancestor, and that semidominator.
    least: u32,
    semidominator: u32,
}

/// The tree of the search, of which the nodes above some number are linked to their parents.
struct Forest {
    links: Vec<Link>,
    path: Vec<u32>,
}

impl Forest {
    /// Sums up the path of nodes numbered over `above` that leads to this one, which must be among them.
    #[inline]
    fn evaluate(&mut self, node: u32, above: u32) -> Link {
        let (mut at, mut top) = (node, self.links[node as usize]);
        while top.ancestor > above {
            self.path.push(at);
            (at, top) = (top.ancestor, self.links[top.ancestor as usize]);
        }
        while let Some(below) = self.path.pop() {
            let link = &mut self.links[below as usize];
            if link.semidominator <= top.semidominator {
                top = Link { ancestor: top.ancestor, ..*link };
            }
            *link = top;
        }
        top
    }

    /// Takes the first steps up from many nodes side by side.
    fn warm(&self, nodes: &[u32], above: u32) {
        const STEPS: usize = 6;
        let (mut tops, mut count) = ([0; AHEAD], nodes.len());
        tops[..count].copy_from_slice(nodes);
        for _ in 0..STEPS {
            tops[..count].iter_mut().for_each(|top| *top = self.links[*top as usize].ancestor);
            for at in 0..std::mem::take(&mut count) {
                tops[count] = tops[at];
                count += usize::from(tops[at] > above);
            }
        }
        warm(tops[..count].iter().map(|&top| self.links[top as usize].ancestor));
    }
}

fn of_numbered(predecessors: Predecessors, parents: Vec<u32>) -> Vec<u32> {
    let Predecessors { first: mut semidominators, starts, later } = predecessors;
    let links = (0..).zip(parents).map(|(least, ancestor)| Link { ancestor, least, semidominator: least });
    let mut forest = Forest { links: links.collect(), path: Vec::new() };
    // Until its turn, a node's entry heads the list of those that it semidominates. Then it is a link in such a list,
    // and at last the node's dominator, or a node that has the same.
    let (mut entries, mut warm_from) = (vec![NONE; semidominators.len()], later.len());
    for node in (0..entries.len() as u32).rev() {
        let mut waiting = std::mem::replace(&mut entries[node as usize], 0);
        while waiting != NONE {
            let next = entries[waiting as usize];
            let link = forest.evaluate(waiting, node);
            entries[waiting as usize] = if link.semidominator < node { link.least } else { node };
            waiting = next;
        }
        if node == 0 {
            break;
        }
        let mut semidominator = semidominators[node as usize];
        for at in (starts[node as usize] as usize..starts[node as usize + 1] as usize).rev() {
            if at < warm_from {
                warm_from = (at + 1).saturating_sub(AHEAD);
                forest.warm(&later[warm_from..=at], node);
            }
            semidominator = semidominator.min(forest.evaluate(later[at], node).semidominator);
        }
        let link = &mut forest.links[node as usize];
        (link.semidominator, semidominators[node as usize]) = (semidominator, semidominator);
        entries[node as usize] = if semidominator == link.ancestor {
            semidominator
        } else {
            std::mem::replace(&mut entries[semidominator as usize], node)
        };
    }
    for node in 1..entries.len() {
        if entries[node] != semidominators[node] {
            entries[node] = entries[entries[node] as usize];
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn graph(lists: &[Vec<Node>]) -> References {
        let mut graph = References { ends: vec![0], ..References::default() };
        for list in &lists[1..] {
            graph.targets.extend(list);
            graph.ends.push(graph.targets.len() as u32);
        }
        graph.first_of_root = graph.targets.len() as u32;
        graph.targets.extend(&lists[0]);
        graph
    }

    fn reached_without(lists: &[Vec<Node>], left_out: Node) -> Vec<bool> {
        let (mut reached, mut next) = (vec![false; lists.len()], vec![ROOT]);
        while let Some(node) = next.pop() {
            if node != left_out && !std::mem::replace(&mut reached[node as usize], true) {
                next.extend(&lists[node as usize]);
            }
        }
        reached
    }

    #[test]
    fn dominators_are_those_of_the_definition() {
        let random = &mut SmallRng::seed_from_u64(1);
        for _ in 0..3000 {
            let (count, most) = (random.random_range(1..24), random.random_range(1..5));
            let list =
                |_| (0..random.random_range(0..=most)).map(|_| random.random_range(0..count)).collect();
            let lists: Vec<Vec<Node>> = (0..count).map(list).collect();
            let without: Vec<_> = (0..count).map(|node| reached_without(&lists, node)).collect();
            let reached = reached_without(&lists, NONE);
            // Of a node's dominators, the nearest cuts off the least.
            let expected = (0..count).map(|node| {
                let all = (0..count).filter(|&it| it != node && !without[it as usize][node as usize]);
                let nearest = all.max_by_key(|&it| without[it as usize].iter().filter(|&&is| is).count());
                if reached[node as usize] { nearest.unwrap_or(ROOT) } else { NONE }
            });
            assert_eq!(immediate(&graph(&lists)), expected.collect::<Vec<_>>(), "{lists:?}");
        }
    }

    #[test]
    fn a_long_chain_whose_contents_have_an_index_needs_no_stack() {
        const LINKS: u32 = 200_000;
        let mut lists = vec![[1].into_iter().chain(LINKS + 1..=2 * LINKS).collect()];
        lists.extend((1..=LINKS).map(|link| vec![(link + 1).min(LINKS), link - 1, LINKS + link]));
        lists.resize(2 * LINKS as usize + 1, Vec::new());
        let found = immediate(&graph(&lists));
        assert!((1..=LINKS).all(|it| found[it as usize] == it - 1 && found[(LINKS + it) as usize] == ROOT));
    }
}
