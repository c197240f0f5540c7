// The one or two sets of reports that a view selects, and their names.

import { Clock, instantOf } from "./clock.js";

/** As in the API, a comparison is like the first selection in each group that it leaves empty. */
const GROUPS = [["from", "to"], ["device", "where"], ["days"], ["hours"]];

/** What starts the names of each selection's fields, in the view and in the form. */
export const PREFIXES = { main: "", compared: "compare_" };
export const EVERYTHING = "All reports";

const isSet = (value) => Boolean(value?.length);

/** `[{role, label, fields}]`, where `fields` has the API's names. */
export function selectionsOf(view) {
  const [main, compared] = Object.values(PREFIXES).map((prefix) =>
    GROUPS.map((names) => names.map((name) => [name, view[prefix + name]])),
  );
  const isGiven = (group) => group.some(([, value]) => isSet(value));
  const selections = [selection("main", main)];
  if (compared.some(isGiven)) {
    const groups = compared.map((group, position) => (isGiven(group) ? group : main[position]));
    selections.push(selection("compared", groups));
  }
  return selections;
}

/** The same selection, named by the window that its answers among `asked` say they are of. */
export function asAnswered({ role, fields }, asked, stream) {
  const moved = asked.find((each) => each.role === role && each.answer?.moved_bounds);
  const used = (moved?.answer.moved_bounds ?? []).map(({ parameter: name, used: bound }) => {
    const instant = stream.interval_seconds ? instantOf(bound) : NaN;
    return [name, Number.isNaN(instant) ? bound : new Clock(stream).bound(instant)];
  });
  return { role, label: labelOf({ ...fields, ...Object.fromEntries(used) }), fields };
}

function selection(role, groups) {
  const fields = Object.fromEntries(groups.flat());
  return { role, label: labelOf(fields), fields };
}

function labelOf({ from, to, device, where, days, hours }) {
  const [start, end] = [from, to].map((bound) => bound?.replace("T", " "));
  const window = start ? `From ${start}${end ? `, before ${end}` : ""}` : end && `Before ${end}`;
  const parts = [
    device && `Device ${device}`,
    ...where.map((condition) => condition.replace(":", ": ")),
    window,
    days,
    hours && `hours ${hours}`,
  ];
  return parts.filter(Boolean).join(" · ") || EVERYTHING;
}

/** The label of a variance, an autocorrelation or a spectrum, which "Within device" changes. */
export const dependenceLabel = (label, view) =>
  view.within_device ? `${label} · within device` : label;
