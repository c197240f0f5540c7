// A Plotly chart that keeps its zoom through new data, and whose points can be read one by one,
// by keyboard or by touch.

import { element, fill, find } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { layoutOf } from "./layout.js";
import { tracesOf, valueInWords } from "./traces.js";

const PIXELS_PER_MARK = 38;
const RETRY_MS = 2000;
const CONFIG = {
  displayModeBar: false,
  showAxisDragHandles: false,
  showSendToCloud: false,
  showTips: false,
  doubleClick: "autosize",
};
/** How many points each key moves the cursor by, and what each makes of the visible width. */
const STEP_KEYS = {
  ArrowLeft: -1,
  ArrowRight: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};
const ZOOM_KEYS = { "+": 0.5, "=": 0.5, "-": 2 };

// Plotly is large, so it loads in the background while the page signs in and shows its numbers.
const plotly = new Promise(function load(resolve) {
  const onload = () => resolve(window.Plotly);
  const onerror = () => setTimeout(load, RETRY_MS, resolve);
  document.head.append(element("script", { src: "static/plotly.min.js", onload, onerror }));
});

const clamp = (number, least, most) => Math.min(Math.max(number, least), most);

export class Plot {
  #chart = null;
  /** The x of every point of every line, in order. */
  #positions = [];
  /** The visible part of the x axis (as log10 on a logarithmic one), or null if not zoomed. */
  #zoom = null;
  /** The x of the point that is read out, or null. */
  #cursor = null;
  #isDrawPending = false;

  constructor(card) {
    this.node = find(".plot", card);
    this.resetButton = find(".reset", card);
    this.readout = find(".readout", card);
    this.resetButton.addEventListener("click", () => {
      this.#zoomTo(null);
      this.node.focus();
    });
    for (const button of this.readout.querySelectorAll("[data-key]")) {
      button.addEventListener("click", () => this.#press(button.dataset.key));
    }
    this.node.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (this.#press(event.key)) event.preventDefault();
    });
    watchGestures(this.node, {
      onTap: (place) => this.#readNear(this.#onAxisAt(place)),
      onDrag: (places) => this.#dragged(places.map((place) => this.#onAxisAt(place))),
      onPinch: (places) => this.#zoomIfUseful(places.map((place) => this.#onAxisAt(place))),
    });
    new ResizeObserver(() => this.#drawSoon()).observe(this.node);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#drawSoon());
  }

  show(chart) {
    const isSameAxis = this.#chart?.subject === chart.subject && this.#chart.x.log === chart.x.log;
    this.#chart = chart;
    const positions = new Set(chart.lines.flatMap(({ x }) => x).filter((x) => x !== null));
    this.#positions = [...positions].sort((a, b) => a - b);
    this.node.ariaLabel = chart.description;
    this.#read(isSameAxis && positions.has(this.#cursor) ? this.#cursor : null);
    this.#zoomTo(isSameAxis && this.#zoom && this.#holdsPoints(this.#zoom) ? this.#zoom : null);
  }

  #onAxis = (x) => (this.#chart.x.log ? Math.log10(x) : x);

  #onAxisAt(place) {
    const [low, high] = this.#range;
    return low + place * (high - low);
  }

  /** The ends of the whole x axis. */
  get #extent() {
    const positions = this.#positions;
    const [first, last] = [positions[0] ?? 1, positions.at(-1) ?? 1].map(this.#onAxis);
    if (first === last) return [first - 1, last + 1];
    const halfBar = this.#chart.bars ? (positions[1] - positions[0]) / 2 : 0;
    return [first - halfBar, last + halfBar];
  }

  get #range() {
    return this.#zoom ?? this.#extent;
  }

  /** Whether there is a line to see in a range: two points of it that have a value. */
  #holdsPoints([low, high]) {
    const isWithin = (x) => x !== null && this.#onAxis(x) >= low && this.#onAxis(x) <= high;
    return this.#chart.lines.some(
      ({ x, section }) =>
        x.filter((each, row) => isWithin(each) && section.value[row] !== null).length > 1,
    );
  }

  /** The range is slid to within the axis. */
  #zoomTo(range) {
    const [first, last] = this.#extent;
    const width = range ? range[1] - range[0] : Infinity;
    const start = range && clamp(range[0], first, last - width);
    this.#zoom = width < last - first ? [start, start + width] : null;
    this.resetButton.hidden = !this.#zoom;
    this.#drawSoon();
  }

  #zoomIfUseful(range) {
    this.#zoomTo(this.#holdsPoints(range) ? range : this.#zoom);
  }

  #dragged(range) {
    const { onDrag } = this.#chart.x;
    if (!onDrag) return this.#zoomIfUseful(range);
    this.#zoomTo(null);
    onDrag(range);
  }

  /** Returns whether the key means anything here. */
  #press(key) {
    if (!this.#positions.length) return false;
    if (Object.hasOwn(STEP_KEYS, key)) this.#step(STEP_KEYS[key]);
    else if (Object.hasOwn(ZOOM_KEYS, key)) {
      const centre = this.#cursor === null ? this.#onAxisAt(0.5) : this.#onAxis(this.#cursor);
      this.#zoomIfUseful(this.#range.map((end) => centre + (end - centre) * ZOOM_KEYS[key]));
    } else if (key === "Escape") {
      this.#read(null);
      this.#zoomTo(null);
    } else return false;
    return true;
  }

  /** Move the cursor, which starts just before the first visible point. The zoom follows it. */
  #step(points) {
    const positions = this.#positions;
    const [low, high] = this.#range;
    const from =
      this.#cursor === null
        ? positions.findIndex((x) => this.#onAxis(x) >= low) - 1
        : positions.indexOf(this.#cursor);
    this.#read(positions[clamp(from + points, 0, positions.length - 1)]);
    const cursor = this.#onAxis(this.#cursor);
    const beyond = cursor - clamp(cursor, low, high);
    if (this.#zoom) this.#zoomTo([low + beyond, high + beyond]);
  }

  #readNear(onAxis) {
    const distance = (x) => Math.abs(this.#onAxis(x) - onAxis);
    this.#read(this.#positions.reduce((best, x) => (distance(x) < distance(best) ? x : best)));
  }

  #read(cursor) {
    this.#cursor = cursor;
    const { lines, y } = this.#chart;
    const entries = lines.flatMap((line) => {
      const row = cursor === null ? -1 : line.x.indexOf(cursor);
      if (row < 0) return [];
      const value = element("strong", {}, `${line.labels[row]}: ${valueInWords(line, row, y)}`);
      return element("p", { className: line.role }, value, ` ${line.label}`);
    });
    this.readout.classList.toggle("idle", cursor === null);
    fill(find("[aria-live]", this.readout), ...entries);
    this.#drawSoon();
  }

  /** Draw at the next frame, once, however many changes come before it. */
  async #drawSoon() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    const Plotly = await plotly;
    await new Promise(requestAnimationFrame);
    this.#isDrawPending = false;
    const { node } = this;
    if (!this.#chart || !node.clientWidth) return;

    const isFirst = !node.data;
    const range = this.#range;
    const markGap = ((range[1] - range[0]) * PIXELS_PER_MARK) / node.clientWidth;
    const traces = tracesOf(this.#chart, markGap);
    Plotly.react(node, traces, layoutOf(this.#chart, traces, node, range, this.#cursor), CONFIG);
    if (isFirst) {
      node.on("plotly_relayout", (change) => {
        if (change["xaxis.autorange"]) this.#zoomTo(null);
        else this.#dragged([...node.layout.xaxis.range]);
      });
    }
  }
}
