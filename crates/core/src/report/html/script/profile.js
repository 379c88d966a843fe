// The page of a profile: ties the timeline and the switches to the flame graph and the tables.

const data = await unpack();
const frames = readFrames(data);
const { "node.site": siteOf, "node.climb": climbs, "site.function": functionOf } = data.columns;
const tree = new CallTree(climbs, frames, siteOf.map((site) => functionOf[site]));
const functionPanel = new FunctionPanel(tree, data.columns["function.calls"], choose);
const linePanel = new LinePanel(data, tree);
const times = data.timeline && new Times(data);
const timeline = times && new Timeline(data, times, { changed: update, settled: remember });
const regionTables = times && new RegionTables(data, times);
let metric, graph, chosen, listedProcess;

const flame = new Flame({
  label: (_, frame) => frame?.name ?? `all: ${graph.format(flame.boxes.root.weight)}`,
  description: (box) => `${graph.format(box.weight)} · ${percent(box.weight, flame.boxes.root.weight)}`,
  // Neighbours differ a little in shade, so that the eye can follow one function.
  fill: (box, frame) => [[frame?.kind ?? "marker", 1 - 0.07 * ((box.frame + 4) % 4)]],
  foundNodes: (shown) => (shown === tree ? linePanel.foundNodes() : null),
  chosen(box) {
    const index = graph.tree === tree ? box.frame : graph.tree.frames[box.frame]?.index;
    if (index >= 0) choose(index);
  },
});

function choose(index) {
  chosen = index;
  byId("detail").hidden = false;
  functionPanel.showNeighbours(index);
  linePanel.showFunction(index);
}

/** Which rows pass the switches. Their owners are threads for samples, and else processes plus one. */
function rowFilter(table) {
  const [process, thread, region] = ["process", "thread", "region"].map((id) => Number(byId(id).value || -1));
  const { [`${table}.owners`]: owners, "samples.regions": regions } = data.columns;
  if (process < 0 && thread < 0 && region < 0) return null;
  if (table !== "samples") return (row) => owners[row] === process + 1;
  const isOwned = data.threads.map(([owner], id) => (thread < 0 ? process < 0 || owner === process : id === thread));
  const isInside = regionsWithin(data.regions, region);
  return (row) => isOwned[owners[row]] && (region < 0 || isInside[regions[row]]);
}

/** For each row of the metric's table, what lies in the range. */
function amounts({ label, table, series }, range) {
  if (!range && data.columns[label]) return data.columns[label];
  const sums = new Float64Array(data.columns[`${table}.steps`].length);
  for (const name of series) times.addTo(sums, name, range);
  return sums;
}

/** Leaves only the choices that go together. */
function settleSwitches(range) {
  data.metrics.forEach(({ series }, index) => (byId("metric").options[index].disabled = Boolean(range) && !series));
  if (byId("metric").selectedOptions[0].disabled) byId("metric").value = Math.max(0, data.metrics.findIndex(({ series }) => series));
  const { table } = data.metrics[byId("metric").value];
  for (const id of ["process", "thread", "region"]) {
    byId(id).disabled = id === "process" ? table === "calls" : table !== "samples";
    if (byId(id).disabled) byId(id).value = "";
  }
  listThreads();
}

function update() {
  const [previous, range] = [metric, timeline?.range];
  settleSwitches(range);
  metric = data.metrics[byId("metric").value];
  const byCalls = metric.table === "calls";
  const weighed = byCalls ? data.metrics[0] : metric;
  const keeps = rowFilter(weighed.table);
  const own = weigh(data, weighed.table, amounts(weighed, range), tree.size, keeps);
  const view = { own, total: tree.accumulate(own), format: formatter(weighed.unit), isWhole: !keeps && !range };
  graph = byCalls ? { ...callCountTree(data, frames), format: formatter("call") } : { tree, ...view };
  const hasUntimed = range && data.metrics.some(({ series }) => !series);
  const untimed = hasUntimed ? " Calls, allocations and I/O have no time of their own, and are missing in a range." : "";
  byId("hint").textContent = (graph.hint ?? metric.hint) + untimed;
  byId("native").disabled = byCalls;
  for (const label of document.querySelectorAll(".measure")) label.textContent = weighed.label;
  timeline?.show();
  drawGraph();
  functionPanel.update(view, metric === previous ? undefined : byCalls ? "Calls" : "Total");
  linePanel.update(view, byCalls, metric.label === "Awaiting");
  regionTables?.show(range);
  byId("of-all")?.toggleAttribute("hidden", !byId("process").value && !byId("thread").value);
  if (chosen !== undefined) choose(chosen);
  search.refresh();
}

function drawGraph() {
  const hidesNative = graph.tree === tree && !byId("native").checked;
  const hides = (frame) => hidesNative && frame.kind === "native";
  flame.show(new Boxes(graph.tree, graph.own, { inverted: byId("invert").checked, hides, total: graph.total }));
}

function remember() {
  const [process, thread, region] = ["process", "thread", "region"].map((id) => byId(id).value);
  const measure = metric === data.metrics[usualMetric] ? "" : metric.label;
  writeAddress({ range: timeline?.range, zoom: timeline?.zoom, process, thread, region, measure });
}

/** Shows what the address names. What this profile does not have is passed over. */
function recall() {
  const address = readAddress();
  const set = (id) => {
    byId(id).value = byId(id).hidden ? "" : (address[id] ?? "");
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  };
  set("process");
  listThreads();
  ["thread", "region"].forEach(set);
  const index = data.metrics.findIndex(({ label }) => label === address.measure);
  byId("metric").value = index < 0 ? usualMetric : index;
  timeline?.set(address.range, address.zoom);
  update();
}

function fill(select, everything, options) {
  select.replaceChildren(new Option(everything, ""));
  for (const [label, value] of options) select.append(new Option(label, value));
}

/** Those of the chosen process. The chosen thread stays so if it is among them. */
function listThreads() {
  const [process, thread] = [byId("process").value, byId("thread").value];
  if (process === listedProcess) return;
  listedProcess = process;
  const threads = data.threads.map(([owner, label], index) => [label, index, owner]);
  fill(byId("thread"), "All threads", threads.filter(([, , owner]) => process === "" || owner === Number(process)));
  byId("thread").value = thread;
  if (byId("thread").selectedIndex < 0) byId("thread").value = "";
}

data.metrics.forEach((metric, index) => byId("metric").append(new Option(metric.label, index)));
for (const label of data.unmeasured) byId("metric").append(element("option", { disabled: true }, label));
// A program that only waited would otherwise open on an empty graph.
const usualMetric = Math.max(0, data.metrics.findIndex((metric) => data.columns[metric.label]?.some(Boolean)));
fill(byId("process"), "All processes", data.processes.map((label, index) => [label, index]));
// Labels of other kinds come without a name.
const isRegion = ([label]) => data.regions[label][1] !== null;
const regionOption = ([region, depth]) => [indented(data.regions[region][1], depth), region];
fill(byId("region"), "Whole program", regionOrder(data.regions).filter(isRegion).map(regionOption));
byId("process").hidden = data.processes.length < 2;
byId("thread").hidden = data.threads.length < 2;
byId("region").hidden = !data.columns["samples.regions"].some(Boolean);
byId("native").parentElement.hidden = !["python", "native"].every((kind) => frames.some((f) => f.kind === kind));

for (const id of ["metric", "process", "thread", "region"]) {
  for (const listener of [update, remember]) byId(id).addEventListener("change", listener);
}
for (const id of ["invert", "native"]) byId(id).addEventListener("change", drawGraph);
for (const link of document.querySelectorAll(".moments a")) {
  link.addEventListener("click", () => byId("timeline").scrollIntoView());
}
addEventListener("hashchange", recall);
search.listeners.push(() => flame.search(), () => timeline?.show());
recall();
document.documentElement.dataset.ready = "";
