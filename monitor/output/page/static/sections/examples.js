// The cases behind a wrong cell of the matrix.

// The element that opened the cases, which gets the focus back when they close.
let casesOpener = null;
// Whether the cases have just been asked for, and are to be brought into view when they are drawn.
let revealCases = false;

function openCell(actual, predicted) {
  if (actual === predicted) return;
  [casesOpener, revealCases] = [document.activeElement, true];
  choose({ actual, predicted });
}

function closeCases() {
  const cells = [...document.querySelectorAll('#confusion [aria-expanded="true"]')];
  (cells.includes(casesOpener) ? casesOpener : cells[0])?.focus();
  choose({ actual: null, predicted: null });
}
byId("examples").onkeydown = ({ key }) => key === "Escape" && closeCases();

// A button that opens the examples of one cell.
const cellButton = (kind, label, actual, predicted) =>
  withProperties(
    button(kind, label, () => openCell(actual, predicted)),
    {
      ariaExpanded: String(actual === choice.actual && predicted === choice.predicted),
    },
  );

function drawExamples({ report, examples }) {
  const { actual, predicted } = choice;
  const [row, column] = [actual, predicted].map((name) => report.classes.indexOf(name));
  byId("examples").hidden = !report.matrix || row < 0 || column < 0;
  if (byId("examples").hidden) return;
  const rows = (examples ?? []).filter(
    (row) => row.actual === actual && row.prediction === predicted,
  );
  const anyHas = (key) => rows.some((row) => row[key] != null);
  const columns = [
    anyHas("id") && ["Id", (row) => row.id, "text"],
    anyHas("file") && ["Row", (row) => `${row.file}, row ${count(row.row)}`, "text"],
    anyHas("timestamp") && [
      "Time (UTC)",
      (row) => row.timestamp && timeText(row.timestamp),
      "text",
    ],
    anyHas("score") && ["Score", (row) => row.score !== null && significant(row.score, 4)],
    [
      "",
      (row) =>
        [
          ...Object.entries(row.segments).map((pair) => pair.join(" = ")),
          ...(row.assumed ? ["assumed"] : []),
        ].join(", "),
      "text",
    ],
  ];
  const remedy = SAVED
    ? ["Give ", code("--show 10"), " to list them."]
    : ["Set ", code("examples: 50"), " in the model's config to keep them."];
  const close = button("link", "Close", closeCases);
  fill(
    "examples",
    make("div.heading", make("h3", `Newest cases of ${actual} taken for ${predicted}`), close),
    rows.length > 0 &&
      make(
        "div.scroll",
        foldable("examples", rows, 10, (shown) => listTable(columns, shown)),
      ),
    !examples && note("There are no examples. ", remedy),
    examples && note(describeCases(rows.length, report.matrix[row][column])),
  );
  if (revealCases) {
    revealCases = false;
    byId("examples").focus({ preventScroll: true });
    byId("examples").scrollIntoView({ block: "nearest" });
  }
}

// Says how many of the cell's pairs are listed.
function describeCases(listed, pairs) {
  if (listed >= pairs) return listed ? "" : "This period has no such case.";
  const all = `the ${countOf(pairs, "case")} of this period`;
  const why = SAVED ? "" : " Only the model's newest cases are kept.";
  return listed ? `These are ${count(listed)} of ${all}.${why}` : `None of ${all} is kept.${why}`;
}
