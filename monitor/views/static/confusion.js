// The matrix, the most frequent confusions, and the table of classes.

// Past this many classes, cells are too small to hold their numbers.
const MOST_LABELLED = 12;

// `cell(row, column)` gives what a cell shows, and how strongly to colour it, from 0 to 1.
function matrixTable(names, cell) {
  const shaded = (row, column) => {
    const [content, strength] = cell(row, column);
    const element = make(strength ? "td" : "td.none", content);
    const tone = row === column ? "main" : "wrong";
    const mix = Math.round(62 * Math.sqrt(strength));
    element.style.background = `color-mix(in srgb, var(--${tone}) ${mix}%, var(--page))`;
    return having(element, { title: `actual ${names[row]}, predicted ${names[column]}` });
  };
  const corner = () => having(make("th"), { colSpan: 2 });
  const heading = (name, scope) => having(make("th", named(name)), { scope });
  const side = having(make("th.axis", make("span", "Actual")), { rowSpan: names.length });
  const rows = names.map((name, row) =>
    make("tr", !row && side, heading(name, "row"), names.map((_, column) => shaded(row, column))),
  );
  const table = make(
    names.length > 4 ? "table.matrix.dense" : "table.matrix",
    make(
      "thead",
      make("tr", corner(), having(make("th.axis", "Predicted"), { colSpan: names.length })),
      make("tr", corner(), names.map((name) => heading(name, "col"))),
    ),
    make("tbody", rows),
  );
  table.style.setProperty("--columns", names.length);
  return table;
}

// Where there are many columns, only whole numbers fit.
function percent(value, columns) {
  if (value === null) return "-";
  const [digits, sign] = columns > 4 ? [0, ""] : [1, "%"];
  return rounded(100 * value, digits, 100) + sign;
}

function confusionsOf({ matrix }) {
  const found = [];
  matrix.forEach((cells, row) =>
    cells.forEach((pairs, column) => pairs && row !== column && found.push({ row, column, pairs })),
  );
  return found.sort((a, b) => b.pairs - a.pairs);
}

function drawConfusion({ report }, focus) {
  // A multilabel model has no matrix.
  for (const id of ["matrix", "confusions"]) byId(id).closest(".card").hidden = !report.matrix;
  if (!report.matrix) return;
  const { classes } = report;
  const byRow = settings.scale === "row";
  // Shares of a row are ratios, so they come from the adjusted matrix where there is one.
  const shares = (report.adjusted_matrix ?? report.matrix).map((cells) => {
    const total = cells.includes(null) ? 0 : sum(cells);
    return cells.map((cell) => share(cell, total));
  });
  const matrix = report.matrix;
  const confusions = confusionsOf(report);
  const many = classes.length > MOST_LABELLED;
  const whole = many && settings.extent === "all";
  const shown = (row, column) => (byRow ? shares : matrix)[row][column];
  drawSwitch("scale", [["counts", "Counts"], ["row", "By row"]]);
  drawSwitch("extent", many ? [["worst", "Most confused"], ["all", `All ${count(classes.length)}`]] : []);
  byId("matrix").hidden = whole;
  byId("heat-map").hidden = !whole;
  let places = classes.map((_, place) => place);
  if (whole) {
    drawHeatMap(classes, places.map((row) => places.map((column) => shown(row, column))), byRow);
  } else {
    if (many) {
      const own = focus.class === null ? [] : [classes.indexOf(focus.class)];
      const theirs = confusions.filter((c) => c.row === own[0] || c.column === own[0]).slice(0, 4);
      const involved = [...theirs, ...confusions.slice(0, 200)].flatMap((c) => [c.row, c.column]);
      places = [...new Set([...own, ...involved, ...places])].slice(0, 10);
    }
    const most = byRow ? 1 : Math.max(...places.flatMap((r) => places.map((c) => matrix[r][c])));
    const cell = (row, column) => {
      const value = shown(places[row], places[column]);
      return [byRow ? percent(value, places.length) : count(value), share(value, most) ?? 0];
    };
    fill("matrix", matrixTable(places.map((place) => classes[place]), cell));
  }
  const notes = [
    many && !whole && `${places.length} of the ${count(classes.length)} classes.`,
    byRow && "Each cell is a percentage of all the pairs of its actual class.",
    report.adjusted_matrix && (byRow ? "The percentages are adjusted." : "These counts are not adjusted."),
    "Blue is right and orange is wrong.",
    whole && "Each colour has its own scale. Point at a cell for its classes.",
  ];
  fill("matrix-note", nodes(notes).join(" "));
  drawConfusions(report, shares, confusions);
}

function drawConfusions({ classes, matrix, adjusted_matrix: adjusted }, shares, confusions) {
  const size = (c) => (adjusted ?? matrix)[c.row][c.column];
  const errors = confusions.some((c) => size(c) === null) ? 0 : sum(confusions.map(size));
  const columns = [
    ["Actual", (c) => named(classes[c.row])],
    ["Predicted", (c) => named(classes[c.column]), "text"],
    ["Pairs", (c) => count(c.pairs)],
    ["Of actual", (c) => figure(shares[c.row][c.column])],
    ["Of errors", (c) => figure(share(size(c), errors)), "wide"],
  ];
  const table = folded("confusions", confusions.slice(0, 100), 10, (rows) => list(columns, rows));
  fill("confusions", confusions.length ? table : note("No pair is wrong."));
}

function drawHeatMap(classes, values, byRow) {
  const step = Math.ceil(classes.length / (byId("heat-map").clientWidth / 28));
  const names = classes.map((name) => label(name));
  const tickvals = classes.map((_, place) => place).filter((place) => place % step === 0);
  const ticks = { tickvals, ticktext: tickvals.map((i) => label(classes[i], 15)), showgrid: false };
  // Errors have a scale of their own: beside the diagonal they would be too faint to find.
  const layer = (right, tone) => ({
    type: "heatmap",
    z: values.map((cells, row) => cells.map((v, column) => (v && (row === column) === right ? v : null))),
    text: values.map((cells, row) =>
      cells.map((v, column) => (v ? `actual ${names[row]}<br>predicted ${names[column]}` : "")),
    ),
    hovertemplate: `%{text}<br>%{z:${byRow ? ".1%" : ","}}<extra></extra>`,
    hoverongaps: false,
    zmin: 0,
    zmax: values.reduce(
      (most, cells, row) => Math.max(most, ...cells.filter((_, column) => (row === column) === right)),
      1e-9,
    ),
    colorscale: [[0, `${colour(tone)}30`], [1, colour(tone)]],
    showscale: false,
  });
  plot("heat-map", [layer(true, "main"), layer(false, "wrong")], {
    xaxis: axis("Predicted", { ...ticks, side: "top", tickangle: -90 }),
    yaxis: axis("Actual", { ...ticks, autorange: "reversed" }),
  });
}

function drawClasses(view, focus) {
  const { report } = view;
  const rows = report.classes.map((name) => ({ ...report.per_class[name], name }));
  const choices = new Set(classChoices(view));
  drawSwitch("order", rows.length > 2 ? [["worst", "Lowest F1 first"], ["given", "In order"]] : []);
  const plain = (key) => (row) => figure(row[key]);
  const withInterval = (key) => (row) => [
    figure(row[key]),
    make("small.wide.ends", interval(row[`${key}_interval`])),
  ];
  const name = (row) =>
    choices.has(row.name) ? button("link", named(row.name), () => choose({ class: row.name })) : named(row.name);
  const scored = rows.some((row) => row.roc_auc !== null);
  const columns = [
    ["Class", name],
    ...Object.entries(HEADLINE).map(([key, heading]) => [heading, withInterval(key)]),
    ["Support", (row) => count(row.support)],
    ["Missed", (row) => count(row.false_negatives), "wide"],
    ["False alarms", (row) => count(row.false_positives), "wide"],
    scored && ["ROC AUC", plain("roc_auc"), "wide"],
    ["Coverage", plain("coverage"), "wide"],
  ].filter(Boolean);
  const ordered = settings.order === "worst" && rows.length > 2 ? worstFirst(rows, "f1") : rows;
  const averages = ["macro", "weighted"].map((kind) => {
    const figures = Object.entries(HEADLINE).map(([key, text]) => `${text} ${figure(report[kind][key])}`);
    return `${kind === "macro" ? "Macro" : "Weighted"} average: ${figures.join(", ")}.`;
  });
  const isChosen = (row) => row.name === focus.class;
  fill(
    "classes",
    folded("classes", ordered, MOST_LABELLED, (some) => list(columns, some, isChosen)),
    note(averages.join(" ")),
  );
}
