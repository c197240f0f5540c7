// Why an estimate, or a part of it, is missing, and what would help.

import { element, fill, find } from "./dom.js";
import { count, duration, plural, sentence } from "./format.js";

const TITLES = {
  empty: "No reports to show",
  insufficient: "Too little signal to chart",
  partial: "Some estimates are missing",
  refused: "The server refused this view",
};

export function showNotices(stream, estimates) {
  const incomplete = estimates.filter(({ answer }) => answer && answer.status !== "ok");
  fill(
    find("#notices"),
    ...incomplete.map(({ label, answer }) => {
      const title = TITLES[answer.status] + (estimates.length > 1 ? ` (${label})` : "");
      return element(
        "div",
        { className: answer.status === "refused" ? "notice bad" : "notice" },
        element("h2", {}, title),
        answer.reason && element("p", {}, sentence(answer.reason)),
        ...(answer.reports_needed ? shortfall(stream, answer) : []),
      );
    }),
  );
}

/** A progress bar towards enough reports, and how long the rest will take to arrive. */
function shortfall({ interval_seconds: interval }, { reports, devices, reports_needed: needed }) {
  const wait = interval && devices && duration(Math.ceil(needed / devices) * interval);
  const pace = wait ? `, or ${wait} of readings from ${plural(devices, "device")}` : "";
  return [
    element("progress", { value: reports, max: reports + needed, ariaLabel: "Reports so far" }),
    element(
      "small",
      {},
      `${plural(reports, "report")} so far; about ${count(needed)} to go${pace}.`,
    ),
  ];
}
