// A chart's lines, bands, bars and marks, as Plotly's traces.

import { spaced } from "./axes.js";

const MOST_DOTS = 40;
const MOST_BOLD_POINTS = 200;

/** Plotly interprets tags, entities and %{fields} in any text. Escape them, so text stays text. */
export const escapeForPlotly = (text) =>
  text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Of marks closer than `markGap` along the x axis, only the first is named. */
export function tracesOf({ lines, bars, x, y }, markGap) {
  const floor = y.log ? floorOf(lines) : -Infinity;
  const drawn = lines.map((line) => ({ ...line, points: pointsOf(line, floor) }));
  const format = y.format ?? ".3~g";
  if (bars) return drawn.map((line) => barsOf(line, format));
  // The paper's noisier line goes behind ours, and has no band.
  const paper = drawn.filter(({ role }) => role === "paper");
  const ours = drawn.filter(({ role }) => role !== "paper");
  return [
    ...ours.map(bandOf),
    ...[...paper, ...ours].map((line) => curveOf(line, format)),
    ...(ours[0].marks?.length ? [marksOf(ours[0], markGap, x.log)] : []),
  ];
}

/**
 * The lowest value drawn on a logarithmic axis, which cannot reach zero: a twentieth of the 10th
 * percentile of the bands' upper edges. Lower values are drawn at it.
 */
function floorOf(lines) {
  const tops = lines.flatMap(({ section }) => section.high).filter((high) => high > 0);
  return tops.sort((a, b) => a - b)[Math.floor(tops.length / 10)] / 20 || 0;
}

function pointsOf({ x, labels, section }, floor) {
  const onAxis = (number) => (number === null ? null : Math.max(number, floor));
  return x.flatMap((position, row) => {
    if (position === null) return [];
    const numbers = [section.value[row], section.low[row], section.high[row]];
    const [y, low, high] = numbers.map(onAxis);
    return { x: position, y, low, high, numbers, label: labels[row] };
  });
}

/** The fields that a curve and bars share: the points, and what hovering shows. */
function baseTrace({ label, role, points }, format) {
  const number = (column) => `%{customdata[${column}]:${format}}`;
  const template = `%{text}<br><b>${number(0)}</b>`;
  return {
    name: escapeForPlotly(label),
    legendrank: ["main", "compared", "paper"].indexOf(role),
    x: points.map(({ x }) => x),
    y: points.map(({ y }) => y),
    text: points.map((point) => escapeForPlotly(point.label)),
    customdata: points.map(({ numbers }) => numbers),
    hovertemplate: points.map(
      ({ low }) =>
        `${template}${low === null ? "" : ` (${number(1)} to ${number(2)})`}<extra></extra>`,
    ),
    hoverlabel: { bordercolor: color(role) },
  };
}

function curveOf(line, format) {
  const { points, role } = line;
  // A value between two gaps has no line to show it.
  const isAlone = (row) =>
    (points[row - 1]?.y ?? null) === null && (points[row + 1]?.y ?? null) === null;
  const hasDots =
    points.length <= MOST_DOTS || points.some(({ y }, row) => y !== null && isAlone(row));
  return {
    ...baseTrace(line, format),
    mode: hasDots ? "lines+markers" : "lines",
    marker: { size: 4 },
    line: {
      color: color(role),
      width: role === "paper" || points.length > MOST_BOLD_POINTS ? 1.2 : 2,
    },
  };
}

/** One outline for each run of known points: a fill across a gap would claim what is unknown. */
function bandOf({ role, points }) {
  const runs = [[]];
  for (const point of points) {
    if (point.low === null || point.high === null) runs.push([]);
    else runs.at(-1).push(point);
  }
  const outline = runs.flatMap((run) => [
    ...run.map(({ x, high }) => [x, high]),
    ...run.map(({ x, low }) => [x, low]).reverse(),
    [null, null],
  ]);
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: `${color(role)}38`,
    hoverinfo: "skip",
    showlegend: false,
  };
}

function barsOf(line, format) {
  return {
    ...baseTrace(line, format),
    type: "bar",
    textposition: "none",
    marker: { color: `${color(line.role)}b0` },
    error_y: {
      array: line.points.map(({ y, high }) => (high ?? y) - y),
      arrayminus: line.points.map(({ y, low }) => y - (low ?? y)),
      color: color("muted"),
      thickness: 1,
      width: 2,
    },
  };
}

function marksOf({ marks, role }, gap, log) {
  const named = spaced(
    marks.map(({ x }) => x),
    gap,
    log,
  );
  return {
    x: marks.map(({ x }) => x),
    y: marks.map(({ y }) => y),
    text: marks.map(({ x, label }) => (named.includes(x) ? escapeForPlotly(label) : "")),
    mode: "markers+text",
    textposition: "top center",
    textfont: { color: color("ink"), weight: 600 },
    marker: { color: color(role), size: 6 },
    cliponaxis: false,
    hoverinfo: "skip",
    showlegend: false,
  };
}
