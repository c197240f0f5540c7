// Saving rows as a CSV file, whose name and rows say what they are about.

import { element } from "./dom.js";
import { EVERYTHING } from "./selections.js";

// Without the mark, spreadsheets misread a unit such as µg/m³.
const BYTE_ORDER_MARK = "\ufeff";
// File systems allow 255 bytes, and a browser may add to a name.
const LONGEST_NAME_BYTES = 220;

/** A row of `fields`, with the line that they belong to and what qualifies its answer. */
export function rowFields(stream, { label, answer }, fields) {
  const findings = answer.findings.map(({ code }) => code).join(" ");
  return { stream: stream.name, series: label, ...fields, findings };
}

/** `rows` are objects with the same keys. `labels` name the lines that they hold. */
export function downloadCsv(stream, subject, labels, rows) {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  const text = lines.map((cells) => `${cells.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, text], { type: "text/csv" }));
  element("a", { href, download: fileName(stream, subject, labels) }).click();
  URL.revokeObjectURL(href);
}

function fileName(stream, subject, labels) {
  const selected = labels.join(" vs ");
  const name = [stream.name, subject, selected === EVERYTHING ? "" : selected]
    .join(" ")
    .replace(/[^\p{L}\p{N}_]+/gu, "-")
    .replace(/-$/, "");
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(LONGEST_NAME_BYTES));
  return `${name.slice(0, read)}.csv`;
}

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run such text as a formula. The rule is that of hushwave_shared.spreadsheet.
  const text = value.replace(/^(?='*\s*[=+\-@])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
