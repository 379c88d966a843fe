// The call tree as flat arrays. Node 0 is the root, and every node comes right before its descendants.
// Nothing here recurses, so depth is no concern.

class CallTree {
  /** `climbs[node]` is the number of steps up from the node before it to its parent. */
  constructor(climbs, frames, frameOf) {
    this.size = climbs.length;
    this.frames = frames;
    this.frameOf = frameOf;
    this.parent = new Int32Array(this.size);
    /** The first node that is not below this one. */
    this.end = new Int32Array(this.size).fill(this.size);
    for (let node = 1; node < this.size; node++) {
      let above = node - 1;
      for (let steps = climbs[node]; steps > 0; steps--) {
        this.end[above] = node;
        above = this.parent[above];
      }
      this.parent[node] = above;
    }
  }

  /** For each node, its own amount and that of its descendants. */
  accumulate(own) {
    const total = own.slice();
    for (let node = this.size - 1; node > 0; node--) total[this.parent[node]] += total[node];
    return total;
  }

  /** Totals by `keyOf[node]`, in which recursion counts once. Nodes with a negative key are passed over. */
  totalsBy(keyOf, keys, total) {
    const sums = new Float64Array(keys);
    const countedUntil = new Int32Array(keys);
    for (let node = 1; node < this.size; node = total[node] ? node + 1 : this.end[node]) {
      const key = keyOf[node];
      if (key >= 0 && node >= countedUntil[key]) {
        sums[key] += total[node];
        countedUntil[key] = this.end[node];
      }
    }
    return sums;
  }

  /** The nodes and the frames that the search finds. `isFound(node)` may add to them. */
  found(isFound) {
    const byName = Uint8Array.from(this.frames, ({ name, fullName, location, line }) => {
      return search.finds(name, fullName, place(location, line));
    });
    const [frames, nodes] = [byName.slice(), new Uint8Array(this.size)];
    for (let node = 1; node < this.size; node++) {
      if (byName[this.frameOf[node]] || isFound?.(node)) nodes[node] = frames[this.frameOf[node]] = 1;
    }
    return { frames, nodes };
  }

  /** The nodes that have this key, but for those below another that has. */
  outermost(keyOf, key) {
    const nodes = [];
    for (let node = 1; node < this.size; node = keyOf[node] === key ? this.end[node] : node + 1) {
      if (keyOf[node] === key) nodes.push(node);
    }
    return nodes;
  }
}

function sumBy(keyOf, keys, amounts) {
  const sums = new Float64Array(keys);
  for (let node = 1; node < amounts.length; node++) if (amounts[node] && keyOf[node] >= 0) sums[keyOf[node]] += amounts[node];
  return sums;
}

/** The indices of the amounts above zero, largest first. */
function ranked(amounts) {
  const indices = [];
  for (let index = 0; index < amounts.length; index++) if (amounts[index] > 0) indices.push(index);
  return indices.sort((a, b) => amounts[b] - amounts[a]);
}

/** Spreads the amounts of a table's rows over the nodes. */
function weigh(data, table, amounts, size, keeps) {
  const steps = data.columns[`${table}.steps`];
  const own = new Float64Array(size);
  for (let row = 0, node = 0; row < steps.length; row++) {
    node += steps[row];
    if (amounts[row] && (!keeps || keeps(row))) own[node] += amounts[row];
  }
  return own;
}

function readFrames(data) {
  const { "function.file": files, "function.line": lines, "function.kind": kinds, "function.yours": yours } = data.columns;
  return data.names.map((name, index) => ({
    name,
    fullName: data.fullNames[index] ?? name,
    file: data.files[files[index] - 1]?.[0] ?? null,
    location: data.files[files[index] - 1]?.[1] ?? null,
    runs: data.files[files[index] - 1]?.[2] ?? [],
    line: lines[index] || null,
    isYours: yours[index] === 1,
    kind: ["python", "native", "marker"][kinds[index]],
  }));
}
