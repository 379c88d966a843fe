// The page of a profile: ties the timeline and the switches to the flame graph and the tables.

const SWITCHES = ["process", "thread", "region", "request"];

const data = await unpack();
const frames = readFrames(data);
const { "node.site": siteOf, "node.climb": climbs, "site.function": functionOf } = data.columns;
const tree = new CallTree(climbs, frames, siteOf.map((site) => functionOf[site]));
const sites = new Sites(data, tree, openTarget);
const functionPanel = new FunctionPanel(sites, data.columns["function.calls"]);
const linePanel = new LinePanel(data, sites);
const detail = new Detail(sites);
const times = data.timeline && new Times(data);
const timeline = times && new Timeline(data, times, { changed: update, settled: remember });
const regionTables = times && new RegionTables(data, times);
const requestPanel = byId("latency") && new RequestPanel(data, times);
let metric, view, graph, listedProcess;
/** The target that the detail shows, and the link outside it that was last followed. */
let opened, opener;

const flame = new Flame({
  label: (_, frame) => frame?.name ?? `all: ${graph.format(flame.boxes.root.weight)}`,
  description: (box) => `${graph.format(box.weight)} · ${percent(box.weight, flame.boxes.root.weight)}`,
  // Neighbours differ a little in shade, so that the eye can follow one function.
  fill: (box, frame) => [[frame?.kind ?? "marker", 1 - 0.07 * ((box.frame + 4) % 4)]],
  foundNodes: (shown) => (shown === tree ? linePanel.foundNodes() : null),
  chosen(box) {
    const { index, site } = graph.tree === tree ? { index: box.frame } : (graph.tree.frames[box.frame] ?? {});
    if (index >= 0) [opened, opener] = [site === undefined ? { frame: index } : sites.target(site), byId("flame")];
    showOpened();
  },
  settled: remember,
});
const address = new Address(flame, { fields: addressFields, show: recall });

function openTarget(target, link) {
  const [isInListing, labels] = [link.closest("#listing"), measuresAround(link)];
  if (!link.closest("#detail")) opener = link;
  opened = target;
  // Before the page moves, so that Back returns to the link.
  remember();
  if (labels) {
    // A line from the table of waits may have no CPU time at all.
    const had = measuresOf(target).map(([index]) => index);
    const named = labels.map((label) => data.metrics.findIndex((metric) => metric.label === label));
    byId("metric").value = [...named, ...had].find((index) => had.includes(index)) ?? byId("metric").value;
  }
  if (metric === data.metrics[byId("metric").value]) showOpened();
  else update();
  address.remember({ amends: true });
  if (!isInListing) detail.reveal();
}

function closeTarget() {
  opened = null;
  remember();
  showOpened();
  (opener?.isConnected ? opener : byId("flame")).focus();
}

/** The indices of the measures that a target has any of in the selection, each with the amount. */
function measuresOf(target) {
  const [range, isInside] = [timeline?.range, new Uint8Array(tree.size)];
  for (const node of detail.nodesOf(target)) isInside.fill(1, node, tree.end[node]);
  const isByThread = ["thread", "region", "request"].some((id) => byId(id).value);
  const sum = (metric) => {
    if (metric.table === "calls" || (range && !metric.series) || (isByThread && metric.table !== "samples")) return 0;
    const own = weigh(data, metric.table, amounts(metric, range), tree.size, rowFilter(metric.table));
    return own.reduce((sum, amount, node) => sum + amount * isInside[node], 0);
  };
  return data.metrics.map((metric, index) => [index, sum(metric)]).filter(([, amount]) => amount > 0);
}

function showOpened() {
  detail.host.hidden = !opened;
  if (!opened) return;
  detail.show(opened, view, linePanel.figures, isHidden);
  const button = ([index, amount]) => {
    const { label, unit } = data.metrics[index];
    const onclick = () => {
      byId("metric").value = index;
      byId("metric").dispatchEvent(new Event("change"));
      byId("measures").querySelector("[aria-pressed=true]").focus();
    };
    return element("button", { onclick, ariaPressed: data.metrics[index] === metric }, `${label} `, element("b", {}, formatter(unit)(amount)));
  };
  // One that has no column is the sum of others.
  const isOwn = ([index]) => data.metrics[index] === metric || data.columns[data.metrics[index].label];
  byId("measures").replaceChildren(...measuresOf(opened).filter(isOwn).map(button));
  search.refresh();
}

/** Which rows pass the switches. Their owners are threads for samples, and else processes plus one. */
function rowFilter(table) {
  const [process, thread, region, request] = SWITCHES.map((id) => Number(byId(id).value || -1));
  const { [`${table}.owners`]: owners, "samples.regions": regions, "samples.requests": requests } = data.columns;
  if (process < 0 && thread < 0 && region < 0 && request < 0) return null;
  if (table !== "samples") return (row) => owners[row] === process + 1;
  const isOwned = data.threads.map(([owner], id) => (thread < 0 ? process < 0 || owner === process : id === thread));
  const isInside = regionsWithin(data.regions, region);
  return (row) => isOwned[owners[row]] && (region < 0 || isInside[regions[row]]) && (request < 0 || requests[row] === request + 1);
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
  for (const id of SWITCHES) {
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
  view = { own, total: tree.accumulate(own), format: formatter(weighed.unit), isWhole: !keeps && !range };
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
  requestPanel?.show(range);
  byId("of-all")?.toggleAttribute("hidden", !byId("process").value && !byId("thread").value);
  showOpened();
  search.refresh();
}

function isHidden(frame) {
  return graph.tree === tree && !byId("native").checked && frame.kind === "native";
}

function drawGraph() {
  flame.show(new Boxes(graph.tree, graph.own, { inverted: byId("invert").checked, hides: isHidden, total: graph.total }));
}

function remember() {
  address.remember();
}

function addressFields() {
  const [process, thread, region, request] = SWITCHES.map((id) => byId(id).value);
  const measure = metric === data.metrics[usualMetric] ? "" : metric.label;
  const [[from, to], zoom] = [timeline?.range ?? [], timeline?.zoom?.join("_")];
  return { from, to, zoom, process, thread, region, request, measure, native: byId("native").checked ? "" : 0, ...sites.fields(opened) };
}

function recall(address) {
  const pair = (texts) => (texts.some(Boolean) ? [Number(texts[0] || 0), Number(texts[1] || Infinity)] : null);
  const set = (id) => {
    byId(id).value = byId(id).hidden ? "" : (address[id] ?? "");
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  };
  set("process");
  listThreads();
  ["thread", "region", "request"].forEach(set);
  const index = data.metrics.findIndex(({ label }) => label === address.measure);
  byId("metric").value = index < 0 ? usualMetric : index;
  byId("native").checked = address.native !== "0" || byId("native").parentElement.hidden;
  timeline?.set(pair([address.from, address.to]), pair((address.zoom ?? "").split("_")));
  opened = sites.find(address);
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
fill(byId("request"), "All requests and the rest", data.requests.map(([id, name]) => [name, id]));
byId("request").hidden = !data.requests.length;
byId("process").hidden = data.processes.length < 2;
byId("thread").hidden = data.threads.length < 2;
byId("region").hidden = !data.columns["samples.regions"].some(Boolean);
byId("native").parentElement.hidden = !["python", "native"].every((kind) => frames.some((f) => f.kind === kind));

// A request's time is seldom all on the CPU, so choosing one leaves the usual measure for that which has it all.
byId("request").addEventListener("change", () => {
  const whole = data.metrics.findLastIndex(({ label }) => label.startsWith("Running"));
  if (byId("request").value && metric === data.metrics[usualMetric] && whole >= 0) byId("metric").value = whole;
});
for (const id of ["metric", ...SWITCHES]) {
  for (const listener of [update, remember]) byId(id).addEventListener("change", listener);
}
for (const id of ["invert", "native"]) {
  for (const listener of [drawGraph, showOpened, remember]) byId(id).addEventListener("change", listener);
}
byId("close").addEventListener("click", closeTarget);
detail.host.addEventListener("keydown", (event) => event.key === "Escape" && closeTarget());
for (const link of document.querySelectorAll(".moments a")) {
  link.addEventListener("click", () => byId("timeline").scrollIntoView());
}
search.listeners.push(() => flame.search(), () => timeline?.show());
linkPrinted(sites);
address.recall();
// After a reload or Back, the browser returns to where the reader was.
if (opened && performance.getEntriesByType("navigation")[0]?.type === "navigate") detail.reveal();
document.documentElement.dataset.ready = "";
