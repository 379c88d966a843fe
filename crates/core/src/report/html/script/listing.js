// The source of the opened function, with each line's figures in the margin.

/** A line with this part of the hottest line's amount has its heaviest expression marked. */
const MARKED = 0.25;

class Listing {
  host = byId("listing");

  constructor(sites) {
    this.sites = sites;
  }

  /** `figures` has the `own` and `total` amounts by line, and the totals `bySite`. */
  show(target, view, figures) {
    const { sites, host } = this;
    const frame = sites.tree.frames[target.frame];
    const heaviest = this.#heaviestSites(frame.file, figures.bySite);
    const own = [...sites.functions.keys()].filter((site) => sites.functions[site] === target.frame && heaviest.has(sites.numbers[site]));
    const texts = textAround(frame, own.map((site) => sites.numbers[site]));
    const totalAt = (number) => figures.total[sites.lineOf[heaviest.get(number)]] ?? 0;
    const hottest = own.map((site) => sites.numbers[site]).sort((a, b) => totalAt(b) - totalAt(a))[0];
    const opened = sites.numbers[target.line];
    const margin = this.#margin(view, figures, own);
    const indent = [...texts.values()].reduce((least, text) => (text ? Math.min(least, text.search(/\S/)) : least), Infinity);

    const body = element("tbody", {});
    for (const [number, text] of texts) {
      if (body.rows.length && !texts.has(number - 1)) {
        const cells = [...margin.map(() => numberCell("")), element("td", { className: "line-number" }, "⋮"), element("td", {})];
        body.append(element("tr", { className: "gap", title: "Lines left out" }, ...cells));
      }
      const site = heaviest.get(number);
      const isMarked = number === opened || (totalAt(number) > 0 && totalAt(number) >= MARKED * totalAt(hottest));
      const code = text === null ? [sites.code[site]?.[1] ?? ""] : marked(text.slice(indent), isMarked && sites.code[site]);
      const label = site === undefined ? number : sites.link(sites.target(site), { ariaLabel: `Line ${number}` }, number);
      const cells = [element("td", { className: "line-number" }, label), element("td", { className: "source" }, ...code)];
      const row = element("tr", { ariaCurrent: number === opened ? "true" : null }, ...margin.map(({ cell }) => cell(site)), ...cells);
      row.dataset.line = number;
      body.append(row);
    }
    const titles = margin.map(({ title }) => element("th", { scope: "col", className: "number", title: HELP[title] ?? "" }, title));
    const others = [element("th", { scope: "col", className: "line-number" }, "Line"), element("th", { scope: "col" }, "Source")];
    const [{ scrollTop }, focused] = [host, document.activeElement.closest("#listing tr")?.dataset.line];
    host.replaceChildren(element("table", {}, element("thead", {}, element("tr", {}, ...titles, ...others)), body));
    host.hidden = !own.length;
    host.scrollTop = scrollTop;
    host.querySelector(`[data-line="${focused}"] a`)?.focus({ preventScroll: true });
    if (target !== this.target) this.#reveal(opened ?? hottest, target.frame === this.target?.frame);
    this.target = target;

    const hasText = [...texts.values()].some((text) => text !== null) || own.some((site) => sites.code[site]);
    byId("no-source").hidden = hasText || frame.kind === "marker";
    byId("no-source").textContent = `This profile has no ${own.length ? "source text" : "lines"} for this function.`;
  }

  /** By line number. */
  #heaviestSites(file, bySite) {
    const { numbers, frameOf, calls } = this.sites;
    const heaviest = new Map();
    numbers.forEach((number, site) => {
      if (!number || !file || frameOf(site).file !== file) return;
      const other = heaviest.get(number);
      if (other === undefined || (bySite[site] - bySite[other] || calls[site] - calls[other]) > 0) heaviest.set(number, site);
    });
    return heaviest;
  }

  /** Lines without an amount stay blank, so that the others stand out. */
  #margin(view, { total, own }, ownSites) {
    const { lineOf, lineOfNode, size, calls, callsOf } = this.sites;
    const column = (title, amountOf, cellOf) => ({
      title,
      cell: (site) => (site !== undefined && amountOf(site) !== 0 ? cellOf(amountOf(site)) : numberCell("")),
    });
    const [byLine, spelt] = [(sums) => (site) => sums[lineOf[site]], (amount) => numberCell(view.format(amount))];
    // A library's lines, and native ones under Python, are billed to the line above them.
    const isBilled = ownSites.some(byLine(own));
    return [
      column("Total", byLine(total), spelt),
      column("Share", byLine(total), (amount) => shareCell(amount, view.total[0])),
      column(isBilled ? "Own" : "Self", byLine(isBilled ? own : sumBy(lineOfNode, size, view.own)), spelt),
      ownSites.some((site) => calls[site]) && column("Calls", (site) => calls[site] && callsOf(site, view), (n) => numberCell(count(n))),
    ].filter(Boolean);
  }

  #reveal(number, mayStay) {
    const { host } = this;
    const row = host.querySelector(`[data-line="${number}"]`)?.getBoundingClientRect();
    if (!row) return;
    const { top, bottom, height } = host.getBoundingClientRect();
    if (!mayStay || row.top < top + row.height || row.bottom > bottom) host.scrollTop += row.top - top - height / 2;
  }
}

/** By number and in order: the runs of text that hold the function's first line or these lines. Null is unknown text. */
function textAround({ runs, line }, numbers) {
  const [texts, wanted] = [new Map(numbers.map((number) => [number, null])), new Set([line, ...numbers])];
  for (const [first, run] of runs) {
    if (run.some((_, at) => wanted.has(first + at))) run.forEach((text, at) => texts.set(first + at, text));
  }
  return new Map([...texts].sort(([a], [b]) => a - b));
}

/** A line's parts, with a site's expression marked. One that goes on below is marked to the line's end. */
function marked(text, code) {
  if (!code || code[1] === text.trim()) return [text];
  const [before, expression] = code;
  const from = text.search(/\S/) + before.length;
  const found = text.indexOf(expression, from);
  if (found < 0 && !expression.startsWith(text.slice(from))) return [text];
  const [start, end] = found < 0 ? [from, text.length] : [found, found + expression.length];
  return [text.slice(0, start), element("mark", {}, text.slice(start, end)), text.slice(end)];
}
