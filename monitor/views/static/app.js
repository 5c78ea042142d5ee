// What is chosen, where its data comes from, and when the page is drawn again.

const TOKEN = "evalmon-read-token";
// What a choice makes meaningless, because it belongs to the one before.
const DEPENDENTS = { model: ["version", "window", "class", "segment", "value"] };

// The live page keeps the choice in its address, so that a link shows what its sender saw.
let choice = SAVED ? {} : Object.fromEntries(new URLSearchParams(location.search));
let current = null;
let timer, request;
let paused = false;

function choose(changes, from = choice) {
  choice = { ...from };
  for (const key of Object.keys(changes)) for (const other of DEPENDENTS[key] ?? []) delete choice[other];
  choice = Object.fromEntries(Object.entries({ ...choice, ...changes }).filter(([, v]) => v !== null));
  if (!SAVED) history.pushState(null, "", `?${new URLSearchParams(choice)}`);
  load();
}

function savedView() {
  const narrow = (views, key) => {
    const fitting = views.filter((view) => view.report[key] === choice[key]);
    return fitting.length ? fitting : views;
  };
  return ["model", "version", "window"].reduce(narrow, SAVED.views)[0];
}

async function load() {
  if (SAVED) {
    current = savedView();
    return redraw();
  }
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  const began = performance.now();
  let answer, body;
  try {
    const token = sessionStorage.getItem(TOKEN);
    // A header holds bytes, so a token that is not ASCII goes as its UTF-8.
    const bytes = String.fromCharCode(...new TextEncoder().encode(token));
    answer = await fetch(`page/data?${new URLSearchParams(choice)}`, {
      headers: token ? { Authorization: `Bearer ${bytes}` } : {},
      signal: AbortSignal.any([own.signal, AbortSignal.timeout(20000)]),
    });
    body = await answer.json();
  } catch {
    if (own.signal.aborted) return;
    answer = null;
  }
  byId("sign-in").hidden = answer?.status !== 401;
  if (answer?.status === 401) return askForToken();
  byId("problem").hidden = Boolean(answer?.ok);
  byId("view").classList.toggle("stale", !answer?.ok);
  // A page that is slow to get is asked for less often.
  const interval = 1000 * Math.min(Math.max(current?.refresh_seconds ?? 0, 2), 5);
  timer = setTimeout(refresh, Math.max(interval, Math.min(4 * (performance.now() - began), 30000)));
  if (answer?.ok) {
    current = body;
    // The default is the busiest version, which must not change under the reader.
    if (body.report.pairs) choice.version ??= body.report.version;
    redraw();
  } else if (answer) {
    fill("problem", `This cannot be shown: ${body.error} `, button("link", "Start again", () => choose({}, {})));
  } else {
    const old = current && ` These figures are from ${instant(current.time)} UTC.`;
    fill("problem", "The service does not answer. Trying again.", old);
  }
}

function refresh() {
  if (!paused && !document.hidden && byId("sign-in").hidden) load();
}

function askForToken() {
  byId("refused").hidden = !sessionStorage.getItem(TOKEN);
  sessionStorage.removeItem(TOKEN);
  byId("view").hidden = byId("problem").hidden = true;
  current = null;
  byId("token").focus();
}

function classChoices({ report, focuses }) {
  const saved = new Set(focuses.map((focus) => focus.class));
  return report.classes.filter((name) => !SAVED || saved.has(name));
}

function drawPicker(view, focus) {
  const { report } = view;
  const plain = (name) => [name, name];
  const retired = view.retired_versions;
  const versions = [...new Set([...view.versions, ...(SAVED ? [] : retired)])];
  const pickers = {
    model: [report.model, view.models.map(plain)],
    version: [report.version, versions.map((v) => [v, versionName(v) + (!SAVED && retired.includes(v) ? " (retired)" : "")])],
    window: [report.window, view.windows.map(plain)],
    class: [focus.class ?? "", [["", "Macro average"], ...classChoices(view).map(plain)]],
  };
  for (const [key, [chosen, options]] of Object.entries(pickers)) {
    fill(key, options.map(([value, text]) => having(make("option", text), { value })));
    if (byId(key).value !== chosen) byId(key).value = chosen;
    byId(key).parentNode.hidden = Boolean(SAVED) && options.length < 2;
  }
  const clear = () => choose({ segment: null, value: null });
  fill("slice", report.segment && button("", `Only ${report.segment} = ${report.value} ×`, clear));
  const warming = report.warming && " It is new, and does not yet cover its whole span.";
  fill("span", describeWindow(view), warming);
}

const focusOf = ({ focuses }) =>
  focuses.find((focus) => (focus.class ?? "") === choice.class) ?? focuses[0];

function redraw() {
  if (!current) return;
  const view = current;
  const focus = focusOf(view);
  const measured = view.report.pairs > 0;
  // A window that has just emptied still has a past worth seeing.
  const charted = measured || Boolean(focus.over_time?.f1.value.some((value) => value !== null));
  const events = Object.values({ ...view.report.activity.events, ...view.report.activity.rejected });
  const shown = {
    view: true,
    pause: !SAVED,
    empty: !measured,
    headline: charted,
    where: measured || focus.versions.some((version) => version.pairs),
    confusion: measured,
    scores: measured,
    outcomes: sum(events) > 0,
  };
  for (const [id, visible] of Object.entries(shown)) byId(id).hidden = !visible;
  fill("title", SAVED?.title);
  fill("updated", !SAVED && `${instant(view.time).slice(11)} UTC`);
  drawAlerts(view);
  drawPicker(view, focus);
  drawWarnings(view);
  if (charted) drawHeadline(view, focus);
  drawSegments(view, focus);
  drawVersions(view, focus);
  drawCoverage(view);
  if (!measured) return drawEmpty(view);
  drawConfusion(view, focus);
  drawClasses(view, focus);
  drawScores(view, focus);
}

for (const key of ["model", "version", "window", "class"]) {
  byId(key).onchange = () => choose({ [key]: byId(key).value });
}
byId("threshold").oninput = ({ target }) => {
  Object.assign(settings, { threshold: target.valueAsNumber, advice: null });
  drawScores(current, focusOf(current));
};
byId("goals").onchange = ({ target }) => {
  if (target.reportValidity()) choose({ [target.name]: target.value || null });
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN, byId("token").value.trim());
  byId("token").value = "";
  load();
};
byId("pause").onclick = ({ target }) => {
  paused = !paused;
  having(target, { ariaPressed: String(paused), textContent: paused ? "Resume" : "Pause" });
  refresh();
};
window.onresize = redraw;
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
if (!SAVED) {
  document.onvisibilitychange = refresh;
  window.onpopstate = () => {
    choice = Object.fromEntries(new URLSearchParams(location.search));
    load();
  };
}
load();
