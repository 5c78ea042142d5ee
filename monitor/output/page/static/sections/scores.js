// The threshold slider, the advice and the curves.

// The label of each piece of advice, by its key in the report.
const ADVICE = {
  best_fbeta: (goals) => `Best F${goals.beta}`,
  best_precision: (goals) => `Best precision at recall ≥ ${goals.required_recall}`,
  best_recall: (goals) => `Best recall at precision ≥ ${goals.required_precision}`,
  lowest_cost: (_, row) => `Lowest cost${row ? `, ${count(row.cost)}` : ""}`,
};

const thresholdText = ({ threshold }) => inFull(threshold);

function drawScores(view, focus) {
  const { report } = view;
  const { scores } = focus;
  const name = scores.threshold_class;
  byId("scored").hidden = scores.withheld || name === null;
  if (scores.withheld) {
    const why = "Thresholds, advice and curves are withheld, as are the figures that they rest on.";
    return fill("scores-note", make("span.withheld", why), " The warnings say what settles it.");
  }
  if (name === null) {
    return fill(
      "scores-note",
      "No pair here has a score. Thresholds and curves need ",
      code("score"),
      " with a positive class, or ",
      code("score_<class>"),
      " for each class.",
    );
  }
  const ofClass = report.per_class[name];
  const scored = sum(scores.calibration.map((step) => step.pairs));
  const someUnscored = scored < report.pairs;
  fill(
    "scores-note",
    "A pair counts as ",
    make("b", name),
    " when its score is at or above the threshold.",
    report.classes.length > 2 && " This is one class against the rest.",
    name !== focus.class && name !== report.positive && " It is the class with the lowest F1.",
    report.adjusted_by.length > 0 && " The counts here are adjusted.",
    someUnscored &&
      ` Only ${count(scored)} of the ${count(report.pairs)} pairs have a score, and all below is of those.`,
  );
  const advice = scores.threshold_advice;
  const atSlider =
    settings.threshold === null ? null : scores.thresholds[Math.round(100 * settings.threshold)];
  const row = advice[settings.advice] ?? atSlider ?? scores.configured;
  byId("threshold").value = row.threshold;
  fill("threshold-value", thresholdText(row));
  // The figures as predicted include pairs that have no score. If there are any, the comparison is
  // with the configured threshold instead, so that both sides have the same pairs.
  const baseline = someUnscored
    ? [`At ${thresholdText(scores.configured)}`, scores.configured]
    : ["As predicted", ofClass];
  drawWhatIf(report, name, row, baseline);
  drawAdvice(advice);
  drawCurves(report, scores, row);
  const hasMacro = report.classes.length > 2 && report.macro.roc_auc !== null;
  const macro = (key) => hasMacro && `macro average ${figure(report.macro[key])}`;
  const bound = (key) => {
    const most = ofClass[`${key}_error_bound`];
    return most > 0 && `± ${figure(Math.ceil(most * 1e4) / 1e4, 4)} from bins`;
  };
  const notes = (key) => [bound(key), macro(key)].filter(Boolean).join(", ");
  fill(
    "score-facts",
    fact("ROC AUC", showFigureOf(ofClass, "roc_auc"), notes("roc_auc")),
    fact(
      "Average precision",
      showFigureOf(ofClass, "average_precision"),
      notes("average_precision"),
    ),
    fact("Brier score", showFigureOf(report, "brier_score"), hasMacro && "all classes"),
    fact("Log loss", showFigureOf(report, "log_loss"), hasMacro && "all classes"),
  );
}

// The matrix and the figures at the threshold of `row`, beside the figures to compare them with.
function drawWhatIf(report, name, row, [heading, now]) {
  const binary = report.matrix?.length === 2;
  const other = binary ? report.classes.find((candidate) => candidate !== name) : "the rest";
  const cells = [
    [
      [row.true_negatives, "true negatives"],
      [row.false_positives, "false positives"],
    ],
    [
      [row.false_negatives, "false negatives"],
      [row.true_positives, "true positives"],
    ],
  ];
  // The classes are put in the order that they have in the confusion matrix.
  const order = binary && report.classes[0] === name ? [1, 0] : [0, 1];
  const cell = (rowIndex, columnIndex) => {
    const ofActual = cells[order[rowIndex]];
    const [pairs, kind] = ofActual[order[columnIndex]];
    const total = sum(ofActual.map(([cellPairs]) => cellPairs));
    return [[make("span", count(pairs)), make("small", kind)], share(pairs, total) ?? 0];
  };
  const change = (key) => {
    if (row[key] === null || now[key] === null) return "-";
    const difference = row[key] - now[key];
    const text = figure(difference, 3, true).replace("-", "−");
    return text === figure(0) ? text : make(difference > 0 ? "span.good" : "span.bad", text);
  };
  const columns = [
    ["", (key) => HEADLINE[key], "text"],
    [heading, (key) => figure(now[key])],
    ["At this threshold", (key) => make("b", figure(row[key]))],
    ["Change", change],
  ];
  const names = order.map((place) => [other, name][place]);
  fill("what-if", matrixTable(names, cell), listTable(columns, Object.keys(HEADLINE)));
}

function drawAdvice(advice) {
  const threshold = (key) => {
    if (!advice[key]) return make("small", "out of reach");
    const apply = () => {
      settings.advice = key;
      redraw();
    };
    return button("link", thresholdText(advice[key]), apply);
  };
  const columns = [
    ["Goal", (key) => ADVICE[key](advice.goals, advice[key]), "text"],
    ["Threshold", threshold],
    ["Precision", (key) => figure(advice[key]?.precision)],
    ["Recall", (key) => figure(advice[key]?.recall)],
  ];
  fill(
    "advice",
    listTable(columns, Object.keys(ADVICE), (key) => key === settings.advice),
  );
  for (const input of byId("goals").elements) {
    input.placeholder = advice.goals[input.name];
    setField(input, advice.goals[input.name]);
  }
  byId("goals").hidden = SAVED;
  byId("goals-note").hidden = !SAVED;
}

function drawCurves(report, scores, row) {
  const chance = () =>
    line("guide", [
      [0, 0],
      [1, 1],
    ]);
  const rate = share(row.false_positives, row.false_positives + row.true_negatives);
  const chosen = { ...row, false_positive_rate: rate };
  const curves = (x, y) => {
    const curveLine = (kind, name, curve) =>
      line(
        kind,
        curve[x].map((value, i) => [value, curve[y][i]]),
        name,
      );
    const others = report.classes.filter(
      (name) => name !== scores.threshold_class && report.per_class[name].curve,
    );
    return [
      others.map((name) => curveLine("faint", name, report.per_class[name].curve)),
      curveLine("tone0", scores.threshold_class, scores.curve),
      dot("tone1", [chosen[x], chosen[y]], `threshold ${row.threshold}`),
    ];
  };
  fill("pr-chart", unitChart("Recall", "Precision", curves("recall", "precision")));
  fill(
    "roc-chart",
    unitChart("False positive rate", "Recall", [chance(), curves("false_positive_rate", "recall")]),
  );

  const sweep = (key, index) =>
    line(
      `tone${index}`,
      scores.thresholds.map((step) => [step.threshold, step[key]]),
    );
  const thresholdLine = line("guide", [
    [row.threshold, 0],
    [row.threshold, 1],
  ]);
  fill(
    "sweep-chart",
    unitChart(
      "Threshold",
      "",
      [thresholdLine, Object.keys(HEADLINE).map(sweep)],
      Object.values(HEADLINE),
    ),
  );

  const point = (step) => [step.mean_score, step.outcome_rate];
  const steps = scores.calibration.map((step) => [
    line(
      "faint",
      step.outcome_rate_interval.map((end) => [step.mean_score, end]),
    ),
    dot(
      "tone0",
      point(step),
      `${figure(step.outcome_rate)} of ${countOf(step.pairs, "pair")} came true`,
    ),
  ]);
  const calibration = [chance(), line("tone0", scores.calibration.map(point)), steps];
  fill("calibration-chart", unitChart("Mean score", "Share that came true", calibration));
}
