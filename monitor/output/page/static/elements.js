// Building blocks. Text enters the document only as text nodes, so it is never read as markup.

const SAVED = document.getElementById("data") !== null;
const HANDLERS = ["onclick", "onpointermove"];

// How the reader has set the page's switches. None of them needs new data.
const settings = {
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
const code = (text) => make("code", text);
const note = (...text) => make("p.note", text);
const sentences = (...parts) => nodes(parts).join(" ");
const named = (text) =>
  make(
    "span.name",
    text.split(/(?<=[_/.])/).map((part) => [part, make("wbr")]),
  );

// An element with a key stays the same element when those around it come, go or change places.
const keyed = (element, ...key) => having(element, { key: JSON.stringify(key) });

// Gives an element new contents by changing only what differs. So a refresh keeps the focus, the
// selection, an open menu and whatever is under the pointer.
function fill(id, ...children) {
  patch(byId(id), make("div", children));
}

function patch(home, fresh) {
  const kindOf = (node) => node.nodeName + (node.key ?? "");
  const spare = Map.groupBy(home.childNodes, kindOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = spare.get(kindOf(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = home.firstChild;
  for (const node of wanted) {
    // Moving an element would take its focus away, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else home.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const handler of HANDLERS)
    if (old[handler] !== fresh[handler]) old[handler] = fresh[handler];
  patch(old, fresh);
  return old;
}

// A field that the reader is in, or has yet to put right, keeps what they typed.
function setField(input, value) {
  if (input !== document.activeElement && input.validity.valid) input.value = value;
}

function fact(label, value, ...details) {
  const small = nodes(details).map((detail) => make("small", detail));
  return make("div.fact", make("span", label), make("b", value), small);
}

// One figure of a section of a report, in the form that the page's own figures have.
const figureOf = (section, key) => ({
  value: section[key] ?? null,
  interval: section[`${key}_interval`],
  withheld: section.withheld?.includes(key) ?? false,
});

// A figure as text. One that is withheld says so, and has its range on any screen.
function shownFigure({ value, interval: ends, withheld }, format = figure) {
  if (!withheld) return format(value);
  const range = ends && make("small.range", " ", ends.map((end) => format(end)).join(" to "));
  return make("span.withheld", "withheld", range);
}
const shownOf = (section, key, format) => shownFigure(figureOf(section, key), format);
const hasFigure = (section, key) => section[key] != null || figureOf(section, key).withheld;

// A column is [heading, what a row shows in it, classes]. Those of class "text" name the row, and
// "wide" ones are left out on a phone. A column that is false is left out.
function list(givenColumns, rows, isChosen = () => false) {
  const columns = givenColumns.filter(Boolean);
  const headings = columns.map(([heading, , kind = ""]) => make(`th.${kind}`, heading));
  const body = rows.map((row) => {
    const cells = columns.map(([, show, kind = ""]) => make(`td.${kind}`, show(row)));
    const names = cells.filter((cell) => cell.matches(".text")).map((cell) => cell.textContent);
    return keyed(make(isChosen(row) ? "tr.chosen" : "tr", cells), names);
  });
  return make("table.list", make("thead", make("tr", headings)), make("tbody", body));
}

// The first few items, and a button for the rest.
function folded(key, items, most, draw, noun = "more") {
  const open = settings.expanded.has(key);
  const toggle = () => {
    settings.expanded[open ? "delete" : "add"](key);
    redraw();
  };
  const label = open ? "Show fewer" : `Show ${count(items.length - most)} ${noun}`;
  const shown = draw(open ? items : items.slice(0, most));
  return [shown, items.length > most && keyed(button("link.more", label, toggle), key)];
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
