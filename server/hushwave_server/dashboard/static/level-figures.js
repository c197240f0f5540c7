// The charts of how high the readings are. figures.js lists the fields of each.

import { dateTicks, dayTicks, titled, weekTicks } from "./axes.js";
import { Clock } from "./clock.js";
import { bulkOf, stepsOf, wholeEpochs } from "./dates.js";
import * as format from "./format.js";
import { changeView } from "./view.js";

const { at, capitalized, list, percent, plural, rounded, withInterval, withUnit, zoneOf } = format;

const MOST_RUNS = 3;

/** The server's peak or trough, with the other times that it may be at. */
function extremeInWords(word, extreme, labelOf, unit) {
  const { bins, likeliest } = extreme;
  const firsts = bins.filter((bin, position) => bins[position - 1] !== bin - 1);
  const lasts = bins.filter((bin, position) => bins[position + 1] !== bin + 1);
  const runs = firsts.map((bin, run) => [...new Set([bin, lasts[run]])].map(labelOf).join(" to "));
  const rivals = runs.length > MOST_RUNS ? `any of ${bins.length} times` : runs.join(", or ");
  const doubt = bins.length > 1 ? ` The noise allows ${rivals}.` : "";
  return `${word}: ${labelOf(likeliest)}, at ${withInterval(extreme, unit)}.${doubt}`;
}

const showsTotals = ({ answer, section }) => section === answer.total;

export const dates = {
  id: "dates",
  title: "Load over dates",
  question: "dates",
  controls: "#dates-controls",
  section: (answer, view) => (view.totals && answer.total) || answer.mean,
  fileName: (line) => `${showsTotals(line) ? "total" : "mean"}-by-${line.answer.step}`,
  unit: (stream) => stream.unit,
  columns: (line) => {
    const { start, index, reports } = line.answer;
    return {
      start,
      index,
      reports,
      quantity: start.map(() => (showsTotals(line) ? "total" : "mean")),
    };
  },
  points: (line, stream) => {
    const { answer } = line;
    const steps = stepsOf(answer, stream);
    const { first, last } = bulkOf(answer);
    const peak = !showsTotals(line) && answer.peak;
    return {
      x: steps.map(({ start }, step) => (step >= first && step <= last ? start : null)),
      labels: steps.map(({ label }) => capitalized(label)),
      followsGap: steps.map(({ start }, step) => step > first && start > steps[step - 1].end),
      marks: peak ? [{ x: steps[peak.likeliest].start, y: peak.value, label: "" }] : [],
    };
  },
  axes: (stream, _, lines) => ({
    x: {
      title: `Date (${zoneOf(stream)})`,
      ticks: dateTicks(new Clock(stream)),
      onDrag: (range) => chooseWindow(range, stream, lines),
    },
    y: { title: titled(showsTotals(lines[0]) ? "Total" : "Mean", stream.unit) },
  }),
  about: (line) =>
    `The ${showsTotals(line) ? "total of the readings" : "mean reading"} in each ${line.answer.step}. ` +
    (showsTotals(line) ? "Missing readings lower it. " : "") +
    "Drag across the chart to choose the window.",
  caption: ({ answer }, stream) => {
    const labelOf = (step) => stepsOf({ ...answer, start: [answer.start[step]] }, stream)[0].label;
    const { strays } = bulkOf(answer);
    const sentences = [
      answer.peak && extremeInWords("Highest mean", answer.peak, labelOf, stream.unit),
      strays && `Not drawn, but in the CSV: ${plural(strays, "report")} dated far from the rest.`,
    ];
    return sentences.filter(Boolean).join(" ");
  },
};

/** Make the window of the whole steps whose points lie in a range. */
function chooseWindow([low, high], stream, lines) {
  const steps = lines
    .flatMap(({ answer }) => stepsOf(answer, stream))
    .filter(({ start }) => start >= low && start <= high)
    .sort((a, b) => a.start - b.start);
  if (steps.length === 0) return;
  const clock = new Clock(stream);
  const [start, end] = wholeEpochs(steps[0].start, steps.at(-1).end, stream);
  changeView({ from: clock.bound(start), to: clock.bound(end) });
}

const profile = (period, title, ticks) => ({
  id: `${period}-profile`,
  title,
  question: period,
  section: (answer) => answer.mean,
  unit: (stream) => stream.unit,
  columns: ({ section: { label, seconds, reports } }) => ({ time: label, seconds, reports }),
  points: ({ answer: { peak }, section: { seconds, label } }) => ({
    x: seconds,
    labels: label,
    marks: peak ? [{ x: seconds[peak.likeliest], y: peak.value, label: "" }] : [],
  }),
  axes: (stream) => ({
    x: { title: `Time of ${period} (${zoneOf(stream)})`, ticks },
    y: { title: titled("Mean", stream.unit) },
  }),
  about: () => `The mean reading by time of ${period}.`,
  caption: ({ answer: { peak }, section }, { unit }) =>
    peak && extremeInWords("Highest", peak, (bin) => section.label[bin], unit),
});

export const dailyProfile = profile("day", "Daily profile", dayTicks);
export const weeklyProfile = profile("week", "Weekly profile", weekTicks);

export const profileDifference = {
  ...dailyProfile,
  id: "profile-difference",
  title: "Difference by time of day",
  question: "difference",
  isOptional: true,
  section: (answer) => answer.profile,
  axes: (stream) => ({
    ...dailyProfile.axes(stream),
    y: { title: titled("Difference", stream.unit), fromZero: true },
  }),
  about: () => "Above zero, the first selection's mean is the higher.",
};

export const histogram = {
  id: "histogram",
  title: "Distribution",
  question: "estimate",
  isOptional: true,
  section: (answer) => answer.histogram,
  columns: ({ section: { edges } }) => ({ from: edges.slice(0, -1), to: edges.slice(1) }),
  points: ({ section: { edges } }, { unit }) => ({
    x: edges.slice(1).map((edge, bin) => (edges[bin] + edge) / 2),
    labels: edges
      .slice(1)
      .map((edge, bin) => withUnit(`${rounded(edges[bin], 9)} to ${rounded(edge, 9)}`, unit)),
  }),
  axes: (stream) => ({
    x: { title: titled("Reading", stream.unit) },
    y: { title: "Share of readings", fromZero: true, isShare: true },
    bars: true,
  }),
  about: () => "The end bins also hold whatever was clipped.",
  caption: ({ answer: { quantiles } }, { unit }) => {
    const known = (quantiles?.probability ?? []).flatMap((share, row) =>
      quantiles.value[row] === null
        ? []
        : `${percent(share)} below ${withInterval(at(quantiles, row), unit)}`,
    );
    return known.length ? `The readings lie ${list(known)}.` : "";
  },
};
