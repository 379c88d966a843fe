//! Makes the graph of what was read, without the references that keep nothing alive.

use super::{Walk, strays};
use crate::graph::{Graph, Label, Node, ROOT, References};

/// Keeps the references for which `target` gives a node. It gets the referrer, the old target and the label.
fn retain(
    references: &mut References,
    labels: &mut Vec<Label>,
    mut target: impl FnMut(Node, u32, Label) -> Option<Node>,
) {
    let (mut read, mut written) = (0, 0);
    for (node, end) in (0..).zip(&mut references.ends).skip(1) {
        for at in read..*end as usize {
            if let Some(target) = target(node, references.targets[at], labels[at]) {
                (references.targets[written], labels[written]) = (target, labels[at]);
                written += 1;
            }
        }
        read = std::mem::replace(end, written as u32) as usize;
    }
    references.targets.truncate(written);
    labels.truncate(written);
    references.first_of_root = written as u32;
}

impl Walk<'_> {
    pub(super) fn into_graph(self) -> Graph {
        let Self { slots, slot_of, mut references, mut labels, tiers, roots, pending, mut names, .. } = self;
        drop(pending);
        let (rank, mut nodes) = (slots.into_ranks(), vec![ROOT; slot_of.len()]);
        (0..).zip(slot_of).skip(1).for_each(|(node, slot)| nodes[rank(slot)] = node);
        let mut has_referrer = vec![false; nodes.len()];
        retain(&mut references, &mut labels, |node, slot, label| {
            let first_of_tier = tiers.iter().copied().rfind(|&first| first <= node)?;
            let target = Some(nodes[rank(slot)]).filter(|&target| target >= first_of_tier)?;
            has_referrer[target as usize] |= label != Label::UNKNOWN;
            Some(target)
        });
        let (shape_of, shapes) = (self.shape_of, self.shapes.values);
        // Where an object's only reference is known, a word of unknown meaning is a stale or a borrowed one.
        retain(&mut references, &mut labels, |_, target, label| {
            let is_spare =
                || has_referrer[target as usize] && shapes[shape_of[target as usize] as usize].is_sole;
            (label != Label::UNKNOWN || !is_spare()).then_some(target)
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
