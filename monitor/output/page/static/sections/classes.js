// The table of classes.

function drawClasses(view, focus) {
  const { report } = view;
  const rows = report.classes.map((name) => ({ ...report.per_class[name], name }));
  const choices = new Set(classChoices(view));
  drawSwitch(
    "order",
    rows.length > 2
      ? [
          ["worst", "Lowest F1 first"],
          ["given", "In order"],
        ]
      : [],
  );
  const plain = (key) => (row) => showFigureOf(row, key);
  const withInterval = (key) => (row) => [
    showFigureOf(row, key),
    row[key] !== null && make("small.wide.ends", interval(row[`${key}_interval`])),
  ];
  const link = ({ name }) =>
    choices.has(name)
      ? button("link", wrappableName(name), () => choose({ class: name }))
      : wrappableName(name);
  const columns = [
    ["Class", link, "text"],
    ...Object.entries(HEADLINE).map(([key, heading]) => [heading, withInterval(key)]),
    ["Support", (row) => count(row.support)],
    ["Missed", (row) => count(row.false_negatives), "wide"],
    ["False alarms", (row) => count(row.false_positives), "wide"],
    rows.some((row) => hasFigure(row, "roc_auc")) && ["ROC AUC", plain("roc_auc"), "wide"],
    report.coverage < 1 && ["Coverage", plain("coverage"), "wide"],
  ];
  // A withheld F1 is sorted by the low end of its range. An undefined one is not zero, so it gets
  // a value above any F1 and goes last.
  const lowest = (row) => row.f1 ?? row.f1_interval?.[0] ?? 2;
  if (settings.order === "worst" && rows.length > 2)
    rows.sort((a, b) => lowest(a) - lowest(b) || b.support - a.support);
  const averages = Object.entries({ macro: "Macro", weighted: "Weighted" }).map(([kind, name]) => {
    const figures = Object.entries(HEADLINE).map(
      ([key, text]) => `${text} ${make("span", showFigureOf(report[kind], key)).textContent}`,
    );
    return `${name} average: ${figures.join(", ")}.`;
  });
  const isChosen = (row) => row.name === focus.class;
  fill(
    "classes",
    foldable("classes", rows, MOST_LABELLED, (some) => listTable(columns, some, isChosen)),
    note(sentences(averages)),
  );
}
