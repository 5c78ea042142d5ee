// Segments ranked worst first, and versions side by side.

// Lowest first. What is undefined is not zero, so it goes last.
const worstFirst = (rows, key) =>
  rows.toSorted((a, b) => (a[key] ?? 2) - (b[key] ?? 2) || b.support - a.support);

// A figure and its interval on a scale from 0 to 1, against a mark to compare it with.
function gauge(row, key, mark) {
  const ends = row[`${key}_interval`];
  const parts = [
    mark != null && stretch("mark", mark),
    ends && stretch("range", ...ends),
    row[key] !== null && stretch("dot", row[key]),
  ];
  const kind = ends && mark != null && ends[1] < mark ? "span.bar.bad" : "span.bar";
  return having(make(kind, parts), { title: ends ? `95%: ${interval(ends)}` : "" });
}

function drawSegments({ report }, focus) {
  const key = settings.rank;
  drawSwitch("rank", focus.segments.length ? Object.entries(HEADLINE) : []);
  if (!focus.segments.length) {
    const hint = ["Name fields under ", make("code", "segments"), " in the model's config"];
    return fill("segments", note("No segment has pairs here. ", hint, " to rank their values."));
  }
  const whole = focus.over_time && !SAVED ? focus.over_time[key].value.at(-1) : figuresOf(report, focus)[key];
  const name = ({ segment, value }) => {
    const text = [make("small", named(segment), " "), named(value)];
    return SAVED ? text : button("link", text, () => choose({ segment, value }));
  };
  const columns = [
    ["Segment", name, "text"],
    [HEADLINE[key], (row) => figure(row[key])],
    ["", (row) => gauge(row, key, whole)],
    ["Support", (row) => count(row.support)],
    focus.class !== null && ["Pairs", (row) => count(row.pairs), "wide"],
  ].filter(Boolean);
  const isChosen = (row) => row.segment === report.segment && row.value === report.value;
  fill(
    "segments",
    folded("segments", worstFirst(focus.segments, key), 8, (rows) => list(columns, rows, isChosen)),
    note(
      `The upright mark is the whole window, ${figure(whole)}.`,
      focus.class !== null && " Red means that the 95% interval is wholly below it.",
    ),
  );
}

function drawVersions({ report }, focus) {
  const withInterval = (key) => (row) => [
    figure(row[key]),
    row[`${key}_interval`] && [make("br"), make("small.wide", interval(row[`${key}_interval`]))],
  ];
  const name = ({ version }) =>
    button("link", named(versionName(version)), () => choose({ version }));
  const columns = [
    ["Version", name],
    ...Object.entries(HEADLINE).map(([key, heading]) => [heading, withInterval(key)]),
    focus.versions.some((row) => row.roc_auc !== null) && ["ROC AUC", (row) => figure(row.roc_auc), "wide"],
    ["Pairs", (row) => count(row.pairs)],
  ].filter(Boolean);
  fill(
    "versions",
    list(columns, focus.versions, (row) => row.version === report.version),
    focus.versions.length < 2 &&
      note("Events that name another ", make("code", "version"), " get a row of their own."),
  );
}
