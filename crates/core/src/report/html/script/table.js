// A table that sorts by any column and shows its rows a page at a time.

class SortedTable {
  constructor(host, pageSize, emptyText) {
    Object.assign(this, { host, pageSize, emptyText });
  }

  /** A column has a `title`, a `cell(row)`, a `key(row)` to sort by, and `isText` if it sorts from A to Z. */
  show(columns, rows, sortTitle) {
    Object.assign(this, { columns, rows, limit: this.pageSize });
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
      this.host.querySelectorAll("th button")[index].focus();
    };
    const button = element("button", { onclick, title: column.help ?? "" }, column.title);
    const heading = element("th", { scope: "col", className: column.isText ? "" : "number" }, button);
    if (column === this.order) heading.ariaSort = this.ascending ? "ascending" : "descending";
    return heading;
  }

  #render() {
    const { host, rows, columns, limit } = this;
    if (!rows.length) return host.replaceChildren(element("p", { className: "quiet" }, this.emptyText));
    const head = element("thead", {}, element("tr", {}, ...columns.map((c, at) => this.#heading(c, at))));
    const body = element("tbody", {});
    for (const row of rows.slice(0, limit)) body.append(element("tr", {}, ...columns.map((c) => c.cell(row))));
    host.replaceChildren(element("table", {}, head, body));
    if (rows.length <= limit) return;
    const onclick = () => {
      this.limit *= 4;
      this.#render();
      Object.assign(host.querySelectorAll("tbody tr")[limit], { tabIndex: -1 }).focus();
    };
    const label = `Show more (${count(limit)} of ${count(rows.length)})`;
    host.append(element("button", { className: "more", onclick }, label));
  }
}

/** A column of figures, of which `null` was not measured. */
function figureColumn(title, key, format, help) {
  return { title, key, help, cell: (row) => numberCell(key(row) === null ? MISSING : format(key(row))) };
}

function textColumn(title, className, key) {
  return { title, isText: true, key, cell: (row) => element("td", { className, title: key(row) }, key(row)) };
}

function shareColumn(key, whole) {
  return { title: "Share", key, cell: (row) => shareCell(key(row), whole) };
}

function placeColumn(locate) {
  const cell = (row) => {
    const { file, line } = locate(row);
    return element("td", { className: "place", title: file ?? "" }, place(file, line));
  };
  const key = (row) => `${place(locate(row).file)}:${String(locate(row).line ?? 0).padStart(10)}`;
  return { title: "Where", isText: true, key, cell };
}
