// Since when, and where? The explanation of a change, and the verdict between versions.

// The CSS class of each verdict that has a colour.
const VERDICTS = { better: "good", worse: "bad", mixed: "warn" };

function sliceLink(segment, value) {
  const text = [make("small", wrappableName(segment), " "), wrappableName(value ?? "(none)")];
  return SAVED || value === null ? text : button("link", text, () => choose({ segment, value }));
}

// The bad news of every version in use. A saved page has its news in its heading instead.
function drawNews({ report, alerts }, findings) {
  const isAlertedOn = ({ version, metric }) =>
    alerts.shown.some(
      ({ explanation, slice, metric: watched }) =>
        explanation &&
        [slice.model, slice.version, watched].join() === [report.model, version, metric].join() &&
        (slice.class ?? "") === (choice.class ?? report.positive ?? ""),
    );
  // The page's alerts and warnings say some of it already.
  const isNew = (item) =>
    item.kind === "withheld" ? item.version !== report.version : !isAlertedOn(item);
  const bad = (findings?.news ?? []).filter(({ kind }) => kind !== "calm" && kind !== "unknown");
  fill(
    "news",
    bad.filter(isNew).map(({ kind, summary }) => make(`p.news.${kind}`, summary)),
  );
}

// `findings` is null while they are being worked out, and undefined if there will be none.
function drawExplanation(findings) {
  byId("change").hidden = findings === undefined;
  if (!findings) return fill("explanation", note("Looking for a change…"));
  const { problem, summary, finding, slices, chart, scope } = findings.explanation;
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
        scope,
        changed && slices.length > 0 && "The table has only the slices that lost the most.",
        changed && "It says where the change is, not what caused it.",
      ),
    ),
  );
}

function verdictParagraphs(comparison) {
  const { problem, summary, verdict, figures, warnings, start, end } = comparison;
  const candidate = versionName(comparison.candidate_version);
  if (problem) {
    const baseline = versionName(comparison.baseline_version);
    return note(`No verdict on ${candidate} against ${baseline}: ${problem}.`);
  }
  const isWorseSomewhere = figures.some(({ segments }) => Object.keys(segments).length > 0);
  const tone = verdict !== "worse" && isWorseSomewhere ? "warn" : (VERDICTS[verdict] ?? "");
  return [
    make("p.verdict", make(`b.${tone}`, `${candidate}: ${verdict}.`), " ", summary),
    start && note(`This compares all segments, from ${timeText(start)} to ${timeText(end)} UTC.`),
    warningsOf(warnings),
  ];
}

function drawVerdicts(findings) {
  const { comparisons = [], not_compared: others = [] } = findings ?? {};
  fill(
    "verdicts",
    comparisons.map(verdictParagraphs),
    others.length > 0 && note(`It is not compared with ${others.map(versionName).join(", ")}.`),
    findings === undefined && note("A verdict needs history, and the model keeps none."),
    findings && !findings.comparisons && note(`No verdict: ${findings.explanation.problem}.`),
  );
}
