// Makes links of the places that the printed report names, as in `app.py:12`.

/** By a table's heading or a finding's code, the measure that it speaks of. The others speak of the first. */
const MEASURE_OF = {
  waiting: "Waiting",
  "function (waiting)": "Waiting",
  "function (awaiting)": "Awaiting",
  "function (at peak)": "Memory at the peak",
  wall: "Running and waiting",
  mostly_waiting: "Waiting",
  slow_entries: "Running and waiting",
  slow_requests: "Running and waiting",
  repeated_query: "Running and waiting",
  database: "Running and waiting",
  loop_blocked: "Running and waiting",
  awaiting: "Awaiting",
  "at peak": "Memory at the peak",
  allocated: "Memory allocated",
  "copied ≥": "Memory copied",
  small_reads: "I/O: reads",
  reads: "I/O: reads",
  writes: "I/O: writes",
  ...Object.fromEntries(["growth", "at end", "lived on", "memory_growth", "memory_filling"].map((key) => [key, "Memory held at the end"])),
};
const PRINTED = "main > p, .scrolls:not([id]) td:not(.number), #held-lines > span";

function linkPrinted(sites) {
  const firstLines = [...sites.tree.frames.keys()].map((frame) => ({ frame }));
  const numberOf = ({ frame, line }) => sites.numbers[line] ?? sites.tree.frames[frame].line;
  const byNumber = [sites.lines.map((line) => sites.target(line)), firstLines].map((targets) => Map.groupBy(targets, numberOf));
  /** Files may share a name, and a name may be shortened, so a row or a finding says which line it means. */
  const find = (before, number, meant) => {
    const isNamed = (target) => {
      const { location } = sites.tree.frames[target.frame];
      return location && before.endsWith(location) && /^[\s(]?$/.test(before.slice(0, -location.length).slice(-1));
    };
    if (meant?.endsWith(`:${number}`)) return sites.find({ at: meant });
    const named = byNumber.map((targets) => targets.get(number)?.filter(isNamed)).find((targets) => targets?.length);
    return named?.length === 1 ? named[0] : null;
  };
  for (const host of document.querySelectorAll(PRINTED)) {
    const text = host.lastChild;
    if (!(text instanceof Text)) continue;
    let [meant, parts, done] = [host.closest("[data-at]")?.dataset.at, [], 0];
    for (const { index, 0: ending, 1: number } of text.data.matchAll(/:(\d+)/g)) {
      const before = text.data.slice(done, index);
      const target = find(before, Number(number), meant);
      if (!target) continue;
      if (meant?.endsWith(ending)) meant = null;
      const { location } = sites.tree.frames[target.frame];
      const name = before.endsWith(location) ? location : before.split(" ").at(-1);
      parts.push(before.slice(0, before.length - name.length), sites.link(target, {}, name + ending));
      done = index + ending.length;
    }
    if (parts.length) text.replaceWith(...parts, text.data.slice(done));
  }
}

/** The labels of the measures that the text around a link speaks of, or null if it follows the switches. */
function measuresAround(link) {
  if (!link.closest(PRINTED)) return null;
  if (link.closest("#held-lines")) return [MEASURE_OF["at end"]];
  const headings = [...(link.closest("table")?.tHead.rows[0].cells ?? [])].map((cell) => cell.textContent);
  return [link.closest("p")?.title, ...headings].map((key) => MEASURE_OF[key]).filter(Boolean);
}

// A click anywhere in a row follows its link, unless it ends a selection of text.
addEventListener("click", ({ target }) => {
  if (!target.closest("a, button") && getSelection().isCollapsed) target.closest("tr")?.querySelector(".opens")?.click();
});
