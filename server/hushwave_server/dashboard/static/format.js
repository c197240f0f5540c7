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

export const capitalized = (text) => text.replace(/^[a-z]/, (first) => first.toUpperCase());

/** One of the server's phrases, as a sentence. */
export const sentence = (text) => capitalized(text).replace(/\.?$/, ".");

const isExtreme = (size) => size >= 1e12 || (size > 0 && size < 1e-6);

export function rounded(number, digits = 3) {
  const notation = isExtreme(Math.abs(number)) ? "scientific" : "standard";
  return formatNumber(number, { notation, maximumSignificantDigits: digits });
}

/** One row of a band, as `{value, low, high}`. */
export const at = ({ value, low, high }, row) => ({
  value: value[row],
  low: low[row],
  high: high[row],
});

/**
 * An estimate and its interval, times `scale`, with enough digits to show the interval's width.
 * Either end may be unknown.
 */
export function estimated(estimate, scale = 1) {
  const [value, low, high] = [estimate.value, estimate.low, estimate.high].map((number) =>
    number === null ? null : number * scale,
  );
  const width = (high ?? value) - (low ?? value);
  if (!(width > 0)) return { value: rounded(value, 5) };
  const size = Math.max(Math.abs(value), width);
  const lastDigit = Math.floor(Math.log10(width)) - 1;
  const within = (digits) => Math.min(Math.max(digits, 0), 20);
  const options = isExtreme(size)
    ? {
        notation: "scientific",
        maximumFractionDigits: within(Math.floor(Math.log10(size)) - lastDigit),
      }
    : { minimumFractionDigits: within(-lastDigit), maximumFractionDigits: within(-lastDigit) };
  const text = (number) => formatNumber(number, options);
  if (low === null) return { value: text(value), range: `at most ${text(high)}` };
  if (high === null) return { value: text(value), range: `at least ${text(low)}` };
  return { value: text(value), range: `${text(low)} to ${text(high)}` };
}

/** Such as "0.84 kWh (0.77 to 0.89)". */
export function withInterval(estimate, unit, scale) {
  const { value, range } = estimated(estimate, scale);
  return withUnit(value, unit) + (range ? ` (${range})` : "");
}

function formatNumber(number, options) {
  return formatterFor({ ...options, signDisplay: "negative" })
    .format(number)
    .replaceAll("-", "−");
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

/** As `span`, but never rounded: "7 d 30 min". */
export function exactSpan(slots, { interval_seconds: interval }) {
  if (!interval) return plural(slots, "slot");
  let left = slots * interval;
  const parts = [...UNITS.slice(1), [1, "s", 1]].flatMap(([size, name, fewest]) => {
    if (left < size * fewest) return [];
    const whole = Math.floor(left / size);
    left -= whole * size;
    return `${whole} ${name}`;
  });
  return parts.join(" ");
}

export const zoneOf = (stream) => stream.timezone ?? "UTC";

export function kernelParameters({ name, ...parameters }) {
  return Object.entries(parameters)
    .map(([key, value]) => `${key} = ${rounded(value, 9)}`)
    .join(", ");
}
