// The page of a profile: ties the switches to the flame graph and the tables.

const data = await unpack();
const frames = readFrames(data);
const { "node.site": siteOf, "node.climb": climbs, "site.function": functionOf } = data.columns;
const tree = new CallTree(climbs, frames, siteOf.map((site) => functionOf[site]));
const functionPanel = new FunctionPanel(tree, data.columns["function.calls"], choose);
const linePanel = new LinePanel(data, tree);
let metric, graph, chosen;

const flame = new Flame({
  label: (_, frame) => frame?.name ?? `all: ${graph.format(flame.boxes.root.weight)}`,
  description: (box) => `${graph.format(box.weight)} · ${percent(box.weight, flame.boxes.root.weight)}`,
  // Neighbours differ a little in shade, so that the eye can follow one function.
  fill: (box, frame) => [[frame?.kind ?? "marker", 1 - 0.07 * ((box.frame + 4) % 4)]],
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

/** Which owners of the metric's rows pass the switches: threads for samples, processes plus one for usage. */
function ownerFilter(table) {
  const [process, thread] = [byId("process").value, byId("thread").value];
  if (table === "usage") return (owner) => process === "" || owner === Number(process) + 1;
  if (thread !== "") return (owner) => owner === Number(thread);
  return (owner) => process === "" || data.threads[owner][0] === Number(process);
}

function update() {
  const previous = metric;
  metric = data.metrics[byId("metric").value];
  const byCalls = metric.table === "calls";
  const weighed = byCalls ? data.metrics[0] : metric;
  for (const [id, applies] of [["process", !byCalls], ["thread", metric.table === "samples"]]) {
    byId(id).disabled = !applies;
    if (!applies) byId(id).value = "";
  }
  const own = weigh(data, weighed, tree.size, ownerFilter(weighed.table));
  const format = formatter(weighed.unit);
  const isWhole = !byId("process").value && !byId("thread").value;
  const view = { own, total: tree.accumulate(own), format, isWhole };
  graph = byCalls ? { ...callCountTree(data, frames), format: formatter("call") } : { tree, own, format };
  byId("hint").textContent = graph.hint ?? metric.hint;
  byId("native").disabled = byCalls;
  for (const label of document.querySelectorAll(".measure")) label.textContent = weighed.label;
  drawGraph();
  functionPanel.update(view, metric === previous ? undefined : byCalls ? "Calls" : "Total");
  linePanel.update(view, byCalls);
  if (chosen !== undefined) choose(chosen);
}

function drawGraph() {
  const hides = (frame) => graph.tree === tree && frame.kind === "native" && !byId("native").checked;
  flame.show(new Boxes(graph.tree, graph.own, { inverted: byId("invert").checked, hides }));
}

function fill(select, everything, options) {
  select.replaceChildren(new Option(everything, ""));
  for (const [label, value] of options) select.append(new Option(label, value));
}

function listThreads() {
  const process = byId("process").value;
  const threads = data.threads.map(([owner, label], index) => [label, index, owner]);
  fill(byId("thread"), "All threads", threads.filter(([, , owner]) => process === "" || owner === Number(process)));
}

data.metrics.forEach((metric, index) => byId("metric").append(new Option(metric.label, index)));
for (const label of data.unmeasured) byId("metric").append(element("option", { disabled: true }, label));
// A program that only waited would otherwise open on an empty graph.
byId("metric").value = Math.max(0, data.metrics.findIndex((metric) => data.columns[metric.label]?.some(Boolean)));
fill(byId("process"), "All processes", data.processes.map((label, index) => [label, index]));
listThreads();
byId("process").hidden = data.processes.length < 2;
byId("thread").hidden = data.threads.length < 2;
byId("native").parentElement.hidden = !["python", "native"].every((kind) => frames.some((f) => f.kind === kind));

byId("process").addEventListener("change", listThreads);
for (const id of ["metric", "process", "thread"]) byId(id).addEventListener("change", update);
for (const id of ["invert", "native"]) byId(id).addEventListener("change", drawGraph);
onSearch((text) => {
  flame.search(text);
  functionPanel.search(text);
});
update();
document.documentElement.dataset.ready = "";
