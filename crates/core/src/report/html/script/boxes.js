// The boxes of a flame graph. A box gathers the nodes that have one path of functions, and finds its
// children only when it is drawn, so the work follows what is on screen and not the size of the profile.

class Boxes {
  /** `change` is optional: new minus old for each node. `hides` picks frames to bill to their callers. `keyOf` groups nodes. */
  constructor(tree, own, { inverted, change, hides, total = tree.accumulate(own), keyOf = tree.frameOf }) {
    Object.assign(this, { tree, inverted, keyOf });
    this.hidden = Uint8Array.from(tree.frames, (frame) => Boolean(hides?.(frame)));
    const totalChange = change && tree.accumulate(change);
    this.total = total;
    this.weights = inverted ? own : total;
    this.changes = inverted ? change : totalChange;
    this.root = { frame: -1, parent: null, depth: 0, start: 0, weight: total[0], change: totalChange?.[0] };
  }

  /** A graph that starts from these nodes, of which none is below another: their callees or, if inverted, their callers. */
  static around(nodes, tree, total, options) {
    const boxes = new Boxes(tree, total, { ...options, total });
    const weight = nodes.reduce((sum, node) => sum + total[node], 0);
    Object.assign(boxes.root, { weight, members: nodes.flatMap((node) => [node, node]) });
    return boxes;
  }

  /** Largest first. */
  children(box) {
    if (box.children) return box.children;
    const byFrame = new Map();
    const add = (node, weighed) => {
      const frame = this.keyOf[node];
      let child = byFrame.get(frame);
      if (!child) {
        child = { frame, parent: box, depth: box.depth + 1, start: 0, weight: 0, change: 0, members: [] };
        byFrame.set(frame, child);
      }
      child.weight += this.weights[weighed];
      if (this.changes) child.change += this.changes[weighed];
      child.members.push(node, weighed);
    };
    if (this.inverted) this.#findCallers(box, add);
    else this.#findCallees(box, add);
    box.members = null;
    box.children = [...byFrame.values()].filter((child) => child.weight > 0).sort((a, b) => b.weight - a.weight);
    let start = box.start;
    for (const child of box.children) {
      child.start = start;
      start += child.weight;
    }
    return box.children;
  }

  /** A stack that only the other side of a diff has is of no width, but it is a part of its boxes' change. */
  #counts = (node) => this.weights[node] > 0 || Boolean(this.changes?.[node]);

  #findCallees({ members }, add) {
    const { end, frameOf } = this.tree;
    members ??= [0, 0];
    for (let at = 0; at < members.length; at += 2) {
      for (let node = members[at] + 1; node < end[members[at]]; ) {
        if (this.hidden[frameOf[node]]) {
          node++;
          continue;
        }
        if (this.weights[node] > 0) add(node, node);
        node = end[node];
      }
    }
  }

  #findCallers({ members }, add) {
    const { parent, frameOf, size } = this.tree;
    const climb = (node, leaf) => {
      while (node > 0 && this.hidden[frameOf[node]]) node = parent[node];
      if (node > 0) add(node, leaf);
    };
    if (members) for (let at = 0; at < members.length; at += 2) climb(parent[members[at]], members[at + 1]);
    else for (let leaf = 1; leaf < size; leaf++) if (this.#counts(leaf)) climb(leaf, leaf);
  }

  /** The amount in stacks that hold any matching node. */
  matching(matches) {
    const { end, size } = this.tree;
    let sum = 0;
    for (let node = 1; node < size; ) {
      if (matches[node]) {
        sum += this.total[node];
        node = end[node];
      } else node++;
    }
    return sum;
  }
}
