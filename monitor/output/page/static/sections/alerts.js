// Is something wrong? The alerts of every model, and past incidents.

const STATES = { firing: "firing", pending: "pending", no_data: "no data", ok: "ok" };

function drawAlerts(view) {
  const { counts, shown } = view.alerts;
  const tally = Object.entries(STATES)
    .filter(([state]) => counts[state])
    .map(([state, text]) => `${count(counts[state])} ${text}`)
    .join(", ");
  const urgent = (counts.firing ?? 0) + (counts.pending ?? 0);
  const cannotJudge = shown.filter((alert) => alert.state === "no_data" && alert.reason).length;
  const heading = cannotJudge ? "No alert is firing, but some cannot judge" : "No alert is firing now";
  // It is not green, since a figure that no rule watches may have fallen.
  const calm = make("div.alert", make("b", tally ? heading : "No alert rules are set"), note(tally));
  const rows = (alerts) => alerts.map((alert) => alertRow(alert, view.time));
  const unrouted = sum(Object.values(view.unrouted));
  fill(
    "alerts",
    view.linked_incident && linkedIncident(view),
    !urgent && calm,
    foldable(
      "alerts",
      shown,
      Math.min(urgent + cannotJudge, 4),
      rows,
      urgent + cannotJudge ? "more" : "with no data",
    ),
    shown.length > 4 && urgent > 0 && note(`In all: ${tally}.`),
    unrouted > 0 && make("p.notice", unroutedText(view)),
  );
  document.title = counts.firing ? `(${counts.firing} firing) evalmon` : "evalmon";
}

function unroutedText({ unrouted, models }) {
  const reason = ([why, rows]) => {
    const fault =
      why === "unknown_model"
        ? `named no known model (${models.join(", ")})`
        : `failed as ${words(why)}`;
    return `${countOf(rows, "row")} ${fault}, and counted nowhere.`;
  };
  return sentences(Object.entries(unrouted).map(reason));
}

function sliceText({ segment, value, ...rest }) {
  const parts = Object.entries(rest)
    .filter(([, text]) => text)
    .map((pair) => pair.join(" "));
  return value ? [...parts, `${segment} = ${value}`] : parts;
}

// The choice that an alert's or an incident's link opens the page on.
const choiceOf = ({ url }) => Object.fromEntries(new URL(url, location.href).searchParams);

function alertRow(alert, now) {
  const { value } = alert;
  const reason =
    alert.state === "no_data"
      ? (alert.reason ?? alert.description)
      : (alert.explanation ?? alert.description);
  const level = () => (alert.in_seconds ? duration(value) : significant(value));
  const row = make(
    `div.alert.${alert.state}`,
    make(
      "div.what",
      make("span.state", STATES[alert.state]),
      make("b", alert.name),
      " ",
      make("span", alert.condition, value !== null && [": now ", make("b", level())]),
      note(
        [...sliceText(alert.slice), `for ${duration(now - secondsOf(alert.since))}`].join(" · "),
      ),
    ),
    button("link", "Show", () =>
      show({ ...(alert.metric && { metric: alert.metric }), ...choiceOf(alert) }),
    ),
    reason && make("p.words", reason),
    Object.values(alert.annotations).map((text) => make("p.note.words", withLinks(text))),
  );
  return withKey(row, alert.name, alert.slice);
}

function drawIncidents({ incidents, time }) {
  const latest =
    incidents.length > 0 && `, the last ${duration(time - secondsOf(incidents[0].end))} ago`;
  const noun = `past incident${incidents.length === 1 ? "" : "s"} of this model${latest}`;
  fill(
    "incidents",
    foldable("incidents", incidents, 0, (some) => some.map(incidentRow), noun),
  );
}

// An incident that has resolved. `action` is its button, and `more` any further sentences.
function resolvedRow(kind, incident, action, ...more) {
  const lasted = duration(secondsOf(incident.end) - secondsOf(incident.start));
  const when = `fired at ${timeText(incident.start)} UTC, for ${lasted}`;
  const row = make(
    `div.alert.${kind}`,
    make(
      "div.what",
      make("span.state", "resolved"),
      make("b", incident.alert),
      " ",
      note([...sliceText(incident.slice), when].join(" · ")),
    ),
    action,
    [incident.explanation, ...more].map((text) => make("p.words", text)),
  );
  return withKey(row, incident.alert, incident.slice, incident.start);
}

const incidentRow = (incident) =>
  resolvedRow(
    "past",
    incident,
    button("link", "Show", () => show(choiceOf(incident))),
  );

// What the page says when its link was to an alert that has since resolved.
function linkedIncident({ linked_incident: incident, charted }) {
  const present = button("link", "Show the present", () => choose({ from: null, to: null }));
  if (incident.lost) {
    const text = "This link's incident is no longer kept, so the figures below are not of it. ";
    return make("p.notice", text, present);
  }
  const figures = charted
    ? "The figures below are of this incident, not of the present."
    : "The model keeps no history, so the figures below are of the present, not of this incident.";
  return resolvedRow("linked", incident, present, make("b", figures));
}

// Text in which each http or https address, such as a runbook's, is a link.
function withLinks(text) {
  const link = (href) =>
    withProperties(make("a", href), { href, target: "_blank", rel: "noreferrer" });
  return text
    .split(/(https?:\/\/[^\s<>"]*[^\s<>".,;:)])/)
    .map((part, index) => (index % 2 ? link(part) : part));
}
