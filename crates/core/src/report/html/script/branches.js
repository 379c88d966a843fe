// The callers or the callees of what is opened, as an indented table in which frames that only pass a call on are folded.

/** Beyond the direct calls, a branch needs this share to be followed. */
const FOLLOWED = 0.05;
const DIRECT_CALLS = 6;
/** How many frames a click unfolds. */
const UNFOLDED = 50;
const MOST_INDENTS = 16;

class Branches {
  /** Callers are followed up to a line of the user's, and callees down to the leaves. */
  constructor(host, sites, emptyText) {
    Object.assign(this, { host, sites, emptyText });
  }

  show(boxes, format) {
    Object.assign(this, { boxes, format, limit: DIRECT_CALLS, unfolded: new Set() });
    this.#render();
  }

  /** A button that is pressed goes, so the focus moves to the first row that it brought. */
  #render(focusedRow) {
    const { host, boxes, limit } = this;
    const direct = boxes.children(boxes.root);
    if (!direct.length) return host.replaceChildren(element("p", { className: "quiet" }, this.emptyText));
    const body = element("tbody", {});
    const pending = direct.slice(0, limit).map((box) => [box, 0]).reverse();
    while (pending.length) {
      let [box, depth] = pending.pop();
      const chain = [box];
      let next;
      while ((next = this.#followed(chain.at(-1))).length === 1) chain.push(next[0]);
      for (const run of this.#fold(chain)) body.append(this.#row(run, depth++, body.rows.length));
      pending.push(...next.map((box) => [box, depth]).reverse());
    }
    const headings = [["Total", "number"], ["Share", "number"], ["Function", "name"]];
    const head = element("tr", {}, ...headings.map(([title, className]) => element("th", { scope: "col", className }, title)));
    host.replaceChildren(element("table", {}, element("thead", {}, head), body));
    body.rows[focusedRow]?.querySelector("a").focus();
    if (direct.length <= limit) return;
    const onclick = () => {
      this.limit *= 4;
      this.#render(body.rows.length);
    };
    host.append(element("button", { className: "more", onclick }, `Show more (${count(limit)} of ${count(direct.length)})`));
  }

  #followed(box) {
    const { boxes, sites } = this;
    // A box forgets its nodes when it finds its children.
    box.spot ??= this.#spot(box);
    if (boxes.inverted && sites.frameOf(box.spot.site).isYours) return [];
    return boxes.children(box).filter((child) => child.weight >= FOLLOWED * boxes.root.weight);
  }

  /** The heaviest `site` of a box's heaviest line, and whether that line has most of the box. */
  #spot({ members, weight }) {
    const { siteOf, lineOf } = this.sites;
    const [bySite, byLine] = [new Map(), new Map()];
    const add = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);
    for (let at = 0; at < members.length; at += 2) add(bySite, siteOf[members[at]], this.boxes.total[members[at + 1]]);
    for (const [site, amount] of bySite) add(byLine, lineOf[site], amount);
    const [site] = [...bySite].sort(([a, ofA], [b, ofB]) => byLine.get(lineOf[b]) - byLine.get(lineOf[a]) || ofB - ofA)[0];
    return { site, standsOut: byLine.get(lineOf[site]) > weight / 2 };
  }

  /** Splits a chain of calls into rows: single boxes, and runs of those that say little. */
  #fold(chain) {
    const frames = chain.map(({ spot }) => this.sites.frameOf(spot.site));
    // Recursion counts as the user's only the first time round.
    const seen = new Set();
    const isNew = frames.map((frame) => frame.isYours && !seen.has(frame) && Boolean(seen.add(frame)));
    const lastPython = frames.findLastIndex(({ kind }) => kind === "python");
    // A library's last line says more than the standard module that it ends in.
    const lastCaller = this.boxes.inverted ? -1 : frames.findLastIndex(({ location }, at) => at < lastPython && location !== frames[lastPython].location);
    const loses = (at) => chain[at].weight - chain[at + 1].weight >= FOLLOWED * this.boxes.root.weight;
    const isKept = chain.map((box, at) => {
      const isEdge = at === 0 || at === chain.length - 1 || at === lastCaller || at === lastPython || at === lastPython + 1;
      return isEdge || isNew[at] || isNew[at - 1] || loses(at) || this.unfolded.has(box);
    });
    const runs = [];
    chain.forEach((box, at) => (isKept[at] || isKept[at - 1] ? runs.push([box]) : runs.at(-1).push(box)));
    return runs;
  }

  #row(run, depth, index) {
    const [{ weight, spot }] = run;
    const onclick = () => {
      run.slice(0, UNFOLDED).forEach((box) => this.unfolded.add(box));
      this.#render(index);
    };
    const folded = () => [element("button", { className: "quiet", onclick }, `… ${count(run.length)} frames`)];
    const cell = element("td", { className: "name" }, ...(run.length > 1 ? folded() : siteLabel(this.sites, spot.site, spot.standsOut)));
    cell.style.setProperty("--depth", Math.min(depth, MOST_INDENTS));
    return element("tr", {}, numberCell(this.format(weight)), shareCell(weight, this.boxes.root.weight), cell);
  }
}

/** A site's function as a link, with its place and its line. Unless `isLine`, it stands for the whole function. */
function siteLabel(sites, site, isLine = true) {
  const { name, fullName, kind } = sites.frameOf(site);
  const target = isLine ? sites.target(site) : { frame: sites.functions[site] };
  const { location, line, file } = sites.placeOf(target);
  const where = location && element("span", { className: "quiet", title: file }, place(location, line));
  const code = isLine && sites.code[site] && element("code", {}, sites.code[site].join(""));
  const link = sites.link(target, { className: kind, title: fullName }, name);
  return [link, ...[where, code].filter(Boolean).flatMap((part) => [" ", part])];
}
