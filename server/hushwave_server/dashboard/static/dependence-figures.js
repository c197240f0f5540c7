// The charts of how readings depend on earlier ones. figures.js lists the fields of each.

import { durationTicks, logDurationTicks, logNumberTicks, titled } from "./axes.js";
import { DAY, WEEK, at, exactSpan, list, span, squared, withInterval, withUnit } from "./format.js";

const FEWEST_LAGS = 32;
const USUAL_LAGS = 128;
const MOST_PEAKS = 5;

/** Where a number of slots lies on an axis: in seconds, if the stream has a clock. */
const axisPosition = (slots, stream) => slots * (stream.interval_seconds ?? 1);
const inSeconds = (slots, stream) => (stream.interval_seconds ? axisPosition(slots, stream) : null);
const withoutLineBreaks = (text) => text.replaceAll(" ", "\u00a0");

/** One slot, a day and a week, as far as they are whole lags that the section knows. */
function mainLags({ value }, { interval_seconds: interval }) {
  const lags = new Set(interval ? [1, DAY / interval, WEEK / interval] : [1, 2]);
  return [...lags].filter((lag) => Number.isFinite(value[lag]));
}

/** Two days if the lags reach a day, and so few otherwise that a pointer can pick out each. */
function lastLagShown({ interval_seconds: interval, max_lag: longest }) {
  const slotsPerDay = interval ? DAY / interval : Infinity;
  return slotsPerDay <= longest ? Math.max(2 * slotsPerDay, FEWEST_LAGS) : USUAL_LAGS;
}

export const autocorrelation = {
  id: "autocorrelation",
  title: "Autocorrelation",
  question: "estimate",
  isDependence: true,
  controls: "#autocorrelation-controls",
  section: (answer) => answer.autocorrelation,
  columns: ({ section: { lag, pairs, smoothed } }, stream) => ({
    lag,
    lag_seconds: lag.map((slots) => inSeconds(slots, stream)),
    pairs,
    smoothed,
  }),
  points: ({ section: { lag, value, smoothed } }, stream, view) => {
    const known = value.findLastIndex(Number.isFinite);
    const last = view.all_lags ? known : Math.min(known, lastLagShown(stream));
    return {
      // Lag 0 is always 1, and would only flatten the rest.
      x: lag.map((slots) => (slots > 0 && slots <= last ? axisPosition(slots, stream) : null)),
      labels: lag.map((slots) => `Lag ${exactSpan(slots, stream)}`),
      smoothed,
    };
  },
  axes: (stream) => ({
    x: stream.interval_seconds ? { title: "Lag", ticks: durationTicks } : { title: "Lag (slots)" },
    y: { title: "ρ(h)", fromZero: true },
  }),
  about: ({ section }) =>
    "How much a reading resembles the one a lag before it." +
    (section.smoothed ? " The bold line is smoothed across lags." : ""),
  caption: ({ section }, stream) => {
    const lags = mainLags(section, stream).map(
      (lag) => `${withInterval(at(section, lag))} at ${withoutLineBreaks(span(lag, stream))}`,
    );
    return lags.length ? `It is ${list(lags)}.` : "";
  },
};

export const autocorrelationDifference = {
  ...autocorrelation,
  id: "autocorrelation-difference",
  title: "Difference in autocorrelation",
  question: "difference",
  isDependence: false,
  isOptional: true,
  controls: null,
  // A comparison keeps each device's level, so it would not be the difference of the lines shown.
  section: (answer, view) => !view.within_device && answer.autocorrelation,
  columns: (line, stream) => {
    const { lag, lag_seconds } = autocorrelation.columns(line, stream);
    return { lag, lag_seconds };
  },
  axes: (stream) => ({
    ...autocorrelation.axes(stream),
    y: { title: "Difference in ρ(h)", fromZero: true },
  }),
  about: () => "Above zero, the first selection's autocorrelation is the higher.",
};

const periodsOf = ({ frequency }) => frequency.map((each) => (each ? (2 * Math.PI) / each : null));
const strongestPeaks = ({ peaks }) => peaks.slice(0, MOST_PEAKS);

function periodAxis(stream, log) {
  if (!stream.interval_seconds)
    return { title: "Period (slots)", log, ticks: log ? logNumberTicks : null };
  return { title: "Period", log, ticks: log ? logDurationTicks : durationTicks };
}

export const spectrum = {
  id: "spectrum",
  title: "Spectrum",
  question: "estimate",
  isDependence: true,
  controls: "#spectrum-controls",
  section: (answer) => answer.spectrum,
  unit: (stream) => withUnit(squared(stream.unit) ?? "", "per radian").trim(),
  columns: ({ section }, stream) => ({
    frequency: section.frequency,
    period_slots: periodsOf(section),
    period_seconds: periodsOf(section).map((slots) => slots && inSeconds(slots, stream)),
  }),
  points: ({ section }, stream) => {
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
      fromZero: view.linear_density,
    },
  }),
  about: () => "Variance by period.",
  caption: ({ role, section }) => {
    const peaks = strongestPeaks(section).map(({ label }) => withoutLineBreaks(label));
    if (peaks.length) return `Peaks that noise does not explain: ${list(peaks)}.`;
    // The paper's estimator looks for none, and a finding may be why the server names none.
    return role === "paper" ? "" : "No cycle is named.";
  },
};
