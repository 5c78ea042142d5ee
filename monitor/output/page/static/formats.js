// Numbers, times and names as text.

const HEADLINE = { precision: "Precision", recall: "Recall", f1: "F1" };

// Rounding must not claim perfection, or total failure.
function rounded(value, digits, perfect) {
  const [text, step] = [value.toFixed(digits), 10 ** -digits];
  if (Number(text) === perfect && value < perfect) return `>${(perfect - step).toFixed(digits)}`;
  return Number(text) === 0 && value > 0 ? `<${step.toFixed(digits)}` : text;
}

const figure = (value) => (value == null ? "-" : rounded(value, 3, 1));
const count = (value) =>
  value == null
    ? "-"
    : value.toLocaleString("en-US", { maximumFractionDigits: value < 100 ? 2 : 0 });
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const significant = (value, digits) =>
  value.toLocaleString("en-US", { maximumSignificantDigits: digits });
const interval = (ends) => (ends ? `${figure(ends[0])} to ${figure(ends[1])}` : "");
const share = (part, whole) => (whole ? part / whole : null);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const words = (key) => key.replaceAll("_", " ");
const versionName = (version) => version || "(none)";

const secondsOf = (iso) => Date.parse(iso) / 1000;
const isoOf = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 19)}Z`;
const instant = (iso) => iso.slice(0, 19).replace("T", " ").replace(/:00$/, "");

function duration(seconds) {
  const units = [
    [86400, "day"],
    [3600, "hour"],
    [60, "minute"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "second"];
  const number = Math.max(seconds, 0) / size;
  return counted(Number(number.toFixed(size > 60 && number < 10 ? 1 : 0)), unit);
}
