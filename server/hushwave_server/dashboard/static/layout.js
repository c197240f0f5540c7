// A chart's axes, as Plotly's layout. Ranges on a logarithmic axis are in log10, as Plotly has them.

import { logNumberTicks } from "./axes.js";
import { color, escapeForPlotly } from "./traces.js";

const PIXELS_PER_TICK = 56;
const PIXELS_PER_Y_TICK = 36;

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/** `cursor` is the x of the point that is being read out, or null. */
export function layoutOf({ x, y }, traces, node, range, cursor) {
  const { clientWidth: width, clientHeight: height } = node;
  const [low, high] = x.log ? range.map((decades) => 10 ** decades) : range;
  const ticks = x.ticks?.(low, high, width / PIXELS_PER_TICK - 1);
  const line = { color: color("muted"), width: 1, dash: "dot" };
  return {
    width,
    height,
    margin: { l: 8, r: 16, t: 16, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(node).fontFamily, size: 12, color: color("muted") },
    showlegend: false,
    hovermode: "x",
    hoverlabel: { bgcolor: color("card"), font: { color: color("ink") } },
    // Plotly's dragging would keep a finger from scrolling the page, so gestures.js does that part.
    dragmode: isTouchScreen() ? false : "zoom",
    shapes:
      cursor === null
        ? []
        : [{ type: "line", x0: cursor, x1: cursor, yref: "paper", y0: 0, y1: 1, line }],
    xaxis: {
      ...axisOf(x),
      range: [...range],
      ...placed(ticks),
      tickangle: 0,
      zeroline: false,
    },
    yaxis: {
      ...axisOf(y),
      fixedrange: true,
      rangemode: y.fromZero ? "tozero" : "normal",
      tickformat: (y.log && ",.8~g") || (y.isShare && ".1~%") || "",
      nticks: 7,
      ...placed(y.log && logTicksFor(traces, height / PIXELS_PER_Y_TICK)),
    },
  };
}

/** Without any ticks, Plotly chooses its own. */
const placed = (ticks) =>
  ticks?.length && {
    tickvals: ticks.map(([position]) => position),
    ticktext: ticks.map(([, label]) => label),
  };

/** Over one or two decades Plotly would label every digit, and the labels would overlap. */
function logTicksFor(traces, maxTicks) {
  const values = traces.flatMap(({ y }) => y).filter((value) => value > 0);
  values.sort((a, b) => a - b);
  const [low, high] = [values[0], values.at(-1)];
  return high > 5 * low ? logNumberTicks(low, high, maxTicks) : null;
}

function axisOf({ title, log }) {
  return {
    title: { text: escapeForPlotly(title), standoff: 8, font: { size: 12 } },
    type: log ? "log" : "linear",
    automargin: true,
    exponentformat: "e",
    minexponent: 7,
    separatethousands: true,
    minorloglabels: "complete",
    ticklabelstandoff: 4,
    gridcolor: color("grid"),
    zerolinecolor: color("axis"),
  };
}
