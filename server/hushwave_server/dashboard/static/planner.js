// The planner's page: the server's choice of kernel, and all the kernels side by side.

import { get } from "./api.js";
import { element, fill, find } from "./dom.js";
import { showFaults } from "./faults.js";
import * as format from "./format.js";
import { changeView, encode } from "./view.js";

const { MINUTE, count, kernelParameters, percent, plural, rounded, sentence, span } = format;

// A plan is quick, so a longer silence means that the link has dropped.
const PATIENCE_MS = 20_000;
const DEFAULT_GOALS = { margin: 0.05, days: 28, reports: 1_000_000 };
const MODELS = { gaussian: "bell-shaped readings", none: "any readings" };
/** The form's field for each of the API's, where their names differ. */
const FIELDS = { margin: "goal", days: "goal", reports: "goal", interval_seconds: "minutes" };
// The address leaves out a field that is empty, and an empty one must not regain its default.
const OPTIONAL_FIELDS = ["low", "high"];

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
  for (const field of form.querySelectorAll("[name]")) {
    const wasEmptied = view.given && OPTIONAL_FIELDS.includes(field.name);
    field.value = view[field.name] ?? (wasEmptied ? "" : field.value);
  }
  plan(shown.request.signal);
}

async function plan(signal) {
  shown.isWorthRetrying = false;
  const { given, goal, devices, minutes, ...options } = Object.fromEntries(new FormData(form));
  const interval = Math.round(minutes * MINUTE);
  // The API takes a count only in plain digits, not as "1e6".
  const counts = { [given]: goal, devices, interval_seconds: interval };
  for (const [name, number] of Object.entries(counts)) {
    options[name] = `${Number.isInteger(Number(number)) ? BigInt(Number(number)) : number}`;
  }
  showFaults(form, new Map());
  const signalOrTimeout = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  try {
    const { body } = await get(`plan?${encode(options)}`, signalOrTimeout);
    fill(find("#plan"), ...results(body, given, interval));
  } catch (problem) {
    if (signal.aborted) return;
    shown.isWorthRetrying = !problem.isRefusal;
    const field = form.elements[FIELDS[problem.field] ?? problem.field];
    if (field) showFaults(form, new Map([[field, faultInWords(field, problem)]]));
    fill(
      find("#plan"),
      !field && element("p", { className: "notice bad" }, sentence(problem.message)),
    );
  }
}

function faultInWords(field, { field: name, message }) {
  if (name === "interval_seconds") return sentence(`A slot's length, in seconds: ${message}`);
  const subject = field.name === "goal" ? name : field.labels[0].firstChild.textContent.trim();
  return sentence(`${subject}${/^(must|is) /.test(message) ? "" : ":"} ${message}`);
}

function results({ kernels, recommended, why, level, lag, mean, deviation }, given, interval) {
  const ofLag = lag ? `, for ρ at ${span(lag, { interval_seconds: interval })}` : "";
  const note =
    `The margin is half the width of a ${percent(level)} interval${ofLag}. The readings are taken ` +
    `to have a mean of ${rounded(mean, 6)} and a deviation of ${rounded(deviation)}.`;
  const cards = kernels.map((each) => kernelCard(each, given, each.kernel.name === recommended));
  return [
    why && element("p", { className: "verdict" }, why),
    element("div", { className: "kernels" }, ...cards),
    element("p", { className: "muted" }, note),
  ];
}

function kernelCard(plan, given, isRecommended) {
  const { kernel, reports, margin, days, devices_needed: fleet } = plan;
  const within = margin === null ? "Tells nothing" : `± ${rounded(margin, 2)}`;
  const wait = days === null ? "Out of reach" : plural(days, "day");
  const facts = {
    [reports === null ? "At best" : "Margin"]: given === "margin" && within,
    Takes: given !== "margin" && days !== null && wait,
    Reports: reports !== null && count(reports),
    "Least fleet": fleet !== null && plural(fleet, "device"),
    Privacy: plan.privacy,
    Suits: MODELS[plan.model],
    With: kernelParameters(kernel),
  };
  const rows = Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element(
    "section",
    { className: isRecommended ? "card recommended" : "card" },
    element("h2", {}, kernel.name, isRecommended && element("span", {}, " Recommended")),
    element("p", { className: "result" }, given === "margin" ? wait : within),
    element("dl", {}, ...rows),
    plan.note && element("p", { className: "muted" }, plan.note),
  );
}

form.elements.given.addEventListener("change", ({ target }) => {
  form.elements.goal.value = DEFAULT_GOALS[target.value];
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  changeView(Object.fromEntries(new FormData(form)));
});
