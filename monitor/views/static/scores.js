// The threshold slider, the advice and the curves.

// Each piece of advice: its key in the report, and what it answers.
const ADVICE = {
  best_fbeta: (goals) => `Best F${goals.beta}`,
  best_precision: (goals) => `Best precision at recall ≥ ${goals.required_recall}`,
  best_recall: (goals) => `Best recall at precision ≥ ${goals.required_precision}`,
  lowest_cost: (_, row) => `Lowest cost${row ? `, ${count(row.cost)}` : ""}`,
};

function drawScores(view, focus) {
  const { report } = view;
  const { scores } = focus;
  const name = scores.threshold_class;
  byId("scored").hidden = name === null;
  if (name === null) {
    return fill(
      "scores-note",
      "No pair here has a score. For thresholds and curves, send ",
      make("code", "score"), " with a positive class, or ", make("code", "score_<class>"), " for each class.",
    );
  }
  const own = report.per_class[name];
  const first = scores.thresholds[0];
  const scored = first.true_positives + first.false_positives;
  fill(
    "scores-note",
    "A pair counts as ", make("b", name), " when its score is at or above the threshold.",
    report.classes.length > 2 && " This is one class against the rest.",
    name !== focus.class && name !== report.positive && " It is the class with the lowest F1.",
    report.adjusted_by.length > 0 && " The counts here are adjusted.",
    !report.adjusted_by.length && scored < report.pairs && ` Only ${count(scored)} of the ${count(report.pairs)} pairs have a score.`,
  );
  const advice = scores.threshold_advice;
  const step = Math.round(100 * (settings.threshold ?? focus.threshold));
  const row = advice[settings.advice] ?? scores.thresholds[step];
  byId("threshold").value = row.threshold;
  byId("threshold-value").value = row.threshold;
  drawWhatIf(report, name, row);
  drawAdvice(advice);
  drawCurves(report, scores, row);
  const several = report.classes.length > 2 && report.macro.roc_auc !== null;
  const macro = (key) => several && `macro average ${figure(report.macro[key])}`;
  const bound = (key) => {
    const most = own[`${key}_error_bound`];
    return most > 0 && `± ${(Math.ceil(most * 1e4) / 1e4).toFixed(4)} from bins`;
  };
  const notes = (key) => [bound(key), macro(key)].filter(Boolean).join(", ");
  fill(
    "score-facts",
    fact("ROC AUC", figure(own.roc_auc), notes("roc_auc")),
    fact("Average precision", figure(own.average_precision), notes("average_precision")),
    fact("Brier score", figure(report.brier_score), several && "all classes"),
    fact("Log loss", figure(report.log_loss), several && "all classes"),
  );
}

function drawWhatIf(report, name, row) {
  const other = report.classes.length === 2 ? report.classes.find((c) => c !== name) : "the rest";
  const cells = [
    [[row.true_negatives, "true negatives"], [row.false_positives, "false positives"]],
    [[row.false_negatives, "false negatives"], [row.true_positives, "true positives"]],
  ];
  // The same order as the matrix above.
  const order = report.classes.length === 2 && report.classes[0] === name ? [1, 0] : [0, 1];
  const cell = (r, c) => {
    const own = cells[order[r]];
    const [pairs, kind] = own[order[c]];
    return [[make("span", count(pairs)), make("small", kind)], share(pairs, own[0][0] + own[1][0]) ?? 0];
  };
  const now = report.per_class[name];
  const change = (key) => {
    if (row[key] === null || now[key] === null) return "-";
    const by = Number((row[key] - now[key]).toFixed(3));
    return by ? make(by > 0 ? "span.good" : "span.bad", by > 0 ? "+" : "−", figure(Math.abs(by))) : "0.000";
  };
  const columns = [
    ["", (key) => HEADLINE[key]],
    ["As predicted", (key) => figure(now[key])],
    ["At this threshold", (key) => make("b", figure(row[key]))],
    ["Change", change],
  ];
  const names = order.map((place) => [other, name][place]);
  fill("what-if", matrixTable(names, cell), list(columns, Object.keys(HEADLINE)));
}

function drawAdvice(advice) {
  const threshold = (key) => {
    if (!advice[key]) return make("small", "out of reach");
    const apply = () => {
      settings.advice = key;
      redraw();
    };
    return button("link", String(Number(advice[key].threshold.toPrecision(15))), apply);
  };
  const columns = [
    ["Goal", (key) => ADVICE[key](advice.goals, advice[key]), "text"],
    ["Threshold", threshold],
    ["Precision", (key) => figure(advice[key]?.precision)],
    ["Recall", (key) => figure(advice[key]?.recall)],
  ];
  fill("advice", list(columns, Object.keys(ADVICE), (key) => key === settings.advice));
  for (const input of byId("goals").elements) {
    input.disabled = Boolean(SAVED);
    input.placeholder = advice.goals[input.name];
    if (input !== document.activeElement && input.validity.valid) input.value = advice.goals[input.name];
  }
  byId("goals-note").hidden = !SAVED;
}

function drawCurves(report, scores, row) {
  const dotted = { color: colour("soft"), width: 1, dash: "dot" };
  const chance = line([0, 1], [0, 1], "soft", { line: dotted, hoverinfo: "skip" });
  const rate = share(row.false_positives, row.false_positives + row.true_negatives);
  const at = { ...row, false_positive_rate: rate };
  const curve = (id, x, y, xTitle, yTitle, more) => {
    const trace = (name, points, style) =>
      line(points[x], points[y], "main", {
        text: points.threshold.map((threshold) => `${label(name)}<br>threshold ${threshold}`),
        hovertemplate: `%{text}<br>${xTitle} %{x:.3f}<br>${yTitle} %{y:.3f}<extra></extra>`,
        ...style,
      });
    const faint = { line: { color: colour("soft"), width: 1 }, opacity: 0.4 };
    const others = report.classes
      .filter((name) => name !== scores.threshold_class && report.per_class[name].curve)
      .map((name) => trace(name, report.per_class[name].curve, faint));
    const marker = { size: 10, color: colour("wrong") };
    const chosen = line([at[x]], [at[y]], "wrong", { mode: "markers", marker, hoverinfo: "skip" });
    const traces = [...more, ...others, trace(scores.threshold_class, scores.curve), chosen];
    plot(id, traces, { xaxis: unitAxis(xTitle), yaxis: unitAxis(yTitle) });
  };
  curve("pr-chart", "recall", "precision", "Recall", "Precision", []);
  curve("roc-chart", "false_positive_rate", "recall", "False positive rate", "Recall", [chance]);

  const column = (rows, key) => rows.map((entry) => entry[key]);
  const tones = { precision: "second", recall: "main", f1: "third" };
  const sweeps = Object.entries(HEADLINE).map(([key, name]) =>
    line(column(scores.thresholds, "threshold"), column(scores.thresholds, key), tones[key], {
      name,
      hovertemplate: "%{y:.3f}",
    }),
  );
  const upright = { type: "line", yref: "paper", y0: 0, y1: 1, x0: row.threshold, x1: row.threshold };
  plot("sweep-chart", sweeps, {
    xaxis: unitAxis("Threshold"),
    yaxis: unitAxis(""),
    hovermode: "x unified",
    showlegend: true,
    legend: { orientation: "h", x: -0.12, y: 1, yanchor: "bottom", font: { size: 11 } },
    shapes: [{ ...upright, line: { color: colour("wrong"), width: 2 } }],
  });

  const steps = scores.calibration;
  const reach = (end) => steps.map((s) => Math.abs(s.outcome_rate_interval[end] - s.outcome_rate));
  const calibration = line(column(steps, "mean_score"), column(steps, "outcome_rate"), "main", {
    mode: "lines+markers",
    error_y: { array: reach(1), arrayminus: reach(0), thickness: 1, width: 0, color: colour("main") },
    text: column(steps, "pairs").map(count),
    hovertemplate: "mean score %{x:.3f}<br>came true %{y:.3f}<br>%{text} pairs<extra></extra>",
  });
  plot("calibration-chart", [chance, calibration], {
    xaxis: unitAxis("Mean score"),
    yaxis: unitAxis("Share that came true"),
  });
}
