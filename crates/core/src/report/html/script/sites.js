// The expressions and lines of a profile. A line is known by its first site.
// What can be opened is a target: a `frame`, which is a function's index, and perhaps a `line` of it.

class Sites {
  /** `open` is told of a link's target, and of the link. */
  constructor(data, tree, open) {
    const { "site.function": functions, "site.line": numbers, "site.calls": calls } = data.columns;
    const { "node.site": siteOf, "node.pays": pays, "site.first": firsts } = data.columns;
    Object.assign(this, { tree, open, functions, numbers, calls, siteOf, code: data.code, size: functions.length });
    this.lineOf = Int32Array.from(firsts, (back, site) => site - back);
    this.lineOfNode = Int32Array.from(siteOf, (site) => this.lineOf[site]);
    this.billedTo = Int32Array.from(siteOf);
    for (let node = 1; node < tree.size; node++) if (!pays[node]) this.billedTo[node] = this.billedTo[tree.parent[node]];
    /** For each line, the function around any lambda or comprehension on it. */
    this.scopes = Int32Array.from(functions);
    functions.forEach((frame, site) => {
      const line = this.lineOf[site];
      if (tree.frames[frame].line < tree.frames[this.scopes[line]].line) this.scopes[line] = frame;
    });
    this.lines = [...numbers.keys()].filter((site) => this.#isNumbered(site) && this.lineOf[site] === site);
  }

  frameOf = (site) => this.tree.frames[this.functions[site]];
  #isNumbered = (site) => this.numbers[site] > 0 && this.frameOf(site).file !== null;

  /** A site without a line stands for its function. */
  target(site) {
    const line = this.lineOf[site];
    return this.#isNumbered(site) ? { frame: this.scopes[line], line } : { frame: this.functions[site] };
  }

  /** Its function, with the target's own line number. */
  placeOf({ frame, line }) {
    const scope = this.tree.frames[frame];
    return line === undefined ? scope : { ...scope, line: this.numbers[line] };
  }

  /** As the address has it. */
  fields(target) {
    if (!target) return {};
    const { file, line, fullName } = this.placeOf(target);
    return { function: target.line === undefined ? fullName : "", at: place(file, line) };
  }

  /** The target that has these fields, if any. */
  find({ function: name, at = "" }) {
    if (name) {
      const frame = this.tree.frames.findIndex(({ fullName, file, line }) => fullName === name && place(file, line) === at);
      return frame < 0 ? null : { frame };
    }
    const number = Number(at.split(":").at(-1));
    const line = this.lines.find((line) => this.numbers[line] === number && place(this.frameOf(line).file, number) === at);
    return line === undefined ? null : this.target(line);
  }

  link(target, properties, ...children) {
    const fields = Object.entries(this.fields(target)).filter(([, value]) => value);
    const onclick = (event) => {
      // These ask for a new tab or window.
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.open(target, link);
    };
    const link = element("a", { href: `#${new URLSearchParams(fields)}`, onclick, ...properties }, ...children);
    link.classList.add("opens");
    return link;
  }

  /** Calls are counted for the whole run, and are missing in any part of it. */
  callsOf = (site, view) => (view.isWhole && this.calls[site] ? this.calls[site] - 1 : null);

  /** The column of a site's line, with its expression marked. */
  sourceColumn() {
    const { code } = this;
    const cell = (site) => {
      const [before, marked, after] = code[site] ?? [];
      const parts = marked === undefined ? [MISSING] : [before, element("mark", {}, marked), after];
      return element("td", { className: "source" }, ...parts);
    };
    const [key, text] = [(site) => code[site]?.[1] ?? null, (site) => code[site]?.join("") ?? MISSING];
    return code.some(Boolean) && { title: "Source", className: "source", isText: true, key, text, cell };
  }
}
