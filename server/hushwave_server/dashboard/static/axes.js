// Ticks at round values, for the visible range of an axis. Each function of ticks takes that range
// and about how many ticks fit, `(low, high, maxTicks)`, and returns `[[position, label], ...]`.

import { inWords, monthAfter } from "./clock.js";
import { DAY, HOUR, MINUTE, WEEK, YEAR, duration, rounded } from "./format.js";

const ROUND_DURATIONS = [
  ...[1, 2, 5, 15, 30],
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180].map((days) => days * DAY),
  ...[1, 2, 5, 10, 20, 50, 100, 1000].map((years) => years * YEAR),
];
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const ROUND_MONTHS = [1, 2, 3, 6, 12, 24, 60, 120, 1200, 12_000];
const MONTH = YEAR / 12;
// 1 January 1970 was a Thursday.
const FIRST_MONDAY = 4 * DAY;

export const titled = (title, unit) => (unit ? `${title} (${unit})` : title);

/** Makes a function of evenly spaced ticks on an axis of seconds, from `label(seconds, step)`. */
const evenTicks = (label) => (low, high, maxTicks) => {
  // Even a narrow chart has room for each day of the week.
  const fits = (step) => (high - low) / step <= Math.max(maxTicks, WEEKDAYS.length);
  const step = ROUND_DURATIONS.find(fits) ?? high - low;
  const ticks = [];
  for (let tick = Math.ceil(Math.max(low, 0) / step) * step; tick <= high; tick += step) {
    ticks.push([tick, label(tick, step)]);
  }
  return ticks;
};

const timeOfDay = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 16);

export const dayTicks = evenTicks(timeOfDay);

export const weekTicks = evenTicks((seconds, step) => {
  const weekday = WEEKDAYS[Math.floor((seconds % WEEK) / DAY)];
  return step < DAY ? `${timeOfDay(seconds)}<br>${weekday}` : weekday;
});

export const durationTicks = evenTicks((seconds, step) => duration(seconds, step));

/** Makes a function of ticks at round times of a wall clock, on an axis of instants. */
export const dateTicks = (clock) => (low, high, maxTicks) => {
  const [first, last] = [low, high].map((instant) => clock.wall(instant));
  // A date is wider than a number.
  const least = (1.3 * (last - first)) / maxTicks;
  const ticks = least > 3 * WEEK ? monthTicks(first, last, least) : timeTicks(first, last, least);
  return ticks.map(([wall, label]) => [clock.instant(wall), label]);
};

function timeTicks(first, last, least) {
  const step = least > 2 * WEEK ? 3 * WEEK : ROUND_DURATIONS.find((each) => each >= least);
  const ticks = [];
  const start = Math.ceil((first - FIRST_MONDAY) / step) * step + FIRST_MONDAY;
  for (let wall = start; wall <= last; wall += step) {
    const time = step < MINUTE ? inWords(wall, "second").slice(-8) : timeOfDay(wall);
    ticks.push([wall, wall % DAY ? time : inWords(wall, "date")]);
  }
  return ticks;
}

function monthTicks(first, last, least) {
  const months = ROUND_MONTHS.find((each) => each * MONTH >= least) ?? ROUND_MONTHS.at(-1);
  const january = monthAfter(first, -new Date(first * 1000).getUTCMonth());
  const ticks = [];
  for (let wall = january; wall <= last; wall = monthAfter(wall, months)) {
    if (wall >= first) ticks.push([wall, inWords(wall, "month")]);
  }
  return ticks;
}

export function logDurationTicks(low, high, maxTicks) {
  const ticks = logTicks([DAY, WEEK, HOUR, ...ROUND_DURATIONS], low, high, maxTicks);
  return ticks.length > 1
    ? ticks.map((seconds) => [seconds, duration(seconds)])
    : durationTicks(low, high, maxTicks);
}

export function logNumberTicks(low, high, maxTicks) {
  const decades = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    decades.push(10 ** power);
  }
  const wanted = [1, 2, 5, 3, 7].flatMap((digit) => decades.map((decade) => digit * decade));
  return logTicks(wanted, low, high, maxTicks).map((number) => [number, rounded(number)]);
}

/** `wanted` is in order of preference: of two ticks that would crowd, the earlier one is kept. */
function logTicks(wanted, low, high, maxTicks) {
  const visible = wanted.filter((each) => each >= low && each <= high);
  return spaced(visible, Math.log10(high / low) / (1.5 * maxTicks), true);
}

/** Keep each value, in order, unless it is within `gap` (in decades, if `log`) of one kept. */
export function spaced(values, gap, log) {
  const kept = [];
  for (const value of values) {
    const isApart = (other) => Math.abs(log ? Math.log10(value / other) : value - other) >= gap;
    if (kept.every(isApart)) kept.push(value);
  }
  return kept;
}
