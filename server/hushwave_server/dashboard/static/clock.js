// A stream's wall clock. An instant is in Unix seconds. A wall time is what the clock then shows,
// counted the same way, so that the UTC methods of Date do its calendar.

import { DAY, HOUR, zoneOf } from "./format.js";

const FORMATS = {
  month: { month: "short", year: "numeric" },
  date: { day: "numeric", month: "short" },
  day: { dateStyle: "medium" },
  minute: { dateStyle: "medium", timeStyle: "short" },
  second: { dateStyle: "medium", timeStyle: "medium" },
};
const FORMATTERS = Object.fromEntries(
  Object.entries(FORMATS).map(([name, options]) => [
    name,
    new Intl.DateTimeFormat("en-GB", { ...options, timeZone: "UTC" }),
  ]),
);

export const instantOf = (text) => Date.parse(text) / 1000;

/** A wall time in words, in one of FORMATS. */
export const inWords = (wall, format) => FORMATTERS[format].format(wall * 1000);

/** The start of the month that comes `months` after that of a wall time. */
export function monthAfter(wall, months) {
  const date = new Date(wall * 1000);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + months) / 1000;
}

export class Clock {
  #offsets;

  constructor(stream) {
    const inZone = (timeZone) =>
      new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    try {
      this.#offsets = inZone(zoneOf(stream));
    } catch {
      // The server's list of zones may be newer than the browser's.
      this.#offsets = inZone("UTC");
    }
  }

  wall(instant) {
    const [, sign, hours = 0, minutes = 0] = this.#offsets
      .format(instant * 1000)
      .match(/GMT(?:(.)(\d+):(\d+))?/);
    return instant + (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * 60);
  }

  instant(wall) {
    const guess = 2 * wall - this.wall(wall);
    return wall - (this.wall(guess) - guess);
  }

  /** An instant as the bound of a window: in local time, unless the clock shows that time twice. */
  bound(instant) {
    const wall = this.wall(instant);
    const iso = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19);
    if ([-HOUR, HOUR].some((by) => this.wall(instant + by) === wall)) return `${iso(instant)}Z`;
    return wall % DAY ? iso(wall).replace(/:00$/, "") : iso(wall).slice(0, 10);
  }
}
