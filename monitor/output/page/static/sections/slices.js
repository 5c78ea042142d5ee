// Segments ranked by evidence, and versions side by side.

// A bar from 0 to 1 with a dot for a figure, a band for its interval, and a line at `mark`.
function gauge({ value, interval: ends, worse, withheld }, mark) {
  const parts = [
    mark !== null && barPiece("mark", mark),
    ends && barPiece("range", ...ends),
    value !== null && barPiece("dot", value),
  ];
  return withProperties(make(worse ? "span.bar.bad" : "span.bar", parts), {
    title: ends ? `${withheld ? "withheld" : "95%"}: ${interval(ends)}` : "",
  });
}

function drawSegments({ report }, { title, unit, withheld, segments }) {
  const { whole, rows, values, causes } = segments;
  byId("segments").parentNode.hidden = SAVED && !rows.length;
  if (!rows.length) {
    const remedy = [
      "Name fields under ",
      code("segments"),
      " in the model's config to rank their values.",
    ];
    return fill("segments", note("No segment has cases here. ", remedy));
  }
  const columns = [
    ["Segment", (row) => sliceLink(row.segment, row.name), "text"],
    [title, (row) => showFigure(row)],
    unit === "ratio" && ["", (row) => gauge(row, whole)],
    ["Cases", (row) => count(row.cases)],
  ];
  const isChosen = (row) => row.segment === report.segment && row.name === report.value;
  fill(
    "segments",
    foldable("segments", rows, 8, (some) => listTable(columns, some, isChosen)),
    note(
      sentences(
        withheld
          ? "The whole is withheld, so those whose best reading is the worst come first."
          : `Those most surely worse than the whole, ${figure(whole)}, come first.`,
        rows.some((row) => row.worse) && "Red is more than chance.",
        values > rows.length && `${count(rows.length)} of the ${count(values)} values are listed.`,
      ),
    ),
    causeNotes(report, causes, "in some values"),
  );
}

function drawVersions({ report, versions }, { figures }) {
  const withInterval =
    (data) =>
    ({ index }) => {
      const shown = data.versions[index];
      const ends = !shown.withheld && shown.interval;
      return [showFigure(shown), ends && make("small.wide.under", interval(ends))];
    };
  const link = ({ name }) =>
    button("link", wrappableName(versionName(name)), () => choose({ version: name }));
  const columns = [
    ["Version", link, "text"],
    ...Object.entries(figures).map(([key, data]) => [
      METRICS[key] ?? words(key),
      withInterval(data),
    ]),
    ["Pairs", (row) => count(row.pairs)],
  ];
  const rows = versions.map((version, index) => ({ ...version, index }));
  byId("versions").parentNode.hidden = versions.length < 2;
  fill(
    "versions",
    listTable(columns, rows, (row) => row.name === report.version),
    rows.map(({ name, index }) => {
      const causes = Object.values(figures).flatMap((data) => data.versions[index].causes);
      return causeNotes(report, causes, `in ${versionName(name)}`);
    }),
  );
}
