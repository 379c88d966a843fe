// The table of functions, and the callers and callees of the chosen one.

class FunctionPanel {
  table = new SortedTable(byId("functions"), 15, "No function has any of this measure.");
  callers = new SortedTable(byId("callers"), 6, "None seen.", { isSearched: false });
  callees = new SortedTable(byId("callees"), 6, "None seen.", { isSearched: false });

  constructor(tree, calls, choose) {
    Object.assign(this, { tree, calls, choose });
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

  showNeighbours(chosen) {
    const { fullName, location, line } = this.tree.frames[chosen];
    const { format, total } = this.view;
    const figures = `${format(this.total[chosen])} total · ${format(this.own[chosen])} self`;
    byId("chosen").replaceChildren(element("b", {}, fullName), ` ${figures} · ${place(location, line) || "no file"}`);
    this.tree.neighbours(chosen, total).forEach((amounts, side) => {
      const key = (row) => amounts[row];
      const columns = [figureColumn("Total", key, format), shareColumn(key, this.total[chosen]), this.#nameColumn()];
      [this.callers, this.callees][side].show(columns, ranked(amounts));
    });
  }

  #nameColumn() {
    const { frames } = this.tree;
    const cell = (row) => {
      const { name, fullName, kind } = frames[row];
      const onclick = () => {
        this.choose(row);
        byId("chosen").focus();
      };
      return element("td", { className: "name" }, element("button", { className: kind, title: fullName, onclick }, name));
    };
    const text = (row) => `${frames[row].name} ${frames[row].fullName}`;
    return { title: "Function", className: "name", isText: true, key: (row) => text(row).toLowerCase(), text, cell };
  }
}
