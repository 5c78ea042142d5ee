// The cases behind a wrong cell of the matrix.

function openCell(actual, predicted) {
  if (actual === predicted) return;
  choose({ actual, predicted });
  byId("examples").hidden = false;
  byId("examples").scrollIntoView({ block: "nearest" });
}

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
  byId("examples").hidden = !report.classes.includes(actual) || !report.classes.includes(predicted);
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
  const close = button("link", "Close", () => choose({ actual: null, predicted: null }));
  fill(
    "examples",
    make("div.heading", make("h3", `Newest cases of ${actual} taken for ${predicted}`), close),
    rows.length > 0 &&
      make(
        "div.scroll",
        foldable("examples", rows, 10, (shown) => listTable(columns, shown)),
      ),
    !examples && note("There are no examples. ", remedy),
    examples &&
      note(
        rows.length
          ? !SAVED && "These are the newest that are kept, whatever the period."
          : "None is kept.",
      ),
  );
}
