// What a view asks of the API.

import { dailyStep, stepFor } from "./dates.js";
import { DAY } from "./format.js";
import { encode } from "./view.js";

const LONGEST_SLOT_OF_PROFILE = { day: DAY / 2, week: DAY };
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(T[\d:.]+)?$/;

/**
 * `[{question, role, label, path}]`. The questions are "estimate", "dates", "day" and "week" for
 * each selection, and "difference" for two. The step of "dates" depends on the stream's `history`,
 * so its path is null until that has come.
 */
export function questionsOf(stream, view, selections, history) {
  const step = view.step || (history && stepFor(stream, selections, history));
  const questions = selections.flatMap((each) => questionsAbout(each, stream, view, step));
  return selections.length > 1 ? [...questions, difference(stream, ...selections)] : questions;
}

/** The whole stream's reports by day, or null if it has no clock. */
export const historyPath = (stream) =>
  stream.interval_seconds ? pathOf(stream, "series", { step: dailyStep(stream) }) : null;

export const labelsPath = (stream) => pathOf(stream, "labels", {});

/** The paper's estimator needs the laplace kernel, and cannot take out each device's level. */
export const offersPaper = (stream, view) =>
  stream.kernel.name === "laplace" && !view.within_device;

function questionsAbout({ role, label, fields }, stream, view, step) {
  const path = (route, options) => pathOf(stream, route, { ...zoned(fields, stream), ...options });
  const ask = (question, path) => ({ question, role, label, path });
  const interval = stream.interval_seconds;
  const questions = [];
  // Dependence needs unbroken runs of slots, so a part of the week has no estimate.
  if (!interval || !(fields.days || fields.hours)) {
    questions.push(ask("estimate", path("estimate", { within_device: view.within_device })));
    if (role === "main" && view.paper && offersPaper(stream, view)) {
      const paper = ask("estimate", path("estimate", { method: "paper" }));
      questions.push({ ...paper, role: "paper", label: `${label} · the paper's estimator` });
    }
  }
  if (!interval) return questions;
  questions.push(ask("dates", step ? path("series", { step }) : null));
  for (const [period, longest] of Object.entries(LONGEST_SLOT_OF_PROFILE)) {
    if (interval <= longest) questions.push(ask(period, path("profile", { period })));
  }
  return questions;
}

function difference(stream, first, other) {
  const others = Object.entries(zoned(other.fields, stream));
  return {
    question: "difference",
    role: "difference",
    label: `${first.label} minus ${other.label}`,
    path: pathOf(stream, "compare", {
      ...zoned(first.fields, stream),
      ...Object.fromEntries(others.map(([name, value]) => [`other_${name}`, value])),
    }),
  };
}

/**
 * The server reads a time without an offset in the stream's zone, and refuses it if the stream has
 * none. The page shows such a stream in UTC, so it marks the time as UTC.
 */
function zoned(fields, stream) {
  if (stream.timezone) return fields;
  const inUtc = (bound) =>
    bound?.replace(LOCAL_TIME, (_, day, time = "T00:00") => `${day}${time}Z`);
  return { ...fields, from: inUtc(fields.from), to: inUtc(fields.to) };
}

function pathOf(stream, route, fields) {
  return `streams/${encodeURIComponent(stream.name)}/${route}?${encode(fields)}`;
}
