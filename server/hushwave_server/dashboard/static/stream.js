// The page of one stream: polls for what the view asks, and draws what is known so far.

import { get } from "./api.js";
import { Card } from "./card.js";
import { showControls } from "./controls.js";
import { find } from "./dom.js";
import { FIGURES } from "./figures.js";
import { showNotices } from "./notices.js";
import { poll } from "./poll.js";
import { seriesOf } from "./questions.js";
import { showFacts, showSummary } from "./summary.js";
import { encode } from "./view.js";

const cards = FIGURES.map((figure) => new Card(figure));
find("#charts").prepend(...cards.map((card) => card.node));

/**
 * The page being shown, or null. Its answers are keyed by their request's path, so that a late
 * answer to an earlier view is never drawn as this one's.
 */
let openPage = null;

export function showStream(stream, view, grant) {
  showFacts(stream);
  if (openPage?.stream.id === stream.id && encode(openPage.view) === encode(view)) return;

  const series = seriesOf(stream, view);
  const paths = series.flatMap((each) => Object.values(each.paths));
  const known = openPage?.stream.id === stream.id ? [...openPage.answers] : [];
  closeStream();
  const answers = new Map(known.filter(([path]) => paths.includes(path)));
  openPage = { stream, view, series, answers, polling: new AbortController() };
  showControls(stream, view, grant);
  render(openPage);
  // Profiles scan the reports and can be slow. Poll them separately, so as not to delay the estimate.
  watch(openPage, ["estimate"]);
  watch(openPage, ["day", "week"]);
}

export function closeStream() {
  openPage?.polling.abort();
  openPage = null;
}

function watch(page, questions) {
  const { signal } = page.polling;
  const paths = questions.flatMap((question) =>
    page.series.flatMap((each) => each.paths[question] ?? []),
  );
  if (paths.length === 0) return;
  poll(async () => {
    // One at a time, as the server allows few scans at once.
    for (const path of paths) {
      const known = page.answers.get(path);
      const answer = await ask(path, signal, known);
      if (signal.aborted) return;
      page.answers.set(path, answer);
      if (answer !== known) render(page);
    }
  }, signal);
}

async function ask(path, signal, known) {
  if (known?.body.status === "refused") return known;
  try {
    return await get(path, signal, known);
  } catch (problem) {
    if (!problem.isFinal) throw problem;
    return { body: { status: "refused", reason: problem.message } };
  }
}

function render({ stream, view, series, answers }) {
  const answersTo = (question) =>
    series
      .filter(({ paths }) => paths[question])
      .map(({ role, label, paths }) => ({
        role,
        label,
        answer: answers.get(paths[question])?.body,
      }));
  const estimates = answersTo("estimate");
  showSummary(stream, view, estimates, answersTo("day")[0]?.answer);
  showNotices(stream, estimates);
  for (const card of cards) {
    card.show(stream, view, answersTo(card.figure.question), estimates[0].answer);
  }
}
