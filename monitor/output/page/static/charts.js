// Charts. Those over time arrive drawn, from views/chart.py. The rest are drawn here.

const SVG = "http://www.w3.org/2000/svg";
const SIDE = 1000;
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

// The only markup that the page takes from its data. Every name in it has been escaped.
function timeChart(markup) {
  return markup && having(document.createElement("template"), { innerHTML: markup }).content;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

const place = ([x, y]) => `${Math.round(SIDE * x)} ${Math.round(SIDE * (1 - y))}`;
const defined = (points) => points.filter((point) => !point.includes(null));
const path = (kind, d, tip) => shape("path", { class: kind, d }, tip && shape("title", {}, tip));
const dot = (kind, point, tip) =>
  defined([point]).map((at) => path(`dots ${kind}`, `M${place(at)}h0`, tip));

function line(kind, points, tip) {
  const course = defined(points).map((point, index) => (index ? "L" : "M") + place(point));
  return path(`line ${kind}`, course.join(""), tip);
}

// A chart whose axes both run from 0 to 1.
function unitChart(xTitle, yTitle, paths, legend = []) {
  const tick = (axis, side, at, offset) =>
    having(make(`span.${axis}`, make("b", at)), { style: `${side}: ${100 * offset}%` });
  const plot = make(
    "div.plot",
    QUARTERS.map((at) => [tick("x", "left", at, at), tick("y", "top", at, 1 - at)]),
    shape("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, paths),
  );
  having(plot, { role: "img", ariaLabel: `${yTitle || legend.join(", ")} by ${xTitle}` });
  const keys = legend.map((name, index) => make(`span.tone${index}`, name));
  return make("figure.chart.unit", make("figcaption", yTitle, keys), plot, make("small", xTitle));
}

// One pixel a cell. Right and wrong cells each have a scale, or errors would be too faint to find.
function drawHeatMap(canvas, values) {
  const most = [0, 0];
  const eachCell = (act) =>
    values.forEach((cells, row) =>
      cells.forEach((value, column) => value && act(value, row, column)),
    );
  eachCell(
    (value, row, column) => (most[+(row === column)] = Math.max(most[+(row === column)], value)),
  );
  const tones = ["--wrong", "--main"].map((name) =>
    getComputedStyle(canvas).getPropertyValue(name),
  );
  canvas.width = canvas.height = values.length;
  const pen = canvas.getContext("2d");
  eachCell((value, row, column) => {
    const kind = +(row === column);
    having(pen, { fillStyle: tones[kind], globalAlpha: 0.2 + (0.8 * value) / most[kind] });
    pen.fillRect(column, row, 1, 1);
  });
}

// Dragging across a chart over time gives `act` the range.
function onDragAcross(act) {
  let first = null;
  const stripAt = (event) => event.target.closest?.(".plot > [data-from]");
  const between = (last) => {
    const strips = [...first.parentNode.querySelectorAll("[data-from]")];
    const ends = [first, last].map((strip) => strips.indexOf(strip));
    return ends.includes(-1) ? [] : strips.slice(Math.min(...ends), Math.max(...ends) + 1);
  };
  const mark = (strips) => {
    for (const strip of document.querySelectorAll(".dragged")) strip.classList.remove("dragged");
    for (const strip of strips) strip.classList.add("dragged");
  };
  addEventListener("pointerdown", (event) => (first = stripAt(event)));
  addEventListener("pointermove", (event) => first && mark(between(stripAt(event))));
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => {
      const strips = first && type === "pointerup" ? between(stripAt(event)) : [];
      first = null;
      mark([]);
      if (strips.length > 1) act(strips[0].dataset.from, strips.at(-1).dataset.to);
    });
  }
}
