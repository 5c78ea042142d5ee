// Functions that build the page's elements, and update them in place.
// Text enters the document only as text nodes, so it is never read as markup.

// Whether this is a saved report, which holds its data, and not the live page.
const SAVED = document.getElementById("data") !== null;
// Whether the screen is as narrow as media.css takes a phone's to be.
const PHONE = matchMedia("screen and (max-width: 560px)");
// The event handlers that `update` copies to an element that it keeps.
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
// Children may be nested in arrays, and those that are false, null or empty are left out. So a
// caller can write `condition && element`.
const flatNodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// Makes an element. `kind` is its tag with its classes, such as "p.note".
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...flatNodes(children));
  return element;
}

const withProperties = (element, properties) => Object.assign(element, properties);
const button = (kind, label, onclick) =>
  withProperties(make(`button.${kind}`, label), { type: "button", onclick });
const code = (text) => make("code", text);
const note = (...text) => make("p.note", text);
const sentences = (...parts) => flatNodes(parts).join(" ");
// A user's name for something, which may wrap after each underscore, slash or dot.
const wrappableName = (text) =>
  make(
    "span.name",
    text.split(/(?<=[_/.])/).map((part) => [part, make("wbr")]),
  );

// An element with a key stays the same element when those around it come, go or change places.
const withKey = (element, ...key) => withProperties(element, { key: JSON.stringify(key) });

// Gives an element new contents by changing only what differs. So a refresh keeps the focus, the
// selection, an open menu and whatever is under the pointer.
function fill(id, ...children) {
  patch(byId(id), make("div", children));
}

// Makes the children of `parent` equal to those of `fresh`. An old child is kept, and updated, if a
// new one has the same tag and key.
function patch(parent, fresh) {
  const kindOf = (node) => node.nodeName + (node.key ?? "");
  const unused = Map.groupBy(parent.childNodes, kindOf);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(kindOf(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving an element would take its focus away, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Gives an old node the text, attributes, handlers and children of a fresh one.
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

// The input in which the reader has typed something that is not yet entered.
let beingTyped = null;
addEventListener("input", ({ target }) => (beingTyped = target));
for (const type of ["change", "focusout", "popstate"])
  addEventListener(type, () => (beingTyped = null));

// Sets an input's value, unless the reader is typing in it or has left something invalid there.
function setField(input, value) {
  if (input !== beingTyped && input.validity.valid && input.value !== String(value))
    input.value = value;
}

// A value with its label above it, and any details in small print.
function fact(label, value, ...details) {
  const small = flatNodes(details).map((detail) => make("small", detail));
  return make("div.fact", make("span", label), make("b", value), small);
}

// One figure of a section of a report, as `{ value, interval, withheld }`. That is the form of the
// figures that the page's data has outside the report.
const figureOf = (section, key) => ({
  value: section[key] ?? null,
  interval: section[`${key}_interval`],
  withheld: section.withheld?.includes(key) ?? false,
});

// A figure as text. A withheld one reads "withheld" with its range, even on a narrow screen.
function showFigure({ value, interval: ends, withheld }, format = figure) {
  if (!withheld) return format(value);
  const range = ends && make("small.range", " ", ends.map((end) => format(end)).join(" to "));
  return make("span.withheld", "withheld", range);
}
const showFigureOf = (section, key, format) => showFigure(figureOf(section, key), format);
// Why some figures are withheld, leaving out the reasons that the page's warnings give already.
function causeNotes({ warnings }, causes, whose) {
  const unsaid = [...new Set(causes)].filter((cause) => !warnings.some((w) => w.message === cause));
  return unsaid.map((cause) => make("p.notice", `Withheld ${whose}: ${cause}`));
}
const hasFigure = (section, key) => section[key] != null || figureOf(section, key).withheld;

// A table with one line for each of `rows`. A column is [heading, a function from a row to its
// cell, CSS class], or false to leave it out. Columns of the class "text" identify the row, and
// those of the class "wide" are hidden on a phone.
function listTable(givenColumns, rows, isChosen = () => false) {
  const columns = givenColumns.filter(Boolean);
  const headings = columns.map(([heading, , kind = ""]) => make(`th.${kind}`, heading));
  const body = rows.map((row) => {
    const cells = columns.map(([, show, kind = ""]) => make(`td.${kind}`, show(row)));
    const names = cells.filter((cell) => cell.matches(".text")).map((cell) => cell.textContent);
    return withKey(make(isChosen(row) ? "tr.chosen" : "tr", cells), names);
  });
  return make("table.list", make("thead", make("tr", headings)), make("tbody", body));
}

// Draws the first `most` items, with a button that shows or hides the rest. `key` names the list in
// `settings.expanded`, so that it stays open over a refresh. Paper has no buttons, so there a
// sentence says that the list is cut.
function foldable(key, items, most, draw, noun = "more") {
  const open = settings.expanded.has(key);
  const toggle = () => {
    settings.expanded[open ? "delete" : "add"](key);
    redraw();
  };
  const label = open ? "Show fewer" : `Show ${count(items.length - most)} ${noun}`;
  const shown = draw(open ? items : items.slice(0, most));
  if (items.length <= most) return shown;
  const cut = `${count(items.length - most)} ${noun}, not printed.`;
  return [shown, withKey(button("link.more", label, toggle), key), !open && make("p.note.cut", cut)];
}

// Draws the buttons that set one of `settings`. `choices` has [value, label] pairs.
function drawSwitch(key, choices) {
  const option = ([value, label]) => {
    const choose = () => {
      settings[key] = value;
      redraw();
    };
    return withProperties(button("", label, choose), {
      ariaPressed: String(settings[key] === value),
    });
  };
  fill(key, choices.map(option));
}

// A piece of a `.bar`, whose scale runs from 0 to 1. Without `to`, it marks a point.
function barPiece(kind, from, to) {
  const piece = make(`i.${kind}`);
  piece.style.left = `${100 * from}%`;
  if (to !== undefined) piece.style.width = `${100 * (to - from)}%`;
  return piece;
}
