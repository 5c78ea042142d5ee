// The overview: a line for each model, with those that need attention first. The service ranks
// them, and words the reasons.

const STATUSES = {
  firing: "firing",
  fallen: "fallen",
  withheld: "withheld",
  cannot_judge: "cannot judge",
  silent: "silent",
  ok: "fine",
};
const COLUMNS = { precision: "Precision", recall: "Recall", accuracy: "Accuracy" };

// The overview's data, or null while the page shows one model.
let fleet = null;

// Shows the overview if that is what the service has sent, and otherwise hides it.
function showOverview(view) {
  fleet = view.overview ? view : null;
  byId("overview").hidden = !fleet;
  byId("all-models").hidden = !(view.models?.length > 1);
  if (!fleet) return;
  [current, byId("view").hidden] = [null, true];
  setField(byId("find"), choice.find ?? "");
  drawOverview();
}

const labelTexts = ({ labels }) => Object.entries(labels).map((pair) => pair.join("="));
const statusesOf = ({ attention }) =>
  attention.length ? attention.map(({ cause }) => cause) : ["ok"];
// The CSS class of a status. "withheld" itself is the class of a withheld figure.
const toneOf = (status) => (status === "withheld" ? "unknown" : status);

// Whether a model has each of the words that the reader has typed. A word such as `team=risk` must
// begin a label, so that it does not also find `subteam=risk`.
function isFound(model) {
  const labels = labelTexts(model).map((text) => text.toLowerCase());
  const statuses = statusesOf(model).map((status) => STATUSES[status]);
  const text = [model.name, ...labels, ...statuses].join(" ").toLowerCase();
  const typed = (choice.find ?? "").toLowerCase().split(/\s+/);
  return typed.every((word) => text.includes(word.includes("=") ? ` ${word}` : word));
}

function findModels(text) {
  choice = text ? { find: text } : {};
  history.replaceState(null, "", address());
  setField(byId("find"), text);
  drawOverview();
}

function drawOverview() {
  const all = fleet.overview;
  const found = all.filter(isFound);
  const { true: fine = [], false: urgent = [] } = Object.groupBy(found, (m) => m.status === "ok");
  const needy = all.filter((model) => model.status !== "ok").length;
  let title = `${count(needy)} of ${countOf(all.length, "model")} need${needy === 1 ? "s" : ""} attention`;
  if (!needy) title = `None of the ${countOf(all.length, "model")} needs attention`;
  fill("overview-title", all.length ? title : "No models yet");
  document.title = needy ? `(${needy}) evalmon` : "evalmon";
  byId("find").hidden = !all.length;
  fill("tally", Object.keys(STATUSES).map(tallyButton));
  const unrouted = sum(Object.values(fleet.unrouted));
  const group = (models) => models.length > 0 && [columnHeadings(), models.map(standingRow)];
  fill(
    "fleet",
    unrouted > 0 &&
      make("p.notice", `${countOf(unrouted, "row")} reached no model, and counted nowhere.`),
    !all.length && note("A model shows here once it has events. Send some with ", code("evalmon send FILE"), "."),
    all.length > 0 && !found.length && note("No model has these words."),
    group(urgent),
    urgent.length > 0 && fine.length > 0 && make("h3", "Fine"),
    group(fine),
    found.length > 0 &&
      note("Figures are of each model's first window that has pairs. Precision and recall are of its positive class."),
  );
}

// A button that counts the models of one status, and shows only those.
function tallyButton(status) {
  const models = fleet.overview.filter((model) => statusesOf(model).includes(status));
  const word = STATUSES[status];
  const pressed = choice.find === word;
  const label = [make("b", count(models.length)), ` ${word}`];
  const element = button(toneOf(status), label, () => findModels(pressed ? "" : word));
  return models.length > 0 && withKey(withProperties(element, { ariaPressed: String(pressed) }), status);
}

function columnHeadings() {
  const titles = [...Object.values(COLUMNS), "Pairs", "Last prediction"];
  const cells = titles.map((title) => make("span.cell", title));
  return withProperties(make("div.standing.columns", make("span", "Model"), cells), { ariaHidden: "true" });
}

function standingRow(model) {
  const { version, window, pairs, figures } = model.headline;
  const link = (text, href) => withProperties(make("a", text), { href });
  const cell = (title, content, kind = "") => make(`span.cell.${kind}`, make("small", title), content);
  const query = new URLSearchParams({ model: model.name, ...(window && { version, window }) });
  const age = model.last_prediction && fleet.time - secondsOf(model.last_prediction);
  const row = make(
    `div.standing.${toneOf(model.status)}`,
    make(
      "span.title",
      link(model.name, `?${query}`),
      " ",
      version && make("small", version),
      labelTexts(model).map((text) => [" ", button("link", text, () => findModels(text))]),
    ),
    Object.entries(COLUMNS).map(([key, title]) => cell(title, showFigure(figures[key] ?? {}))),
    cell("Pairs", window ? count(pairs) : "-", "pairs"),
    cell("Last prediction", age === null ? "never" : `${duration(age)} ago`),
    model.attention.map(({ cause, text, url }) =>
      make(`p.reason.${toneOf(cause)}`, make("span.state", STATUSES[cause]), " ", text, " ", link("Show", url)),
    ),
  );
  return withKey(row, model.name);
}

byId("find").oninput = ({ target }) => findModels(target.value);
