// The live page's data comes from the service. Its address holds the choice, so that a link shows
// what its sender saw.

const TOKEN = "evalmon-read-token";
// The keys of a choice that say which figures are shown. Together they are its subject.
const SUBJECT = ["model", "version", "class", "metric", "segment", "value", ...PERIOD];
const TIMEOUT = 20_000;

let timer; // of the next refresh
let request; // the AbortController of the latest request for data
let shownSubject;
let paused = false;
let released = null; // while a pointer is down, a promise of its release
// The latest findings, the subject that they are about, and when to ask for them again.
let findingsState = { subject: null, due: 0, findings: null };

const address = () => `?${new URLSearchParams(choice)}`;
const subjectOf = (chosen) => JSON.stringify(SUBJECT.map((key) => chosen[key]));

function show(wanted) {
  choice = wanted;
  history.pushState(null, "", address());
  load();
}

function showAddress() {
  choice = Object.fromEntries(new URLSearchParams(location.search));
  load();
}

// Asks the service about the present choice, and gives the answer's status and body. The status is
// 0 if the service does not answer.
async function get(route, ...signals) {
  const token = sessionStorage.getItem(TOKEN);
  // A header holds bytes, so a token that is not ASCII goes as its UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  try {
    const answer = await fetch(`page/${route}${address()}`, {
      headers: token ? { Authorization: `Bearer ${bytes}` } : {},
      signal: AbortSignal.any([...signals, AbortSignal.timeout(TIMEOUT)]),
    });
    return { status: answer.status, body: await answer.json() };
  } catch {
    return { status: 0 };
  }
}

// Hides the figures if they are of an earlier choice, so that they never show under the wrong
// labels. Says whether it hid them.
function hideOutdated() {
  const outdated = current !== null && subjectOf(choice) !== shownSubject;
  byId("view").classList.toggle("outdated", outdated);
  return outdated;
}

// Gets and draws the data for the present choice, and sets the time of the next refresh.
async function load() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  const began = performance.now();
  const focused = document.activeElement;
  const outdated = hideOutdated();
  const slow = setTimeout(() => signal.aborted || drawProblem({ status: 0 }), TIMEOUT / 4);
  const answer = await get("data", signal);
  clearTimeout(slow);
  await released; // nothing may move between a press and its release
  if (signal.aborted) return;
  byId("sign-in").hidden = answer.status !== 401;
  if (answer.status === 401) return askForToken();
  // A page that is slow to get is asked for less often.
  const interval = 1000 * Math.min(Math.max(answer.body?.refresh_seconds ?? 0, 2), 5);
  const backOff = Math.min(4 * (performance.now() - began), 30_000);
  timer = setTimeout(refresh, Math.max(interval, backOff));
  drawProblem(answer);
  if (answer.status !== 200) return;
  accept(answer.body);
  // Hiding the old figures takes the focus from a control among them, so it is given back.
  if (outdated && document.activeElement === document.body) focused.focus({ preventScroll: true });
}

function accept(view) {
  fill("updated", `${isoOf(view.time).slice(11, 19)} UTC`);
  byId("pause").hidden = false;
  showOverview(view);
  if (view.overview) return;
  const { model, version, window } = view.report;
  // Defaults go into the address, so that they cannot change under the reader or in a link.
  choice = { model, ...(view.version_seen && { version }), ...(window && { window }), ...choice };
  // A rule's link names an average as a metric, where the pickers have it as a class.
  if (choice.metric?.startsWith("macro_")) choice = { ...choice, class: "", metric: view.metric };
  if (address() !== location.search) history.replaceState(null, "", address());
  [current, shownSubject] = [view, subjectOf(choice)];
  hideOutdated();
  if (view.charted) loadFindings();
  drawWithFindings();
}

// Findings take the service longer, so the figures do not wait for them, and they come less often.
async function loadFindings() {
  if (findingsState.subject !== shownSubject)
    findingsState = { subject: shownSubject, due: 0, findings: null };
  const state = findingsState; // the reader may choose another subject while this waits
  const began = performance.now();
  if (began < state.due) return;
  state.due = Infinity;
  const { status, body } = await get("findings");
  // Wait 20 times as long as the answer took, or try again at the next refresh if it failed.
  const wait = status === 200 ? 20 * (performance.now() - began) : 0;
  state.due = performance.now() + wait;
  const problem = body?.error ?? "the service does not answer";
  state.findings = status === 200 ? body : { explanation: { problem } };
  await released;
  if (state === findingsState && !hideOutdated()) drawWithFindings();
}

function drawWithFindings() {
  if (!current) return;
  if (current.charted) current.focuses[0].figures[current.metric].findings = findingsState.findings;
  redraw();
}

function drawProblem({ status, body }) {
  byId("problem").hidden = status === 200;
  for (const id of ["view", "overview"]) byId(id).classList.toggle("stale", status !== 200);
  if (status) {
    fill(
      "problem",
      `This cannot be shown: ${body.error} `,
      button("link", "Start again", () => show({})),
    );
  } else {
    const old =
      current && !hideOutdated() && ` These figures are from ${timeText(isoOf(current.time))} UTC.`;
    fill("problem", "The service does not answer. Trying again.", old);
  }
}

function refresh() {
  if (!paused && !document.hidden && byId("sign-in").hidden) load();
}

function askForToken() {
  byId("refused").hidden = !sessionStorage.getItem(TOKEN);
  sessionStorage.removeItem(TOKEN);
  byId("view").hidden = byId("overview").hidden = byId("problem").hidden = true;
  current = null;
  byId("token").focus();
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN, byId("token").value.trim());
  byId("token").value = "";
  load();
};
byId("pause").onclick = ({ target }) => {
  paused = !paused;
  withProperties(target, { ariaPressed: String(paused), textContent: paused ? "Resume" : "Pause" });
  refresh();
};
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    // The click comes just after the release. A menu may swallow the release, hence the limit.
    addEventListener("pointerup", () => setTimeout(resolve), { once: true });
    addEventListener("pointercancel", resolve, { once: true });
    addEventListener("change", resolve, { once: true });
    setTimeout(resolve, TIMEOUT / 4);
  });
});
onDragAcross((from, to) => choose({ from, to }));
document.onvisibilitychange = refresh;
window.onpopstate = showAddress;
showAddress();
