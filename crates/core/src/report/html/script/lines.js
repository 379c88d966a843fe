// The hottest source lines of the program, each with its heaviest expression marked.

class LinePanel {
  table = new SortedTable(byId("lines"), 10, "This profile has no lines for this measure.");

  constructor(data, sites) {
    this.sites = sites;
    this.awaitRanks = new Map(data.awaitRanks.map(([site, inRun, inPart]) => [sites.lineOf[site], { inRun, inPart }]));
  }

  /** Says of a node whether the search finds its line. */
  foundNodes() {
    const { numbers, frameOf, code, siteOf } = this.sites;
    const isFound = Uint8Array.from(numbers, (line, site) => {
      return search.finds(`${place(frameOf(site).location, line)} ${code[site]?.join("") ?? ""}`);
    });
    return (node) => isFound[siteOf[node]];
  }

  /** A line adds up its expressions, and is shown by the heaviest. */
  update(view, byCalls, byAwaits) {
    const { sites } = this;
    const { lineOf, tree, size, calls } = sites;
    const bySite = sumBy(sites.billedTo, size, view.own);
    const weights = byCalls ? calls.map((calls) => calls - 1) : bySite;
    const [own, heaviest] = [new Float64Array(size), new Map()];
    bySite.forEach((amount, site) => (own[lineOf[site]] += amount));
    for (const site of ranked(weights)) if (!heaviest.has(lineOf[site])) heaviest.set(lineOf[site], site);
    const total = tree.totalsBy(sites.lineOfNode, size, view.total);
    this.figures = { own, total };
    const [ownOf, totalOf] = [own, total].map((sums) => (site) => sums[lineOf[site]]);
    const ownColumn = figureColumn("Own", ownOf, view.format, HELP.Own);
    // By rank, and then by time. A line that is brief in the run may fill a part of it, so there only its kind counts.
    const rank = (site) => this.awaitRanks.get(lineOf[site])[view.isWhole ? "inRun" : "inPart"];
    const byRank = (site) => ownOf(site) / (2 * view.total[0]) - rank(site);
    const locate = (site) => ({ ...sites.frameOf(site), line: sites.numbers[site] || null });
    const link = (site, text) => sites.link(sites.target(site), {}, text);
    const name = textColumn("Function", "name place", (site) => sites.frameOf(site).name);
    // A heading has no place to link from.
    const nameCell = (site) => (locate(site).location ? name.cell(site) : element("td", { className: name.className }, link(site, name.text(site))));
    const columns = [
      byAwaits ? { ...ownColumn, key: byRank } : ownColumn,
      figureColumn("Total", totalOf, view.format, HELP.Total),
      shareColumn(byCalls ? totalOf : ownOf, view.total[0]),
      calls.some(Boolean) && figureColumn("Calls", (site) => sites.callsOf(site, view), count, HELP.Calls),
      placeColumn(locate, (site, text) => text && link(site, text)),
      { ...name, cell: nameCell },
      sites.sourceColumn(),
    ];
    this.table.show(columns.filter(Boolean), [...heaviest.values()], byCalls ? "Calls" : "Own");
  }
}

/** What a line's figures mean. */
const HELP = {
  Total: "In this line and all that it called",
  Own: "In this line and the library code under it",
  Self: "In this line itself",
  Calls: "Exact, over all processes",
};
