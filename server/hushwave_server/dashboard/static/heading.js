// The top of a stream's page: its name, what is selected, its facts, and its main results in words.

import { Clock, inWords, instantOf } from "./clock.js";
import { bulkOf } from "./dates.js";
import { element, fill, find } from "./dom.js";
import { count, duration, kernelParameters, plural } from "./format.js";
import { EVERYTHING, dependenceLabel } from "./selections.js";

export function showHeading(stream, view, selections, asked, history) {
  const selected = dependenceLabel(selections.map(({ label }) => label).join(" vs "), view);
  fill(
    find("#stream-name"),
    stream.name,
    selected !== EVERYTHING && element("span", {}, ` ${selected}`),
  );

  const { kernel, interval_seconds: interval } = stream;
  const facts = [
    `${kernel.name} kernel (${kernelParameters(kernel)})`,
    interval && `a reading every ${duration(interval)}`,
    interval ? dates(stream, history) : indices(stream),
  ];
  fill(find("#stream-facts"), facts.filter(Boolean).join(" · "));

  const paragraphs = selections.map(({ role, label }) => {
    const answerTo = (question) =>
      asked.find((each) => each.role === role && each.question === question)?.answer;
    const text = headline(answerTo("estimate"), answerTo("day"));
    if (selections.length === 1) return text && element("p", {}, text);
    return text && element("p", { className: role }, element("strong", {}, label), ` ${text}`);
  });
  fill(find("#headline"), ...paragraphs);
}

const indices = ({ first_index: first, last_index: last }) =>
  first !== null && `index ${count(first)} to index ${count(last)}`;

function dates(stream, history) {
  if (!history?.start?.length) return null;
  const clock = new Clock(stream);
  const dayOf = (step) => inWords(clock.wall(instantOf(history.start[step])), "day");
  const { first, last, strays } = bulkOf(history);
  const others = strays ? `, and ${plural(strays, "report")} dated far outside` : "";
  return [...new Set([first, last].map(dayOf))].join(" to ") + others;
}

/** Whether the bins that the noise allows adjoin, on a day that wraps round at midnight. */
const isOneStretch = (bins, binsPerDay) =>
  bins.filter((bin) => !bins.includes((bin + 1) % binsPerDay)).length === 1;

function headline(estimate, profile) {
  const [first, second] = estimate?.spectrum?.peaks ?? [];
  const cycles = second
    ? `The main cycles are ${first.label} and ${second.label}.`
    : first && `The main cycle is ${first.label}.`;
  const extremes = Object.entries({ highest: profile?.peak, lowest: profile?.trough })
    .filter(([, extreme]) => extreme)
    .map(([word, { likeliest, bins }]) => {
      const { label } = profile.mean;
      return `${isOneStretch(bins, label.length) ? "" : "perhaps "}${word} around ${label[likeliest]}`;
    });
  const day = extremes.length && `Readings are ${extremes.join(" and ")}.`;
  return [cycles, day].filter(Boolean).join(" ");
}
