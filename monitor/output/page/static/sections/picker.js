// The controls that say which model, version, period, class and metric the page is about.

const RANGES = {
  "1h": "Last hour",
  "1d": "Last day",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
  "": "All history",
};
const METRICS = {
  ...HEADLINE,
  accuracy: "Accuracy",
  balanced_accuracy: "Balanced accuracy",
  mcc: "MCC",
  roc_auc: "ROC AUC",
};

const option = (value, text = value) =>
  withKey(withProperties(make("option", text), { value }), value);
const options = (labels) => Object.entries(labels).map((pair) => option(...pair));

// The classes that can be chosen. A saved report offers only those whose figures it holds.
function classChoices({ report, focuses }) {
  const saved = new Set(focuses.map((focus) => focus.class));
  return report.classes.filter((name) => !SAVED || saved.has(name));
}

// A period's option has, as its value, the part of the address that it stands for.
const periodValue = (period) => String(new URLSearchParams(period));

// The value that is chosen in the menu of periods, and the menu's options.
function periodPicker({ report, windows, charted }, ofIncident) {
  const ranges = Object.entries(RANGES).map(([from, text]) => option(periodValue({ from }), text));
  const { from = "", to = "" } = choice;
  const range = ofIncident ? { incident: choice.incident } : { from, ...(to && { to }) };
  const chosen = periodValue(report.window ? { window: report.window } : range);
  if (!report.window && !ranges.some(({ value }) => value === chosen))
    ranges.push(option(chosen, ofIncident ? "The incident" : "From and to"));
  const group = (label, items) => withProperties(make("optgroup", items), { label });
  const windowOptions = windows.map((window) => option(periodValue({ window }), window));
  return [chosen, [group("Window", windowOptions), charted && group("History", ranges)]];
}

function drawPicker(view, focus, metric) {
  const { report } = view;
  const ofIncident = Boolean(view.linked_incident?.end) && report.window === null;
  const retired = view.retired_versions ?? [];
  const versions = new Set([...view.versions.map(({ name }) => name), ...retired]);
  const versionOption = (name) =>
    option(name, versionName(name) + (retired.includes(name) ? " (retired)" : ""));
  // For each menu, by its id: the chosen value and the options.
  const pickers = {
    model: [report.model, view.models.map((name) => option(name))],
    version: [report.version, [...versions].map(versionOption)],
    period: SAVED ? ["", []] : periodPicker(view, ofIncident),
    class: [
      focus.class ?? "",
      [option("", "Macro average"), classChoices(view).map((name) => option(name))],
    ],
    metric: [
      metric,
      options(SAVED ? HEADLINE : { ...METRICS, [metric]: METRICS[metric] ?? words(metric) }),
    ],
  };
  for (const [key, [chosen, choices]] of Object.entries(pickers)) {
    fill(key, choices);
    if (byId(key).value !== chosen) byId(key).value = chosen;
    byId(key).parentNode.hidden = SAVED && byId(key).length < 2;
  }
  byId("range").hidden = SAVED || report.window !== null;
  const range = ofIncident ? { from: timeText(report.start), to: timeText(report.end) } : choice;
  for (const input of byId("range").elements) setField(input, range[input.name] ?? "");
  const clear = () => choose({ segment: null, value: null });
  fill("slice", report.segment && button("", `Only ${report.segment} = ${report.value} ×`, clear));
  fill(
    "span",
    SAVED ? describeSavedView(view) : describePeriod(view),
    report.warming && " It is new, and does not yet cover its whole span.",
  );
}

// Says which of a saved report's models and versions is on show, as paper must.
function describeSavedView({ report, models, versions }) {
  const parts = [
    models.length > 1 && `model ${report.model}`,
    versions.length > 1 && `version ${versionName(report.version)}`,
  ];
  return parts.some(Boolean) && `All below is of ${flatNodes(parts).join(", ")}.`;
}

function describePeriod({ window: spec, report }) {
  if (spec?.lifetime) return "Everything counted so far.";
  if (spec?.last) return `The last ${countOf(spec.last, "pair")}.`;
  const what = spec?.by === "outcome_time" ? "Outcomes that came" : "Predictions made";
  if (!report.start) return `${what} over ${duration(spec.duration)}.`;
  return `${what} from ${timeText(report.start)} to ${timeText(report.end)} UTC.`;
}

for (const key of ["model", "version", "class", "metric"]) {
  byId(key).onchange = () => choose({ [key]: byId(key).value });
}
byId("period").onchange = ({ target }) =>
  choose({ from: null, to: null, ...Object.fromEntries(new URLSearchParams(target.value)) });
byId("range").onchange = ({ currentTarget: { elements } }) =>
  choose({ from: elements.from.value.trim(), to: elements.to.value.trim() || null });
