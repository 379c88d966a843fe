// Selects a range of time by pointer, keyboard or number. Times here are seconds since the run began.

/** In pixels. A shorter drag is a click, which clears the range. */
const SHORTEST_DRAG = 3;
/** A finger strays further, also when it means to scroll. */
const SHORTEST_SWIPE = 16;
/** The part of the view by which a key moves an edge. */
const KEY_STEP = 0.02;
/** As in analysis/select/window.rs. */
const BLURRED = 0.1;

class Timeline {
  host = byId("tracks");
  /** Both are null for the whole run. */
  range = null;
  zoom = null;

  /** `changed` hears of every new range, and `settled` of those worth going back to. */
  constructor(data, times, { changed, settled }) {
    Object.assign(this, { times, changed, settled, tracks: new Tracks(data, times) });
    const { host } = this;
    host.addEventListener("pointerdown", (event) => this.#grab(event));
    host.addEventListener("pointermove", (event) => (this.drag ? this.#pull(event) : this.#describe(event)));
    host.addEventListener("pointerup", (event) => this.#release(event));
    host.addEventListener("pointercancel", () => this.#cancel());
    host.addEventListener("pointerleave", () => this.#describe());
    host.addEventListener("keydown", (event) => event.target === host && this.#press(event));
    // A key that is held down makes one step in the history, and not many.
    for (const type of ["keyup", "blur"]) host.addEventListener(type, () => this.#settleKeys());
    for (const id of ["from", "to"]) byId(id).addEventListener("change", () => this.#readNumbers(id));
    byId("magnify").addEventListener("click", () => this.#settle(this.range, this.range));
    byId("whole").addEventListener("click", () => this.#settle(null, null));
    for (const type of ["resize", "themechange"]) addEventListener(type, () => this.#draw());
    byId("precision").textContent = `Times are kept in slices of ${UNITS.nanoseconds(times.width)}.`;
  }

  get view() {
    return this.zoom ?? this.times.span;
  }

  /** Takes any pairs of numbers. One that is empty or outside the run stands for the whole run. */
  set(range, zoom) {
    const [first, last] = this.times.span;
    const fit = (pair) => {
      const snapped = pair && pair[0] <= pair[1] && pair[0] < last && pair[1] > first ? this.times.snap(pair) : null;
      return snapped && (snapped[0] > first || snapped[1] < last) ? snapped : null;
    };
    [this.range, this.zoom] = [fit(range), fit(zoom)];
  }

  /** Brings all up to date with the range, the zoom and the switches. */
  show() {
    const { range, view, times } = this;
    if (this.tracks.list() || String(view) !== String(this.tracks.view)) this.#draw();
    [byId("from").value, byId("to").value] = (range ?? times.span).map((time) => this.#digits(time));
    byId("magnify").disabled = !range || String(range) === String(this.zoom);
    byId("whole").disabled = !range && !this.zoom;
    byId("range").hidden = !range;
    const share = (time) => (100 * (time - view[0])) / (view[1] - view[0]);
    const [left, right] = (range ?? view).map(share);
    Object.assign(byId("range").style, { left: `${left}%`, width: `${right - left}%` });
    document.documentElement.classList.toggle("has-range", Boolean(range));
    for (const label of document.querySelectorAll(".range")) label.textContent = range ? this.#spell(range) : "";

    const blurred = range ? times.running.blurred(times.window(range), times.width) : 0;
    byId("blurred").hidden = blurred < BLURRED;
    byId("blurred").textContent =
      `${percent(blurred, 1)} of this range's CPU time is in stacks so rare that the file knows only roughly when ` +
      "they ran, and some may belong outside it. Choose a longer range, or record a shorter run.";
    this.#describe();
  }

  #digits = (time) => time.toFixed(3);
  #spell = ([from, to]) => `${this.#digits(from)} s to ${this.#digits(to)} s`;

  #draw() {
    const [from, to] = this.view;
    this.tracks.draw(this.view);
    const rough = ((to - from) * 90) / Math.max(90, byId("curtain").clientWidth);
    const power = Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find((factor) => factor * 10 ** power >= rough) * 10 ** power;
    const ticks = [];
    for (let tick = Math.ceil(from / step); tick * step < to - rough / 2; tick++) {
      ticks.push(element("span", {}, `${(tick * step).toFixed(Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)))} s`));
      ticks.at(-1).style.left = `${(100 * (tick * step - from)) / (to - from)}%`;
    }
    byId("ruler").replaceChildren(...ticks);
  }

  #describe(event) {
    const { range, times } = this;
    const track = event && this.tracks.all().find(({ lane }) => lane.contains(event.target));
    const [from, to] = range ?? times.span;
    this.tracks.held?.showMost([from, to]);
    let parts = [range ? this.#spell(range) : "Whole run", `(${UNITS.nanoseconds(Math.round((to - from) * 1e9))})`];
    if (track) {
      const bin = Math.floor(event.clientX - byId("curtain").getBoundingClientRect().left);
      parts = [track.name, `at ${this.#digits(this.#timeAt(event.clientX))} s`, track.describe(bin)];
    }
    showStatus(byId("moment"), parts[0], parts.slice(1).filter(Boolean).join(" · "));
  }

  #timeAt(clientX) {
    const { left, width } = byId("curtain").getBoundingClientRect();
    const [[from, to], share] = [this.view, (clientX - left) / width];
    return share >= 1 ? to : from + (to - from) * Math.max(0, share);
  }

  #change(range, zoom = this.zoom) {
    const before = String([this.range, this.zoom]);
    this.set(range, zoom);
    if (String([this.range, this.zoom]) !== before) this.changed();
  }

  #settle(range, zoom) {
    this.#change(range, zoom);
    this.settled();
  }

  #grab(event) {
    if (!event.isPrimary) return this.#cancel();
    if (event.button || event.target.closest("a, button")) return;
    if (event.clientX < byId("curtain").getBoundingClientRect().left - 2 * SHORTEST_DRAG) return;
    this.host.setPointerCapture(event.pointerId);
    this.drag = { x: event.clientX, y: event.clientY, before: this.range, hasMoved: false };
  }

  #pull({ clientX, clientY, pointerType }) {
    const { drag } = this;
    const [across, down] = [Math.abs(clientX - drag.x), Math.abs(clientY - drag.y)];
    drag.hasMoved ||= across >= (pointerType === "mouse" ? SHORTEST_DRAG : Math.max(SHORTEST_SWIPE, down));
    if (drag.hasMoved) this.#change([Math.min, Math.max].map((end) => this.#timeAt(end(drag.x, clientX))));
  }

  /** A tap keeps the range, since it is also how a scroll is stopped. */
  #release({ pointerType }) {
    const { drag } = this;
    this.drag = null;
    if (drag) this.#settle(drag.hasMoved || pointerType !== "mouse" ? this.range : null);
  }

  /** The browser has taken the gesture for scrolling or zooming. */
  #cancel() {
    const { drag } = this;
    this.drag = null;
    if (drag) this.#change(drag.before);
  }

  /** As in --from and --to, negative seconds count from the end. The other edge gives way if it must. */
  #readNumbers(changed) {
    const [first, last] = this.times.span;
    const read = (id, otherwise) => {
      const time = byId(id).valueAsNumber;
      return Number.isNaN(time) || byId(id).value === this.#digits(otherwise) ? otherwise : time < 0 ? last + time : time;
    };
    const [from, to] = [read("from", first), read("to", last)];
    this.#settle(from < to ? [from, to] : changed === "from" ? [from, last] : [first, to], null);
    this.show();
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const [first, last] = this.view;
    const slice = this.times.seconds(1);
    const step = slice * Math.max(1, Math.round(((last - first) * KEY_STEP) / slice));
    const [from, to] = this.range ?? [first, Math.min(last, first + 5 * step)];
    const startAt = (time) => {
      const start = Math.max(first, Math.min(time, last - (to - from)));
      this.#change([start, time >= last - (to - from) ? last : start + (to - from)]);
    };
    const nudge = (sign) => {
      if (!this.range) this.#change([from, to]);
      else if (event.shiftKey) this.#change([from, Math.min(last, Math.max(from + slice, to + sign * step))]);
      else startAt(from + sign * step);
    };
    const act = {
      ArrowLeft: () => nudge(-1),
      ArrowRight: () => nudge(1),
      Home: () => (event.shiftKey ? this.#change([first, to]) : startAt(first)),
      End: () => (event.shiftKey ? this.#change([from, last]) : startAt(last)),
      Enter: () => this.#change(this.range, this.range ?? this.zoom),
      Escape: () => this.#change(null, null),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    this.isKeyed = true;
    act();
  }

  #settleKeys() {
    if (this.isKeyed) this.settled();
    this.isKeyed = false;
  }
}
