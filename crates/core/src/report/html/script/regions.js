// Works the tables of regions out again for a range of time, as analysis/select/ does for --from and --to.

class RegionTables {
  constructor({ regions, columns }, times) {
    Object.assign(this, { regions, times });
    this.groups = regions.map(() => []);
    columns["group.region"].forEach((region, row) => {
      const [count, total, longest] = ["count", "total", "longest"].map((name) => columns[`group.${name}`][row]);
      if (count) this.groups[region].push({ row, count, total, longest, mean: Math.floor(total / count) });
    });
    for (const groups of this.groups) groups.sort((a, b) => a.mean - b.mean);
    this.groupCount = columns["group.region"].length;
    this.tables = [...document.querySelectorAll("table:has([data-region])")].map((table) => ({
      headings: [...table.tHead.rows[0].cells].map((cell) => cell.textContent),
      rows: [...table.tBodies[0].rows].map((row) => ({
        region: Number(row.dataset.region ?? -1),
        cells: [...row.cells],
        whole: [...row.cells].map((cell) => cell.textContent),
      })),
    }));
  }

  show(range) {
    const figuresOf = range && this.#figures(this.times.window(range));
    for (const { headings, rows } of this.tables) {
      const figures = new Map(rows.filter(({ region }) => range && region >= 0).map((r) => [r.region, figuresOf(r.region)]));
      let outermost = 0;
      for (const [region, { open }] of figures) if (!figures.has(this.regions[region][0])) outermost += open;
      for (const { region, cells, whole } of rows) {
        const texts = figures.has(region) ? this.#spell(figures.get(region), outermost) : {};
        for (let at = 1; at < cells.length; at++) {
          const text = range ? (texts[headings[at]] ?? MISSING) : whole[at];
          if (cells[at].textContent !== text) cells[at].textContent = text;
        }
      }
    }
  }

  #figures([from, to]) {
    const { times, regions } = this;
    const sum = (pieces) => pieces.addTo(new Float64Array(regions.length), [from, to]);
    const [open, own, active] = [times.open, times.own, times.active].map(sum);
    const [early, late] = [from, to].map((time) => times.entries.addTo(new Float64Array(this.groupCount), [0, time]));
    return (region) => {
      const groups = this.groups[region].map(({ row, count, total, longest, mean }) => {
        const inside = total ? Math.round((count * late[row]) / total) - Math.round((count * early[row]) / total) : 0;
        return { count: inside, mean, longest: inside < count ? mean : longest };
      });
      // Entries that were too short to time have no moment, so a region that has many is not counted.
      const [, , isCounted] = regions[region];
      const entries = isCounted ? groups.reduce((sum, { count }) => sum + count, 0) : null;
      const timed = groups.filter(({ count }) => count > 0);
      return { open: open[region], own: own[region], active: active[region], entries, groups: timed };
    };
  }

  /** By the headings of outline/stages.rs. What is not here is missing. */
  #spell({ open, own, active, entries, groups }, outermost) {
    const time = (value) => (Number.isFinite(value) ? UNITS.nanoseconds(value) : null);
    const quantile = (share) => {
      let left = Math.ceil(share * entries);
      return entries ? time(groups.find(({ count }) => (left -= count) <= 0)?.mean) : null;
    };
    const longest = time(Math.max(...groups.map(({ longest }) => longest)));
    const lengths = { entries: count(entries), p50: quantile(0.5), p99: quantile(0.99), longest };
    // A report for some of the threads does not know when its regions were open.
    if (!this.times.open.size) return lengths;
    const [self, total, threads] = [time(own), time(open), open ? fixed(active / 1e9 / (open / 1e9), 1) : null];
    return { ...lengths, self, total, threads, share: percent(own, outermost), mean: time(open / entries) };
  }
}

/** For each region plus one, whether it is this one or below it. */
function regionsWithin(regions, chosen) {
  const inside = [false];
  regions.forEach(([parent], region) => inside.push(region === chosen || (parent !== null && inside[parent + 1])));
  return inside;
}

/** The regions as `[region, depth]`, each followed by those below it, the heaviest first. */
function regionOrder(regions, weights) {
  const below = Array.from({ length: regions.length + 1 }, () => []);
  regions.forEach(([parent], region) => below[(parent ?? -1) + 1].push(region));
  const [order, pending] = [[], [[-1, -1]]];
  while (pending.length) {
    const [region, depth] = pending.pop();
    if (region >= 0) order.push([region, depth]);
    const children = below[region + 1].sort((a, b) => (weights?.[a] ?? 0) - (weights?.[b] ?? 0) || b - a);
    for (const child of children) pending.push([child, depth + 1]);
  }
  return order;
}

const indented = (name, depth) => "\u00a0\u00a0".repeat(Math.min(depth, 8)) + name;
