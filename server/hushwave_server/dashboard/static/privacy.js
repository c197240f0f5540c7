// A stream's promise of privacy, and how to read its intervals, in plain words.

import { element, fill, find } from "./dom.js";
import { count, percent, rounded, span, withUnit } from "./format.js";

/** The parts of the server's words, such as "α = 2 for an epoch of 7 d; 104.3 a year". */
export function privacyLoss({ privacy }) {
  const [, value, unit, note] = privacy.match(/^α = (\S+) ([^;]+)(?:; (.+))?$/);
  return { value, unit, note };
}

export function showPrivacy(stream, answer) {
  const notes = [...promise(stream), ...(answer?.level ? reading(stream, answer) : [])];
  fill(
    find("#privacy div"),
    ...notes.map(([lead, text]) => element("p", {}, element("strong", {}, lead), ` ${text}`)),
  );
}

function promise(stream) {
  const odds = `No report is more than ${rounded(Math.exp(stream.alpha))} times as likely`;
  const { note: perYear } = privacyLoss(stream);
  const sum = perYear ? `, to ${perYear}` : "";
  if (!stream.kernel.epoch) {
    return [
      [
        "One reading is hidden.",
        `${odds} under one reading as under any other, even to this server.`,
      ],
      [
        "Habits are not.",
        `The loss adds up over a device's readings${sum}, so its long-run level and habits show, ` +
          "as do its name and the slots it reported.",
      ],
    ];
  }
  const epoch = span(stream.kernel.epoch, stream);
  return [
    [
      `All the readings of ${epoch} are hidden together.`,
      `A device sends one report for each ${epoch}. ${odds} under one set of readings as under ` +
        "any other, even to this server. So the promise covers the habits of that time too.",
    ],
    [
      "The loss still adds up.",
      `It grows with each report${sum}, so what never changes about a device slowly shows. Its ` +
        "name and the epochs it reported are not hidden.",
    ],
  ];
}

function reading({ kernel, unit }, { level, spectrum }) {
  const smoothing = spectrum?.smoothed
    ? ` The spectrum's is for its shape as smoothed by a window of ${count(spectrum.cutoff)} lags.`
    : "";
  const intervals = [
    `Bands and intervals are at ${percent(level)},`,
    `each point on its own. Unless a notice above says otherwise, they speak of these devices, ` +
      `not of a wider population.${smoothing}`,
  ];
  if (kernel.low === undefined) return [intervals];
  const range = withUnit(`${rounded(kernel.low, 9)} and ${rounded(kernel.high, 9)}`, unit);
  return [intervals, ["Estimates are of clipped readings,", `kept between ${range}.`]];
}
