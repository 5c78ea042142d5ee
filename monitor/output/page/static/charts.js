// Charts. Those over time come as HTML from monitor/output/page/chart.py. The rest are drawn here.

const SVG = "http://www.w3.org/2000/svg";
// Paths are drawn in a square of this size, which is stretched to fit.
const SIDE = 1000;
const QUARTERS = [0, 0.25, 0.5, 0.75, 1];

// This is the only markup that the page takes from its data. Python has escaped every name in it.
function timeChart(markup) {
  return (
    markup && withProperties(document.createElement("template"), { innerHTML: markup }).content
  );
}

function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...flatNodes(children));
  return element;
}

const svgPoint = ([x, y]) => `${Math.round(SIDE * x)} ${Math.round(SIDE * (1 - y))}`;
const defined = (points) => points.filter((point) => !point.includes(null));
const path = (kind, d, tip) =>
  svgElement("path", { class: kind, d }, tip && svgElement("title", {}, tip));
const dot = (kind, point, tip) =>
  defined([point]).map((at) => path(`dots ${kind}`, `M${svgPoint(at)}h0`, tip));

function line(kind, points, tip) {
  const steps = defined(points).map((point, index) => (index ? "L" : "M") + svgPoint(point));
  return path(`line ${kind}`, steps.join(""), tip);
}

// A chart whose axes both run from 0 to 1.
function unitChart(xTitle, yTitle, paths, legend = []) {
  const tick = (axis, side, at, offset) =>
    withProperties(make(`span.${axis}`, make("b", at)), { style: `${side}: ${100 * offset}%` });
  const plot = make(
    "div.plot",
    QUARTERS.map((at) => [tick("x", "left", at, at), tick("y", "top", at, 1 - at)]),
    svgElement("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, paths),
  );
  withProperties(plot, { role: "img", ariaLabel: `${yTitle || legend.join(", ")} by ${xTitle}` });
  const keys = legend.map((name, index) => make(`span.tone${index}`, name));
  return make("figure.chart.unit", make("figcaption", yTitle, keys), plot, make("small", xTitle));
}

// Draws a matrix with one pixel for each cell. Right and wrong cells are each shaded against the
// largest of their own kind, or errors would be too faint to find.
function drawHeatMap(canvas, values) {
  const forEachCell = (visit) =>
    values.forEach((cells, row) =>
      cells.forEach((value, column) => value && visit(value, row, column)),
    );
  const style = getComputedStyle(canvas);
  const right = { colour: style.getPropertyValue("--main"), largest: 0 };
  const wrong = { colour: style.getPropertyValue("--wrong"), largest: 0 };
  forEachCell((value, row, column) => {
    const kind = row === column ? right : wrong;
    kind.largest = Math.max(kind.largest, value);
  });
  canvas.width = canvas.height = values.length;
  const context = canvas.getContext("2d");
  forEachCell((value, row, column) => {
    const { colour, largest } = row === column ? right : wrong;
    context.fillStyle = colour;
    context.globalAlpha = 0.2 + (0.8 * value) / largest;
    context.fillRect(column, row, 1, 1);
  });
}

// Calls `onRange(from, to)` when the reader drags across a chart over time. Such a chart has a
// strip over each point, with the point's times.
function onDragAcross(onRange) {
  let first = null;
  const STRIP = ".plot > [data-from]";
  // A finger's events all go to the strip that it first touched, so the strip that it has reached
  // is found by its place. That also lets a drag stray above, below or past the end of the chart.
  const stripAt = ({ clientX }) => {
    const strips = [...first.parentNode.querySelectorAll(STRIP)];
    return strips.findLast((strip) => strip.getBoundingClientRect().left <= clientX) ?? strips[0];
  };
  const between = (last) => {
    const strips = [...first.parentNode.querySelectorAll(STRIP)];
    const ends = [first, last].map((strip) => strips.indexOf(strip));
    return strips.slice(Math.min(...ends), Math.max(...ends) + 1);
  };
  const mark = (strips) => {
    for (const strip of document.querySelectorAll(".dragged")) strip.classList.remove("dragged");
    for (const strip of strips) strip.classList.add("dragged");
  };
  addEventListener("pointerdown", (event) => (first = event.target.closest?.(STRIP)));
  addEventListener("pointermove", (event) => first && mark(between(stripAt(event))));
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => {
      const strips = first && type === "pointerup" ? between(stripAt(event)) : [];
      first = null;
      mark([]);
      if (strips.length > 1) onRange(strips[0].dataset.from, strips.at(-1).dataset.to);
    });
  }
}
