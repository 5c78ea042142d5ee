// One chart for each rule in DATA: its figure, its limits, and the spans in which it fired.
for (const rule of DATA) {
  const heading = document.createElement("h2");
  const note = document.createElement("p");
  const chart = document.createElement("div");
  heading.textContent = rule.title;
  document.getElementById("charts").append(heading, note, chart);
  if (!rule.lines.length) {
    note.textContent = "This rule had no data.";
    continue;
  }
  note.textContent = "Shaded while firing.";
  if (rule.left_out) note.textContent += ` ${rule.left_out} slices that fired least have no line.`;
  const firings = rule.firings.map(([x0, x1]) => ({
    type: "rect", xref: "x", yref: "paper", x0, x1, y0: 0, y1: 1, layer: "below",
    fillcolor: "rgba(179, 38, 30, 0.15)", line: { width: 1, color: "rgba(179, 38, 30, 0.3)" },
  }));
  const limits = rule.limits.map((limit) => ({
    x: rule.range, y: [limit, limit], name: "limit", mode: "lines", hoverinfo: "y",
    showlegend: false, line: { dash: "dash", width: 1, color: "#555" },
  }));
  Plotly.newPlot(
    chart,
    [...rule.lines.map((line) => ({ ...line, mode: "lines", showlegend: !!line.name })), ...limits],
    {
      height: 300, margin: { t: 10, r: 10, b: 40, l: 60 }, shapes: firings,
      xaxis: { type: "date" }, yaxis: { title: { text: rule.axis } },
    },
    { displaylogo: false, showSendToCloud: false, responsive: true },
  );
}
