// A chart's lines, bands, bars and marks, as Plotly's traces.

import { spaced } from "./axes.js";
import { at, withInterval } from "./format.js";

const MOST_DOTS = 40;
const MOST_BOLD_POINTS = 200;
// A tooltip does not wrap by itself, and must fit a narrow chart.
const TOOLTIP_LINE = /\S.{0,35}(?=\s|$)|\S{36}/gu;

/** Plotly interprets tags, entities and %{fields} in any text. Escape them, so text stays text. */
export const escapeForPlotly = (text) =>
  text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** A line's value and interval at one row, in words. */
export function valueInWords({ section }, row, { isShare }) {
  if (section.value[row] === null) return "not known";
  return isShare ? withInterval(at(section, row), "%", 100) : withInterval(at(section, row));
}

/** Of marks closer than `markGap` along the x axis, only the first is named. */
export function tracesOf({ lines, bars, x, y }, markGap) {
  const floor = y.log ? floorOf(lines) : -Infinity;
  const drawn = lines.map((line) => ({ ...line, points: pointsOf(line, floor, y) }));
  if (bars) return drawn.map(barsOf);
  // The paper's noisier line goes behind ours, and has no band.
  const paper = drawn.filter(({ role }) => role === "paper");
  const ours = drawn.filter(({ role }) => role !== "paper");
  return [
    ...ours.map(bandOf),
    ...[...paper, ...ours].map(curveOf),
    ...ours.filter(({ smoothed }) => smoothed).map(smoothedOf),
    ...marksOf(ours, markGap, x.log),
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

function pointsOf(line, floor, yAxis) {
  const { x, labels, section, smoothed, followsGap } = line;
  const onAxis = (number) => (number === null ? null : Math.max(number, floor));
  return x.flatMap((position, row) => {
    if (position === null) return [];
    const [y, low, high] = Object.values(at(section, row)).map(onAxis);
    const text = `${escapeForPlotly(labels[row])}<br><b>${escapeForPlotly(valueInWords(line, row, yAxis))}</b>`;
    const point = { x: position, y, low, high, text, smoothed: smoothed?.[row] };
    return followsGap?.[row] ? [{ x: position, y: null, low: null, high: null }, point] : point;
  });
}

/** The fields that a curve and bars share: the points, and what hovering shows. */
function baseTrace({ label, role, points }) {
  const name = (label.match(TOOLTIP_LINE) ?? []).map(escapeForPlotly).join("<br>");
  return {
    name: escapeForPlotly(label),
    x: points.map(({ x }) => x),
    y: points.map(({ y }) => y),
    text: points.map(({ text }) => text),
    hovertemplate: `${name}<br>%{text}<extra></extra>`,
    hoverlabel: { bordercolor: color(role) },
  };
}

function curveOf(line) {
  const { points, role, smoothed } = line;
  // A value between two gaps has no line to show it, and no band to show its interval.
  const isAlone = (row) =>
    (points[row - 1]?.y ?? null) === null && (points[row + 1]?.y ?? null) === null;
  const hasLonePoints = points.some(({ y }, row) => y !== null && isAlone(row));
  const hasDots = points.length <= MOST_DOTS || hasLonePoints;
  const lonePoints = points.map((point, row) => (isAlone(row) ? point : { y: null }));
  return {
    ...baseTrace(line),
    mode: hasDots ? "lines+markers" : "lines",
    marker: { size: 4 },
    cliponaxis: false,
    ...(hasLonePoints && role !== "paper" && { error_y: errorBars(lonePoints, color(role)) }),
    line: {
      color: color(role),
      width: role === "paper" || smoothed || points.length > MOST_BOLD_POINTS ? 1.2 : 2,
    },
    opacity: smoothed ? 0.5 : 1,
  };
}

function smoothedOf({ role, points }) {
  return {
    x: points.map(({ x }) => x),
    y: points.map(({ smoothed }) => smoothed),
    mode: "lines",
    line: { color: color(role), width: points.length > MOST_BOLD_POINTS ? 1.5 : 2 },
    hoverinfo: "skip",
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
  };
}

function barsOf(line) {
  return {
    ...baseTrace(line),
    type: "bar",
    textposition: "none",
    marker: { color: `${color(line.role)}b0` },
    error_y: errorBars(line.points, color("muted")),
  };
}

function errorBars(points, color) {
  return {
    array: points.map(({ y, high }) => (y === null ? null : (high ?? y) - y)),
    arrayminus: points.map(({ y, low }) => (y === null ? null : y - (low ?? y))),
    color,
    thickness: 1,
    width: 2,
  };
}

function marksOf(lines, gap, log) {
  const marks = lines.flatMap(({ role, marks = [] }) => marks.map((mark) => ({ ...mark, role })));
  const positions = marks.map(({ x }) => x);
  const named = spaced(positions, gap, log).map((x) => positions.indexOf(x));
  if (marks.length === 0) return [];
  return [
    {
      x: positions,
      y: marks.map(({ y }) => y),
      text: marks.map(({ label }, mark) => (named.includes(mark) ? escapeForPlotly(label) : "")),
      mode: "markers+text",
      textposition: "top center",
      textfont: { color: color("ink"), weight: 600 },
      marker: { color: marks.map(({ role }) => color(role)), size: 7 },
      cliponaxis: false,
      hoverinfo: "skip",
    },
  ];
}
