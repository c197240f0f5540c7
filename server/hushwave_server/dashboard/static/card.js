// One figure on the page: its heading, switches, plot and download.

import { downloadCsv } from "./csv.js";
import { element, fill, find } from "./dom.js";
import { sentence } from "./format.js";
import { Plot } from "./plot.js";

export class Card {
  constructor(figure) {
    this.figure = figure;
    this.node = find("#chart-card").content.firstElementChild.cloneNode(true);
    this.node.id = figure.id;
    find("h2", this.node).textContent = figure.title;
    for (const [name, label] of Object.entries(figure.options ?? {})) {
      const box = element("input", { type: "checkbox" });
      box.dataset.option = name;
      find(".switches", this.node).append(element("label", { className: "check" }, box, label));
    }
    this.plot = new Plot(find(".plot", this.node), find(".reset", this.node));
    this.download = find(".download", this.node);
    this.download.ariaLabel = `Download the ${figure.title.toLowerCase()} as CSV`;
  }

  /**
   * `series` has `{role, label, answer}` for each line; an answer is undefined until it arrives.
   * `estimate` is the main window's estimate, whichever question this figure draws.
   */
  show(stream, view, series, estimate) {
    const { figure, node } = this;
    const answered = series
      .map((each) => ({ ...each, section: each.answer?.[figure.section] }))
      .filter(({ section }) => section);
    // The paper's estimator answers even when the reports are all noise, so never draw it alone.
    const lines = answered.some(({ role }) => role !== "paper") ? answered : [];
    const isWaiting = !lines.length && series.some((each) => !each.answer);
    // A notice above the charts already gives the estimate's reason. A card gives a reason only
    // for another question, such as a profile, and only if the estimate has enough reports.
    const answer = series[0]?.answer;
    const reason = answer !== estimate && estimate?.autocorrelation && answer?.reason;
    const applies = figure.appliesTo?.(stream) ?? true;

    node.hidden = !applies || !(lines.length || isWaiting || reason);
    node.ariaBusy = isWaiting;
    node.classList.toggle("blank", !lines.length);
    this.download.disabled = !lines.length;
    if (node.hidden) return;
    if (!lines.length) {
      fill(find(".caption", node), isWaiting ? "Estimating…" : sentence(reason));
      return;
    }

    const caption = figure.caption(lines[0].section);
    fill(find(".caption", node), caption);
    this.download.onclick = () =>
      downloadCsv(`${stream.name}-${figure.id}`, this.csvRows(stream, lines));
    this.plot.show({
      subject: stream.id,
      description: `${figure.title}. ${caption}`,
      ...figure.axes(stream, view),
      bars: figure.bars,
      hasLegend: series.length > 1,
      lines: lines.map(({ role, label, section }) => ({
        role,
        label,
        section,
        ...figure.points(section, stream, view, lines[0].section),
      })),
    });
  }

  csvRows(stream, lines) {
    return lines.flatMap(({ label, section }) => {
      const { value, low, high } = section;
      const columns = Object.entries({ ...this.figure.columns(section, stream), value, low, high });
      return value.map((_, row) => ({
        series: label,
        ...Object.fromEntries(columns.map(([name, values]) => [name, values[row]])),
        unit: this.figure.unit(stream),
      }));
    });
  }
}
