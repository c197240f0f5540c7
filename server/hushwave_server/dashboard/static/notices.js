// What the reader must know before the numbers: the server's findings, and why anything is missing.

import { element, fill, find } from "./dom.js";
import { capitalized, count, duration, plural, sentence } from "./format.js";

/** The title of each finding. One that is not listed goes by its code. */
const FINDINGS = {
  clipped: "Readings are clipped",
  "not-gaussian": "Readings are not bell-shaped",
  "assumed-gaussian": "Bell-shaped readings are assumed",
  conflicts: "Some reports were ignored",
  "dominant-device": "One device dominates",
  "regular-gaps": "Slots are missing in a pattern",
  "within-epoch": "Dependence within an epoch",
  "these-readings": "What is compared",
};
/** What each status of an estimate means for this page. Other questions explain their own chart. */
const STATUSES = {
  empty: "No reports to show",
  insufficient: "No autocorrelation or spectrum",
  partial: "Some estimates are missing",
  refused: "This view cannot be shown",
};

/** An answer's reason, less the findings that lead it. */
export function ownReason({ reason, findings = [] }) {
  const rest = findings.reduce((text, { message }) => text.replace(message, ""), reason ?? "");
  return rest.trim() && sentence(rest.trim());
}

/** A finding is part of the reason if it changes what the numbers mean. Any other is a remark. */
export function findingNotice({ code, message }, { reason }) {
  const title = FINDINGS[code] ?? capitalized(code.replaceAll("-", " "));
  return { tone: reason?.includes(message) ? "warning" : "remark", title, text: message };
}

export function noticeElement({ tone, title, text, extras = [] }, about) {
  return element(
    "div",
    { className: `notice ${tone}` },
    element("p", {}, element("strong", {}, `${title}${about ? ` (${about})` : ""}.`), ` ${text}`),
    ...extras,
  );
}

/** Returns the codes of the findings. The messages `shownAtFields` stand in the form already. */
export function showNotices(stream, asked, shownAtFields) {
  const roles = Map.groupBy(
    asked.filter(({ role }) => role !== "difference"),
    ({ role }) => role,
  );
  const notices = [...roles.values()]
    .flatMap((questions) => noticesOf(stream, questions))
    .filter(({ text }) => !shownAtFields.includes(text));
  // What holds for every line is said once. Otherwise the notice names those that it is about.
  const merged = [...Map.groupBy(notices, ({ text }) => text).values()];
  const about = (same) => same.length < roles.size && same.map(({ label }) => label).join("; ");
  merged.sort(([a], [b]) => (a.tone === "remark") - (b.tone === "remark"));
  fill(find("#notices"), ...merged.map((same) => noticeElement(same[0], about(same))));
  return notices.map(({ code }) => code);
}

/** Of one selection. Several of its answers may have the same finding, so the first one speaks. */
function noticesOf(stream, questions) {
  const [{ label, question, answer: first }] = questions;
  const notices = new Map();
  for (const { answer } of questions) {
    for (const finding of answer?.findings ?? []) {
      const { code } = finding;
      if (!notices.has(code)) notices.set(code, { code, ...findingNotice(finding, answer) });
    }
  }
  const isBlank = ["empty", "refused"].includes(first?.status);
  const text = first && (isBlank || question === "estimate") && ownReason(first);
  if (text) {
    notices.set("status", {
      tone: first.status === "refused" ? "bad" : "warning",
      title: STATUSES[first.status],
      text,
      extras: first.reports_needed && !isBlank ? shortfall(stream, first) : [],
    });
  }
  return [...notices.values()].map((notice) => ({ ...notice, label }));
}

/** A progress bar towards enough reports, and how long the rest will take to arrive. */
function shortfall(stream, { reports, devices, reports_needed: needed }) {
  const perReport = stream.interval_seconds * (stream.kernel.epoch ?? 1);
  const wait = perReport && duration(Math.ceil(needed / devices) * perReport);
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
