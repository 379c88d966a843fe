// The opened line or function: its figures, its source, its callers, and what it calls.

class Detail {
  host = byId("detail");
  expressions = new SortedTable(byId("expressions"), 6, "", { isSearched: false });
  leaves = new SortedTable(byId("leaves"), 6, "", { isSearched: false });

  constructor(sites) {
    Object.assign(this, { sites, tree: sites.tree, listing: new Listing(sites) });
    this.callers = new Branches(byId("callers"), sites, "None seen.");
    this.callees = new Branches(byId("callees"), sites, "None seen.");
  }

  /** The outermost nodes of a target, so that recursion counts once. */
  nodesOf({ frame, line }) {
    const { tree, sites } = this;
    return line === undefined ? tree.outermost(tree.frameOf, frame) : tree.outermost(sites.lineOfNode, line);
  }

  /** `figures` has the `own` and `total` amounts by line. `isSwitchedOff` picks frames to bill to their callers. */
  show(target, view, figures, isSwitchedOff) {
    const { sites, tree } = this;
    const nodes = this.nodesOf(target).filter((node) => view.total[node] > 0);
    // Python's import system puts six frames between any two modules.
    const isNoise = (frame) => isSwitchedOff(frame) || frame.file?.startsWith("<frozen importlib");
    // What lies around such a frame is more of its kind.
    const hides = isNoise(tree.frames[target.frame]) ? undefined : isNoise;
    const callees = Boxes.around(nodes, tree, view.total, { hides });
    const bySite = tree.totalsBy(sites.siteOf, sites.size, view.total);
    this.#showHeading(target, view, callees.root.weight, figures.own[target.line]);
    this.listing.show(target, view, { ...figures, bySite });
    this.callers.show(Boxes.around(nodes, tree, view.total, { hides, inverted: true, keyOf: sites.lineOfNode }), view.format);
    this.callees.show(callees, view.format);
    this.#showLeaves(nodes, view, callees);
    this.#showExpressions(target.line, view, bySite, callees.root.weight);
  }

  /** Brings it into view, unless the reader is already there. */
  reveal() {
    const { top } = byId("chosen").getBoundingClientRect();
    if (top < search.input.getBoundingClientRect().bottom || top > innerHeight / 2) this.host.scrollIntoView();
    byId("chosen").focus({ preventScroll: true });
  }

  /** The tables above list a line by its `own` amount, so that is said too where it differs. */
  #showHeading(target, view, total, own) {
    const { fullName, kind, file, location, line } = this.sites.placeOf(target);
    const figures = ` ${view.format(total)} total (${percent(total, view.total[0])})${own && own !== total ? ` · ${view.format(own)} own` : ""}`;
    const where = element(target.line === undefined ? "span" : "b", { title: file ?? "" }, place(location, line));
    const scope = this.sites.link({ frame: target.frame }, { className: kind }, fullName);
    const parts = target.line === undefined ? [element("b", {}, fullName), figures, location ? " · " : "", where] : [where, figures, " · in ", scope];
    byId("chosen").replaceChildren(...parts);
  }

  /** Where the stacks end, by line. A leaf that is reached in many ways would be in no branch of the callees. */
  #showLeaves(nodes, view, callees) {
    const { sites, tree } = this;
    const [shownAs, bySite, byLine] = [new Int32Array(tree.size), new Float64Array(sites.size), new Float64Array(sites.size)];
    for (const top of nodes) {
      for (let node = top; node < tree.end[top]; node++) {
        const isHidden = node > top && callees.hidden[tree.frameOf[node]];
        const site = (shownAs[node] = isHidden ? shownAs[tree.parent[node]] : sites.siteOf[node]);
        bySite[site] += view.own[node];
        byLine[sites.lineOf[site]] += view.own[node];
      }
    }
    const heaviest = new Map(ranked(bySite).reverse().map((site) => [sites.lineOf[site], site]));
    const amountOf = (site) => byLine[sites.lineOf[site]];
    const cell = (site) => element("td", { className: "name" }, ...siteLabel(sites, site));
    const name = { ...textColumn("Function", "name", (site) => sites.frameOf(site).name), cell };
    const columns = [figureColumn("Self", amountOf, view.format, HELP.Self), shareColumn(amountOf, callees.root.weight), name];
    this.leaves.show(columns, [...heaviest.values()], "Self");
    byId("leaves").parentElement.hidden = !callees.children(callees.root).length;
  }

  #showExpressions(line, view, bySite, whole) {
    const { sites } = this;
    const [totalOf, callsOf] = [(site) => bySite[site], (site) => sites.callsOf(site, view)];
    const isShown = (site) => sites.lineOf[site] === line && sites.code[site] && (totalOf(site) > 0 || callsOf(site) > 0);
    const shown = [...sites.lineOf.keys()].filter(isShown);
    const columns = [
      figureColumn("Total", totalOf, view.format, "In this expression and all that it called"),
      shareColumn(totalOf, whole),
      shown.some((site) => sites.calls[site]) && figureColumn("Calls", callsOf, count, HELP.Calls),
      sites.sourceColumn(),
    ];
    this.expressions.show(columns.filter(Boolean), shown, "Total");
    byId("expressions").parentElement.hidden = shown.length < 2;
  }
}
