// One search for all that the page prints: it filters every table, and marks the text wherever it stands.

const MOST_MARKS = 500;

const search = {
  input: byId("search"),
  wanted: "",
  listeners: [],

  /** Whether any of the texts holds what is searched for. All do while nothing is. */
  finds(...texts) {
    return !this.wanted || texts.some((text) => text && normal(text).includes(this.wanted));
  },

  set(text) {
    this.input.value = text;
    if (normal(text).trim() !== this.wanted) this.run();
  },

  run() {
    this.wanted = normal(this.input.value).trim();
    for (const listener of this.listeners) listener();
    this.refresh();
  },

  /** For when the page's text has changed. */
  refresh() {
    for (const table of document.querySelectorAll(".scrolls:not([id]) > table")) filterPrinted(table);
    CSS.highlights?.set("found", new Highlight(...(this.wanted ? occurrences(this.wanted) : [])));
  },
};

const normal = (text) => text.toLowerCase().replace(/\s+/g, " ");

/** A row without figures goes on from the one above, and stays or goes with it. */
function filterPrinted(table) {
  const entries = [];
  for (const row of table.tBodies[0].rows) {
    if (row.cells[0].textContent || !entries.length) entries.push([]);
    entries.at(-1).push(row);
  }
  for (const rows of entries) {
    const isFound = search.finds(rows.flatMap((row) => [...row.cells].map((cell) => cell.textContent)).join(" "));
    for (const row of rows) row.hidden = !isFound;
  }
}

function occurrences(wanted) {
  const pattern = new RegExp(wanted.replace(/[^\p{L}\p{N} ]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`).replaceAll(" ", "\\s+"), "giu");
  const [texts, ranges] = [document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), []];
  for (let node; ranges.length < MOST_MARKS && (node = texts.nextNode()); ) {
    if (!node.parentElement.checkVisibility()) continue;
    for (const { index, 0: found } of node.data.matchAll(pattern)) {
      ranges.push(new StaticRange({ startContainer: node, startOffset: index, endContainer: node, endOffset: index + found.length }));
    }
  }
  return ranges;
}

search.input.addEventListener("input", () => search.run());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search.input) return;
  event.preventDefault();
  search.input.focus();
});
