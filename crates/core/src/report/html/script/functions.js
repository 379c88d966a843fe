// The table of functions.

class FunctionPanel {
  table = new SortedTable(byId("functions"), 15, "No function has any of this measure.");

  constructor(sites, calls) {
    Object.assign(this, { sites, calls, tree: sites.tree });
    this.isCounted = calls.some((count) => count > 0);
  }

  /** `view` holds the amounts by node of the current metric, and how to spell them. */
  update(view, sortTitle) {
    const { frameOf, frames } = this.tree;
    this.view = view;
    this.own = sumBy(frameOf, frames.length, view.own);
    this.total = this.tree.totalsBy(frameOf, frames.length, view.total);
    this.#list(sortTitle);
  }

  /** Calls are counted for the whole run, and are missing in any part of it. */
  callsOf = (row) => (this.view.isWhole && this.calls[row] ? this.calls[row] - 1 : null);

  #list(sortTitle) {
    const { own, total, view, callsOf } = this;
    const { frames } = this.tree;
    const isShown = (row) => total[row] > 0 || callsOf(row) > 0;
    const perCall = (row) => (callsOf(row) && total[row] ? total[row] / callsOf(row) : null);
    const columns = [
      figureColumn("Self", (row) => own[row], view.format, "In the function itself"),
      figureColumn("Total", (row) => total[row], view.format, "In the function and all that it called"),
      shareColumn((row) => total[row], view.total[0]),
      this.isCounted && figureColumn("Calls", callsOf, count, "Exact, over all processes"),
      this.isCounted && view.isWhole && figureColumn("Per call", perCall, view.format, "Total over calls"),
      this.#nameColumn(),
      placeColumn((row) => frames[row]),
    ];
    this.table.show(columns.filter(Boolean), [...frames.keys()].filter(isShown), sortTitle);
  }

  #nameColumn() {
    const { frames } = this.tree;
    const cell = (row) => {
      const { name, fullName, kind } = frames[row];
      return element("td", { className: "name" }, this.sites.link({ frame: row }, { className: kind, title: fullName }, name));
    };
    const text = (row) => `${frames[row].name} ${frames[row].fullName}`;
    return { title: "Function", className: "name", isText: true, key: (row) => text(row).toLowerCase(), text, cell };
  }
}
