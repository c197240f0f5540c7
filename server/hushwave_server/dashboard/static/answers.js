// Keeps the answers to a set of questions fresh. Each is polled by itself, so that one that fails
// holds up no other, and is kept by its path, so that it is never shown as another view's.

import { get } from "./api.js";
import { poll } from "./poll.js";

// The server allows few scans at once, and a browser has only six connections to it.
const MOST_AT_ONCE = 3;
// A refusal seldom changes, though it can, as when a device is given a label.
const REST_AFTER_REFUSAL_MS = 30_000;

export class Answers {
  #entries = new Map();
  #running = 0;
  #waiting = [];

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** Poll these paths, and no others. */
  want(paths) {
    for (const [path, { polling }] of this.#entries) {
      if (paths.includes(path)) continue;
      polling.abort();
      this.#entries.delete(path);
    }
    for (const path of paths) {
      if (this.#entries.has(path)) continue;
      const entry = { polling: new AbortController(), isFailing: false };
      this.#entries.set(path, entry);
      const refresh = (signal) => this.#refresh(path, entry, signal);
      poll(refresh, entry.polling.signal, (attempt) => this.#inTurn(attempt));
    }
  }

  /** `{answer, isFailing}`. A refusal is an answer whose status is "refused". */
  of(path) {
    const entry = this.#entries.get(path);
    return { answer: entry?.known?.body, isFailing: entry?.isFailing };
  }

  async #refresh(path, entry, signal) {
    const { known, isFailing } = entry;
    try {
      Object.assign(entry, { known: await get(path, signal, known), isFailing: false });
    } catch (problem) {
      entry.isFailing = !problem.isRefusal;
      if (entry.isFailing) throw problem;
      entry.known = { body: { status: "refused", reason: problem.message, field: problem.field } };
      return REST_AFTER_REFUSAL_MS;
    } finally {
      const hasChanged = entry.known !== known || entry.isFailing !== isFailing;
      if (hasChanged && !entry.polling.signal.aborted) this.onChange();
    }
  }

  async #inTurn(attempt) {
    while (this.#running >= MOST_AT_ONCE) await new Promise((wake) => this.#waiting.push(wake));
    this.#running++;
    try {
      return await attempt();
    } finally {
      this.#running--;
      this.#waiting.shift()?.();
    }
  }
}
