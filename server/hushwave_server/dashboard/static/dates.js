// The steps of a series over dates: how long they are, which are drawn, and what they are called.

import { Clock, inWords, instantOf, monthAfter } from "./clock.js";
import { DAY, HOUR, MINUTE, WEEK, YEAR } from "./format.js";

const MOST_SLOTS = 200;
// The middle of a series leaves out this share of the reports at each end.
const END_SHARE = 0.1;
const LEAST_STRAY_GAP = 62 * DAY;

const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);
export const dailyStep = (stream) => (stream.interval_seconds <= DAY ? "day" : "slot");

/**
 * The positions of the `first` and `last` step that lie together, and the number of `strays`:
 * reports cut off from those by a gap longer than their middle, as a wrong clock's are.
 */
export function bulkOf({ start, reports }) {
  const all = total(reports);
  const positionOf = (share) => {
    let passed = 0;
    return reports.findIndex((count) => {
      passed += count;
      return passed >= share * all;
    });
  };
  const between = (early, late) => instantOf(start[late]) - instantOf(start[early]);
  let [first, last] = [END_SHARE, 1 - END_SHARE].map(positionOf);
  const longestGap = Math.max(between(first, last), LEAST_STRAY_GAP);
  while (between(first - 1, first) <= longestGap) first--;
  while (between(last, last + 1) <= longestGap) last++;
  return { first, last, strays: all - total(reports.slice(first, last + 1)) };
}

/** A step that gives the longest of the selections a few hundred points. */
export function stepFor(stream, selections, history) {
  if (!history.start?.length) return dailyStep(stream);
  const interval = stream.interval_seconds;
  const slotStart = (index) => instantOf(stream.origin) + index * interval;
  const boundOf = (text) => (/^\d+$/.test(text) ? slotStart(Number(text)) : instantOf(text));
  const { first, last } = bulkOf(history);
  // The history goes by days. Within its only day, the stream's first and last slot tell more.
  const isWithinDay = history.start.length === 1 && stream.reports && !stream.pending;
  const [start, end] = isWithinDay
    ? [stream.first_index, stream.last_index + 1].map(slotStart)
    : [instantOf(history.start[first]), instantOf(history.start[last]) + DAY];
  const spanOf = ({ fields }) =>
    Math.min(end, boundOf(fields.to) || Infinity) -
    Math.max(start, boundOf(fields.from) || -Infinity);
  const span = Math.max(...selections.map(spanOf));
  if (span <= Math.max(MOST_SLOTS * interval, 6 * HOUR) && interval !== DAY) return "slot";
  if (span <= 2 * WEEK && interval <= HOUR) return "hour";
  return span > 3 * YEAR && interval <= WEEK ? "week" : dailyStep(stream);
}

/** Widen a window of instants to whole epochs, or the server would show other dates than these. */
export function wholeEpochs(start, end, { kernel, interval_seconds: interval, origin }) {
  if (!kernel.epoch) return [start, end];
  const [zero, length] = [instantOf(origin), kernel.epoch * interval];
  const snapped = (instant, round) => zero + round((instant - zero) / length) * length;
  return [snapped(start, Math.floor), snapped(end, Math.ceil)];
}

/** Each step's `start` and `end`, as instants, and its `label`. */
export function stepsOf({ start, step }, stream) {
  const clock = new Clock(stream);
  const interval = stream.interval_seconds;
  const slotFormat = interval % MINUTE ? "second" : "minute";
  const format = { slot: slotFormat, hour: "minute", month: "month" }[step] ?? "day";
  const endOf = {
    slot: (instant) => instant + interval,
    hour: (instant) => instant + HOUR,
    day: (_, wall) => clock.instant(wall + DAY),
    week: (_, wall) => clock.instant(wall + WEEK),
    month: (_, wall) => clock.instant(monthAfter(wall, 1)),
  }[step];
  return start.map(instantOf).map((instant) => {
    const wall = clock.wall(instant);
    const label = `${step === "week" ? "the week of " : ""}${inWords(wall, format)}`;
    return { start: instant, end: endOf(instant, wall), label };
  });
}
