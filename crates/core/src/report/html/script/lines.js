// Source lines with the expression marked: the hottest of the program, and the expressions of the chosen function.

class LinePanel {
  hottest = new SortedTable(byId("lines"), 10, "This profile has no lines for this measure.");
  ofChosen = new SortedTable(byId("chosen-lines"), 8, "None seen.", { isSearched: false });

  constructor(data, tree) {
    const { "site.function": functions, "site.line": lines, "site.calls": calls } = data.columns;
    const { "node.site": siteOf, "node.pays": pays, "site.first": firsts } = data.columns;
    Object.assign(this, { tree, functions, lines, calls, siteOf, code: data.code });
    /** A source line is known by its first site. */
    this.lineOf = Int32Array.from(firsts, (back, site) => site - back);
    this.lineOfNode = Int32Array.from(siteOf, (site) => this.lineOf[site]);
    this.awaitRanks = new Map(data.awaitRanks.map(([site, inRun, inPart]) => [this.lineOf[site], { inRun, inPart }]));
    this.billedTo = Int32Array.from(siteOf);
    for (let node = 1; node < tree.size; node++) if (!pays[node]) this.billedTo[node] = this.billedTo[tree.parent[node]];
  }

  callsOf = (site) => (this.view.isWhole && this.calls[site] ? this.calls[site] - 1 : null);
  #frameOf = (site) => this.tree.frames[this.functions[site]];
  #placeOf = (site) => ({ ...this.#frameOf(site), line: this.lines[site] || null });
  #sourceOf = (site) => this.code[site]?.join("") ?? MISSING;

  /** Says of a node whether the search finds its line. */
  foundNodes() {
    const isFound = Uint8Array.from(this.lines, (line, site) => {
      return search.finds(`${place(this.#frameOf(site).location, line)} ${this.code[site]?.join("") ?? ""}`);
    });
    return (node) => isFound[this.siteOf[node]];
  }

  /** A line adds up its expressions, and is shown by the heaviest. */
  update(view, byCalls, byAwaits) {
    const { lineOf, tree } = this;
    this.view = view;
    const bySite = sumBy(this.billedTo, lineOf.length, view.own);
    const weights = byCalls ? this.calls.map((calls) => calls - 1) : bySite;
    const [own, heaviest] = [new Float64Array(lineOf.length), new Map()];
    bySite.forEach((amount, site) => (own[lineOf[site]] += amount));
    for (const site of ranked(weights)) if (!heaviest.has(lineOf[site])) heaviest.set(lineOf[site], site);
    const total = tree.totalsBy(this.lineOfNode, lineOf.length, view.total);
    const [ownOf, totalOf] = [own, total].map((sums) => (site) => sums[lineOf[site]]);
    const ownColumn = figureColumn("Own", ownOf, view.format, "In this line and the library code under it");
    // By rank, and then by time. A line that is brief in the run may fill a part of it, so there only its kind counts.
    const rank = (site) => this.awaitRanks.get(lineOf[site])[view.isWhole ? "inRun" : "inPart"];
    const byRank = (site) => ownOf(site) / (2 * view.total[0]) - rank(site);
    const columns = [
      byAwaits ? { ...ownColumn, key: byRank } : ownColumn,
      ...this.#columns(totalOf, byCalls ? totalOf : ownOf, true),
    ];
    this.hottest.show(columns, [...heaviest.values()], byCalls ? "Calls" : "Own");
  }

  showFunction(chosen) {
    const total = this.tree.totalsBy(this.siteOf, this.functions.length, this.view.total);
    const isShown = (site) => this.functions[site] === chosen && (total[site] > 0 || this.callsOf(site) > 0);
    const totalOf = (site) => total[site];
    this.ofChosen.show(this.#columns(totalOf, totalOf, false), [...this.functions.keys()].filter(isShown), "Total");
  }

  #columns(totalOf, sharedOf, namesFunction) {
    const { view, code } = this;
    const cell = (site) => {
      const [before, marked, after] = code[site] ?? [];
      const parts = marked === undefined ? [MISSING] : [before, element("mark", {}, marked), after];
      return element("td", { className: "source" }, ...parts);
    };
    const key = (site) => code[site]?.[1] ?? null;
    return [
      figureColumn("Total", totalOf, view.format, "In this line and all that it called"),
      shareColumn(sharedOf, view.total[0]),
      this.calls.some(Boolean) && figureColumn("Calls", this.callsOf, count, "Exact, over all processes"),
      placeColumn(this.#placeOf),
      namesFunction && textColumn("Function", "name place", (site) => this.#frameOf(site).name),
      code.some(Boolean) && { title: "Source", className: "source", isText: true, key, text: this.#sourceOf, cell },
    ].filter(Boolean);
  }
}
