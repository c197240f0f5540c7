// The tiles of numbers above the charts, and their download.

import { downloadCsv, rowFields } from "./csv.js";
import { element, fill, find } from "./dom.js";
import { count, estimated, plural, squared } from "./format.js";
import { privacyLoss } from "./privacy.js";
import { dependenceLabel } from "./selections.js";

export function showTiles(stream, view, asked) {
  const estimates = asked.filter(({ question }) => question === "estimate");
  const selections = ["main", "compared"].flatMap((role) => levelOf(role, asked) ?? []);
  const quantities = [
    { name: "mean", title: "Mean", unit: stream.unit, lines: selections },
    {
      name: "variance",
      title: view.within_device ? "Variance within a device" : "Variance",
      unit: squared(stream.unit),
      lines: estimates.map((each) => ({ ...each, label: dependenceLabel(each.label, view) })),
    },
    {
      name: "between_devices",
      title: "Between devices",
      isShare: true,
      lines: selections.some(({ answer }) => answer?.between_devices) ? selections : [],
    },
  ].filter(({ lines }) => lines.length);

  const isKeyed = selections.length > 1 || estimates.length > 1;
  const linesTile = (title, lines, describe) =>
    tile(title, ...lines.map((line) => lineEntry(line, describe, isKeyed)));
  fill(
    find("#tiles"),
    ...quantities.map((quantity) =>
      linesTile(quantity.title, quantity.lines, (answer) => quantityEntry(answer, quantity)),
    ),
    linesTile("Reports", selections, reportsEntry),
    tile("Privacy loss α", entryOf(privacyLoss(stream))),
  );
  const paper = estimates.filter(({ role }) => role === "paper");
  const keys = isKeyed ? selections.toSpliced(1, 0, ...paper) : [];
  fill(
    find("#legend"),
    ...keys.map(({ role, label }) => element("span", { className: role }, label)),
  );

  const rows = summaryRows(stream, quantities, selections, asked);
  const labels = [...selections, ...paper].map(({ label }) => dependenceLabel(label, view));
  find("#summary-csv").disabled = rows.length === 0;
  find("#summary-csv").onclick = () => downloadCsv(stream, "summary", labels, rows);
}

/** A selection's estimate. A part of the week has none, so its series gives the mean and counts. */
function levelOf(role, asked) {
  const [first] = asked.filter((each) => each.role === role);
  if (first?.question !== "dates" || !first.answer) return first;
  const { overall: mean, selected_reports: reports } = first.answer;
  return { ...first, answer: { ...first.answer, mean, reports } };
}

function summaryRows(stream, quantities, selections, asked) {
  const row = (line, quantity, { value, low, high }, unit) =>
    rowFields(stream, line, { quantity, value, low, high, unit });
  const rowsOf = ({ name, unit, lines }) =>
    lines.flatMap((line) => (line.answer?.[name] ? row(line, name, line.answer[name], unit) : []));
  const quantileRows = (line) => {
    const { probability = [], value, low, high } = line.answer?.quantiles ?? {};
    return probability.map((share, at) =>
      row(
        line,
        `quantile_${share}`,
        { value: value[at], low: low[at], high: high[at] },
        stream.unit,
      ),
    );
  };
  const differences = asked.filter(({ question }) => question === "difference");
  return [
    ...quantities.flatMap(rowsOf),
    ...selections.flatMap(quantileRows),
    ...rowsOf({ name: "mean", unit: stream.unit, lines: differences }),
  ];
}

const tile = (title, ...entries) =>
  element("div", { className: "card" }, element("dt", {}, title), ...entries);

/** `describe(answer)` gives the entry's `{value, unit, note}`. */
function lineEntry({ role, label, answer }, describe, isKeyed) {
  const entry = entryOf(answer ? describe(answer) : { value: "…" });
  return Object.assign(entry, isKeyed && { className: role, title: label });
}

function entryOf({ value, unit, note }) {
  return element(
    "dd",
    {},
    element("strong", {}, value),
    unit && ` ${unit}`,
    element("small", {}, note ?? "\u00a0"),
  );
}

function quantityEntry(answer, { name, unit, isShare }) {
  if (!answer[name]) return { value: "–", note: "not known" };
  const { value, range } = estimated(answer[name], isShare ? 100 : 1);
  return { value, unit: isShare ? "% of variance" : unit, note: range };
}

function reportsEntry({ reports, devices, pending }) {
  if (reports === undefined) return { value: "–" };
  const waiting = pending ? `, ${count(pending)} more to count` : "";
  return { value: count(reports), note: `from ${plural(devices, "device")}${waiting}` };
}
