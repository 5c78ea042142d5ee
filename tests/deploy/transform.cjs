// Runs Grafana's own transformations on Prometheus's answers. Reads and writes JSON.
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

globalThis.window = {}; // The library looks at it while it transforms.
// A Set, because one transformation has two names.
const known = [...new Set(Object.values(grafana.standardTransformers))];
grafana.standardTransformersRegistry.setInit(() =>
  known.map((own) => ({ id: own.id, transformation: () => own })),
);

// What the Prometheus data source makes of an instant query in table format.
function frame(refId, series, alone) {
  const labels = [...new Set(series.flatMap((one) => Object.keys(one.metric).sort()))];
  const field = (name, type, of) => ({ name, type, values: series.map(of) });
  const fields = [
    field("Time", "time", (one) => one.value[0] * 1000),
    ...labels.map((label) => field(label, "string", (one) => one.metric[label] ?? "")),
    field(alone ? "Value" : `Value #${refId}`, "number", (one) => Number(one.value[1])),
  ];
  return grafana.toDataFrame({ refId, fields });
}

async function rows({ answers, transformations }) {
  const queries = Object.entries(answers);
  const frames = queries.map(([refId, series]) => frame(refId, series, queries.length === 1));
  // An unknown transformation would be skipped in silence, so `get` is asked first.
  transformations.forEach(({ id }) => grafana.standardTransformersRegistry.get(id));
  const [table, ...more] = await lastValueFrom(grafana.transformDataFrame(transformations, frames));
  if (!table) return [];
  if (more.length) throw new Error("the panel would show only one of several tables");
  const cell = (field, row) => [grafana.getFieldDisplayName(field, table), field.values[row] ?? null];
  return Array.from({ length: table.length }, (_, row) =>
    Object.fromEntries(table.fields.map((field) => cell(field, row))),
  );
}

const jobs = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(jobs.map(rows)).then((tables) => console.log(JSON.stringify(tables)));
