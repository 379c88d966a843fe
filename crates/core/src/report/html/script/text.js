// Figures as units.rs spells them, and elements built so that names can only ever be text.

const MISSING = "–";
const wholeNumber = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** As Rust does it: what lies exactly halfway goes to the even digit. */
function fixed(value, decimals) {
  const isHalfway = (value * 2 ** (decimals + 1)) % 2 === 1;
  return (isHalfway ? (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals : value).toFixed(decimals);
}

function threeDigits(value) {
  return fixed(value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

const UNITS = {
  nanoseconds(value) {
    if (value === 0) return "0 s";
    const [seconds, scales] = [value / 1e9, [[1, "s"], [1e3, "ms"], [1e6, "µs"]]];
    const [scale, unit] = scales.find(([scale]) => seconds * scale >= 0.9995) ?? [1e9, "ns"];
    return `${threeDigits(seconds * scale)} ${unit}`;
  },
  billionths: (value) => percent(value, 1e9),
  bytes(value) {
    const power = Math.floor(Math.log2(Math.max(value, 1)) / 10);
    return power ? `${threeDigits(value / 1024 ** power)} ${"KMGTPEZY"[power - 1]}iB` : `${amount(value).replace(",", "")} B`;
  },
};

/** Any unit besides those above is a noun that is counted. */
function formatter(unit) {
  return UNITS[unit] ?? ((value) => `${amount(value)} ${unit}${value === 1 ? "" : "s"}`);
}

function count(value) {
  return value === null ? MISSING : wholeNumber.format(value);
}

/** A count, or a mean of counts. */
function amount(value) {
  return Number.isInteger(value) || value >= 100 ? count(value) : String(Number(value.toPrecision(3)));
}

function percent(part, whole) {
  const share = whole ? (part / whole) * 100 : 0;
  return share === 0 ? "0%" : share < 0.05 ? "<0.1%" : `${fixed(share, share < 0.95 ? 1 : 0)}%`;
}

/** `location` is a file's name as the terminal has it. */
function place(location, line) {
  return (location ?? "") + (location && line ? `:${line}` : "");
}

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The name and the aside give way before the figures do. */
function showStatus(host, name, figures, aside) {
  const parts = [element("b", {}, name), element("span", {}, ` ${figures}`), aside ? ` · ${aside}` : ""];
  if (host.textContent !== parts.map((part) => part.textContent ?? part).join("")) host.replaceChildren(...parts);
}

const numberCell = (text) => element("td", { className: "number" }, text);

function shareCell(part, whole) {
  const cell = element("td", { className: "number share" }, percent(part, whole));
  cell.style.setProperty("--share", `${whole ? (100 * part) / whole : 0}%`);
  return cell;
}
