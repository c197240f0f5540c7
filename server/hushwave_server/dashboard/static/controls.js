// The controls of a stream's page. They change the address, and the page follows it.

import { fill, find } from "./dom.js";
import { showFaults } from "./faults.js";
import { MINUTE, sentence, zoneOf } from "./format.js";
import { offersPaper } from "./questions.js";
import { chosenSegments, forgetLabels, loadLabels, showSegments } from "./segments.js";
import { PREFIXES } from "./selections.js";
import { changeView, encode } from "./view.js";

const SEGMENT_FIELDS = Object.values(PREFIXES).map((prefix) => `${prefix}where`);
/** The field that each of these findings is about. */
const FIELDS_OF_FINDINGS = { "unknown-device": "device" };
/** The values that each type of field takes. */
const PICKED = {
  number: /^\d+$/,
  date: /^\d{4}-\d\d-\d\d$/,
  "datetime-local": /^\d{4}-\d\d-\d\dT\d\d:\d\d$/,
};

const panel = find("#selection");
const form = find("form", panel);
const fields = [...form.querySelectorAll("input")];
let shown = { stream: null, view: {} };

export function showControls(stream, view, grant) {
  const isNewStream = shown.stream?.id !== stream.id;
  // Only what changed in the address is written, so that what is typed but not applied is kept.
  const hasChanged = (name) =>
    isNewStream || encode({ [name]: view[name] }) !== encode({ [name]: shown.view[name] });
  if (isNewStream) forgetLabels();
  for (const field of fields.filter(({ name }) => hasChanged(name))) {
    if (field.matches(".bound")) showBound(field, view[field.name] ?? "", stream);
    else field.value = view[field.name] ?? "";
  }
  for (const name of SEGMENT_FIELDS.filter(hasChanged)) showSegments(name, view[name]);
  if (isNewStream) loadLabels(stream);
  shown = { stream, view };

  for (const prefix of Object.values(PREFIXES)) {
    const device = form.elements[`${prefix}device`];
    device.disabled = grant.role !== "admin" && !grant.export;
    device.placeholder = device.disabled ? "needs export grant" : "";
  }
  form.classList.toggle("untimed", !stream.interval_seconds);
  fill(
    find(".zone", form),
    stream.interval_seconds ? `Times are in ${zoneOf(stream)}.` : "Bounds are indices.",
  );
  for (const control of document.querySelectorAll("[data-option]")) {
    const { option } = control.dataset;
    if (control.type === "checkbox") control.checked = view[option];
    else control.value = view[option] ?? "";
  }
  find("#paper-option").hidden = !offersPaper(stream, view);
  // An epoch is taken about its own mean already, and one device has no other to differ from.
  find("#within-option").hidden =
    !view.within_device && (stream.kernel.epoch || stream.devices < 2);
  find("#whole-history").hidden = !view.from && !view.to;
}

/** Offer only what the answers have. */
export function showOptions(asked) {
  const series = asked.find(({ question }) => question === "dates")?.answer;
  find("#totals-option").hidden = !series?.total;
}

function showBound(field, value, { interval_seconds: interval }) {
  // A date alone is quicker to enter, so only streams with short slots ask for a time too.
  const pickers = interval >= 5 * MINUTE ? ["date", "datetime-local"] : ["datetime-local", "date"];
  const type = (interval ? pickers : ["number"]).find((each) => !value || PICKED[each].test(value));
  // A link may hold a value that no picker takes, such as a time with an offset, or 30 February.
  // Fall back to a text field then.
  field.value = "";
  Object.assign(field, { type: type ?? "text", value });
  if (field.value !== value) Object.assign(field, { type: "text", value });
}

/** Show at its field whatever the server blames on one. Returns the messages that it shows. */
export function showRefusals(asked) {
  const faults = new Map();
  for (const { role, answer } of asked) {
    const fault = answer && role !== "difference" && faultOf(answer);
    const field = fault && fieldAtFault(PREFIXES[role] ?? "", fault);
    if (field && !faults.has(field)) faults.set(field, sentence(fault.message));
  }
  if (showFaults(form, faults)) panel.open = true;
  return [...faults.values()];
}

function faultOf({ status, field, reason, findings }) {
  if (status === "refused") return { name: field, message: reason };
  const finding = findings.find(({ code }) => Object.hasOwn(FIELDS_OF_FINDINGS, code));
  return finding && { name: FIELDS_OF_FINDINGS[finding.code], message: finding.message };
}

/** A comparison's field may be empty, and its value be the first selection's. */
function fieldAtFault(prefix, { name }) {
  const named = (wanted) => [...form.elements].filter((field) => field.name === wanted);
  const candidates = [...named(prefix + name), ...named(name)];
  return candidates.find(({ value }) => value) ?? candidates[0];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  changeView(
    Object.fromEntries([
      ...fields.map(({ name, value, disabled }) => [name, !disabled && value]),
      ...SEGMENT_FIELDS.map((name) => [name, chosenSegments(name)]),
    ]),
  );
});
form.addEventListener("reset", () => {
  const names = [...fields.map(({ name }) => name), ...SEGMENT_FIELDS];
  changeView(Object.fromEntries(names.map((name) => [name, null])));
});
panel.addEventListener("toggle", () => panel.open && loadLabels(shown.stream));
find("#stream").addEventListener("change", ({ target }) => {
  const { option } = target.dataset;
  if (option) changeView({ [option]: target.type === "checkbox" ? target.checked : target.value });
});
find("#stream").addEventListener("click", ({ target }) => {
  if (target.id === "whole-history") changeView({ from: null, to: null });
});
