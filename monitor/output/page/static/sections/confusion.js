// The matrix, and the most frequent confusions.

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
    make(
      "tr",
      !row && side,
      heading(name, "row"),
      names.map((_, column) => shaded(row, column)),
    ),
  );
  const table = make(
    names.length > 4 ? "table.matrix.dense" : "table.matrix",
    make(
      "thead",
      make("tr", corner(), having(make("th.axis", "Predicted"), { colSpan: names.length })),
      make(
        "tr",
        corner(),
        names.map((name) => heading(name, "col")),
      ),
    ),
    make("tbody", rows),
  );
  table.style.setProperty("--columns", names.length);
  return table;
}

// Where there are many columns, only whole numbers fit.
const cellPercent = (share, columns) =>
  columns > 4 ? percent(share, 0).replace("%", "") : percent(share);

function confusionsOf({ matrix }) {
  const found = [];
  matrix.forEach((cells, row) =>
    cells.forEach((pairs, column) => pairs && row !== column && found.push({ row, column, pairs })),
  );
  return found.sort((a, b) => b.pairs - a.pairs);
}

function drawConfusion(view, focus) {
  const { report } = view;
  const { classes, matrix } = report;
  drawExamples(view);
  // A multilabel model has no matrix. Its errors are in the table of classes.
  byId("matrices").hidden = !matrix;
  if (!matrix) return;
  const byRow = settings.scale === "row";
  // Shares of a row are ratios, so they come from the adjusted matrix where there is one.
  // The one on the diagonal is the recall, so a row has none while that is withheld.
  const withheld = classes.map((name) => figureOf(report.per_class[name], "recall").withheld);
  const shares = (report.adjusted_matrix ?? report.matrix).map((cells, row) => {
    const total = cells.includes(null) || withheld[row] ? 0 : sum(cells);
    return cells.map((cell) => share(cell, total));
  });
  const confusions = confusionsOf(report);
  const many = classes.length > MOST_LABELLED;
  const whole = many && settings.extent === "all";
  drawSwitch("scale", [
    ["counts", "Counts"],
    ["row", "By row"],
  ]);
  drawSwitch(
    "extent",
    many
      ? [
          ["worst", "Most confused"],
          ["all", `All ${count(classes.length)}`],
        ]
      : [],
  );
  byId("matrix").hidden = whole;
  byId("heat-map").hidden = !whole;
  let places = classes.map((_, place) => place);
  if (whole) {
    drawWholeMatrix(classes, byRow ? shares : matrix, byRow ? figure : count);
  } else {
    if (many) {
      const own = focus.class === null ? [] : [classes.indexOf(focus.class)];
      const theirs = confusions.filter((c) => c.row === own[0] || c.column === own[0]).slice(0, 4);
      const involved = [...theirs, ...confusions.slice(0, 200)].flatMap((c) => [c.row, c.column]);
      places = [...new Set([...own, ...involved, ...places])].slice(0, 10);
    }
    const most = byRow ? 1 : Math.max(...places.flatMap((r) => places.map((c) => matrix[r][c])));
    const cell = (...indexes) => {
      const [row, column] = indexes.map((index) => places[index]);
      const value = (byRow ? shares : matrix)[row][column];
      const text = byRow ? cellPercent(value, places.length) : count(value);
      const wrong = row !== column && matrix[row][column] > 0;
      return [
        wrong ? cellButton("cell", text, classes[row], classes[column]) : text,
        share(value, most) ?? 0,
      ];
    };
    fill(
      "matrix",
      matrixTable(
        places.map((place) => classes[place]),
        cell,
      ),
    );
  }
  const notes = [
    many && !whole && `${places.length} of the ${count(classes.length)} classes.`,
    byRow && "Each cell is a percentage of all the pairs of its actual class.",
    withheld.includes(true) &&
      (byRow
        ? "A class whose recall is withheld has no percentages."
        : "These are the pairs that were counted. Ratios of them would mislead, and are withheld."),
    report.adjusted_matrix &&
      (byRow ? "The percentages are adjusted." : "These counts are not adjusted."),
    "Blue is right and orange is wrong. Choose a wrong cell for its cases.",
    whole && "Rows are actual. Each colour has its own scale. Point at a cell for its classes.",
  ];
  fill("matrix-note", sentences(notes));
  drawConfusions(report, shares, confusions, withheld.includes(true));
}

function drawConfusions({ classes, matrix, adjusted_matrix: adjusted }, shares, confusions, withheld) {
  const size = (c) => (adjusted ?? matrix)[c.row][c.column];
  const unknown = withheld || confusions.some((c) => size(c) === null);
  const errors = unknown ? 0 : sum(confusions.map(size));
  const columns = [
    ["Actual", (c) => named(classes[c.row]), "text"],
    ["Predicted", (c) => named(classes[c.column]), "text"],
    ["Pairs", (c) => cellButton("link", count(c.pairs), classes[c.row], classes[c.column])],
    ["Of actual", (c) => figure(shares[c.row][c.column])],
    ["Of errors", (c) => figure(share(size(c), errors)), "wide"],
  ];
  const table = folded("confusions", confusions.slice(0, 100), 10, (rows) => list(columns, rows));
  fill("confusions", confusions.length ? table : note("No pair is wrong."));
}

function drawWholeMatrix(classes, values, format) {
  const canvas = byId("heat-map");
  const cellAt = ({ offsetX, offsetY }) =>
    [offsetY / canvas.clientHeight, offsetX / canvas.clientWidth].map((at) =>
      Math.floor(at * classes.length),
    );
  drawHeatMap(canvas, values);
  canvas.onpointermove = (event) => {
    const [row, column] = cellAt(event);
    canvas.title = `actual ${classes[row]}, predicted ${classes[column]}: ${format(values[row]?.[column])}`;
  };
  canvas.onclick = (event) => openCell(...cellAt(event).map((index) => classes[index]));
}
