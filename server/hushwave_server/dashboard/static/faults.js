// Says what is wrong with a form at the field that is at fault.

import { element, find } from "./dom.js";

/**
 * `faults` is a Map from a field to its message; any other field is cleared. Returns whether any
 * message is new.
 */
export function showFaults(form, faults) {
  let isNew = false;
  for (const field of form.querySelectorAll("input, select")) {
    const id = `fault-${form.name}-${[...form.elements].indexOf(field)}`;
    const [shown, text] = [find(`#${id}`), faults.get(field)];
    if (shown?.textContent === text) continue;
    shown?.remove();
    field.ariaInvalid = text ? "true" : null;
    field.removeAttribute("aria-describedby");
    if (!text) continue;
    field.setAttribute("aria-describedby", id);
    field.closest("fieldset").append(element("p", { id, className: "fault", role: "alert" }, text));
    isNew = true;
  }
  return isNew;
}
