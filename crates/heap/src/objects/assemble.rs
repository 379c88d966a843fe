//! Makes the graph of what was read, without the references that keep nothing alive.

use std::ops::Range;

use super::{Walk, strays};
use crate::graph::{Graph, Label, Node, ROOT, References};
use crate::tables::{AHEAD, Bits};

/// Keeps the references that pass. The test gets the first node of the referrer's tier, the referrer, the target and the label.
fn retain(
    references: &mut References,
    labels: &mut Vec<Label>,
    tiers: &[Range<Node>],
    passes: impl Fn(Node, Node, Node, Label) -> bool,
) {
    let (mut read, mut written) = (0, 0);
    for tier in tiers {
        for (node, end) in tier.clone().zip(&mut references.ends[tier.start as usize..]) {
            for at in read..*end as usize {
                let (target, label) = (references.targets[at], labels[at]);
                (references.targets[written], labels[written]) = (target, label);
                written += usize::from(passes(tier.start, node, target, label));
            }
            read = std::mem::replace(end, written as u32) as usize;
        }
    }
    references.targets.truncate(written);
    labels.truncate(written);
    references.first_of_root = written as u32;
}

impl Walk<'_> {
    pub(super) fn into_graph(self) -> Graph {
        let Self { slots, slot_of, mut references, mut labels, tiers, roots, waiting, mut names, .. } = self;
        drop(waiting);
        let (rank, mut nodes) = (slots.into_ranks(), vec![ROOT; slot_of.len()]);
        (0..).zip(slot_of).skip(1).for_each(|(node, slot)| nodes[rank(slot)] = node);
        // In two loops, so that the loads of each overlap.
        for targets in references.targets.chunks_mut(AHEAD) {
            targets.iter_mut().for_each(|target| *target = rank(*target) as u32);
            targets.iter_mut().for_each(|target| *target = nodes[*target as usize]);
        }
        let ends = tiers.iter().copied().skip(1).chain([nodes.len() as Node]);
        let tiers: Vec<_> = tiers.iter().zip(ends).map(|(&start, end)| start..end).collect();
        let mut has_referrer = Bits::below(nodes.len());
        for tier in &tiers {
            let [start, end] = [tier.start, tier.end].map(|node| references.ends[node as usize - 1] as usize);
            for (&target, &label) in references.targets[start..end].iter().zip(&labels[start..end]) {
                has_referrer.add_if(target, (target >= tier.start) & (label != Label::UNKNOWN));
            }
        }
        let (shape_of, shapes) = (self.shape_of, self.shapes.values);
        // Where an object's only reference is known, a word of unknown meaning is a stale or a borrowed one. So are
        // the links of a list whose members a table holds, through which one stale word would share them all.
        retain(&mut references, &mut labels, &tiers, |first_of_tier, node, target, label| {
            let shape = |node: Node| shapes[shape_of[node as usize] as usize];
            let is_link = || shape(node).type_name == shape(target).type_name;
            let is_spare = || has_referrer.has(target) && (shape(target).is_sole || is_link());
            target >= first_of_tier && (label != Label::UNKNOWN || !is_spare())
        });
        let (type_names, partly_read) = (self.types.names.values, self.partly_read);
        let mut graph =
            Graph { references, labels, shape_of, shapes, type_names, steps: Vec::new(), partly_read };
        let known = roots.into_iter().filter_map(|(slot, label, first_of_tier)| {
            Some((nodes[rank(slot)], label)).filter(|root| root.0 >= first_of_tier)
        });
        let unknown = strays::held_from_outside(&graph, &self.counts.unwrap_or_default(), &mut names);
        for (node, label) in known.chain(unknown) {
            graph.references.targets.push(node);
            graph.labels.push(label);
        }
        Graph { steps: names.into_steps(), ..graph }
    }
}
