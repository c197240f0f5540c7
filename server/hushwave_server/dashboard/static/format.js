// Numbers, durations and times, in words.

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86_400;
export const WEEK = 7 * DAY;
export const YEAR = 365 * DAY;

/** `[seconds, name, fewest]`. A unit is used from `fewest` of it up: one day is "24 h". */
const UNITS = [
  [YEAR, "years", 2],
  [DAY, "d", 2],
  [HOUR, "h", 1],
  [MINUTE, "min", 1],
];
const WHOLE = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SCIENTIFIC = new Intl.NumberFormat("en", { notation: "scientific" });
const LIST = new Intl.ListFormat("en-GB");

export const count = (number) => WHOLE.format(number);
export const compact = (number) => COMPACT.format(number);
export const list = (items) => LIST.format(items);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Number((100 * share).toFixed(1))}%`;
export const withUnit = (text, unit) => (unit ? `${text} ${unit}` : text);

export function squared(unit) {
  if (!unit) return unit;
  return /^\p{L}+$/u.test(unit) ? `${unit}²` : `(${unit})²`;
}

/** One of the server's phrases, as a sentence. A leading field name keeps its case. */
export function sentence(text) {
  return text.replace(/^[a-z](?!\w*:)/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

export function rounded(number, digits = 3) {
  return formatNumber(number, { maximumSignificantDigits: digits });
}

/** An estimate and its interval, with as many decimals as the interval's width warrants. */
export function estimated({ value, low, high }) {
  if (low === null || high === null || low === high) return { value: rounded(value) };
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(high - low)), 0), 20);
  const text = (number) =>
    formatNumber(
      number,
      { minimumFractionDigits: decimals, maximumFractionDigits: decimals },
      value,
    );
  return { value: text(value), range: `${text(low)} to ${text(high)}` };
}

/** Scientific notation is used if `scale` is very large or very small. */
function formatNumber(number, options, scale = number) {
  const size = Math.abs(scale);
  const isExtreme = size >= 1e12 || (size > 0 && size < 1e-6);
  const text = isExtreme ? SCIENTIFIC.format(number) : formatterFor(options).format(number);
  return text.replaceAll("-", "−");
}

// Making a formatter is slow, and a spectrum labels thousands of points.
const formatters = new Map();

function formatterFor(options) {
  const key = JSON.stringify(options);
  if (!formatters.has(key)) formatters.set(key, new Intl.NumberFormat("en", options));
  return formatters.get(key);
}

/** Such as "30 min", "24 h" or "7 d". Ticks that are `step` apart share the unit of that step. */
export function duration(seconds, step) {
  const fits = ([size, , fewest]) => (step ? step >= size : seconds >= size * fewest);
  const [size, name] = UNITS.find(fits) ?? [1, "s"];
  return `${rounded(seconds / size, step ? 6 : 3)} ${name}`;
}

/** A number of slots, as a duration if the stream has a clock. */
export function span(slots, stream) {
  const interval = stream.interval_seconds;
  return interval ? duration(slots * interval) : plural(Number(slots.toPrecision(4)), "slot");
}

export const zoneOf = (stream) => stream.timezone ?? "UTC";

/** The day on which a slot starts, in the stream's zone. */
export function dayOf(index, stream) {
  const start = new Date(Date.parse(stream.origin) + index * stream.interval_seconds * 1000);
  try {
    return start.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: zoneOf(stream) });
  } catch {
    // The server's list of zones may be newer than the browser's.
    return start.toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
  }
}

export function kernelParameters({ name, ...parameters }) {
  return Object.entries(parameters)
    .map(([key, value]) => `${key} = ${rounded(value, 6)}`)
    .join(", ");
}
