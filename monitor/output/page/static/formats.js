// Numbers, times and names as text.

// The three main figures, with their labels.
const HEADLINE = { precision: "Precision", recall: "Recall", f1: "F1" };

// `figure`, `percent` and `significant` give the same text as the functions of
// monitor/core/figure_text.py, which explains the rule. A test holds the two equal.
const EXACT_DECIMALS = 12;

// Rounds as Python does. `toFixed` takes an exact half, such as 0.0625, up instead of to even.
function roundHalfEven(value, decimals) {
  const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  if (!isHalf) return Number(value.toFixed(decimals));
  return (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals;
}

// Rounds a value. Where that would wrongly give 0 or `perfect`, it gives a bound one step away.
function rounded(value, decimals, perfect, signed = false) {
  let [shown, relation] = [roundHalfEven(value, decimals), ""];
  const isExact = Math.abs(value - shown) <= 10 ** -EXACT_DECIMALS * perfect;
  if ([0, perfect].includes(Math.abs(shown)) && !isExact) {
    const step = 10 ** -decimals;
    [relation, shown] = value > shown ? ["<", shown + step] : [">", shown - step];
  }
  return relation + (signed && shown > 0 ? "+" : "") + shown.toFixed(decimals);
}

function figure(value, decimals = 3, signed = false) {
  if (value == null) return "-";
  if (Math.abs(value) < 1000) return rounded(value, decimals, 1, signed);
  return (signed && value > 0 ? "+" : "") + roundHalfEven(value, 0).toLocaleString("en-US");
}

const percent = (share, decimals = 1) =>
  share == null ? "-" : `${rounded(100 * share, decimals, 100)}%`;

function significant(value, digits = 3) {
  const magnitude = value ? Math.floor(Math.log10(Math.abs(value))) : 0;
  const text = figure(value, Math.min(Math.max(digits - 1 - magnitude, 0), EXACT_DECIMALS));
  return text.includes(".") ? text.replace(/\.?0*$/, "") : text;
}

const count = (value) =>
  value == null
    ? "-"
    : value.toLocaleString("en-US", { maximumFractionDigits: value < 100 ? 2 : 0 });
// Such as "1 row" or "2,500 rows".
const countOf = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
// A threshold as the user would type it into a config.
const inFull = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 15 });
const interval = (ends) => (ends ? `${figure(ends[0])} to ${figure(ends[1])}` : "");
const share = (part, whole) => (whole ? part / whole : null);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const words = (key) => key.replaceAll("_", " ");
const versionName = (version) => version || "(unnamed)";

const secondsOf = (iso) => Date.parse(iso) / 1000;
const isoOf = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 19)}Z`;
const timeText = (iso) => iso.slice(0, 19).replace("T", " ").replace(/:00$/, "");

// Seconds in the largest unit that fits, such as "1.5 hours".
function duration(seconds) {
  const units = [
    [86400, "day"],
    [3600, "hour"],
    [60, "minute"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "second"];
  const number = Math.max(seconds, 0) / size;
  return countOf(Number(number.toFixed(size > 60 && number < 10 ? 1 : 0)), unit);
}
