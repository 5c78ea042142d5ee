// The reader's choice of what to see, and the function that draws the whole page.
// `show(choice)` gets the data for a choice and then calls `redraw`. It is defined in live.js for
// the live page, and in saved.js for a saved report.

// When one of these keys changes, the listed keys are dropped: they belonged to its old value.
const PERIOD = ["window", "from", "to", "incident"];
const DEPENDENTS = {
  model: ["version", "class", "segment", "value", "actual", "predicted", ...PERIOD],
  from: ["window", "incident"],
};

// The model, version, class and so on that the reader has chosen, by the names that they have in
// the live page's address.
let choice = {};
// The data that is on show. Other functions take it as `view`.
let current = null;

// Changes some keys of the choice, and shows the result. A null removes its key.
function choose(changes) {
  const dropped = Object.keys(changes).flatMap((key) => DEPENDENTS[key] ?? []);
  const kept = Object.entries(choice).filter(([key]) => !dropped.includes(key));
  const merged = { ...Object.fromEntries(kept), ...changes };
  show(Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== null)));
}

function redraw() {
  if (!current) return;
  const view = current;
  const { report, focuses } = view;
  // A focus has the figures of one class, or of the macro average if its `class` is null.
  const focus = focuses.find((offered) => (offered.class ?? "") === choice.class) ?? focuses[0];
  const metric = view.metric ?? choice.metric ?? "recall";
  const { findings } = focus.figures[metric];
  const hasPairs = report.pairs > 0;
  const shown = {
    view: true,
    empty: !hasPairs,
    // A window that has just emptied still has a past worth seeing.
    headline: hasPairs || Boolean(focus.figures.recall.chart),
    where: view.versions.some((version) => version.pairs),
    confusion: hasPairs,
    scores: hasPairs,
  };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  drawPicker(view, focus, metric);
  if (!SAVED) drawNews(view, findings);
  drawWarnings(view);
  drawHeadline(view, focus);
  drawExplanation(shown.headline ? findings : undefined);
  drawSegments(view, focus.figures[metric]);
  drawVersions(view, focus);
  drawVerdicts(findings);
  drawCoverage(view);
  drawReview(view);
  if (!SAVED) drawAlerts(view);
  if (!SAVED) drawIncidents(view);
  if (!hasPairs) return drawEmpty(view);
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
for (const media of [matchMedia("(prefers-color-scheme: dark)"), PHONE]) media.onchange = redraw;
