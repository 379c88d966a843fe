// One row of the timeline.

/** From the bottom of a thread's track up. */
const STATES = {
  running: "running",
  collecting: "garbage collection",
  queued: "queued for a core",
  gil: "waiting for the GIL",
  waiting: "waiting",
  idle: "idle",
};

/** A label, and a canvas on which layers of bins are stacked. */
class Track {
  canvas = element("canvas", { ariaHidden: "true" });
  layers = {};

  constructor(label, className = "") {
    this.lane = element("div", { className: "lane" }, this.canvas);
    this.row = element("div", { className: `track ${className}` }, label, this.lane);
    this.name = label.textContent.trim();
  }

  /** Empty bins for each kind, of which `full` fills the track. */
  clear(kinds, bins, full) {
    this.full = full;
    this.layers = Object.fromEntries(kinds.map((kind) => [kind, new Float64Array(bins)]));
  }

  paint(colours) {
    const layers = Object.entries(this.layers);
    const [width, height] = [layers[0][1].length, Math.round(this.lane.clientHeight * devicePixelRatio)];
    const pen = Object.assign(this.canvas, { width, height }).getContext("2d");
    // Several threads taken together can do more than one's worth.
    const fulls = layers[0][1].map((_, bin) => Math.max(this.full, layers.reduce((sum, [, bins]) => sum + bins[bin], 0)));
    const floors = new Float64Array(width).fill(height);
    for (const [kind, bins] of layers) {
      pen.beginPath();
      bins.forEach((amount, bin) => {
        const tall = (height * amount) / fulls[bin];
        if (tall > 0) pen.rect(bin, (floors[bin] -= tall), 1, tall);
      });
      pen.fillStyle = colours[kind];
      pen.fill();
    }
  }

  describe(bin) {
    const parts = Object.entries(this.layers).filter(([, bins]) => bins[bin] > 0);
    return parts.map(([kind, bins]) => `${STATES[kind] ?? kind} ${percent(bins[bin], this.full)}`).join(" · ");
  }
}

function trackLabel(name, most) {
  return element("span", {}, name, element("span", { className: "quiet" }, ` up to ${most}`));
}
