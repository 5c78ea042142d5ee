// Building blocks. Text enters the document only as text nodes, so it is never read as markup.

const SAVED = typeof DATA === "undefined" ? null : DATA;
const HEADLINE = { precision: "Precision", recall: "Recall", f1: "F1" };

// How the reader has set the page's switches. None of them needs new data.
const settings = {
  range: Infinity,
  rank: "recall",
  scale: "counts",
  extent: "worst",
  order: "worst",
  threshold: null,
  advice: null,
  expanded: new Set(),
};

const byId = (id) => document.getElementById(id);
const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `kind` is a tag with its classes, such as "p.note".
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodes(children));
  return element;
}

const having = (element, properties) => Object.assign(element, properties);
const button = (kind, label, onclick) =>
  having(make(`button.${kind}`, label), { type: "button", onclick });
const note = (...text) => make("p.note", text);
const named = (text) => make("span.name", text.split(/(?<=[_/.])/).map((part) => [part, make("wbr")]));

// What has not changed is left in place, so that a refresh keeps the selection and the focus.
function fill(id, ...children) {
  const home = byId(id);
  const fresh = make("div", children);
  if (fresh.innerHTML !== home.innerHTML) home.replaceChildren(...fresh.childNodes);
}

// Rounding must not claim perfection, or total failure.
function rounded(value, digits, perfect) {
  const [text, step] = [value.toFixed(digits), 10 ** -digits];
  if (Number(text) === perfect && value < perfect) return `>${(perfect - step).toFixed(digits)}`;
  return Number(text) === 0 && value > 0 ? `<${step.toFixed(digits)}` : text;
}

const figure = (value) => (value == null ? "-" : rounded(value, 3, 1));
const count = (value) => (value == null ? "-" : value.toLocaleString("en-US", { maximumFractionDigits: value < 100 ? 2 : 0 }));
const interval = (ends) => (ends ? `${figure(ends[0])} to ${figure(ends[1])}` : "");
const share = (part, whole) => (whole ? part / whole : null);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const instant = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");
const versionName = (version) => version || "(none)";

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Number((Math.max(seconds, 0) / size).toFixed(size > 1 ? 1 : 0))} ${unit}`;
}

function fact(label, value, detail) {
  return make("div.fact", make("span", label), make("b", value), detail && make("small", detail));
}

// A column is [heading, what a row shows in it, classes]. "wide" leaves it out on a phone.
function list(columns, rows, isChosen = () => false) {
  const headings = columns.map(([heading, , kind = ""]) => make(`th.${kind}`, heading));
  const cells = (row) => columns.map(([, show, kind = ""]) => make(`td.${kind}`, show(row)));
  const body = rows.map((row) => make(isChosen(row) ? "tr.chosen" : "tr", cells(row)));
  return make("table.list", make("thead", make("tr", headings)), make("tbody", body));
}

// The first few items, and a button for the rest.
function folded(key, items, most, draw) {
  const open = settings.expanded.has(key);
  const toggle = () => {
    settings.expanded[open ? "delete" : "add"](key);
    redraw();
  };
  const label = open ? "Show fewer" : `Show ${count(items.length - most)} more`;
  const shown = draw(open ? items : items.slice(0, most));
  return [shown, items.length > most && button("link.more", label, toggle)];
}

// Buttons for one of `settings`, from [value, label] pairs.
function drawSwitch(key, choices) {
  const option = ([value, label]) => {
    const choose = () => {
      settings[key] = value;
      redraw();
    };
    return having(button("", label, choose), { ariaPressed: String(settings[key] === value) });
  };
  fill(key, choices.map(option));
}

// A stretch of a scale from 0 to 1, for a `.bar`.
function stretch(kind, from, to) {
  const piece = make(`i.${kind}`);
  piece.style.left = `${100 * from}%`;
  if (to !== undefined) piece.style.width = `${100 * (to - from)}%`;
  return piece;
}
