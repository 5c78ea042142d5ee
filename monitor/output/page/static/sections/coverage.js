// How many predictions have an outcome, estimates for those that do not, and what was received.

const JOIN_TOTALS = {
  corrections: "Corrections",
  further_opinions: "Opinions of further reviewers",
  duplicate_predictions: "Duplicate predictions",
  conflicting_predictions: "Duplicate predictions that differ from the first",
  unknown_actuals: "True class outside the declared ones",
  duplicate_outcomes: "Duplicate outcomes",
  assumed_outcomes: "Outcomes assumed from silence",
  held_outcomes: "Outcomes waiting for their prediction",
  unmatched_outcomes: "Outcomes that found no prediction",
};

function drawCoverage(view) {
  const { report, window: spec } = view;
  const { events, rejected, outcome_delay: delays } = report.activity;
  const rows = sum(Object.values({ ...events, ...rejected }));
  // If every row of a file is a finished pair, this section would say nothing new.
  byId("outcomes").hidden = !rows || (SAVED && rows === report.pairs);
  const ago = (time) => (time === null ? "never" : `${duration(view.time - time)} ago`);
  fill(
    "coverage",
    make(
      "div.facts",
      fact("Have an outcome", figure(report.coverage)),
      fact("Await one", count(report.awaiting_outcome)),
      !SAVED && fact("Last prediction", ago(view.last_prediction)),
      !SAVED && fact("Last outcome", ago(view.last_outcome)),
    ),
    (spec?.last || spec?.by === "outcome_time") &&
      note("This window holds only pairs, so coverage is of all the version's predictions."),
  );
  drawEstimates(report);
  drawIntake(report.activity);
  // A file is counted all at once, so its delays would be those of reading it.
  drawDelays(SAVED ? [] : delays);
}

function drawEstimates(report) {
  const basis = report.estimated;
  byId("estimated").hidden = !basis;
  if (!basis) return;
  const facts = Object.keys(HEADLINE).map((key) =>
    fact(`Estimated ${key.replace("f1", "F1")}`, showFigureOf(report, `estimated_${key}`)),
  );
  fill(
    "estimated",
    make("h3", "Estimated, not measured"),
    make("div.facts", facts),
    note(
      `For the ${count(basis.predictions)} predictions that await an outcome, from what their `,
      `scores meant in ${count(basis.settled_pairs)} settled pairs. `,
      make("b", basis.blind_spot),
    ),
  );
}

function drawIntake(activity) {
  const rejected = Object.entries(activity.rejected).filter(([, rows]) => rows);
  const rows = [
    ["Predictions with their outcome", activity.events.pair],
    ["Predictions alone", activity.events.prediction],
    ["Outcomes alone", activity.events.outcome],
    ["Ignored", activity.events.ignored],
    ...Object.entries(JOIN_TOTALS).map(([key, text]) => [text, activity[key]]),
    ...rejected.map(([why, rows]) => [make("span.bad", `Rejected: ${words(why)}`), rows]),
  ].filter(([, total]) => total);
  const columns = [
    ["", ([kind]) => kind, "text"],
    ["Rows", ([, total]) => count(total)],
  ];
  byId("intake").hidden = !rows.length;
  fill(
    "intake",
    make("h3", SAVED ? "All rows of the model" : "All that the model has received"),
    listTable(columns, rows),
  );
}

function drawDelays(steps) {
  const total = sum(steps.map((step) => step.pairs));
  byId("delays").hidden = !total;
  const rows = steps.map(({ up_to_seconds: bound, pairs }, i) => ({
    delay: bound ? `up to ${duration(bound)}` : `over ${duration(steps[i - 1].up_to_seconds)}`,
    pairs,
  }));
  const columns = [
    ["Delay", (row) => row.delay, "text"],
    ["", (row) => make("span.bar", barPiece("", 0, row.pairs / total))],
    ["Pairs", (row) => count(row.pairs)],
  ];
  const table = listTable(
    columns,
    rows.filter((row) => row.pairs),
  );
  fill("delays", make("h3", "Time from prediction to outcome"), table);
}
