// The controls of a stream's page. They change the address, and the page follows it.

import { fill, find } from "./dom.js";
import { MINUTE, zoneOf } from "./format.js";
import { offersPaper } from "./questions.js";
import { changeView } from "./view.js";

const form = find("#selection form");
const fields = [...form.querySelectorAll("input")];

export function showControls(stream, view, grant) {
  for (const field of fields) {
    const value = view[field.name] ?? "";
    if (field.matches(".bound")) showBound(field, value, stream);
    else field.value = value;
  }
  const { device } = form.elements;
  device.disabled = grant.role !== "admin" && !grant.export;
  device.placeholder = device.disabled ? "needs export grant" : "all devices";
  if (fields.some((field) => field.value)) find("#selection").open = true;
  fill(find(".zone", form), stream.interval_seconds ? ` (${zoneOf(stream)})` : " (indices)");
  for (const box of document.querySelectorAll("[data-option]")) {
    box.checked = Boolean(view[box.dataset.option]);
  }
  find("#paper-option").hidden = !offersPaper(stream, view);
}

function showBound(field, value, { interval_seconds: interval }) {
  // A date alone is quicker to enter, so only streams with short slots ask for a time too.
  const picker = interval >= 5 * MINUTE ? "date" : "datetime-local";
  // A link may hold a value that the picker rejects, such as a time with an offset. Fall back to
  // a text field then.
  for (const type of [interval ? picker : "number", "text"]) {
    field.type = type;
    field.value = value;
    if (field.value === value) return;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  changeView({ device: null, ...Object.fromEntries(new FormData(form)) });
});
form.addEventListener("reset", () => {
  changeView(Object.fromEntries(fields.map(({ name }) => [name, null])));
});
find("#stream").addEventListener("change", ({ target }) => {
  if (target.dataset.option) changeView({ [target.dataset.option]: target.checked });
});
