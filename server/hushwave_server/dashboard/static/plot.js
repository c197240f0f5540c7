// A Plotly chart that keeps its zoom through new data, and can be zoomed from the keyboard.

import { element } from "./dom.js";
import { color, escapeForPlotly, tracesOf } from "./traces.js";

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
/** How far each key moves the left and right ends of the axis, as shares of the visible width. */
const KEYS = {
  "+": [0.25, -0.25],
  "=": [0.25, -0.25],
  "-": [-0.5, 0.5],
  ArrowLeft: [-0.25, -0.25],
  ArrowRight: [0.25, 0.25],
};

// Plotly is large, so it loads in the background while the page signs in and shows its numbers.
const plotly = new Promise(function load(resolve) {
  const onload = () => resolve(window.Plotly);
  const onerror = () => setTimeout(load, RETRY_MS, resolve);
  document.head.append(element("script", { src: "static/plotly.min.js", onload, onerror }));
});

export class Plot {
  /** The visible part of the x axis (as log10 on a logarithmic one), or null if not zoomed. */
  #zoom = null;
  #chart = null;
  #isDrawPending = false;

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

  /** Draw at the next frame, once, however many changes come before it. */
  async #drawSoon() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    const Plotly = await plotly;
    await new Promise(requestAnimationFrame);
    this.#isDrawPending = false;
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
    const ticks = x.ticks?.(low, high, width / PIXELS_PER_TICK - 1);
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
          tickvals: ticks.map(([position]) => position),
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
    title: { text: escapeForPlotly(title), standoff: 8, font: { size: 12 } },
    type: log ? "log" : "linear",
    automargin: true,
    exponentformat: "e",
    minorloglabels: "complete",
    ticklabelstandoff: 4,
    gridcolor: color("grid"),
    zerolinecolor: color("axis"),
  };
}

/** The ends of the whole x axis. On a logarithmic axis, Plotly takes their log10. */
function extentOf({ lines, x, bars }) {
  const positions = lines[0].x.filter((position) => position !== null);
  const ends = [positions[0], positions.at(-1)].sort((a, b) => a - b);
  const halfBar = bars ? (positions[1] - positions[0]) / 2 : 0;
  return x.log ? ends.map(Math.log10) : [ends[0] - halfBar, ends[1] + halfBar];
}
