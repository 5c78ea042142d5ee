// A saved report's data is in the file: one view for each version of each model. The first is
// the one with the worst news.

const VIEWS = JSON.parse(byId("data").textContent);

// Shows the view of the chosen model and version, or the first one if there is no such view.
function show(wanted) {
  const narrow = (views, key) => {
    const fitting = views.filter((view) => view.report[key] === wanted[key]);
    return fitting.length ? fitting : views;
  };
  const models = [...new Set(VIEWS.map((view) => view.report.model))];
  choice = wanted;
  current = { ...["model", "version"].reduce(narrow, VIEWS)[0], models };
  redraw();
}

show({});
byId("summary").remove();
