// Requests to the API. Paths are relative, so the page works under a proxy's prefix.

import { currentToken } from "./token.js";

/** A request that failed. `status` is 0 if no answer came. */
export class Problem extends Error {
  constructor(status, detail, retryAfterSeconds = 0) {
    super(detail);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
  }

  /** Whether the question itself is at fault, so that asking it again would not help. */
  get isFinal() {
    return this.status >= 400 && this.status < 500 && ![401, 404, 408, 429].includes(this.status);
  }
}

/** Get `{body, etag}`. If the `known` answer is still current, return that same object. */
export async function get(path, signal, known) {
  const token = currentToken();
  if (!/^[ -~]+$/.test(token)) throw new Problem(401, "A token is plain ASCII text.");
  const headers = { Authorization: `Bearer ${token}` };
  if (known?.etag) headers["If-None-Match"] = known.etag;
  try {
    // Answers may be about one household, so they stay out of the browser's cache on disk.
    const response = await fetch(`v1/${path}`, { headers, signal, cache: "no-store" });
    if (response.status === 304) return known;
    if (!response.ok) throw await problemOf(response);
    return { body: await response.json(), etag: response.headers.get("ETag") };
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(0, "The server is not answering.");
  }
}

async function problemOf(response) {
  // The error may come from a proxy, whose body is not our JSON.
  const { detail } = await response.json().catch(() => ({}));
  return new Problem(
    response.status,
    detail ?? `The server answered with status ${response.status}.`,
    Number(response.headers.get("Retry-After")) || 0,
  );
}
