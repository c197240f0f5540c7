// Repeats a task while the page is visible, and tells how the server is doing.

import { Problem } from "./api.js";
import { find, say } from "./dom.js";
import { sentence } from "./format.js";

const SHORTEST_REST_MS = 2000;
const LONGEST_REST_MS = 60_000;
// An open page then keeps the server busy for a fifth of the time at most, however slow a scan is.
const REST_PER_WORK = 4;
const TROUBLES = { 0: "Offline", 429: "Busy", 500: "Failing" };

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
  const trouble = problems.find(({ status }) => status in TROUBLES || status > 500);
  const isLive = outcomes.size > 0 && problems.length === 0;
  const state = trouble ? (TROUBLES[trouble.status] ?? "Offline") : isLive && "Live";
  find("#connection").dataset.state = state;
  say(find("#connection"), state);
  say(
    find("#trouble"),
    trouble && `${sentence(trouble.message)} This page may be out of date, and keeps trying.`,
  );
}
