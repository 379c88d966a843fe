// Calls are counted by site and by function, not by stack, so their graph has two levels of its own.

/** Functions above the calls that they make or, where only functions were counted, files above functions. */
function callCountTree(data, functions) {
  const { "site.calls": siteCalls, "site.function": siteFunctions, "site.line": lines } = data.columns;
  const groups = new Map();
  const add = (key, heading, frame, calls) => {
    if (!groups.has(key)) groups.set(key, { heading, members: [] });
    groups.get(key).members.push([frame, calls]);
  };
  siteCalls.forEach((calls, site) => {
    if (calls <= 1) return;
    const index = siteFunctions[site];
    const frame = { ...functions[index], index };
    add(index, frame, { ...frame, name: data.code[site]?.[1] || `line ${lines[site]}`, line: lines[site], site }, calls - 1);
  });
  const bySite = groups.size > 0;
  data.columns["function.calls"].forEach((calls, index) => {
    if (bySite || calls <= 1) return;
    const { file, location } = functions[index];
    add(file, { name: location ?? "builtins", file, location, kind: "marker" }, { ...functions[index], index }, calls - 1);
  });

  const nodes = [[0, null, 0]];
  for (const { heading, members } of groups.values()) {
    nodes.push([nodes.length > 1 ? 2 : 0, heading, 0]);
    members.forEach(([frame, calls], at) => nodes.push([at ? 1 : 0, frame, calls]));
  }
  const frames = nodes.slice(1).map(([, frame]) => frame);
  const tree = new CallTree(nodes.map(([climb]) => climb), frames, Int32Array.from(nodes, (_, at) => at - 1));
  const shape = bySite ? "each function above the calls that it makes" : "each file above its functions";
  const hint = `Calls are counted over all processes and without stacks: the graph shows ${shape}.`;
  return { tree, own: Float64Array.from(nodes, ([, , calls]) => calls), hint };
}
