// The section that says why there is no figure to show.

function drawEmpty(view) {
  const arrived = sum(Object.values(view.report.activity.events)) > 0;
  const [title, ...parts] = arrived ? withoutPairs(view) : withoutEvents(view);
  fill("empty", make("h2", title), parts);
}

// This and `withoutPairs` give the section's title, followed by its contents.
function withoutEvents({ report, unrouted = {}, sample_event: event }) {
  const rejectedRows = sum(Object.values(report.activity.rejected));
  const unroutedRows = sum(Object.values(unrouted));
  const shellQuote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const query = new URLSearchParams({ model: report.model, dry_run: true });
  const command = () => [
    `curl ${shellQuote(new URL(`api/v1/events?${query}`, location.href).href)}`,
    "-H 'Content-Type: application/json'",
    `-d ${shellQuote(JSON.stringify(event))}`,
  ];
  let title = "No events yet";
  if (rejectedRows) title = "Every row was rejected";
  else if (unroutedRows) title = "Rows have come, but none for this model";
  return [
    title,
    rejectedRows > 0 &&
      make("p.bad", `${countOf(rejectedRows, "row")} could not be counted: the reasons are below.`),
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

function withoutPairs({ report, window: spec, lifetime_pairs: pairsElsewhere, charted }) {
  const awaiting = report.awaiting_outcome;
  const reasons = [
    awaiting > 0 &&
      `${countOf(awaiting, "prediction")} here await an outcome: a row with the prediction's id and its actual class.`,
    pairsElsewhere > 0 &&
      `${countOf(pairsElsewhere, "pair")} have been counted, but their timestamps lie outside this period.`,
    spec?.offset > 0 &&
      `This window takes predictions only once they are ${duration(spec.offset)} old.`,
    report.activity.held_outcomes > 0 &&
      !awaiting &&
      !pairsElsewhere &&
      `${countOf(report.activity.held_outcomes, "outcome")} came before any prediction with the same id.`,
  ];
  const showAllHistory = () => choose({ from: "", to: null });
  return [
    awaiting ? "No prediction here has an outcome" : "No prediction falls in this period",
    flatNodes(reasons).map((reason) => make("p", reason)),
    pairsElsewhere > 0 &&
      charted &&
      choice.from !== "" &&
      button("", "Show all history", showAllHistory),
  ];
}
