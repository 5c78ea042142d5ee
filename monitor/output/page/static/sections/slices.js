// Segments ranked by evidence, and versions side by side.

// A figure and its interval on a scale from 0 to 1, against a mark to compare it with.
function gauge({ value, interval: ends, worse, withheld }, mark) {
  const parts = [
    mark !== null && stretch("mark", mark),
    ends && stretch("range", ...ends),
    value !== null && stretch("dot", value),
  ];
  return having(make(worse ? "span.bar.bad" : "span.bar", parts), {
    title: ends ? `${withheld ? "withheld" : "95%"}: ${interval(ends)}` : "",
  });
}

function drawSegments({ report }, { title, unit, withheld, segments: { whole, rows, values } }) {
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
    [title, (row) => shownFigure(row)],
    unit === "ratio" && ["", (row) => gauge(row, whole)],
    ["Cases", (row) => count(row.cases)],
  ];
  const isChosen = (row) => row.segment === report.segment && row.name === report.value;
  fill(
    "segments",
    folded("segments", rows, 8, (some) => list(columns, some, isChosen)),
    note(
      sentences(
        withheld
          ? "The whole is withheld, so those whose best reading is the worst come first."
          : `Those most surely worse than the whole, ${figure(whole)}, come first.`,
        rows.some((row) => row.worse) && "Red is more than chance.",
        values > rows.length && `${count(rows.length)} of the ${count(values)} values are listed.`,
      ),
    ),
  );
}

function drawVersions({ report, versions }, { figures }) {
  const withInterval =
    (own) =>
    ({ index }) => {
      const shown = own.versions[index];
      const ends = !shown.withheld && shown.interval;
      return [shownFigure(shown), ends && make("small.wide.under", interval(ends))];
    };
  const link = ({ name }) =>
    button("link", named(versionName(name)), () => choose({ version: name }));
  const columns = [
    ["Version", link, "text"],
    ...Object.entries(figures).map(([key, own]) => [METRICS[key] ?? words(key), withInterval(own)]),
    ["Pairs", (row) => count(row.pairs)],
  ];
  const rows = versions.map((version, index) => ({ ...version, index }));
  byId("versions").parentNode.hidden = versions.length < 2;
  fill(
    "versions",
    list(columns, rows, (row) => row.name === report.version),
  );
}
