// The track that stacks live memory by line.

class HeldTrack extends Track {
  constructor({ held: { names, from, interval }, columns }) {
    const points = columns.held.length / names.length;
    const levels = names.map((_, line) => columns.held.subarray(line * points, (line + 1) * points));
    const most = Math.max(...Array.from(levels[0], (_, point) => levels.reduce((sum, own) => sum + own[point], 0)));
    super(trackLabel("Live memory", UNITS.bytes(most)), "held");
    Object.assign(this, { name: "Live memory", names, from, interval, points, levels, most });
    this.figures = names.map(() => element("b", {}));
    const entry = (name, line) => {
      const swatch = element("span", {});
      swatch.dataset.kind = `held${line}`;
      return element("span", {}, swatch, " ", this.figures[line], ` ${name}`);
    };
    this.legend = element("div", { id: "held-lines", className: "legend" }, ...names.map(entry));
  }

  #point = (time) => Math.max(0, Math.min(this.points - 1, Math.floor((time - this.from) / this.interval)));

  fill([from, to], bins) {
    this.clear(this.names.map((_, line) => `held${line}`), bins, this.most);
    this.pointOf = Array.from({ length: bins }, (_, bin) => this.#point(from + ((bin + 0.5) * (to - from)) / bins));
    this.levels.forEach((own, line) => this.layers[`held${line}`].set(this.pointOf.map((point) => own[point])));
  }

  /** Puts in the legend the most that each line held between two times. */
  showMost([from, to]) {
    const [first, last] = [from, Math.max(from, to - this.interval / 2)].map(this.#point);
    this.#show((own) => `up to ${UNITS.bytes(Math.max(...own.subarray(first, last + 1)))}`);
  }

  describe(bin) {
    const point = this.pointOf[Math.max(0, Math.min(bin, this.pointOf.length - 1))];
    this.#show((own) => UNITS.bytes(own[point]));
    return UNITS.bytes(this.levels.reduce((sum, own) => sum + own[point], 0));
  }

  #show(spell) {
    this.levels.forEach((own, line) => (this.figures[line].textContent = spell(own)));
  }
}
