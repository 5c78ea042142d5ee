// What is chosen, and drawing it. `show`, from live.js or saved.js, gets the data for a choice.

// What a choice makes meaningless, because it belongs to the one before.
const DEPENDENTS = {
  model: ["version", "window", "class", "segment", "value", "actual", "predicted", "from", "to"],
  from: ["window"],
};

let choice = {};
let current = null;

// A null in `changes` takes that key out.
function choose(changes, from = choice) {
  const dropped = Object.keys(changes).flatMap((key) => DEPENDENTS[key] ?? []);
  const kept = Object.entries(from).filter(([key]) => !dropped.includes(key));
  const merged = { ...Object.fromEntries(kept), ...changes };
  show(Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== null)));
}

function redraw() {
  if (!current) return;
  const view = current;
  const { report, focuses } = view;
  const focus = focuses.find((own) => (own.class ?? "") === choice.class) ?? focuses[0];
  const metric = view.metric ?? choice.metric ?? "recall";
  const { findings } = focus.figures[metric];
  const measured = report.pairs > 0;
  const shown = {
    view: true,
    empty: !measured,
    // A window that has just emptied still has a past worth seeing.
    headline: measured || Boolean(focus.figures.recall.chart),
    where: view.versions.some((version) => version.pairs),
    confusion: measured,
    scores: measured,
  };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  drawPicker(view, focus, metric);
  drawWarnings(view);
  drawHeadline(view, focus);
  drawExplanation(view, shown.headline ? findings : undefined);
  drawSegments(view, focus.figures[metric]);
  drawVersions(view, focus);
  drawVerdicts(findings);
  drawCoverage(view);
  if (!SAVED) drawAlerts(view);
  if (!SAVED) drawIncidents(view);
  if (!measured) return drawEmpty(view);
  drawConfusion(view, focus);
  drawClasses(view, focus);
  drawScores(view, focus);
}

byId("threshold").oninput = ({ target }) => {
  Object.assign(settings, { threshold: target.valueAsNumber, advice: null });
  redraw();
};
byId("goals").onchange = ({ target }) => {
  if (target.reportValidity()) choose({ [target.name]: target.value || null });
};
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
