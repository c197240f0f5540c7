// The server's comparison of two selections, in words. Its charts are among the figures.

import { waitingText } from "./card.js";
import { element, fill, find } from "./dom.js";
import { rounded, sentence, withInterval } from "./format.js";
import { findingNotice, noticeElement, ownReason } from "./notices.js";

const SMALLEST_P_VALUE = 0.001;
const TESTED = { profile: "daily profiles", mean: "means" };

/** Findings with the `shownCodes` stand at the top of the page already. */
export function showDifference(stream, asked, shownCodes) {
  const difference = asked.find(({ question }) => question === "difference");
  // A selection that is refused or empty says so itself.
  const isMoot = asked.some(
    (each) => each !== difference && ["refused", "empty"].includes(each.answer?.status),
  );
  find("#differences").hidden = !difference || isMoot;
  if (!difference) return;
  fill(find("#difference .key"), difference.label);
  fill(find("#difference div"), ...paragraphs(stream, difference, shownCodes));
}

function paragraphs(stream, difference, shownCodes) {
  const { answer } = difference;
  const note = (text) => text && element("p", { className: "muted" }, text);
  if (!answer) return [note(waitingText([difference]))];
  if (answer.status === "refused") {
    // The server's remedy names the API's parameters, in brackets. The form has its own names.
    const cause = answer.reason.replace(/ \(other_[^)]*\)/g, "");
    return [note(`No difference is given. ${sentence(cause)}`)];
  }
  const findings = answer.findings.filter(({ code }) => !shownCodes.includes(code));
  const mean =
    answer.mean && `The difference in mean is ${withInterval(answer.mean, stream.unit)}.`;
  return [
    ...findings.map((finding) => noticeElement(findingNotice(finding, answer))),
    element("p", { className: "verdict" }, [mean, verdict(answer)].filter(Boolean).join(" ")),
    note(ownReason(answer)),
  ];
}

function verdict({ tested, rejected, p_value: p }) {
  if (!tested) return null;
  const chance =
    p < SMALLEST_P_VALUE ? `p\u00a0<\u00a0${SMALLEST_P_VALUE}` : `p\u00a0=\u00a0${rounded(p, 2)}`;
  return rejected
    ? `The ${TESTED[tested]} differ by more than the privacy noise explains (${chance}).`
    : `The privacy noise could explain how the ${TESTED[tested]} differ (${chance}).`;
}
