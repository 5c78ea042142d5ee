// What really happened, when there is no figure to show.

function drawEmpty(view) {
  const arrived = sum(Object.values(view.report.activity.events)) > 0;
  const [title, ...parts] = arrived ? withoutPairs(view) : withoutEvents(view);
  fill("empty", make("h2", title), parts);
}

function withoutEvents({ report, unrouted = {}, sample_event: event }) {
  const [own, strays] = [report.activity.rejected, unrouted].map((rows) =>
    sum(Object.values(rows)),
  );
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const query = new URLSearchParams({ model: report.model, dry_run: true });
  const command = () => [
    `curl ${quote(new URL(`api/v1/events?${query}`, location.href).href)}`,
    "-H 'Content-Type: application/json'",
    `-d ${quote(JSON.stringify(event))}`,
  ];
  return [
    own
      ? "Every row was rejected"
      : strays
        ? "Rows have come, but none for this model"
        : "No events yet",
    own > 0 && make("p.bad", `${counted(own, "row")} could not be counted: the reasons are below.`),
    !SAVED && [
      make("p", "This checks a prediction with its outcome, and counts nothing:"),
      make("pre", command().join(" \\\n  ")),
      note(
        "Send your own without ",
        code("&dry_run=true"),
        ", or a file with ",
        code("evalmon send FILE"),
        ". A service with a write token needs it as a bearer token.",
      ),
    ],
  ];
}

function withoutPairs({ report, window: spec, lifetime_pairs: elsewhere, charted }) {
  const awaiting = report.awaiting_outcome;
  const reasons = [
    awaiting > 0 &&
      `${counted(awaiting, "prediction")} here await an outcome: a row with the prediction's id and its actual class.`,
    elsewhere > 0 &&
      `${counted(elsewhere, "pair")} have been counted, but their timestamps lie outside this period.`,
    spec?.offset > 0 &&
      `This window takes predictions only once they are ${duration(spec.offset)} old.`,
    report.activity.held_outcomes > 0 &&
      !awaiting &&
      !elsewhere &&
      `${counted(report.activity.held_outcomes, "outcome")} came before any prediction with the same id.`,
  ];
  const all = () => choose({ from: "", to: null });
  return [
    awaiting ? "No prediction here has an outcome" : "No prediction falls in this period",
    nodes(reasons).map((reason) => make("p", reason)),
    elsewhere > 0 && charted && choice.from !== "" && button("", "Show all history", all),
  ];
}
