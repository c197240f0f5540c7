// What each chart shows. To add a chart, add an object with these fields to FIGURES:
//   id, title   its element's id, and its heading
//   question    whose answer it draws: "estimate", "day" or "week" (see questions.js)
//   section     the field of that answer that holds its band: {value, low, high}
//   points      the x and the hover label of each value (an x of null hides it), and any marks
//   columns     the CSV's columns that come before value, low and high
//   unit, axes, caption
// and, where needed:
//   options     its checkboxes: their labels, by their names in the view
//   appliesTo   whether a stream has this chart
//   bars        true to draw bars in place of a line

import { dayTicks, durationTicks, logDurationTicks, logNumberTicks, weekTicks } from "./axes.js";
import { DAY, list, percent, rounded, span, squared, withUnit, zoneOf } from "./format.js";

const FEWEST_LAGS = 32;
const MOST_PEAKS = 5;

/** Where a number of slots lies on an axis: in seconds, if the stream has a clock. */
const axisPosition = (slots, stream) => slots * (stream.interval_seconds ?? 1);
const inSeconds = (slots, stream) => (stream.interval_seconds ? axisPosition(slots, stream) : null);
const withoutLineBreaks = (text) => text.replaceAll(" ", "\u00a0");
const titled = (title, unit) => (unit ? `${title} (${unit})` : title);

const profile = (question, title, ticks) => ({
  id: `${question}-profile`,
  title,
  question,
  section: "mean",
  unit: (stream) => stream.unit,
  columns: ({ label, seconds, reports }) => ({ time: label, seconds, reports }),
  points: ({ seconds, label }) => ({ x: seconds, labels: label }),
  axes: (stream) => ({
    x: { title: `Time of ${question} (${zoneOf(stream)})`, ticks },
    y: { title: titled("Mean", stream.unit) },
  }),
  caption: () => `The mean reading by time of ${question}.`,
});

const autocorrelation = {
  id: "autocorrelation",
  title: "Autocorrelation",
  question: "estimate",
  section: "autocorrelation",
  options: { all_lags: "All lags" },
  unit: () => null,
  columns: ({ lag, pairs }, stream) => ({
    lag,
    lag_seconds: lag.map((slots) => inSeconds(slots, stream)),
    pairs,
  }),
  points: ({ lag }, stream, view, firstSection) => {
    const last = view.all_lags ? Infinity : lastLagShown(firstSection, stream);
    return {
      // Lag 0 is always 1, and would only flatten the rest.
      x: lag.map((slots) => (slots > 0 && slots <= last ? axisPosition(slots, stream) : null)),
      labels: lag.map((slots) => `Lag ${span(slots, stream)}`),
    };
  },
  axes: (stream) => ({
    x: stream.interval_seconds ? { title: "Lag", ticks: durationTicks } : { title: "Lag (slots)" },
    y: { title: "ρ(h)", fromZero: true },
  }),
  caption: () => "How much a reading resembles the one a lag before it.",
};

/**
 * Where the axis ends: at twice the last lag that stands clear of the noise, and at two days or
 * more if the stream's lags reach a day. It is a power of two, so that new reports seldom move it.
 */
function lastLagShown({ value, low, high }, { interval_seconds: interval, max_lag: longest }) {
  const lastClearLag = value.findLastIndex((each, lag) => Math.abs(each) > high[lag] - low[lag]);
  const slotsPerDay = interval && DAY / interval <= longest ? DAY / interval : 0;
  const wanted =
    2 ** Math.ceil(Math.log2(Math.max(2 * lastClearLag, 2 * slotsPerDay, FEWEST_LAGS)));
  return Math.min(wanted, value.findLastIndex(Number.isFinite));
}

const periodsOf = ({ frequency }) => frequency.map((each) => (each ? (2 * Math.PI) / each : null));
const strongestPeaks = ({ peaks }) => peaks.slice(0, MOST_PEAKS);

function periodAxis(stream, log) {
  if (!stream.interval_seconds)
    return { title: "Period (slots)", log, ticks: log ? logNumberTicks : null };
  return { title: "Period", log, ticks: log ? logDurationTicks : durationTicks };
}

const spectrum = {
  id: "spectrum",
  title: "Spectrum",
  question: "estimate",
  section: "spectrum",
  options: { linear_periods: "Linear periods", linear_density: "Linear density" },
  unit: (stream) => withUnit(squared(stream.unit) ?? "", "per radian").trim(),
  columns: (section, stream) => ({
    frequency: section.frequency,
    period_slots: periodsOf(section),
    period_seconds: periodsOf(section).map((slots) => slots && inSeconds(slots, stream)),
  }),
  points: (section, stream) => {
    // Periods over twice the longest lag cannot be told apart, so they are hidden.
    const longest = 2 * Math.max(stream.max_lag, FEWEST_LAGS);
    const periods = periodsOf(section).map((slots) => (slots <= longest ? slots : null));
    return {
      x: periods.map((slots) => slots && axisPosition(slots, stream)),
      labels: periods.map((slots) => slots && `Period ${span(slots, stream)}`),
      marks: strongestPeaks(section).map(({ period_slots: slots, value, label }) => ({
        x: axisPosition(slots, stream),
        y: value,
        label,
      })),
    };
  },
  axes: (stream, view) => ({
    x: periodAxis(stream, !view.linear_periods),
    y: {
      title: titled("f", spectrum.unit(stream)),
      log: !view.linear_density,
      fromZero: Boolean(view.linear_density),
    },
  }),
  caption: (section) =>
    section.peaks.length
      ? `Variance by period. Peaks that noise does not explain: ${list(strongestPeaks(section).map(({ label }) => withoutLineBreaks(label)))}.`
      : "Variance by period. No peak stands out from the noise.",
};

const histogram = {
  id: "histogram",
  title: "Distribution",
  question: "estimate",
  section: "histogram",
  appliesTo: (stream) => stream.kernel.name === "range",
  bars: true,
  unit: () => null,
  columns: ({ edges }) => ({ from: edges.slice(0, -1), to: edges.slice(1) }),
  points: ({ edges }, { unit }) => ({
    x: edges.slice(1).map((edge, bin) => (edges[bin] + edge) / 2),
    labels: edges
      .slice(1)
      .map((edge, bin) => withUnit(`${rounded(edges[bin], 4)} to ${rounded(edge, 4)}`, unit)),
  }),
  axes: (stream) => ({
    x: { title: titled("Reading", stream.unit) },
    y: { title: "Share of readings", fromZero: true, format: ".1~%" },
  }),
  caption: ({ value }) =>
    `The end bins, ${percent(value[0])} and ${percent(value.at(-1))}, also hold whatever was clipped.`,
};

export const FIGURES = [
  profile("day", "Daily profile", dayTicks),
  profile("week", "Weekly profile", weekTicks),
  autocorrelation,
  spectrum,
  histogram,
];
