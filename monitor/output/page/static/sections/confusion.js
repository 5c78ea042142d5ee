// The matrix, and the most frequent confusions.

// Past this many classes, cells are too small to hold their numbers.
const MOST_LABELLED = 12;
const MOST_ON_A_PHONE = 6;
const MOST_CONFUSIONS = 100;

// A matrix as a table. `cell(row, column)` gives a cell's content, and how strongly to colour it,
// from 0 to 1.
function matrixTable(names, cell) {
  const shaded = (row, column) => {
    const [content, strength] = cell(row, column);
    const element = make(strength ? "td" : "td.none", content);
    const tone = row === column ? "main" : "wrong";
    const mix = Math.round(62 * Math.sqrt(strength));
    element.style.background = `color-mix(in srgb, var(--${tone}) ${mix}%, var(--page))`;
    return withProperties(element, { title: `actual ${names[row]}, predicted ${names[column]}` });
  };
  const corner = () => withProperties(make("th"), { colSpan: 2 });
  const heading = (name, scope) => withProperties(make("th", wrappableName(name)), { scope });
  const side = withProperties(make("th.axis", make("span", "Actual")), { rowSpan: names.length });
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
      make("tr", corner(), withProperties(make("th.axis", "Predicted"), { colSpan: names.length })),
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

// The wrong cells that have any pairs, the largest first.
function confusionsOf({ matrix }) {
  const confusions = [];
  matrix.forEach((cells, row) =>
    cells.forEach(
      (pairs, column) => pairs && row !== column && confusions.push({ row, column, pairs }),
    ),
  );
  return confusions.sort((a, b) => b.pairs - a.pairs);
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
  const many = classes.length > (PHONE.matches ? MOST_ON_A_PHONE : MOST_LABELLED);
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
  const places = many ? mostConfused(classes, confusions, focus) : classes.map((_, place) => place);
  if (whole) drawWholeMatrix(classes, byRow ? shares : matrix, byRow ? figure : count);
  else drawLabelledMatrix(report, places, byRow && shares);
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

// The indexes of the classes to show, when there are too many to show them all: the chosen class,
// those that it is most confused with, and then those of the largest confusions.
function mostConfused(classes, confusions, focus) {
  const chosen = focus.class === null ? [] : [classes.indexOf(focus.class)];
  const ofChosen = confusions.filter(
    ({ row, column }) => row === chosen[0] || column === chosen[0],
  );
  const largest = [...ofChosen.slice(0, 4), ...confusions.slice(0, 200)];
  const most = PHONE.matches ? MOST_ON_A_PHONE : 10;
  const involved = largest.flatMap(({ row, column }) => [row, column]);
  return [...new Set([...chosen, ...involved, ...classes.keys()])].slice(0, most);
}

// Draws the rows and columns at `places`, with their counts or, if given, their `shares` of a row.
function drawLabelledMatrix({ classes, matrix }, places, shares) {
  const largest = shares
    ? 1
    : Math.max(...places.flatMap((row) => places.map((column) => matrix[row][column])));
  const cell = (...indexes) => {
    const [row, column] = indexes.map((index) => places[index]);
    const value = (shares || matrix)[row][column];
    const text = shares ? cellPercent(value, places.length) : count(value);
    const wrong = row !== column && matrix[row][column] > 0;
    const content = wrong ? cellButton("cell", text, classes[row], classes[column]) : text;
    return [content, share(value, largest) ?? 0];
  };
  const names = places.map((place) => classes[place]);
  fill("matrix", matrixTable(names, cell));
}

function drawConfusions(
  { classes, matrix, adjusted_matrix: adjusted },
  shares,
  confusions,
  withheld,
) {
  const size = (cell) => (adjusted ?? matrix)[cell.row][cell.column];
  const unknown = withheld || confusions.some((cell) => size(cell) === null);
  const errors = unknown ? 0 : sum(confusions.map(size));
  const columns = [
    ["Actual", (cell) => wrappableName(classes[cell.row]), "text"],
    ["Predicted", (cell) => wrappableName(classes[cell.column]), "text"],
    [
      "Pairs",
      (cell) => cellButton("link", count(cell.pairs), classes[cell.row], classes[cell.column]),
    ],
    ["Of actual", (cell) => figure(shares[cell.row][cell.column])],
    ["Of errors", (cell) => figure(share(size(cell), errors)), "wide"],
  ];
  const listed = confusions.slice(0, MOST_CONFUSIONS);
  fill(
    "confusions",
    listed.length > 0 && foldable("confusions", listed, 10, (rows) => listTable(columns, rows)),
    !listed.length && note("No pair that was counted is wrong."),
    listed.length < confusions.length &&
      note(`${listed.length} of the ${count(confusions.length)} confusions are listed.`),
  );
}

// Draws all the classes as a heat map, whose cells give their classes when pointed at.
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
