// A drop-down list of values for each of a stream's labels, in each selection of the form.

import { get } from "./api.js";
import { element, find } from "./dom.js";
import { plural } from "./format.js";
import { labelsPath } from "./questions.js";
import { PREFIXES } from "./selections.js";

const labelOf = (condition) => condition.split(":", 1)[0];

/** The stream's values and their counts of devices, by label. */
let labels = new Map();
let loading = new AbortController();

export const chosenSegments = (name) =>
  [...document.querySelectorAll(`select[name=${name}]`)].map(({ value }) => value).filter(Boolean);

export function forgetLabels() {
  loading.abort();
  labels = new Map();
}

/** Ask for the labels afresh. The lists keep what is chosen in them. */
export async function loadLabels(stream) {
  loading.abort();
  loading = new AbortController();
  // The polls report any trouble with the connection, and opening the form asks again.
  const answer = await get(labelsPath(stream), loading.signal).catch(() => null);
  if (!answer || JSON.stringify(Object.entries(answer.body.labels)) === JSON.stringify([...labels]))
    return;
  labels = new Map(Object.entries(answer.body.labels));
  for (const prefix of Object.values(PREFIXES)) {
    showSegments(`${prefix}where`, chosenSegments(`${prefix}where`));
  }
}

/** A link may hold a condition that the stream does not list. It is offered too, to be undone. */
export function showSegments(name, conditions) {
  const lists = [...new Set([...labels.keys(), ...conditions.map(labelOf)])].map((label) => {
    const chosen = conditions.find((condition) => labelOf(condition) === label);
    const options = Object.entries(labels.get(label) ?? {}).map(
      ([value, devices]) =>
        new Option(`${value} (${plural(devices, "device")})`, `${label}:${value}`),
    );
    if (chosen && !options.some(({ value }) => value === chosen)) {
      options.push(new Option(chosen.slice(label.length + 1), chosen));
    }
    const select = element("select", { name }, new Option("", ""), ...options);
    select.value = chosen ?? "";
    return element("label", {}, element("span", {}, label), select);
  });
  find(`[data-segments=${name}]`).replaceChildren(...lists);
}
