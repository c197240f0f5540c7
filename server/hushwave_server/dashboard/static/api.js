// Requests to the API. Paths are relative, so the page works under a proxy's prefix.

import { currentToken } from "./token.js";

const PROBLEM_TYPE = "urn:hushwave:problem:";
const REFUSALS = ["invalid-input", "limit-exceeded", "forbidden"];

/**
 * A request that failed. `kind` is the server's type of problem, such as "unknown-stream". It is
 * "offline" if no answer came, and "foreign" if the answer was not Hushwave's, but a proxy's.
 */
export class Problem extends Error {
  constructor(kind, message, { field, retryAfterSeconds = 0 } = {}) {
    super(message);
    Object.assign(this, { kind, field, retryAfterSeconds });
  }

  /** Whether the question itself is at fault, and not the server or the way to it. */
  get isRefusal() {
    return REFUSALS.includes(this.kind);
  }
}

/** Get `{body, etag}`. If the `known` answer is still current, return that same object. */
export async function get(path, signal, known) {
  const token = currentToken();
  if (!/^[ -~]+$/.test(token)) throw new Problem("unauthorized", "A token is plain ASCII text.");
  const headers = { Authorization: `Bearer ${token}` };
  if (known?.etag) headers["If-None-Match"] = known.etag;
  try {
    // Answers may be about one household, so they stay out of the browser's cache on disk.
    const response = await fetch(`v1/${path}`, { headers, signal, cache: "no-store" });
    if (response.status === 304) return known;
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const body = isJson ? await response.json() : null;
    if (!response.ok || !body) throw problemOf(response, body);
    return { body, etag: response.headers.get("ETag") };
  } catch (error) {
    throw error instanceof Problem ? error : new Problem("offline", "The server is not answering.");
  }
}

function problemOf({ status, headers }, body) {
  const retryAfterSeconds = Number(headers.get("Retry-After")) || 0;
  if (!String(body?.type).startsWith(PROBLEM_TYPE)) {
    const message = `Something in front of the server, such as a proxy, answered with status ${status}.`;
    return new Problem("foreign", message, { retryAfterSeconds });
  }
  // The API's name for a field means nothing on the page, which shows the cause at its own field.
  const { type, detail, field } = body;
  const cause = detail.startsWith(`${field}: `) ? detail.slice(field.length + 2) : detail;
  return new Problem(type.slice(PROBLEM_TYPE.length), cause, { field, retryAfterSeconds });
}
