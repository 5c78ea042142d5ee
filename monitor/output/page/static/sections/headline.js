// The main figures, each with its chart over time, its corrections and its warnings.

// The id of the element that shows a warning, for those that do not go above the main figures.
const WARNING_PLACES = {
  score_looks_like_confidence: "scores-warnings",
};

const warningsOf = (warnings) =>
  warnings.map(({ code, message }) => make("p.notice", make("b", `${words(code)}: `), message));
const placeOf = (warning) => WARNING_PLACES[warning.code] ?? "warnings";

function drawWarnings({ report }) {
  // A saved page has them all at its top already.
  for (const id of [...Object.values(WARNING_PLACES), ...(SAVED ? [] : ["warnings"])]) {
    fill(id, warningsOf(report.warnings.filter((warning) => placeOf(warning) === id)));
  }
}

function figureCard(data, { adjusted_by: adjustments, warnings }) {
  const { value, usual, withheld, causes } = data;
  const codes = warnings.filter((w) => causes.includes(w.message)).map((w) => words(w.code));
  const unusual = usual && value !== null && (value < usual[0] || value > usual[1]);
  return make(
    "div.card",
    fact(
      data.title,
      showFigure(data),
      !withheld && data.interval && `95%: ${interval(data.interval)}`,
      usual && !withheld && make(unusual ? "span.warn" : "span", `usually ${interval(usual)}`),
      adjustments.length > 0 &&
        !withheld &&
        `adjusted for ${adjustments.join(" and ")}; as counted ${figure(data.counted)}`,
      withheld && make("span.warn", `⚠ ${codes.join(", ") || causes.join(" ")}`),
      withheld && codes.length > 0 && "The warning above says what settles it.",
    ),
    timeChart(data.chart),
  );
}

function drawHeadline(view, focus) {
  const { report } = view;
  const ofFocus = focus.class === null ? report.macro : report.per_class[focus.class];
  const card = ([key, data]) => withProperties(withKey(figureCard(data, report), key), { id: key });
  const ratio = (label, section, key, ...details) =>
    hasFigure(section, key) && fact(label, showFigureOf(section, key), details);
  fill("figures", Object.entries(focus.figures).map(card));
  fill("time-note", describeCharts(view, focus));
  fill(
    "overall",
    fact(
      "Pairs",
      count(report.pairs),
      focus.class !== null && `${count(ofFocus.support)} of this class`,
    ),
    ratio(
      report.matrix ? "Accuracy" : "Exact matches",
      report,
      "accuracy",
      report.majority_baseline !== null && `majority baseline ${figure(report.majority_baseline)}`,
    ),
    !report.matrix && ratio("Hamming loss", report, "hamming_loss"),
    Object.keys(report.top_k_accuracy ?? {}).map((k) =>
      fact(
        `Top-${k} accuracy`,
        showFigure({
          value: report.top_k_accuracy[k],
          interval: report.top_k_accuracy_interval?.[k],
          withheld: report.top_k_accuracy[k] === null && report.withheld?.includes("top_k_accuracy"),
        }),
      ),
    ),
    ratio("Balanced accuracy", report, "balanced_accuracy"),
    ratio("MCC", report, "mcc"),
    ratio("Kappa", report, "kappa"),
    ratio(
      "Recall by amount",
      ofFocus,
      "amount_recall",
      make("span", showFigureOf(ofFocus, "amount_missed", count), " missed"),
    ),
    report.coverage < 1 &&
      ratio("Have an outcome", report, "coverage", `${count(report.awaiting_outcome)} await one`),
  );
}

function describeCharts(view, focus) {
  if (!SAVED && !view.charted) return "The model keeps no history, so there are no charts or findings.";
  if (!focus.figures.recall.chart) return "";
  const has = (kind) => byId("figures").querySelector(kind);
  return sentences(
    view.by_row
      ? "Each point is a run of rows."
      : "Each point has the predictions of one period (UTC).",
    has(".band") && "The band is its 95% interval.",
    has('[data-tip*="withheld"]') &&
      "Where a band has no line, the figure is withheld and the band is its range.",
    has(".window") && "Grey is the period of the figures.",
    has(".incident") && "Red is when an alert fired.",
    !SAVED && "Drag across a chart to choose a range.",
  );
}
