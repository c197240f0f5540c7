// Saving rows as a CSV file.

import { element } from "./dom.js";

// Without the mark, spreadsheets misread a unit such as µg/m³.
const BYTE_ORDER_MARK = "\ufeff";

/** `rows` are objects with the same keys. */
export function downloadCsv(name, rows) {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  const text = lines.map((cells) => `${cells.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, text], { type: "text/csv" }));
  element("a", { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run such text as a formula. The rule is that of hushwave_shared.spreadsheet.
  const text = value.replace(/^(?='*\s*[=+\-@])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
