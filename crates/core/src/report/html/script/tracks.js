// The rows of the timeline. Threads and regions come a page at a time, so that any number costs the same.

/** Tracks with a heading that turns their pages. A track's label chooses it in a switch. */
class TrackPages {
  page = 0;

  constructor(host, noun, pageSize, select, redraw) {
    Object.assign(this, { host, noun, pageSize, select, redraw });
  }

  /** An item has an `id` and a `name`. The chosen one's page is opened. */
  list(items) {
    const [chosen, key] = [this.select.value, `${this.select.value} ${items.map(({ id }) => id)}`];
    if (key === this.key) return false;
    Object.assign(this, { items, key });
    const at = items.findIndex(({ id }) => String(id) === chosen);
    this.#open(at >= 0 ? Math.floor(at / this.pageSize) : this.page);
    return true;
  }

  #open(page) {
    const { items, pageSize, select, host } = this;
    const focused = host.contains(document.activeElement) && document.activeElement.name;
    this.page = page * pageSize < items.length ? page : 0;
    const shown = items.slice(this.page * pageSize, (this.page + 1) * pageSize);
    const track = ({ id, name }) => {
      const isChosen = select.value === String(id);
      const onclick = () => {
        select.value = isChosen ? "" : id;
        select.dispatchEvent(new Event("change"));
      };
      const label = { onclick, name: id, title: name.trim(), ariaPressed: isChosen, disabled: select.hidden };
      return [id, new Track(element("button", label, name), select.value && !isChosen ? "other" : "")];
    };
    this.tracks = new Map(shown.map(track));
    host.replaceChildren(...(items.length ? [this.#heading()] : []), ...[...this.tracks.values()].map(({ row }) => row));
    [...host.querySelectorAll("button")].find(({ name }) => name === focused)?.focus();
  }

  #heading() {
    const { items, page, pageSize, noun } = this;
    const pages = Math.ceil(items.length / pageSize);
    if (pages < 2) return element("h3", {}, noun);
    const turn = (step, name, sign) => {
      const onclick = () => {
        this.#open((page + step + pages) % pages);
        this.redraw();
      };
      return element("button", { onclick, name, ariaLabel: `${name} ${noun.toLowerCase()}` }, sign);
    };
    const which = `${page * pageSize + 1}–${Math.min(items.length, (page + 1) * pageSize)} of ${count(items.length)}`;
    return element("h3", {}, `${noun} ${which}, busiest first `, turn(-1, "Previous", "‹"), turn(1, "Next", "›"));
  }
}

class Tracks {
  #notRunning = ["queued", "gil", "waiting", "idle"];

  constructor(data, times) {
    Object.assign(this, { data, times });
    const redraw = () => this.draw(this.view);
    this.threads = new TrackPages(byId("thread-tracks"), "Threads", 10, byId("thread"), redraw);
    this.regions = new TrackPages(byId("region-tracks"), "Regions", 6, byId("region"), redraw);

    const owners = data.columns["samples.owners"];
    const [busy, seen] = [[times.running], [times.running, ...this.#notRunning.map((state) => times[state])]].map((series) => {
      const [byRow, sums] = [new Float64Array(owners.length), new Float64Array(data.threads.length)];
      for (const pieces of series) pieces.addTo(byRow, times.window());
      byRow.forEach((amount, row) => (sums[owners[row]] += amount));
      return sums;
    });
    const threadItem = (id) => ({ id, process: data.threads[id][0], name: data.threads[id][1] });
    this.threadItems = ranked(seen).sort((a, b) => busy[b] - busy[a]).map(threadItem);
    const open = times.open.addTo(new Float64Array(data.regions.length), times.window());
    const regionItem = ([id, depth]) => ({ id, name: indented(data.regions[id][1], depth) });
    this.regionItems = regionOrder(data.regions, open).filter(([id]) => open[id] > 0).map(regionItem);

    const cores = (value) => `${value.toFixed(1)} cores`;
    const memory = ([, , anonymous, files]) => `${UNITS.bytes(anonymous)} anonymous · ${UNITS.bytes(files)} of mapped files`;
    this.totals = !times.moments.length ? [] : [
      this.#total("CPU", 1, cores, (moment) => cores(moment[1])),
      this.#total("Resident memory", 2, UNITS.bytes, memory),
    ];
    this.held = data.held && new HeldTrack(data);
    byId("totals-tracks").append(...this.totals.map(({ row }) => row), ...(this.held ? [this.held.row, this.held.legend] : []));
    const isUsed = { collecting: data.columns["samples.collecting"].includes(1), slow: times.marks.length };
    for (const entry of byId("states").querySelectorAll("[data-state]")) {
      entry.hidden = !(isUsed[entry.dataset.state] ?? times[entry.dataset.state].size);
    }
  }

  /** The whole program's figure in one column of the moments. */
  #total(name, column, format, spell) {
    const most = this.times.moments.reduce((most, moment) => Math.max(most, moment[column]), 0);
    const describe = (bin) => (this.momentOf[bin] ? spell(this.momentOf[bin]) : "");
    return Object.assign(new Track(trackLabel(name, format(most)), "total"), { name, column, most, describe });
  }

  all = () => [...this.totals, ...(this.held ? [this.held] : []), ...this.threads.tracks.values(), ...this.regions.tracks.values()];

  /** Follows the switches, and says whether there is anything new to draw. */
  list() {
    const process = byId("process").value;
    const threads = this.threadItems.filter((item) => process === "" || item.process === Number(process));
    // A search for something else leaves the tracks as they are.
    const found = (items) => (items.some(({ name }) => search.finds(name)) ? items.filter(({ name }) => search.finds(name)) : items);
    return [this.threads.list(found(threads)), this.regions.list(found(this.regionItems))].includes(true);
  }

  draw(view) {
    const { times, threads, regions } = this;
    const { "samples.owners": owners, "samples.collecting": collecting } = this.data.columns;
    this.view = view;
    const bins = Math.max(1, byId("curtain").clientWidth);
    const [window, seconds] = [view.map(times.slices), (view[1] - view[0]) / bins];
    for (const track of threads.tracks.values()) track.clear(Object.keys(STATES), bins, seconds * 1e9);
    for (const track of regions.tracks.values()) track.clear(["open"], bins, seconds * 1e9);
    const layersOf = (row) => threads.tracks.get(owners[row])?.layers;
    times.running.spread(window, (row) => layersOf(row)?.[collecting[row] ? "collecting" : "running"]);
    for (const state of this.#notRunning) times[state].spread(window, (row) => layersOf(row)?.[state]);
    times.open.spread(window, (region) => regions.tracks.get(region)?.layers.open);

    let next = 0;
    this.momentOf = Array.from({ length: bins }, (_, bin) => {
      while (times.moments[next]?.[0] < view[0] + (bin + 0.5) * seconds) next++;
      return times.moments[next];
    });
    for (const track of this.totals) {
      track.clear(["python"], bins, track.most);
      track.layers.python.set(this.momentOf.map((moment) => moment?.[track.column] ?? 0));
    }
    this.held?.fill(view, bins);
    const colours = swatchColours();
    for (const track of this.all()) track.paint(colours);
    this.#markSlowEntries(view);
  }

  #markSlowEntries([from, to]) {
    for (const { lane, canvas } of this.regions.tracks.values()) lane.replaceChildren(canvas);
    for (const [region, time, href, label] of this.times.marks) {
      if (time < from || time > to || !this.regions.tracks.has(region)) continue;
      const title = `Slow entry: ${label}`;
      const mark = element("a", { className: "slow", href, title, ariaLabel: title, tabIndex: -1 }, "▼");
      mark.style.left = `${(100 * (time - from)) / (to - from)}%`;
      this.regions.tracks.get(region).lane.append(mark);
    }
  }
}
