// The page of a diff: one flame graph of both profiles, and the table of changes.

const data = await unpack();
const { "node.site": siteOf, "node.climb": climbs, "site.function": functionOf } = data.columns;
const tree = new CallTree(climbs, readFrames(data), siteOf.map((site) => functionOf[site]));
const [before, after] = data.metrics.map((metric) => weigh(data, metric.table, data.columns[metric.label], tree.size));
const format = formatter(data.metrics[0].unit);
const signed = (change) => (change > 0 ? "+" : change < 0 ? "−" : "") + format(Math.abs(change));

/** The old and new amount of a box, from its width and its change. */
function sides({ weight, change }) {
  const old = { both: (weight - change) / 2, old: weight, new: weight - change }[byId("width").value];
  return [old, old + change];
}

const flame = new Flame({
  label: (box, frame) => `${box.change > 0 ? "▲ " : box.change < 0 ? "▼ " : ""}${frame?.name ?? "all"}`,
  description: (box) => `${sides(box).map(format).join(" → ")} · ${signed(box.change)}`,
  settled: () => address.remember(),
  fill(box) {
    const strength = Math.abs(box.change) / (Math.max(...sides(box)) || 1);
    return [["marker", 1], [box.change > 0 ? "grew" : "shrank", strength]];
  },
});

function drawGraph() {
  const widths = { both: before.map((old, node) => old + after[node]), old: before, new: after };
  const change = after.map((amount, node) => amount - before[node]);
  flame.show(new Boxes(tree, widths[byId("width").value], { inverted: byId("invert").checked, change }));
}

const changes = data.changes.map(([name, file, location, line, expression, was, old, now, significant]) => {
  return { name, file, location, line, expression, was, old, now, significant };
});
const changeTable = new SortedTable(byId("changes"), 15, "Neither profile has any site.");

function listChanges() {
  const cell = ({ old, now, significant }) => {
    const className = `number ${significant === false ? "quiet" : now > old ? "grew" : "shrank"}`;
    return element("td", { className }, signed(now - old));
  };
  const verdict = ({ old, now, significant }) => {
    if (significant === null) return "no sample counts to judge by";
    return significant ? (now > old ? "▲ grew" : "▼ shrank") : "within sampling error";
  };
  const source = (row) => (row.expression ?? "") + (row.was ? `\nwas ${row.was}` : "");
  const columns = [
    { title: "Change", key: (row) => Math.abs(row.now - row.old), text: (row) => signed(row.now - row.old), cell },
    figureColumn("Old", (row) => row.old, format),
    figureColumn("New", (row) => row.now, format),
    textColumn("Verdict", "place", verdict),
    placeColumn((row) => row),
    textColumn("Function", "name", (row) => row.name),
    changes.some((row) => row.expression) && textColumn("Expression", "source", source),
  ].filter(Boolean);
  changeTable.show(columns, changes);
}

const address = new Address(flame, {
  fields: () => ({ width: byId("width").selectedIndex ? byId("width").value : "" }),
  show({ width }) {
    byId("width").value = ["old", "new"].includes(width) ? width : "both";
    drawGraph();
  },
});

for (const id of ["invert", "width"]) {
  for (const listener of [drawGraph, () => address.remember()]) byId(id).addEventListener("change", listener);
}
for (const label of document.querySelectorAll(".measure")) label.textContent = data.measure;
search.listeners.push(() => flame.search());
address.recall();
listChanges();
search.refresh();
document.documentElement.dataset.ready = "";
