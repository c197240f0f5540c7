// One figure on the page: its heading, switches, captions, plot and download.

import { downloadCsv, rowFields } from "./csv.js";
import { element, fill, find } from "./dom.js";
import { ownReason } from "./notices.js";
import { Plot } from "./plot.js";
import { EVERYTHING, dependenceLabel } from "./selections.js";
import { encode } from "./view.js";

export const waitingText = (lines) =>
  lines.some(({ isFailing }) => isFailing)
    ? "This could not be loaded. Trying again…"
    : "Estimating…";

export class Card {
  /** What was last shown, so that a poll that changes nothing costs nothing. */
  #inputs = [];

  constructor(figure) {
    this.figure = figure;
    this.node = find("#chart-card").content.firstElementChild.cloneNode(true);
    this.node.id = figure.id;
    find("h2", this.node).textContent = figure.title;
    if (figure.controls) find(".switches", this.node).append(find(figure.controls).content);
    this.plot = new Plot(this.node);
    this.download = find(".download", this.node);
    this.download.ariaLabel = `Download the ${figure.title.toLowerCase()} as CSV`;
  }

  /** `asked` has `{question, role, label, answer, isFailing}` for all that the view asks. */
  show(stream, view, asked) {
    const { figure, node } = this;
    const own = asked.filter(({ question }) => question === figure.question);
    const inputs = [
      stream.id,
      encode(view),
      ...own.flatMap((each) => [each.label, each.answer, each.isFailing]),
    ];
    if (
      inputs.length === this.#inputs.length &&
      inputs.every((each, at) => each === this.#inputs[at])
    )
      return;
    this.#inputs = inputs;

    const wanted = own.map((each) => ({
      ...each,
      label: figure.isDependence ? dependenceLabel(each.label, view) : each.label,
      section: each.answer && figure.section(each.answer, view),
    }));
    const answered = wanted.filter(({ section }) => section);
    // The paper's estimator answers even when the reports are all noise, so never draw it alone.
    const lines = answered.some(({ role }) => role !== "paper") ? answered : [];
    const isWaiting = !lines.length && !figure.isOptional && wanted.some(({ answer }) => !answer);
    const hasReason = wanted.some(({ answer }) => answer && this.#reasonOf(answer));

    node.hidden = !(lines.length || isWaiting || hasReason);
    node.ariaBusy = isWaiting;
    node.classList.toggle("blank", !lines.length);
    this.download.disabled = !lines.length;
    if (node.hidden) return;
    const isKeyed = asked.some(({ role }) => role !== "main") || wanted[0].label !== EVERYTHING;
    fill(
      find(".captions", node),
      lines.length && element("p", {}, figure.about(lines[0], stream)),
      ...wanted.map((line) => this.#caption(line, stream, isKeyed)),
    );
    if (!lines.length) return;

    const labels = lines.map(({ label }) => label);
    const name = figure.fileName?.(lines[0]) ?? figure.id;
    this.download.onclick = () => downloadCsv(stream, name, labels, this.#csvRows(stream, lines));
    this.plot.show({
      subject: stream.id,
      description: `${figure.title}: ${labels.join("; ")}`,
      ...figure.axes(stream, view, lines),
      lines: lines.map((line) => ({
        role: line.role,
        label: line.label,
        section: line.section,
        ...figure.points(line, stream, view, lines[0]),
      })),
    });
  }

  /** The notices above the charts explain an estimate, and any selection that shows nothing. */
  #reasonOf(answer) {
    if (["estimate", "difference"].includes(this.figure.question)) return "";
    const isOwn = answer.status === "refused" ? answer.field === "step" : answer.status !== "empty";
    return isOwn ? ownReason(answer) : "";
  }

  /** What one line shows, or why it is missing. The captions serve as the chart's legend too. */
  #caption(line, stream, isKeyed) {
    const { role, label, answer, section } = line;
    const sentences = answer
      ? [section && this.figure.caption?.(line, stream), this.#reasonOf(answer)]
      : [waitingText([line])];
    const text = sentences.filter(Boolean).join(" ") || (section ? "" : "Not known.");
    if (!isKeyed) return text && element("p", {}, text);
    return element("p", { className: role }, element("strong", {}, label), ` ${text}`);
  }

  #csvRows(stream, lines) {
    return lines.flatMap((line) => {
      const { value, low, high } = line.section;
      const columns = Object.entries({ ...this.figure.columns(line, stream), value, low, high });
      return value.map((_, row) =>
        rowFields(stream, line, {
          ...Object.fromEntries(columns.map(([name, values]) => [name, values?.[row]])),
          unit: this.figure.unit?.(stream),
        }),
      );
    });
  }
}
