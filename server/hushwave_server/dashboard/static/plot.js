// A Plotly chart that keeps its zoom through new data, and can be zoomed from the keyboard.

import { element } from "./dom.js";
import { color, plain, tracesOf } from "./traces.js";

const PIXELS_PER_TICK = 56;
const PIXELS_PER_MARK = 28;
const RETRY_MS = 2000;
const CONFIG = {
  displayModeBar: false,
  showAxisDragHandles: false,
  showSendToCloud: false,
  showTips: false,
  doubleClick: "autosize",
};
/** How far each key moves the two ends of the axis, in widths of what is in sight. */
const KEYS = {
  "+": [0.25, -0.25],
  "=": [0.25, -0.25],
  "-": [-0.5, 0.5],
  ArrowLeft: [-0.25, -0.25],
  ArrowRight: [0.25, 0.25],
};

// Plotly is large, so the page signs in and shows its figures while the script arrives.
const plotly = new Promise(function load(resolve) {
  const onload = () => resolve(window.Plotly);
  const onerror = () => setTimeout(load, RETRY_MS, resolve);
  document.head.append(element("script", { src: "static/plotly.min.js", onload, onerror }));
});

export class Plot {
  /** The part of the x axis in sight, as Plotly counts it (in decades if logarithmic), or null. */
  #zoom = null;
  #chart = null;
  #isDue = false;

  constructor(node, resetButton) {
    this.node = node;
    this.resetButton = resetButton;
    resetButton.addEventListener("click", () => {
      this.#zoomTo(null);
      node.focus();
    });
    node.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#drawSoon()).observe(node);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#drawSoon());
  }

  show(chart) {
    const before = this.#chart;
    this.#chart = chart;
    this.node.ariaLabel = chart.description;
    if (before?.subject !== chart.subject || before.x.log !== chart.x.log) this.#zoomTo(null);
    else if (JSON.stringify(before) !== JSON.stringify(chart)) this.#drawSoon();
  }

  #zoomTo(range) {
    this.#zoom = range;
    this.resetButton.hidden = !range;
    this.#drawSoon();
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") this.#zoomTo(null);
    if (!Object.hasOwn(KEYS, event.key)) return;
    event.preventDefault();
    const [first, last] = extentOf(this.#chart);
    const [low, high] = this.#zoom ?? [first, last];
    const [left, right] = KEYS[event.key].map((share) => share * (high - low));
    const width = high + right - low - left;
    const start = Math.min(Math.max(low + left, first), last - width);
    this.#zoomTo(width < last - first ? [start, start + width] : null);
  }

  async #drawSoon() {
    if (this.#isDue) return;
    this.#isDue = true;
    const Plotly = await plotly;
    await new Promise(requestAnimationFrame);
    this.#isDue = false;
    if (!this.#chart || !this.node.clientWidth) return;

    const isFirst = !this.node.data;
    const range = this.#zoom ?? extentOf(this.#chart);
    const markGap = ((range[1] - range[0]) * PIXELS_PER_MARK) / this.node.clientWidth;
    Plotly.react(this.node, tracesOf(this.#chart, markGap), this.#layout(range), CONFIG);
    if (isFirst) {
      this.node.on("plotly_relayout", (change) => {
        if (change["xaxis.autorange"]) this.#zoomTo(null);
        else this.#zoomTo([...this.node.layout.xaxis.range]);
      });
    }
  }

  #layout(range) {
    const { x, y, hasLegend } = this.#chart;
    const { clientWidth: width, clientHeight: height } = this.node;
    const [low, high] = x.log ? range.map((decades) => 10 ** decades) : range;
    const ticks = x.ticks && x.ticks(low, high, width / PIXELS_PER_TICK - 1);
    return {
      width,
      height,
      margin: { l: 8, r: 16, t: 16, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(this.node).fontFamily, size: 12, color: color("muted") },
      showlegend: hasLegend,
      legend: {
        orientation: "h",
        x: 0,
        y: 1.02,
        yanchor: "bottom",
        itemclick: false,
        itemdoubleclick: false,
      },
      hovermode: "x",
      hoverlabel: { bgcolor: color("card"), font: { color: color("ink") } },
      // On a touch screen, dragging must scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      xaxis: {
        ...axisOf(x),
        range: [...range],
        ...(ticks?.length && {
          tickvals: ticks.map(([place]) => place),
          ticktext: ticks.map(([, label]) => label),
        }),
        tickangle: 0,
        zeroline: false,
      },
      yaxis: {
        ...axisOf(y),
        fixedrange: true,
        rangemode: y.fromZero ? "tozero" : "normal",
        tickformat: y.log ? "~g" : y.format,
        nticks: 7,
      },
    };
  }
}

function axisOf({ title, log }) {
  return {
    title: { text: plain(title), standoff: 8, font: { size: 12 } },
    type: log ? "log" : "linear",
    automargin: true,
    exponentformat: "e",
    minorloglabels: "complete",
    ticklabelstandoff: 4,
    gridcolor: color("grid"),
    zerolinecolor: color("axis"),
  };
}

/** The whole x axis, as Plotly counts it. */
function extentOf({ lines, x, bars }) {
  const places = lines[0].x.filter((place) => place !== null);
  const ends = [places[0], places.at(-1)].sort((a, b) => a - b);
  const room = bars ? (places[1] - places[0]) / 2 : 0;
  return x.log ? ends.map(Math.log10) : [ends[0] - room, ends[1] + room];
}
