// Lets the table of requests select one, and draws how long the selected requests took.

/** Each bar of the histogram is this part of a doubling of the length, or more if there would be too many. */
const BARS_PER_DOUBLING = 4;
const MOST_BARS = 48;

class RequestPanel {
  select = byId("request");
  rows = [...document.querySelectorAll("tr[data-request]")];

  constructor({ requests, columns }, times) {
    this.times = times;
    this.requests = new Map(requests.map(([id, name, isCounted, links]) => [String(id), { name, isCounted, links }]));
    const group = (request, row) => {
      const [count, total] = ["count", "total"].map((name) => columns[`group.${name}`][row]);
      return { request: String(request), row, count, total, mean: Math.floor(total / count) };
    };
    const all = Array.from(columns["group.region"] ?? [], group);
    this.groupCount = all.length;
    this.groups = all.filter(({ request, count, total }) => count && total && this.requests.get(request)?.isCounted);
    this.groups.sort((a, b) => a.mean - b.mean);
    for (const row of this.rows) this.#enable(row);
  }

  #enable(row) {
    const headings = [...row.closest("table").tHead.rows[0].cells].map((cell) => cell.textContent);
    if (headings.includes("statement")) return (row.dataset.statement = "");
    const cell = row.cells[headings.indexOf("request")];
    cell.replaceChildren(element("button", { className: "request", title: "Show only this request" }, cell.textContent));
    row.addEventListener("click", (event) => {
      if (event.target.closest("a") || !getSelection().isCollapsed) return;
      event.stopPropagation();
      this.select.value = this.select.value === row.dataset.request ? "" : row.dataset.request;
      this.select.dispatchEvent(new Event("change"));
    });
  }

  show(range) {
    const chosen = this.select.value;
    for (const row of this.rows) row.querySelector("button.request")?.setAttribute("aria-pressed", row.dataset.request === chosen);
    for (const row of document.querySelectorAll("tbody:has(> [data-statement]) > tr")) {
      // The search has its own use for `hidden`.
      row.classList.toggle("of-another", Boolean(chosen) && row.dataset.request !== chosen);
    }
    byId("latency").hidden = !this.groups.length;
    if (!this.groups.length) return;
    const groups = this.#within(range).filter(({ request, count }) => count && (!chosen || request === chosen));
    const all = groups.reduce((sum, group) => sum + group.count, 0);
    const quantile = (share) => {
      let left = Math.ceil(share * all);
      return UNITS.nanoseconds(groups.find((group) => (left -= group.count) <= 0).mean);
    };
    const figures = formatter("request")(all) + (all ? ` · p50 ${quantile(0.5)} · p99 ${quantile(0.99)}` : "");
    showStatus(byId("lengths"), this.requests.get(chosen)?.name ?? "All requests", figures);
    this.#draw(groups);
    const links = this.requests.get(chosen)?.links ?? [];
    const link = ([href, label]) => element("a", { href, onclick: () => byId("timeline").scrollIntoView() }, label);
    byId("longest").replaceChildren(...(links.length ? ["The longest: ", ...links.flatMap((it) => [link(it), " "])] : []));
  }

  /** Each group with the number of its requests that began in the range. */
  #within(range) {
    if (!range) return this.groups;
    const before = (time) => this.times.entries.addTo(new Float64Array(this.groupCount), [0, time]);
    const [early, late] = this.times.window(range).map(before);
    const reached = ({ row, count, total }, sums) => Math.round((count * sums[row]) / total);
    return this.groups.map((group) => ({ ...group, count: reached(group, late) - reached(group, early) }));
  }

  #draw(groups) {
    if (!groups.length) return ["histogram", "length-axis"].forEach((id) => byId(id).replaceChildren());
    const doublings = Math.log2(groups.at(-1).mean / Math.max(1, groups[0].mean));
    const density = Math.min(BARS_PER_DOUBLING, MOST_BARS / doublings);
    const barOf = ({ mean }) => Math.floor(Math.log2(Math.max(1, mean)) * density);
    const first = barOf(groups[0]);
    const counts = new Array(barOf(groups.at(-1)) - first + 1).fill(0);
    for (const group of groups) counts[barOf(group) - first] += group.count;
    const [most, edge] = [Math.max(...counts), (at) => UNITS.nanoseconds(2 ** ((first + at) / density))];
    const bar = (number, at) => {
      const title = `${edge(at)} to ${edge(at + 1)}: ${formatter("request")(number)}`;
      const node = element("span", { title, ariaLabel: title, role: "img", ariaHidden: !number });
      // One slow request among thousands must still show.
      node.style.height = number ? `max(3px, ${(100 * number) / most}%)` : "0";
      return node;
    };
    byId("histogram").replaceChildren(...counts.map(bar));
    const ticks = [0, counts.length / 2, counts.length];
    byId("length-axis").replaceChildren(...ticks.map((at) => element("span", {}, edge(at))));
  }
}
