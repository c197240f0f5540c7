// Ticks at round durations, chosen anew for whatever range is in sight.

import { DAY, HOUR, MINUTE, WEEK, YEAR, duration } from "./format.js";

const ROUND_DURATIONS = [
  ...[1, 2, 5, 15, 30],
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180].map((days) => days * DAY),
  ...[1, 2, 5, 10, 20, 50, 100, 1000].map((years) => years * YEAR),
];
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/** Makes `(low, high, most) => [[seconds, label]]` for a linear axis. */
const evenTicks = (label) => (low, high, most) => {
  const step = ROUND_DURATIONS.find((each) => (high - low) / each <= most) ?? high - low;
  const ticks = [];
  for (let tick = Math.ceil(Math.max(low, 0) / step) * step; tick <= high; tick += step) {
    ticks.push([tick, label(tick, step)]);
  }
  return ticks;
};

const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 16);

export const dayTicks = evenTicks(clock);

export const weekTicks = evenTicks((seconds) =>
  seconds % DAY ? clock(seconds) : WEEKDAYS[(seconds % WEEK) / DAY],
);

export const durationTicks = evenTicks((seconds, step) => {
  if (seconds === 0) return "0";
  return step >= DAY && step < YEAR ? `${seconds / DAY} d` : duration(seconds);
});

/** For a logarithmic axis. Where ticks would crowd, the day, the week and the hour stay. */
export function logDurationTicks(low, high, most) {
  const leastRatio = (high / low) ** (1 / (1.5 * most));
  const inSight = [DAY, WEEK, HOUR, ...ROUND_DURATIONS].filter((each) => each >= low && each <= high);
  const kept = spaced(inSight, leastRatio);
  return kept.length > 1 ? kept.map((tick) => [tick, duration(tick)]) : durationTicks(low, high, most);
}

/** Keep each value, in order, unless it is within `leastRatio` of one already kept. */
export function spaced(values, leastRatio) {
  const kept = [];
  for (const value of values) {
    if (kept.every((other) => Math.max(value / other, other / value) >= leastRatio)) kept.push(value);
  }
  return kept;
}
