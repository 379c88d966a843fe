//! Names each object by its shortest path, and adds up those that have the same path, type and dominator.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tare_core::model::heap::{Amount, Place, Reading, TypeAmount};

use crate::familiar::{Familiar, StepHashes};
use crate::graph::{Graph, Label, NO_TYPE, NONE, Node, ROOT};
use crate::tables::{AHEAD, Bits, warm};

/// What lies deeper, or comes later, is added to the place that refers to it.
const DEEPEST: u8 = 40;
const MOST_PLACES: usize = 1 << 19;
/// A place is saved if it dominates this part of the heap, and so many bytes.
const SAVED_PART: u64 = 20_000;
const SAVED_BYTES: u64 = 16 << 10;
const SAVED_TYPES: usize = 10_000;
/// In place of the place of a node that was no object any more.
const GONE: u32 = NONE - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    parent: u32,
    label: Label,
    type_name: u32,
    dominator: u32,
}

struct Sum {
    key: Key,
    depth: u8,
    path_hash: u64,
    count: u64,
    held: Amount,
    torn: u64,
    /// Another place that refers to its objects, or the last that was found not to count as one.
    other: Result<(u32, Label), u32>,
}

struct Places<'a> {
    graph: &'a Graph,
    familiar: &'a Familiar,
    hashes: StepHashes,
    /// The first is the root's.
    sums: Vec<Sum>,
    /// Each with whether the place has that key itself.
    by_key: FxHashMap<Key, (u32, bool)>,
    of_node: Vec<u32>,
}

pub fn sum_up(graph: &Graph, dominators: &[Node], familiar: &mut Familiar) -> Reading {
    let key = Key { parent: 0, label: Label::UNNAMED, type_name: NO_TYPE, dominator: 0 };
    let (sums, of_node) = (vec![Sum::new(key, 0, 0)], vec![NONE; dominators.len()]);
    let hashes = StepHashes::of(&graph.steps);
    let mut places = Places { graph, familiar, hashes, sums, by_key: FxHashMap::default(), of_node };
    places.name_all(dominators);
    let reused = places.count_reused();
    let [mut live, mut garbage] = [(); 2].map(|()| vec![Amount::default(); graph.type_names.len()]);
    for (node, &dominator) in (0..).zip(dominators).skip(1) {
        let (shape, table) = (graph.shape(node), if dominator == NONE { &mut garbage } else { &mut live });
        table[shape.type_name as usize] += Amount { objects: 1, bytes: shape.bytes };
    }
    live.iter_mut().zip(&garbage).for_each(|(all, &garbage)| *all += garbage);
    let total: Amount = live[1..].iter().copied().sum();
    let paths = places.by_key.keys().map(|key| places.path_hash(key.parent, key.label)).collect();
    let reading = Reading {
        total,
        torn_objects: live[NO_TYPE as usize].objects + graph.partly_read + reused,
        places: places.saved((total.bytes / SAVED_PART).max(SAVED_BYTES)),
        types: largest_types(graph, &live),
        garbage: largest_types(graph, &garbage),
        ..Reading::default()
    };
    familiar.0 = paths;
    reading
}

fn largest_types(graph: &Graph, amounts: &[Amount]) -> Vec<TypeAmount> {
    let named = graph.type_names.iter().zip(amounts).skip(1).filter(|(_, amount)| amount.objects > 0);
    let mut types: Vec<_> = named.map(|(name, &amount)| TypeAmount { name: name.clone(), amount }).collect();
    types.sort_by_key(|it| Reverse(it.amount.bytes));
    if types.len() > SAVED_TYPES {
        let amount = types.drain(SAVED_TYPES..).map(|it| it.amount).sum();
        types.push(TypeAmount { name: "(other types)".to_owned(), amount });
    }
    types
}

impl Sum {
    fn new(key: Key, depth: u8, path_hash: u64) -> Self {
        Self { key, depth, path_hash, count: 0, torn: 0, held: Amount::default(), other: Err(key.parent) }
    }
}

impl Places<'_> {
    /// Breadth first. A dominator is on every path to its nodes, so it has its place before them.
    fn name_all(&mut self, dominators: &[Node]) {
        let Graph { references, labels, .. } = self.graph;
        self.of_node[ROOT as usize] = 0;
        // A node waits in the queue of the best kind of reference that it has not followed yet.
        let mut queues = [VecDeque::from([ROOT]), VecDeque::new(), VecDeque::new(), VecDeque::new()];
        let mut warm_nodes = 0;
        while let Some((turn, node)) =
            (0..).zip(&mut queues).find_map(|(turn, it)| Some((turn, it.pop_front()?)))
        {
            if warm_nodes == 0 {
                warm_nodes = self.warm_up(&queues[0], dominators);
            } else {
                warm_nodes -= 1;
            }
            let (parent, mut next_turn) = (self.of_node[node as usize], usize::MAX);
            for at in references.range(node) {
                let (target, label) = (references.targets[at], labels[at]);
                let place = self.of_node[target as usize];
                if place == GONE {
                    continue;
                } else if place != NONE {
                    self.note_referrer(place, parent, label);
                } else if let Some(later) = Some(self.turn(parent, label)).filter(|&it| it > turn) {
                    next_turn = next_turn.min(later);
                } else {
                    self.add(target, parent, label, dominators[target as usize]);
                    queues[0].extend((!references.range(target).is_empty()).then_some(target));
                }
            }
            queues.get_mut(next_turn).into_iter().for_each(|queue| queue.push_back(node));
        }
    }

    /// Brings what the first nodes of the queue need into the cache, and says how many those are.
    fn warm_up(&self, queue: &VecDeque<Node>, dominators: &[Node]) -> usize {
        /// Of each node.
        const MOST_TARGETS: usize = 4;
        const NEAR: u32 = 1 << 12;
        let Graph { references, labels, shape_of, .. } = self.graph;
        let nodes = queue.as_slices().0;
        let nodes = &nodes[..nodes.len().min(AHEAD)];
        // The processor foresees a run of neighbours by itself.
        if nodes.windows(2).take(8).filter(|pair| pair[0].abs_diff(pair[1]) > NEAR).count() < 4 {
            return nodes.len();
        }
        warm(nodes.iter().map(|&node| references.ends[node as usize] ^ self.of_node[node as usize]));
        let firsts = nodes.iter().map(|&node| references.range(node).start);
        warm(firsts.map(|at| references.targets[at] ^ labels[at].step() as u32));
        let (mut targets, mut count) = ([0; AHEAD * MOST_TARGETS], 0);
        for &target in nodes.iter().flat_map(|&node| references.of(node).iter().take(MOST_TARGETS)) {
            targets[count] = target as usize;
            count += 1;
        }
        let targets = targets[..count].iter();
        warm(targets.map(|&at| self.of_node[at] ^ shape_of[at] ^ dominators[at] ^ references.ends[at]));
        nodes.len()
    }

    /// A second reference to an object that has only one was to another at the same address, which is lost.
    fn count_reused(&mut self) -> u64 {
        let Graph { references, labels, .. } = self.graph;
        let (mut seen, mut count) = (Bits::below(self.of_node.len()), 0);
        let mut is_sole = Bits::below(self.of_node.len());
        (0..self.of_node.len() as Node).for_each(|node| is_sole.add_if(node, self.graph.shape(node).is_sole));
        for (node, &place) in (0..).zip(&self.of_node).skip(1).filter(|(_, place)| **place < GONE) {
            for at in references.range(node).filter(|&at| !labels[at].is_last_resort()) {
                let target = references.targets[at];
                if seen.add(target) && is_sole.has(target) {
                    self.sums[place as usize].torn += 1;
                    count += 1;
                }
            }
        }
        count
    }

    /// References on familiar paths come first, and of either kind those that are a last resort come last.
    #[inline]
    fn turn(&self, parent: u32, label: Label) -> usize {
        let is_new = !self.familiar.0.is_empty() && !self.familiar.0.contains(&self.path_hash(parent, label));
        2 * usize::from(is_new) + usize::from(label.is_last_resort())
    }

    fn path_hash(&self, parent: u32, label: Label) -> u64 {
        self.hashes.extend(self.sums[parent as usize].path_hash, label)
    }

    fn add(&mut self, node: Node, parent: u32, label: Label, dominator: Node) {
        let shape = self.graph.shape(node);
        if shape.type_name == NO_TYPE {
            self.of_node[node as usize] = GONE;
            self.sums[parent as usize].torn += 1;
            return;
        }
        let key =
            Key { parent, label, type_name: shape.type_name, dominator: self.of_node[dominator as usize] };
        let (place, is_exact) = self.by_key.get(&key).copied().unwrap_or_else(|| self.place_for(key));
        self.of_node[node as usize] = place;
        let sum = &mut self.sums[place as usize];
        sum.count += u64::from(is_exact);
        sum.held += Amount { objects: 1, bytes: shape.bytes };
    }

    fn place_for(&mut self, key: Key) -> (u32, bool) {
        let depth = if key.label.is_beginning() { 1 } else { self.sums[key.parent as usize].depth + 1 };
        if key.parent != 0 && (depth > DEEPEST || self.by_key.len() >= MOST_PLACES) {
            return (key.parent, false);
        }
        // A list or a tree repeats its steps, as in `head.next.next`.
        let repeats = |&place: &u32| {
            let earlier = self.sums[place as usize].key;
            (earlier.label, earlier.type_name) == (key.label, key.type_name)
        };
        let is_name = key.label.step() >= Label::STEPS.len() && !key.label.is_beginning();
        let earlier = self.path(key.parent).find(repeats).filter(|_| is_name);
        let found = earlier.map_or((self.sums.len() as u32, true), |place| (place, false));
        let path_hash = self.path_hash(key.parent, key.label);
        self.sums.extend(found.1.then(|| Sum::new(key, depth, path_hash)));
        self.by_key.insert(key, found);
        found
    }

    fn parent(&self, place: u32) -> Option<u32> {
        let key = self.sums[place as usize].key;
        (key.parent != 0 && !key.label.is_beginning()).then_some(key.parent)
    }

    /// From the place back to the beginning of its path.
    fn path(&self, place: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(place), |&place| self.parent(place))
    }

    fn note_referrer(&mut self, place: u32, referrer: u32, label: Label) {
        let Sum { key, other, .. } = self.sums[place as usize];
        if key.dominator != key.parent
            && other.is_err_and(|tried| tried != referrer)
            && referrer != key.parent
        {
            let leads_back = self.path(referrer).any(|it| it == place);
            self.sums[place as usize].other = if leads_back { Err(referrer) } else { Ok((referrer, label)) };
        }
    }

    fn text(&self, place: u32, last: Label) -> String {
        let before = self.path(place).filter(|_| !last.is_beginning());
        let labels: Vec<_> =
            [last].into_iter().chain(before.map(|it| self.sums[it as usize].key.label)).collect();
        labels.iter().rev().map(|label| self.graph.steps[label.step()].as_str()).collect()
    }

    /// The large places and those on the way to them. A small one is added to its dominator, or else to its parent.
    fn saved(mut self, least_bytes: u64) -> Vec<Place> {
        let mut is_saved = vec![false; self.sums.len()];
        for place in (1..self.sums.len()).rev() {
            let Sum { key, held, torn, .. } = self.sums[place];
            is_saved[place] |= held.bytes >= least_bytes || key.parent == 0;
            if is_saved[place] {
                is_saved[key.parent as usize] = true;
            } else {
                let keeper =
                    &mut self.sums[if key.dominator == 0 { key.parent } else { key.dominator } as usize];
                keeper.held += held;
                keeper.torn += torn;
            }
        }
        let (mut numbers, mut places) = (vec![None; self.sums.len()], Vec::new());
        for (place, sum) in self.sums.iter().enumerate().skip(1).filter(|(place, _)| is_saved[*place]) {
            numbers[place] = Some(places.len() as u32);
            places.push(Place {
                parent: self.parent(place as u32).and_then(|parent| numbers[parent as usize]),
                dominator: numbers[sum.key.dominator as usize],
                step: self.graph.steps[sum.key.label.step()].clone(),
                type_name: self.graph.type_names[sum.key.type_name as usize].clone(),
                count: sum.count,
                held: sum.held,
                torn_objects: sum.torn,
                also: sum.other.ok().map(|(referrer, label)| self.text(referrer, label)),
            });
        }
        places
    }
}
