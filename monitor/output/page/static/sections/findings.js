// Since when, and where? The explanation of a change, and the verdict between versions.

// The CSS class of each verdict that has a colour.
const VERDICTS = { better: "good", worse: "bad", mixed: "warn" };

function sliceLink(segment, value) {
  const text = [make("small", wrappableName(segment), " "), wrappableName(value ?? "(none)")];
  return SAVED || value === null ? text : button("link", text, () => choose({ segment, value }));
}

// `findings` is null while they are being worked out, and undefined if there will be none.
function drawExplanation(view, findings) {
  byId("change").hidden = findings === undefined;
  if (!findings) return fill("explanation", note("Looking for a change…"));
  const { problem, summary, finding, slices, chart } = findings.explanation;
  if (problem) return fill("explanation", note(`This cannot be said: ${problem}.`));
  const columns = [
    ["Slice, by extra errors", (row) => sliceLink(row.segment, row.value), "text"],
    ["Before", (row) => figure(row.before)],
    ["After", (row) => figure(row.after)],
    ["Cases", (row) => count(row.cases), "wide"],
    ["Extra errors", (row) => count(row.extra_errors)],
  ];
  const isNamed = (row) => row === slices[0] && finding !== "everywhere";
  const table = (rows) => listTable(columns, rows, isNamed);
  const changed = finding !== "none" && finding !== "withheld";
  fill(
    "explanation",
    make("p.lead", summary),
    changed &&
      make(
        "div.grid.two",
        timeChart(chart),
        slices.length > 0 && make("div.scroll", foldable("changes", slices, 5, table)),
      ),
    note(
      sentences(
        view.charted &&
          `This looks at all segments, from ${view.charted.map(timeText).join(" to ")} UTC.`,
        changed && "It says where the change is, not what caused it.",
      ),
    ),
  );
}

function drawVerdicts(findings) {
  const verdict = ({
    problem,
    summary,
    verdict,
    warnings,
    start,
    end,
    baseline_version: baseline,
  }) => {
    if (problem) return note(`No verdict against ${versionName(baseline)}: ${problem}.`);
    return [
      make("p.verdict", make(`b.${VERDICTS[verdict] ?? ""}`, `${verdict}.`), " ", summary),
      start && note(`This compares all segments, from ${timeText(start)} to ${timeText(end)} UTC.`),
      warningsOf(warnings),
    ];
  };
  fill("verdicts", findings?.comparisons.map(verdict));
}
