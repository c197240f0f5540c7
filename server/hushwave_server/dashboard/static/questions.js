// What a view asks of the API. Each series is one line in the charts.

import { DAY } from "./format.js";
import { encode } from "./view.js";

const LONGEST_SLOT_OF_PROFILE = { day: DAY / 2, week: DAY };
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(T[\d:.]+)?$/;

/** `[{role, label, paths}]`, where `paths` has the `estimate` and any `day` and `week` profile. */
export function seriesOf(stream, view) {
  const series = [windowSeries("main", stream, view, view.from, view.to)];
  if (view.compare_from || view.compare_to) {
    series.push(windowSeries("compared", stream, view, view.compare_from, view.compare_to));
  }
  if (view.paper && offersPaper(stream, view)) {
    const selection = selectionOf(stream, view, view.from, view.to);
    const estimate = pathOf(stream, "estimate", { ...selection, method: "paper" });
    series.push({
      role: "paper",
      label: "The same, by the paper's estimator",
      paths: { estimate },
    });
  }
  return series;
}

/** The paper's estimator needs the laplace kernel, and cannot take out each device's level. */
export const offersPaper = (stream, view) =>
  stream.kernel.name === "laplace" && !view.within_device;

function windowSeries(role, stream, view, from, to) {
  const selection = selectionOf(stream, view, from, to);
  const options = { within_device: Boolean(view.within_device) };
  const paths = { estimate: pathOf(stream, "estimate", { ...selection, ...options }) };
  for (const [period, longest] of Object.entries(LONGEST_SLOT_OF_PROFILE)) {
    if (stream.interval_seconds && stream.interval_seconds <= longest) {
      paths[period] = pathOf(stream, "profile", { ...selection, period });
    }
  }
  return { role, label: windowLabel(from, to), paths };
}

function selectionOf(stream, view, from, to) {
  // The server reads a time without an offset in the stream's zone, and refuses it if the stream
  // has none. The page shows such a stream in UTC, so it marks the time as UTC.
  const zoned = (bound) =>
    stream.timezone
      ? bound
      : bound?.replace(LOCAL_TIME, (_, day, time = "T00:00") => `${day}${time}Z`);
  return { from: zoned(from), to: zoned(to), device: view.device };
}

function pathOf(stream, question, fields) {
  return `streams/${encodeURIComponent(stream.name)}/${question}?${encode(fields)}`;
}

function windowLabel(from, to) {
  [from, to] = [from, to].map((bound) => bound?.replace("T", " "));
  if (from && to) return `${from} to ${to}`;
  if (from) return `From ${from}`;
  return to ? `Before ${to}` : "All reports";
}
