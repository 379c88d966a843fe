//! Finds each node's immediate dominator: the nearest node that all paths from the root to it pass through.
//!
//! It is Lengauer and Tarjan's algorithm with path compression. The iterative ones are quadratic on linked lists, and
//! petgraph's takes several times the memory of the whole graph.

use crate::graph::{NONE, Node, ROOT, References};

/// By node. The root is its own, and a node that it does not reach has [`NONE`].
pub fn immediate(graph: &References) -> Vec<Node> {
    let (mut numbers, order, parents) = search(graph);
    let dominators = of_numbered(&Predecessors::of(graph, &numbers, &order), parents);
    numbers.fill(NONE);
    let mut result = numbers;
    // This settles the leaves that the search left out, and the rest is written over.
    for &node in &order {
        graph.of(node).iter().for_each(|&target| result[target as usize] = node);
    }
    for (&node, dominator) in order.iter().zip(dominators) {
        result[node as usize] = order[dominator as usize];
    }
    result
}

/// Numbers the nodes depth first. Returns each node's number, each number's node, and the number of its parent.
///
/// Most objects refer to none and have one referrer, which dominates them. Those get no number.
fn search(graph: &References) -> (Vec<u32>, Vec<Node>, Vec<u32>) {
    let mut referrers = vec![0u8; graph.ends.len()];
    graph.targets.iter().for_each(|&it| referrers[it as usize] = referrers[it as usize].saturating_add(1));
    let mut numbers = vec![NONE; graph.ends.len()];
    numbers[ROOT as usize] = 0;
    let (mut order, mut parents) = (vec![ROOT], vec![0]);
    let mut path = vec![(0u32, 0u32)];
    while let Some((number, done)) = path.last_mut() {
        let Some(&target) = graph.of(order[*number as usize]).get(*done as usize) else {
            path.pop();
            continue;
        };
        *done += 1;
        let is_plain_leaf = || referrers[target as usize] == 1 && graph.range(target).is_empty();
        if numbers[target as usize] == NONE && !is_plain_leaf() {
            numbers[target as usize] = order.len() as u32;
            parents.push(*number);
            path.push((order.len() as u32, 0));
            order.push(target);
        }
    }
    (numbers, order, parents)
}

/// By number.
struct Predecessors {
    starts: Vec<u32>,
    sources: Vec<u32>,
}

impl Predecessors {
    fn of(graph: &References, numbers: &[u32], order: &[Node]) -> Self {
        let targets = |&node: &Node| {
            graph
                .of(node)
                .iter()
                .map(|&it| numbers[it as usize])
                .filter(|&it| it != NONE)
                .map(|it| it as usize)
        };
        let mut starts = vec![0u32; order.len() + 1];
        order.iter().flat_map(targets).for_each(|target| starts[target] += 1);
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut sources = vec![0; starts[order.len()] as usize];
        for (source, node) in (0..).zip(order) {
            for target in targets(node) {
                starts[target] -= 1;
                sources[starts[target] as usize] = source;
            }
        }
        Self { starts, sources }
    }
}

/// The tree of the search, of which the nodes above some number are linked to their parents.
struct Forest {
    ancestors: Vec<u32>,
    semidominators: Vec<u32>,
    /// The node with the least semidominator on the way to the ancestor.
    least: Vec<u32>,
    path: Vec<u32>,
}

impl Forest {
    /// The node with the least semidominator on the path of nodes numbered over `above` that leads to this one.
    fn evaluate(&mut self, node: u32, above: u32) -> u32 {
        if node <= above {
            return node;
        }
        let mut top = node as usize;
        while self.ancestors[top] > above {
            self.path.push(top as u32);
            top = self.ancestors[top] as usize;
        }
        while let Some(below) = self.path.pop().map(|below| below as usize) {
            let semidominator = |node: usize| self.semidominators[self.least[node] as usize];
            if semidominator(top) < semidominator(below) {
                self.least[below] = self.least[top];
            }
            self.ancestors[below] = self.ancestors[top];
            top = below;
        }
        self.least[node as usize]
    }
}

fn of_numbered(predecessors: &Predecessors, parents: Vec<u32>) -> Vec<u32> {
    let count = parents.len() as u32;
    let (semidominators, least) = ((0..count).collect(), (0..count).collect());
    let mut forest = Forest { ancestors: parents, semidominators, least, path: Vec::new() };
    // Until its turn, a node's entry heads the list of those that it semidominates. Then it is a link in such a list,
    // and at last the node's dominator, or a node that has the same.
    let mut entries = vec![NONE; count as usize];
    for node in (0..count).rev() {
        let mut waiting = std::mem::replace(&mut entries[node as usize], 0);
        while waiting != NONE {
            let least = forest.evaluate(waiting, node);
            let dominator = if forest.semidominators[least as usize] < node { least } else { node };
            waiting = std::mem::replace(&mut entries[waiting as usize], dominator);
        }
        if node > 0 {
            let [start, end] = [node, node + 1].map(|it| predecessors.starts[it as usize] as usize);
            let mut semidominator = node;
            for &source in &predecessors.sources[start..end] {
                let least = forest.evaluate(source, node);
                semidominator = semidominator.min(forest.semidominators[least as usize]);
            }
            forest.semidominators[node as usize] = semidominator;
            entries[node as usize] = std::mem::replace(&mut entries[semidominator as usize], node);
        }
    }
    for node in 1..count as usize {
        if entries[node] != forest.semidominators[node] {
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
