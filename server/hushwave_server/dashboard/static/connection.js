// The state of the connection: "Live" only while every running task's latest try went well.

import { find, showText } from "./dom.js";
import { sentence } from "./format.js";

/** The label for each kind of problem. Any other is "Failing". */
const LABELS = { offline: "Offline", foreign: "Offline", slow: "Waiting", busy: "Busy" };
// A refused token and a deleted stream have pages of their own.
const SHOWN_ELSEWHERE = ["unauthorized", "forbidden", "unknown-stream"];

/** The latest outcome of each running task: its problem, or null. */
const outcomes = new Map();

export function noteOutcome(task, problem) {
  outcomes.set(task, problem);
  show();
}

export function forgetOutcome(task) {
  outcomes.delete(task);
  show();
}

function show() {
  const problems = [...outcomes.values()].filter(Boolean);
  const trouble = problems.find(({ kind }) => !SHOWN_ELSEWHERE.includes(kind));
  const isLive = outcomes.size > 0 && problems.length === 0;
  const state = trouble ? (LABELS[trouble.kind] ?? "Failing") : isLive && "Live";
  find("#connection").dataset.state = state;
  showText(find("#connection"), state);
  showText(
    find("#trouble"),
    trouble && `${sentence(trouble.message)} This page may be out of date, and keeps trying.`,
  );
}
