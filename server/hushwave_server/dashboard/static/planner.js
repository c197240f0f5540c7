// The planner's page: the kernels side by side, for a wanted margin or a number of reports.

import { get } from "./api.js";
import { element, fill, find } from "./dom.js";
import { MINUTE, count, duration, kernelParameters, percent, rounded, sentence } from "./format.js";
import { changeView, encode } from "./view.js";

const DEFAULT_GOALS = { margin: 0.02, reports: 1_000_000 };
const MODELS = { gaussian: "bell-shaped readings", none: "any readings" };

const form = find("#planner form");
let shown = { query: null, request: new AbortController() };

export function showPlanner(view) {
  if (encode(view) === shown.query) {
    if (shown.isWorthRetrying) plan(shown.request.signal);
    return;
  }
  shown.request.abort();
  shown = { query: encode(view), request: new AbortController() };
  form.reset();
  for (const field of form.querySelectorAll("[name]"))
    field.value = view[field.name] ?? field.value;
  plan(shown.request.signal);
}

async function plan(signal) {
  shown.isWorthRetrying = false;
  const { given, goal, devices, minutes, ...options } = Object.fromEntries(new FormData(form));
  const timeFor = (reports) => duration(Math.ceil(reports / devices) * minutes * MINUTE);
  try {
    // Number() turns "1e6" into 1000000, which the API accepts as a count of reports.
    const { body } = await get(
      `plan?${encode({ ...options, [given]: `${Number(goal)}` })}`,
      signal,
    );
    fill(find("#plan"), ...results(body, given, timeFor));
  } catch (problem) {
    if (signal.aborted) return;
    shown.isWorthRetrying = !problem.isFinal;
    fill(find("#plan"), element("p", { className: "notice bad" }, sentence(problem.message)));
  }
}

function results({ kernels, level }, given, timeFor) {
  const fact = (name, value) => [element("dt", {}, name), element("dd", {}, value)];
  const cards = kernels.map(({ kernel, model, reports, margin }) => {
    const [needed, within] = [`${count(reports)} reports`, `± ${rounded(margin, 2)}`];
    return element(
      "section",
      { className: "card" },
      element("h2", {}, kernel.name),
      element("p", { className: "result" }, given === "margin" ? needed : within),
      element(
        "dl",
        {},
        ...(given === "margin" ? fact("Margin", within) : fact("Given", needed)),
        ...fact("Takes", timeFor(reports)),
        ...fact("Suits", MODELS[model]),
        ...fact("With", kernelParameters(kernel)),
      ),
    );
  });
  const note = `The margin is half the width of a ${percent(level)} interval for ρ at one lag, near white noise.`;
  return [
    element("div", { className: "kernels" }, ...cards),
    element("p", { className: "muted" }, note),
  ];
}

form.elements.given.addEventListener("change", ({ target }) => {
  form.elements.goal.value = DEFAULT_GOALS[target.value];
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  changeView(Object.fromEntries(new FormData(form)));
});
