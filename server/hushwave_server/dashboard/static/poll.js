// Repeats a task while the page is visible. No try can hang, or be slow without the page saying so.

import { Problem } from "./api.js";
import { forgetOutcome, noteOutcome } from "./connection.js";

const SHORTEST_REST_MS = 2000;
const LONGEST_REST_MS = 60_000;
// Rest this many times as long as a task took, so that it occupies the server for about a fifth of
// the time at most.
const REST_PER_WORK = 4;
const SLOW_MS = 10_000;
// A dropped link looks just like a slow answer. So give up on a try after this long, but wait twice
// as long for the next, so that a slow answer comes in the end.
const LEAST_PATIENCE_MS = 30_000;

const SLOW = new Problem("slow", "The server is slow to answer.");

/**
 * Run `task(signal)` until `signal` aborts. It may return the least rest that it wants, in
 * milliseconds. Each try is made inside `inTurn`, which may hold it back.
 */
export async function poll(task, signal, inTurn = (attempt) => attempt()) {
  signal.addEventListener("abort", () => forgetOutcome(task));
  let patience = LEAST_PATIENCE_MS;
  while (!signal.aborted) {
    const { problem, took, wanted = 0 } = await inTurn(() => attempt(task, signal, patience));
    if (signal.aborted) return;
    noteOutcome(task, problem);
    patience = Math.max(LEAST_PATIENCE_MS, 2 * Math.min(took, patience));
    const rest = problem ? problem.retryAfterSeconds * 1000 : took * REST_PER_WORK;
    await sleep(Math.min(Math.max(rest, wanted, SHORTEST_REST_MS), LONGEST_REST_MS));
    await untilVisible();
  }
}

async function attempt(task, signal, patience) {
  const start = performance.now();
  const deadline = new AbortController();
  const timers = [
    setTimeout(() => signal.aborted || noteOutcome(task, SLOW), SLOW_MS),
    setTimeout(() => deadline.abort(), patience),
  ];
  try {
    const wanted = await task(AbortSignal.any([signal, deadline.signal]));
    return { problem: null, took: performance.now() - start, wanted };
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    return { problem, took: performance.now() - start };
  } finally {
    timers.forEach(clearTimeout);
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
