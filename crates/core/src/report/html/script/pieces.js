// Amounts that are spread evenly over stretches of time, as model/slices.rs has them. Times are in slices.

class Pieces {
  constructor(columns, name) {
    const [rows, starts] = [columns[`${name}.rows`], columns[`${name}.starts`]];
    Object.assign(this, { lengths: columns[`${name}.lengths`], amounts: columns[`${name}.amounts`] });
    this.size = rows.length;
    this.rows = new Int32Array(this.size);
    this.starts = new Float64Array(this.size);
    for (let at = 0, row = 0, start = 0; at < this.size; at++) {
      this.rows[at] = row += rows[at];
      this.starts[at] = start = rows[at] ? starts[at] : start + starts[at];
    }
  }

  #before(at, time) {
    const [elapsed, length] = [time - this.starts[at], this.lengths[at]];
    return elapsed <= 0 ? 0 : elapsed >= length ? this.amounts[at] : Math.floor((this.amounts[at] * elapsed) / length);
  }

  /** Adds to each row's sum what arose in the window. */
  addTo(sums, [from, to]) {
    for (let at = 0; at < this.size; at++) sums[this.rows[at]] += this.#before(at, to) - this.#before(at, from);
    return sums;
  }

  /** How much of the window's amount may belong outside it, since its piece was joined over many slices. */
  blurred([from, to], width) {
    let [blurred, all] = [0, 0];
    for (let at = 0; at < this.size; at++) {
      const amount = this.#before(at, to) - this.#before(at, from);
      all += amount;
      if (amount < this.amounts[at] && (this.lengths[at] - 2) * width > this.amounts[at]) blurred += amount;
    }
    return all ? blurred / all : 0;
  }

  /** Shares the pieces out over the equal bins between two times. `binsOf(row)` may give none. */
  spread([from, to], binsOf) {
    for (let at = 0; at < this.size; at++) {
      const bins = binsOf(this.rows[at]);
      if (!bins) continue;
      const scale = bins.length / (to - from);
      const [left, across] = [(this.starts[at] - from) * scale, this.lengths[at] * scale];
      const [right, each] = [Math.min(left + across, bins.length), this.amounts[at] / across];
      for (let bin = Math.max(0, Math.floor(left)); bin < right; bin++) {
        bins[bin] += each * (Math.min(bin + 1, right) - Math.max(bin, left));
      }
    }
  }
}

/** A run's pieces by series, and its span. Ranges are in seconds, and windows in slices. */
class Times {
  constructor({ timeline, columns }) {
    Object.assign(this, timeline);
    for (const name of ["running", "waiting", "gil", "idle", "queued", "awaiting", "unmoved", "open", "own", "active", "entries", "survivors"]) {
      this[name] = new Pieces(columns, name);
    }
  }

  slices = (time) => (time * 1e9) / this.width;
  seconds = (slice) => (slice * this.width) / 1e9;

  /** Moved into the run and to the nearest edges of slices, as `--from` and `--to` are. */
  snap([from, to]) {
    const [first, last] = this.span;
    const latest = Math.ceil(this.slices(last) - 1e-6) - 1;
    const start = Math.min(Math.round(this.slices(Math.max(from, first))), latest);
    const end = this.seconds(Math.max(Math.round(this.slices(to)), start + 1));
    return [this.seconds(start), to >= last ? last : Math.min(end, last)];
  }

  /** Adds to each row's sum what a series has in the range. */
  addTo(sums, series, range) {
    const scale = series === "survivors" ? this.width / this.step : 1;
    this[series].addTo(sums, this.window(range).map((slice) => slice * scale));
  }

  /** One that reaches the end has none, so that it misses nothing. */
  window(range) {
    const [from, to] = range ?? this.span;
    return [Math.round(this.slices(from)), to >= this.span[1] ? Infinity : Math.round(this.slices(to))];
  }
}
