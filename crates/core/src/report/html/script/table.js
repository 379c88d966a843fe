// A table that sorts by any column and shows its rows a page at a time.

class SortedTable {
  /** The tables about an opened line are not searched, since a search is often how it was found. */
  constructor(host, pageSize, emptyText, { isSearched = true } = {}) {
    Object.assign(this, { host, pageSize, emptyText, isSearched });
    if (isSearched) search.listeners.push(() => this.columns && this.show(this.columns, this.all));
  }

  /** A column has a `title`, a `text(row)`, a `cell(row)`, a `key(row)` to sort by, and `isText` if it sorts from A to Z. */
  show(columns, all, sortTitle) {
    // Spelling every figure is slow, and needless unless one is searched for.
    const searched = columns.filter(({ isText }) => isText || /\d/.test(search.wanted));
    const isFound = (row) => search.finds(searched.map((column) => column.text(row)).join(" "));
    Object.assign(this, { columns, all, rows: this.isSearched && search.wanted ? all.filter(isFound) : all, limit: this.pageSize });
    const kept = columns.find((column) => column.title === (sortTitle ?? this.order?.title));
    const column = kept ?? columns[0];
    this.#sort(column, kept && !sortTitle ? this.ascending : Boolean(column.isText));
  }

  #sort(column, ascending) {
    Object.assign(this, { order: column, ascending });
    const keyed = this.rows.map((row) => [column.key(row), row]);
    const sign = ascending ? 1 : -1;
    // What was not measured goes last in both directions.
    keyed.sort(([a], [b]) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign));
    this.rows = keyed.map(([, row]) => row);
    this.#render();
  }

  #heading(column, index) {
    const onclick = () => {
      this.#sort(column, column === this.order ? !this.ascending : Boolean(column.isText));
      search.refresh();
      this.host.querySelectorAll("th button")[index].focus();
    };
    const button = element("button", { onclick, title: column.help ?? "" }, column.title);
    const heading = element("th", { scope: "col", className: column.isText ? (column.className ?? "") : "number" }, button);
    if (column === this.order) heading.ariaSort = this.ascending ? "ascending" : "descending";
    return heading;
  }

  #render() {
    const { host, rows, columns, limit } = this;
    if (!rows.length) return host.replaceChildren(element("p", { className: "quiet" }, this.all.length ? "Nothing matches." : this.emptyText));
    const head = element("thead", {}, element("tr", {}, ...columns.map((c, at) => this.#heading(c, at))));
    const body = element("tbody", {});
    for (const row of rows.slice(0, limit)) body.append(element("tr", {}, ...columns.map((c) => c.cell(row))));
    host.replaceChildren(element("table", {}, head, body));
    if (rows.length <= limit) return;
    const onclick = () => {
      this.limit *= 4;
      this.#render();
      search.refresh();
      Object.assign(host.querySelectorAll("tbody tr")[limit], { tabIndex: -1 }).focus();
    };
    const label = `Show more (${count(limit)} of ${count(rows.length)})`;
    host.append(element("button", { className: "more", onclick }, label));
  }
}

/** A column of figures, of which `null` was not measured. */
function figureColumn(title, key, format, help) {
  const text = (row) => (key(row) === null ? MISSING : format(key(row)));
  return { title, key, help, text, cell: (row) => numberCell(text(row)) };
}

function textColumn(title, className, key) {
  const cell = (row) => element("td", { className, title: key(row) }, key(row));
  return { title, className, isText: true, key, text: key, cell };
}

function shareColumn(key, whole) {
  return { title: "Share", key, text: (row) => percent(key(row), whole), cell: (row) => shareCell(key(row), whole) };
}

/** `link` may wrap a row's text. */
function placeColumn(locate, link = (_, text) => text) {
  const text = (row) => place(locate(row).location, locate(row).line);
  // The end has the line's number.
  const brief = (whole) => (whole.length > 38 ? `${whole.slice(0, 18)}…${whole.slice(-18)}` : whole);
  const cell = (row) => element("td", { className: "place", title: locate(row).file ?? "" }, link(row, brief(text(row))));
  const key = (row) => `${place(locate(row).location)}:${String(locate(row).line ?? 0).padStart(10)}`;
  return { title: "Where", className: "place", isText: true, key, text, cell };
}
