// Keeps the view in the address's fragment, so that it survives reloading, Back and being sent on.

class Address {
  /** This keeps the flame graph's zoom, its inversion and the search. A page gives its other `fields`, and can `show` them. */
  constructor(flame, { fields, show }) {
    Object.assign(this, { flame, fields, show });
    addEventListener("popstate", () => {
      // Firefox has already scrolled back to where the reader was, and would follow what moves now.
      const { style } = document.documentElement;
      style.overflowAnchor = "none";
      this.recall();
      requestAnimationFrame(() => setTimeout(() => (style.overflowAnchor = "")));
    });
    // What is typed in one go makes one step in the history.
    search.input.addEventListener("input", () => {
      this.remember({ amends: this.wasTyped });
      this.wasTyped = true;
    });
    search.input.addEventListener("blur", () => (this.wasTyped = false));
  }

  /** Adds a step to the history, or `amends` the last. Fields that are empty are left out. */
  remember({ amends = false } = {}) {
    const shared = { invert: byId("invert").checked ? 1 : "", flame: this.flame.path().join("_"), search: search.input.value };
    const fields = Object.entries({ ...this.fields(), ...shared }).filter(([, value]) => (value ?? "") !== "");
    const fragment = String(new URLSearchParams(fields));
    if (fragment === location.hash.slice(1)) return;
    // Setting `location.hash` would scroll to the top when it is empty.
    history[amends ? "replaceState" : "pushState"](null, "", `#${fragment}`);
    this.wasTyped = false;
  }

  /** What this page does not have is passed over. */
  recall() {
    const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    this.wasTyped = false;
    byId("invert").checked = fields.invert === "1";
    this.show(fields);
    this.flame.follow(fields.flame?.split("_").map(Number) ?? []);
    search.set(fields.search ?? "");
  }
}
