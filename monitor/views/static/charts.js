// What all the Plotly charts share.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

// Plotly reads tags and entities in every label, so users' text goes through this first.
function label(text, most = 60) {
  const letters = [...text.replace(/\s+/g, " ")];
  if (letters.length > most) letters.splice(most >> 1, letters.length - most + 1, "…");
  const short = letters.join("");
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function axis(title, more = {}) {
  return {
    title: { text: title, standoff: 6 },
    gridcolor: colour("rule"),
    zeroline: false,
    automargin: true,
    fixedrange: true, // a finger on a chart scrolls the page
    ...more,
  };
}

const unitAxis = (title) => axis(title, { range: [-0.03, 1.03], dtick: 0.25 });

function line(x, y, tone, more = {}) {
  return { type: "scatter", mode: "lines", x, y, line: { color: colour(tone), width: 2 }, ...more };
}

const drawn = new Map();

function plot(id, traces, layout) {
  const home = byId(id);
  const picture = JSON.stringify([traces, layout, home.clientWidth, home.clientHeight]);
  if (drawn.get(id) === picture) return;
  drawn.set(id, picture);
  const common = {
    width: home.clientWidth,
    height: home.clientHeight,
    margin: { l: 36, r: 8, t: 8, b: 24 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    hoverlabel: { bgcolor: colour("card"), font: { color: colour("ink") } },
    showlegend: false,
    dragmode: false,
  };
  Plotly.react(home, traces, { ...common, ...layout }, { displayModeBar: false });
}
