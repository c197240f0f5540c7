// Repeats a task while the page is visible, and shows the state of the connection.

import { Problem } from "./api.js";
import { find, showText } from "./dom.js";
import { sentence } from "./format.js";

const SHORTEST_REST_MS = 2000;
const LONGEST_REST_MS = 60_000;
// Rest this many times as long as a task took, so that it occupies the server for about a fifth of
// the time at most.
const REST_PER_WORK = 4;
/** The connection's label, by HTTP status. */
const FAILURE_LABELS = { 0: "Offline", 429: "Busy", 500: "Failing" };

/** The latest outcome of each running task: its problem, or null. */
const outcomes = new Map();

export async function poll(task, signal) {
  signal.addEventListener("abort", () => {
    outcomes.delete(task);
    showConnection();
  });
  while (!signal.aborted) {
    const start = performance.now();
    const problem = await attempt(task);
    if (signal.aborted) return;
    outcomes.set(task, problem);
    showConnection();
    const rest = problem
      ? problem.retryAfterSeconds * 1000
      : (performance.now() - start) * REST_PER_WORK;
    await sleep(Math.min(Math.max(rest, SHORTEST_REST_MS), LONGEST_REST_MS));
    await untilVisible();
  }
}

async function attempt(task) {
  try {
    await task();
    return null;
  } catch (error) {
    if (error instanceof Problem) return error;
    throw error;
  }
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

function showConnection() {
  const problems = [...outcomes.values()].filter(Boolean);
  // A refused token and a deleted stream have pages of their own.
  const trouble = problems.find(({ status }) => status in FAILURE_LABELS || status > 500);
  const isLive = outcomes.size > 0 && problems.length === 0;
  const state = trouble ? (FAILURE_LABELS[trouble.status] ?? "Offline") : isLive && "Live";
  find("#connection").dataset.state = state;
  showText(find("#connection"), state);
  showText(
    find("#trouble"),
    trouble && `${sentence(trouble.message)} This page may be out of date, and keeps trying.`,
  );
}
