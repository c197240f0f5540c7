// The charts, in their order on the page. To add one, add an object with these fields:
//   id, title     its element's id, and its heading
//   question      whose answers it draws, a line for each (see questions.js)
//   section       the band of such an answer that it draws, {value, low, high}, or null
//   points        the `x` and `labels` of a line's values (an x of null hides one), and any `marks`
//   columns       the CSV's columns that come before value, low and high
//   axes, about   its axes, and a sentence on what it shows
// and, where needed:
//   caption       what one line says, in words
//   unit          of the values, for the CSV
//   fileName      in place of the id
//   controls      the selector of a template that holds its switches
//   isDependence  true if "Within device" changes it
//   isOptional    true if some streams never have it, so that no room is kept while waiting
// A line is `{role, label, answer, section}`.

import { autocorrelation, autocorrelationDifference, spectrum } from "./dependence-figures.js";
import {
  dailyProfile,
  dates,
  histogram,
  profileDifference,
  weeklyProfile,
} from "./level-figures.js";

export const FIGURES = [
  profileDifference,
  autocorrelationDifference,
  dates,
  dailyProfile,
  weeklyProfile,
  autocorrelation,
  spectrum,
  histogram,
];
