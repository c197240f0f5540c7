// Above the charts: a stream's facts, a headline, tiles of numbers, and notes on how to read them.

import { downloadCsv } from "./csv.js";
import { element, fill, find, showText } from "./dom.js";
import * as format from "./format.js";

const { DAY, count, rounded, withUnit } = format;

export function showFacts(stream) {
  const { kernel, interval_seconds: interval, first_index: first, last_index: last } = stream;
  const slot = (index) => (interval ? format.dayOf(index, stream) : `index ${count(index)}`);
  const facts = [
    `${kernel.name} kernel (${format.kernelParameters(kernel)})`,
    interval && `a reading every ${format.duration(interval)}`,
    first !== null && `${slot(first)} to ${slot(last)}`,
  ];
  fill(find("#stream-name"), stream.name);
  fill(find("#stream-facts"), facts.filter(Boolean).join(" · "));
}

export function showSummary(stream, view, estimates, dayProfile) {
  const main = estimates[0].answer;
  const windows = estimates.filter(({ role }) => role !== "paper");
  const quantities = [
    { name: "mean", title: "Mean", unit: stream.unit, series: windows },
    {
      name: "variance",
      title: view.within_device ? "Variance within a device" : "Variance γ(0)",
      unit: format.squared(stream.unit),
      series: estimates,
    },
    { name: "between_devices", title: "Between devices", isShare: true, series: windows },
  ].filter(({ name }) => name !== "between_devices" || main?.between_devices);

  const headlineText = headline(stream, main, dayProfile);
  showText(
    find("#headline"),
    headlineText && windows.length > 1 ? `${windows[0].label}: ${headlineText}` : headlineText,
  );
  const keys = estimates.map(({ role, label }) => element("span", { className: role }, label));
  fill(find("#legend"), ...(keys.length > 1 ? keys : []));
  fill(
    find("#tiles"),
    ...quantities.map((quantity) =>
      tile(quantity.title, quantity.series, (answer) => quantityEntry(answer, quantity)),
    ),
    tile("Reports", windows, reportsEntry),
    privacyTile(stream),
  );
  fill(
    find("#privacy div"),
    ...guarantees(stream, main).map(([lead, text]) =>
      element("p", {}, element("strong", {}, lead), ` ${text}`),
    ),
  );

  const rows = quantities.flatMap(({ name, unit, series }) =>
    series
      .filter(({ answer }) => answer?.[name])
      .map(({ label, answer }) => ({ series: label, quantity: name, ...answer[name], unit })),
  );
  find("#summary-csv").disabled = rows.length === 0;
  find("#summary-csv").onclick = () => downloadCsv(`${stream.name}-summary`, rows);
}

function headline(stream, estimate, dayProfile) {
  const sentences = [];
  const [first, second] = estimate?.spectrum?.peaks ?? [];
  if (second) sentences.push(`The main cycles are ${first.label} and ${second.label}.`);
  else if (first) sentences.push(`The main cycle is ${first.label}.`);
  const day = dayProfile?.mean && extremes(dayProfile.mean);
  if (day)
    sentences.push(`Readings are highest around ${day.highest} and lowest around ${day.lowest}.`);
  const { value, low, high } = estimate?.autocorrelation ?? {};
  if (Number.isFinite(low?.[1])) {
    const next = format.estimated({ value: value[1], low: low[1], high: high[1] });
    const range = next.range ? ` (${next.range})` : "";
    sentences.push(`Readings ${format.span(1, stream)} apart correlate at ${next.value}${range}.`);
  }
  return sentences.join(" ");
}

/** When a profile is highest and lowest, or null if noise could explain the difference. */
function extremes({ value, low, high, label }) {
  const bins = [...value.keys()]
    .filter((bin) => low[bin] !== null)
    .sort((a, b) => value[a] - value[b]);
  const [least, most] = [bins[0], bins.at(-1)];
  // The extremes of many noisy bins lie far apart by chance alone. So require a gap of both
  // intervals' full widths, which is twice what would keep them from overlapping.
  const noiseGap = high[least] - low[least] + high[most] - low[most];
  return value[most] - value[least] > noiseGap
    ? { highest: label[most], lowest: label[least] }
    : null;
}

/** `describe(answer)` gives the `{value, unit, note}` of each series. */
function tile(title, series, describe) {
  const entries = series.map(({ role, label, answer }) => {
    const entry = entryOf(answer ? describe(answer) : { value: "…" });
    return Object.assign(entry, series.length > 1 && { className: role, title: label });
  });
  return element("div", { className: "card" }, element("dt", {}, title), ...entries);
}

function entryOf({ value, unit, note }) {
  return element(
    "dd",
    {},
    element("strong", {}, value),
    unit && ` ${unit}`,
    element("small", {}, note ?? "\u00a0"),
  );
}

function quantityEntry(answer, { name, unit, isShare }) {
  if (!answer[name]) return { value: "–", note: "not known" };
  const scaled = Object.entries(answer[name]).map(([key, number]) => [
    key,
    number && number * (isShare ? 100 : 1),
  ]);
  const { value, range } = format.estimated(Object.fromEntries(scaled));
  return { value, unit: isShare ? "% of variance" : unit, note: range };
}

function reportsEntry({ reports, devices, pending }) {
  if (reports === undefined) return { value: "–" };
  const waiting = pending ? `, ${count(pending)} more to count` : "";
  return { value: count(reports), note: `from ${format.plural(devices, "device")}${waiting}` };
}

function privacyTile({ alpha, interval_seconds: interval }) {
  const note =
    interval && interval <= DAY
      ? `${rounded(alpha * Math.ceil(DAY / interval), 6)} for a day`
      : "n times that for n readings";
  return element(
    "div",
    { className: "card" },
    element("dt", {}, "Privacy loss α"),
    entryOf({ value: String(alpha), unit: "for a reading", note }),
  );
}

function guarantees({ alpha, kernel, unit }, estimate) {
  const notes = [
    [
      "One reading is hidden.",
      `No report is more than ${rounded(Math.exp(alpha))} times as likely under one reading as ` +
        "under any other, even to this server.",
    ],
    [
      "Habits are not.",
      "The loss adds up over a device's readings, so its long-run level and habits show, as do " +
        "its name and the slots it reported.",
    ],
  ];
  if (!estimate?.model) return notes;
  const level = format.percent(estimate.level);
  const { smoothed, cutoff } = estimate.spectrum ?? {};
  const smoothing = smoothed
    ? ` The spectrum's is for its shape as smoothed by a window of ${count(cutoff)} lags.`
    : "";
  return [
    ...notes,
    [
      `Bands and intervals are at ${level},`,
      `each point on its own. They speak of these devices, not of a wider population.${smoothing}`,
    ],
    estimate.model === "gaussian"
      ? [
          "Bell-shaped readings are assumed.",
          "On skewed ones, such as household load, this kernel misleads.",
        ]
      : [
          "No distribution is assumed.",
          `Estimates are of the readings clipped between ${withUnit(`${rounded(kernel.low, 6)} and ${rounded(kernel.high, 6)}`, unit)}.`,
        ],
  ];
}
