// Keeps the selection in the address's fragment, so that it survives reloading, Back and being sent on.

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const pair = (texts) => (texts.some(Boolean) ? [Number(texts[0] || 0), Number(texts[1] || Infinity)] : null);
  return {
    ...Object.fromEntries(fields),
    range: pair([fields.get("from"), fields.get("to")]),
    zoom: pair((fields.get("zoom") ?? "").split("_")),
  };
}

/** Fields that are empty are left out. */
function writeAddress({ range, zoom, ...switches }) {
  const fields = Object.entries({ from: range?.[0], to: range?.[1], zoom: zoom?.join("_"), ...switches });
  const fragment = String(new URLSearchParams(fields.filter(([, value]) => (value ?? "") !== "")));
  // Setting `location.hash` would scroll to the top when it is empty.
  if (fragment !== location.hash.slice(1)) history.pushState(null, "", `#${fragment}`);
}
