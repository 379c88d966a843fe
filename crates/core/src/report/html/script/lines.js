// Source lines with the expression marked: the hottest of the program, and those of the chosen function.

class LinePanel {
  hottest = new SortedTable(byId("lines"), 10, "This profile has no lines for this measure.");
  ofChosen = new SortedTable(byId("chosen-lines"), 8, "None seen.");

  constructor(data, tree) {
    const { "site.function": functions, "site.line": lines, "site.calls": calls } = data.columns;
    const { "node.site": siteOf, "site.rank": ranks } = data.columns;
    Object.assign(this, { tree, functions, lines, calls, siteOf, code: data.code });
    // Each node is billed to the innermost site of the best rank above it, as in the terminal's report.
    this.billedTo = new Int32Array(tree.size).fill(-1);
    for (let node = 1; node < tree.size; node++) {
      const above = this.billedTo[tree.parent[node]];
      this.billedTo[node] = above >= 0 && ranks[above] > ranks[siteOf[node]] ? above : siteOf[node];
    }
  }

  callsOf = (site) => (this.view.isWhole && this.calls[site] ? this.calls[site] - 1 : null);

  update(view, byCalls) {
    this.view = view;
    this.own = sumBy(this.billedTo, this.functions.length, view.own);
    this.total = this.tree.totalsBy(this.siteOf, this.functions.length, view.total);
    const rows = ranked(byCalls ? this.calls.map((calls) => calls - 1) : this.own);
    this.hottest.show(this.#columns(byCalls ? this.total : this.own), rows, byCalls ? "Calls" : "Own");
  }

  showFunction(chosen) {
    const isShown = (site) => this.total[site] > 0 || this.callsOf(site) > 0;
    const rows = [...this.functions.keys()].filter((site) => this.functions[site] === chosen && isShown(site));
    const columns = this.#columns(this.total).filter(({ title }) => title !== "Own" && title !== "Function");
    this.ofChosen.show(columns, rows, "Total");
  }

  #columns(shared) {
    const { own, total, view, functions, lines } = this;
    const frameOf = (site) => this.tree.frames[functions[site]];
    const source = (site) => {
      const [before, marked, after] = this.code[site] ?? [];
      const code = marked === undefined ? [MISSING] : [before, element("mark", {}, marked), after];
      return element("td", { className: "source" }, ...code);
    };
    const key = (site) => this.code[site]?.[1] ?? null;
    return [
      figureColumn("Own", (site) => own[site], view.format, "In this line and the library code under it"),
      figureColumn("Total", (site) => total[site], view.format, "In this line and all that it called"),
      shareColumn((site) => shared[site], view.total[0]),
      this.calls.some(Boolean) && figureColumn("Calls", this.callsOf, count, "Exact, over all processes"),
      placeColumn((site) => ({ file: frameOf(site).file, line: lines[site] || null })),
      textColumn("Function", "name place", (site) => frameOf(site).name),
      this.code.some(Boolean) && { title: "Source", isText: true, key, cell: source },
    ].filter(Boolean);
  }
}
