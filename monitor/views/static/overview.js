// The top of the page: alerts, the window, and precision, recall and F1 over time.

const STATES = { firing: "firing", pending: "pending", no_data: "no data", ok: "ok" };

function drawAlerts(view) {
  const { counts, shown } = view.alerts;
  const tally = Object.entries(STATES)
    .filter(([state]) => counts[state])
    .map(([state, words]) => `${count(counts[state])} ${words}`)
    .join(", ");
  const urgent = (counts.firing ?? 0) + (counts.pending ?? 0);
  const calm = make(
    counts.ok && !counts.no_data ? "div.alert.calm" : "div.alert",
    make("b", tally ? "No alert is firing" : "No alert rules are set"),
    note(tally),
  );
  const rows = folded("alerts", shown, Math.min(urgent, 4), (some) =>
    some.map((alert) => alertRow(alert, view.time)),
  );
  const summary = shown.length > 4 && urgent > 0 && note(`In all: ${tally}.`);
  fill("alerts", !urgent && !(SAVED && !tally) && calm, rows, summary);
  if (!SAVED) document.title = counts.firing ? `(${counts.firing} firing) evalmon` : "evalmon";
}

function alertRow(alert, now) {
  const { segment, value, ...rest } = alert.slice;
  const where = Object.entries(rest).filter(([, text]) => text).map((pair) => pair.join(" "));
  if (value) where.push(`${segment} = ${value}`);
  const target = { ...rest, ...(value && { segment, value }) };
  if (!target.version) delete target.version;
  if (alert.average) target.class = "";
  const level = Number.isInteger(alert.value) ? count(alert.value) : figure(alert.value);
  return make(
    `div.alert.${alert.state}`,
    make(
      "div.what",
      make("span.state", STATES[alert.state]),
      make("b", alert.name),
      " ",
      make("span", alert.condition, alert.value !== null && [": now ", make("b", level)]),
      note([...where, `for ${duration(now - Date.parse(alert.since) / 1000)}`].join(" · ")),
    ),
    !SAVED && button("link", "Show", () => choose(target, {})),
    Object.values(alert.annotations).map((text) => make("p.note.words", text)),
  );
}

function drawWarnings({ report }) {
  const draw = ({ code, message }) => make("p.notice", make("b", `${code}: `), message);
  const adjusted = `The ratios are adjusted for ${report.adjusted_by.join(" and ")}. Pairs and support are as counted.`;
  fill("warnings", report.warnings.map(draw), report.adjusted_by.length > 0 && note(adjusted));
}

function describeWindow({ window: spec, report }) {
  if (spec.lifetime) return SAVED ? "" : "Everything counted so far.";
  if (spec.last) return `The last ${count(spec.last)} pairs.`;
  const what = spec.by === "outcome_time" ? "Outcomes that came" : "Predictions made";
  if (!report.start) return `${what} over ${duration(spec.duration)}.`;
  const [start, end] = [report.start, report.end].map((time) => instant(Date.parse(time) / 1000));
  return `${what} from ${start} to ${end} UTC.`;
}

function drawEmpty(view) {
  const { report } = view;
  const { events, rejected } = report.activity;
  const refused = sum(Object.values(rejected));
  let parts;
  if (!sum(Object.values(events))) {
    const [first = "ham", second = "spam"] = report.classes;
    const event = JSON.stringify({ model: report.model, prediction: second, actual: first });
    const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
    const command = [
      `curl ${quote(new URL("api/v1/events", location.href).href)}`,
      "-H 'Content-Type: application/json'",
      `-d ${quote(event)}`,
    ];
    parts = [
      make("h2", "No events yet"),
      refused > 0 && make("p.bad", `${count(refused)} rows were rejected: the reasons are below.`),
      !SAVED && [
        make("p", "Send a prediction with its outcome. This one would be counted like any other:"),
        make("pre", command.join(" \\\n  ")),
        note("Or send a file with ", make("code", "evalmon send FILE"), ". ",
          "A service with a write token needs it as a bearer token."),
      ],
    ];
  } else {
    const { offset } = view.window;
    const reasons = [
      report.awaiting_outcome > 0 &&
        `${count(report.awaiting_outcome)} predictions await their outcome. ` +
          "An outcome is a row with the prediction's id and its actual class.",
      offset > 0 && `This window takes predictions only once they are ${duration(offset)} old.`,
      view.windows.length > 1 && "Another window may have some.",
    ];
    const text = nodes(reasons).map((reason) => make("p", reason));
    parts = [make("h2", "No prediction here has an outcome"), text];
  }
  fill("empty", parts);
}

function drawHeadline({ report }, focus) {
  const own = figuresOf(report, focus);
  for (const [key, name] of Object.entries(HEADLINE)) {
    const ends = own[`${key}_interval`];
    const title = focus.class === null ? `${name}, macro average` : `${name} of ${focus.class}`;
    fill(key, fact(title, figure(own[key]), ends && `95%: ${interval(ends)}`));
  }
  fill(
    "overall",
    fact("Pairs", count(report.pairs), focus.class !== null && `${count(own.support)} of this class`),
    report.matrix
      ? [
          fact("Accuracy", figure(report.accuracy), `majority baseline ${figure(report.majority_baseline)}`),
          fact("Balanced accuracy", figure(report.balanced_accuracy)),
          fact("MCC", figure(report.mcc)),
          fact("Kappa", figure(report.kappa)),
        ]
      : [
          fact("Accuracy", figure(report.accuracy), "exactly the actual classes"),
          fact("Hamming loss", figure(report.hamming_loss)),
          fact("F1, micro average", figure(report.micro.f1)),
        ],
    own.amount_missed != null &&
      fact("Recall by amount", figure(own.amount_recall), `${count(own.amount_missed)} missed`),
    fact("Have an outcome", figure(report.coverage), `${count(report.awaiting_outcome)} await one`),
  );
  drawOverTime(report, focus);
}

const figuresOf = (report, focus) =>
  focus.class === null ? report.macro : report.per_class[focus.class];

function drawOverTime(report, focus) {
  const past = focus.over_time;
  const age = SAVED ? 0 : past.x.at(-1) - past.x[0];
  const ranges = [900, 3600, 21600].filter((span) => span < age).map((s) => [s, duration(s)]);
  drawSwitch("range", ranges.length ? [...ranges, [Infinity, "All"]] : []);
  const notes = past && [
    !SAVED && "Each point is the whole window at that time (UTC).",
    SAVED && (past.axis === "row" ? "Each point is a run of rows." : "Each point is a period (UTC)."),
    focus.class === null ? "Choose a class for intervals." : "The band is the 95% interval.",
    report.segment && "The charts are of all segments together.",
    !SAVED && past.x.length < 2 && "No earlier samples are kept of this class yet.",
  ];
  fill("time-note", nodes([notes]).join(" "));
  for (const key of Object.keys(HEADLINE)) {
    byId(`${key}-chart`).hidden = !past;
    if (past) drawLine(key, past, focus.limits.filter((limit) => limit.metric === key));
  }
}

function clockFormat(seconds) {
  const formats = [[600, "%H:%M:%S"], [2 * 86400, "%H:%M"], [150 * 86400, "%b %-d"]];
  return formats.find(([span]) => seconds < span)?.[1] ?? "%b %Y";
}

function drawLine(key, past, limits) {
  const first = past.x.findIndex((x) => x >= past.x.at(-1) - settings.range);
  const [value, low, high] = ["value", "low", "high"].map((part) => past[key][part].slice(first));
  const x = past.x.slice(first).map((at) => (past.axis === "time" ? instant(at) : at));
  // One outline for each unbroken run, so that the band has the line's gaps.
  const runs = [[]];
  low.forEach((end, i) => (end === null ? runs.push([]) : runs.at(-1).push(i)));
  const outline = (out, back) =>
    runs
      .filter((run) => run.length)
      .flatMap((run) => [...run.map((i) => out[i]), ...run.map((i) => back[i]).reverse(), null]);
  const band = line(outline(x, x), outline(low, high), "band", {
    fill: "toself",
    fillcolor: colour("band"),
    line: { width: 0 },
    hoverinfo: "skip",
  });
  const alone = (i) => value[i - 1] == null && value[i + 1] == null;
  const trace = line(x, value, "main", {
    mode: "lines+markers",
    marker: { size: value.map((_, i) => (alone(i) ? 7 : 0)), opacity: 1, line: { width: 0 } },
    text: value.map((v, i) => label(`${figure(v)} ${low[i] === null ? "" : `(${interval([low[i], high[i]])})`}`)),
    hovertemplate: "%{text}<extra></extra>",
  });
  // The scale follows the line, since a first wide interval would flatten all that comes after.
  const levels = [...value, low.at(-1), high.at(-1), ...limits.map((limit) => limit.value)];
  const known = levels.filter((level) => level != null);
  const [bottom, top] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const room = Math.max(0.05, (top - bottom) * 0.2);
  const across = { xref: "paper", x0: 0, x1: 1, type: "line" };
  const lone = past.axis === "time" && x.length === 1;
  plot(`${key}-chart`, [band, trace], {
    hovermode: "x",
    margin: { l: 40, r: 20, t: 8, b: past.axis === "row" ? 40 : 24 },
    xaxis: axis(past.axis === "row" ? "Row" : "", {
      type: past.axis === "time" ? "date" : "linear",
      tickformat: past.axis === "time" ? clockFormat(past.x.at(-1) - past.x[first]) : ",d",
      hoverformat: past.axis === "time" ? "%Y-%m-%d %H:%M:%S" : ",d",
      automargin: false,
      showgrid: false,
      ticks: "outside",
      tickcolor: colour("rule"),
      nticks: 4,
      tickangle: 0,
      range: lone ? [-30, 30].map((s) => instant(past.x.at(-1) + s)) : x.length > 1 && [x[0], x.at(-1)],
    }),
    yaxis: axis("", { range: [Math.max(bottom - room, -0.02), Math.min(top + room, 1.02)], nticks: 5 }),
    shapes: limits.map(({ value: y }) => ({
      ...across, y0: y, y1: y, line: { color: colour("bad"), width: 1, dash: "dash" },
    })),
    // Labels take turns at the four corners, so that limits close together stay readable.
    annotations: limits.toSorted((a, b) => a.value - b.value).map((limit, i) => ({
      text: `${label(limit.name, 30)} ${Number(limit.value.toFixed(3))}`,
      xref: "paper",
      x: (i >> 1) % 2,
      y: limit.value,
      xanchor: (i >> 1) % 2 ? "right" : "left",
      yanchor: i % 2 ? "bottom" : "top",
      showarrow: false,
      font: { size: 11, color: colour("bad") },
    })),
  });
}
