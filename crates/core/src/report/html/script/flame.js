// Draws boxes on a canvas, root at the top, and moves through them by pointer and keyboard.

const ROW = 20;
/** Rows laid out beyond those in view. Scrolling lays out more. */
const ROWS_AHEAD = 100;
/** In pixels. Thinner boxes appear on zooming. */
const THINNEST = 0.75;
/** The share of the width from which a box is worth making the graph taller for. */
const WIDE = 0.06;

class Flame {
  scroller = byId("flame");
  canvas = this.scroller.querySelector("canvas");
  matches = null;

  /** `look` gives a box its `label`, its `description` and its `fill`, and hears when one is `chosen` and when the zoom has `settled`. */
  constructor(look) {
    this.look = look;
    this.scroller.addEventListener("scroll", () => this.draw());
    this.scroller.addEventListener("keydown", (event) => this.#press(event));
    // Keys that move out of the zoom may be held down.
    this.scroller.addEventListener("keyup", () => look.settled());
    for (const type of ["focus", "blur"]) this.scroller.addEventListener(type, () => this.draw());
    this.canvas.addEventListener("pointermove", (event) => this.#describe(this.#under(event)));
    this.canvas.addEventListener("pointerleave", () => this.#describe());
    this.canvas.addEventListener("click", (event) => this.zoom(this.#under(event) ?? this.zoomed));
    byId("reset").addEventListener("click", () => this.zoom(this.boxes.root));
    for (const type of ["resize", "themechange"]) addEventListener(type, () => this.draw());
  }

  show(boxes) {
    this.boxes = boxes;
    this.zoomed = this.cursor = boxes.root;
    this.scroller.scrollTop = 0;
    this.search();
  }

  /** Marks the frames that are found by their name, their place or one of their lines. */
  search() {
    const { root, tree } = this.boxes;
    const found = search.wanted && tree.found(this.look.foundNodes?.(tree));
    this.matches = found ? found.frames : null;
    byId("matched").textContent = found && `${percent(this.boxes.matching(found.nodes), root.weight)} matched`;
    this.draw();
  }

  zoom(box) {
    this.zoomed = this.cursor = box;
    this.draw();
    this.look.chosen?.(box);
    this.look.settled();
  }

  /** The frames from the root to the zoomed box. */
  path() {
    const frames = [];
    for (let box = this.zoomed; box.parent; box = box.parent) frames.push(box.frame);
    return frames.reverse();
  }

  /** Zooms as far along a path as there are boxes. */
  follow(path) {
    let box = this.boxes.root;
    for (const frame of path) {
      const child = this.boxes.children(box).find((child) => child.frame === frame);
      if (!child) break;
      box = child;
    }
    if (box === this.zoomed) return;
    this.zoomed = this.cursor = box;
    this.#showCursor();
  }

  draw() {
    if (!this.boxes) return;
    const { scroller, canvas } = this;
    const tallest = Math.max(10, Math.min(30, Math.floor((0.65 * innerHeight) / ROW)));
    const firstRow = Math.floor(scroller.scrollTop / ROW);
    this.#layOut(Math.max(firstRow, this.cursor.depth) + tallest + ROWS_AHEAD);
    // Rows of narrow boxes are left to scrolling. Zooming never shrinks the graph, or the page would jump.
    const wideRows = this.rows.filter((row) => row.some((box) => box.weight >= WIDE * this.zoomed.weight)).length;
    const least = this.zoomed === this.boxes.root ? Math.min(14, this.rows.length + 1) : this.height / ROW;
    this.height = ROW * Math.min(tallest, Math.max(least, Math.min(wideRows + 2, this.rows.length)));
    scroller.style.height = canvas.style.height = `${this.height}px`;
    scroller.firstElementChild.style.height = `${Math.max(this.height, ROW * this.rows.length)}px`;
    canvas.width = Math.round(scroller.clientWidth * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);

    const pen = canvas.getContext("2d");
    const style = getComputedStyle(scroller);
    const palette = { ...swatchColours(), ink: style.color, font: `12px ${style.fontFamily}` };
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -scroller.scrollTop);
    pen.textBaseline = "middle";
    this.width = scroller.clientWidth;
    for (const row of this.rows.slice(firstRow, firstRow + tallest + 2)) {
      for (const box of row) this.#paint(pen, box, palette);
    }
    if (document.activeElement === scroller) {
      const [left, width] = this.#extent(this.cursor);
      Object.assign(pen, { globalAlpha: 1, strokeStyle: palette.ink, lineWidth: 2 });
      pen.strokeRect(left + 1, this.cursor.depth * ROW + 1, Math.max(1, width - 3), ROW - 3);
    }
    byId("reset").disabled = this.zoomed === this.boxes.root;
    this.#describe();
  }

  #layOut(rowLimit) {
    this.rows = [];
    for (let box = this.zoomed; box; box = box.parent) this.rows.push([box]);
    this.rows.reverse();
    const least = (THINNEST * this.zoomed.weight) / this.scroller.clientWidth;
    while (this.rows.length < rowLimit) {
      const row = this.rows.at(-1).flatMap((box) => this.boxes.children(box).filter((c) => c.weight >= least));
      if (!row.length) break;
      this.rows.push(row);
    }
  }

  #extent(box) {
    if (box.depth <= this.zoomed.depth) return [0, this.width];
    const scale = this.width / this.zoomed.weight;
    return [(box.start - this.zoomed.start) * scale, box.weight * scale];
  }

  #paint(pen, box, palette) {
    const [left, width] = this.#extent(box);
    const top = box.depth * ROW;
    const frame = this.boxes.tree.frames[box.frame];
    const matched = this.matches?.[box.frame];
    const faded = this.matches ? !matched : box.depth < this.zoomed.depth;
    for (const [kind, strength] of this.look.fill(box, frame)) {
      Object.assign(pen, { fillStyle: palette[kind], globalAlpha: strength * (faded ? 0.35 : 1) });
      pen.fillRect(left, top, width > 3 ? width - 1 : width, ROW - 1);
    }
    Object.assign(pen, { fillStyle: palette.ink, globalAlpha: faded ? 0.7 : 1 });
    if (matched) pen.fillRect(left, top + ROW - 3, width > 3 ? width - 1 : width, 2);
    if (width < 28) return;
    pen.font = `${frame?.kind === "native" ? "italic " : ""}${palette.font}`;
    let label = this.look.label(box, frame).slice(0, width / 4);
    const room = width - 9;
    if (pen.measureText(label).width > room) {
      label = label.slice(0, (label.length * room) / pen.measureText(label).width);
      while (label && pen.measureText(`${label}…`).width > room) label = label.slice(0, -1);
      label &&= `${label}…`;
    }
    pen.fillText(label, left + 4, top + ROW / 2);
  }

  #under({ offsetX, offsetY }) {
    return this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)]?.find((box) => {
      const [left, width] = this.#extent(box);
      return offsetX >= left && offsetX < left + width;
    });
  }

  #describe(box = this.cursor) {
    const frame = this.boxes.tree.frames[box.frame];
    const where = frame?.file ? frame.file + (frame.line ? `:${frame.line}` : "") : "";
    const kind = { python: "Python", native: "native" }[frame?.kind];
    const aside = [kind, where].filter(Boolean).join(" · ");
    showStatus(byId("status"), frame?.name ?? "all", this.look.description(box, frame), aside);
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { cursor, boxes } = this;
    const beside = (step) => {
      const row = this.rows[cursor.depth]?.includes(cursor) ? this.rows[cursor.depth] : [];
      const siblings = cursor.parent ? boxes.children(cursor.parent) : [];
      return siblings[siblings.indexOf(cursor) + step] ?? row[row.indexOf(cursor) + step];
    };
    const deepest = () => {
      let box = cursor;
      while (boxes.children(box).length) box = boxes.children(box)[0];
      return box;
    };
    const move = {
      ArrowUp: () => cursor.parent,
      ArrowDown: () => boxes.children(cursor)[0],
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      Home: () => boxes.root,
      End: deepest,
      Enter: () => this.zoom(cursor),
      " ": () => this.zoom(cursor),
      Escape: () => this.zoom(boxes.root),
    }[event.key];
    if (!move) return;
    event.preventDefault();
    this.cursor = move() ?? this.cursor;
    if (this.cursor.depth <= this.zoomed.depth) this.zoomed = this.cursor;
    this.#showCursor();
  }

  #showCursor() {
    this.draw();
    const top = this.cursor.depth * ROW;
    this.scroller.scrollTop = Math.min(top, Math.max(this.scroller.scrollTop, top + ROW - this.height));
  }
}

/** The legends' colours by kind, in the current theme. */
function swatchColours() {
  const swatches = [...document.querySelectorAll("[data-kind]")];
  return Object.fromEntries(swatches.map((swatch) => [swatch.dataset.kind, getComputedStyle(swatch).backgroundColor]));
}
