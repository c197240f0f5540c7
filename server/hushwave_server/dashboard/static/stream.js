// The page of one stream: polls for what the view asks, and draws what is known so far.

import { Answers } from "./answers.js";
import { Card } from "./card.js";
import { showControls, showOptions, showRefusals } from "./controls.js";
import { showDifference } from "./difference.js";
import { find } from "./dom.js";
import { FIGURES } from "./figures.js";
import { showHeading } from "./heading.js";
import { showNotices } from "./notices.js";
import { showPrivacy } from "./privacy.js";
import { historyPath, questionsOf } from "./questions.js";
import { asAnswered, selectionsOf } from "./selections.js";
import { showTiles } from "./tiles.js";

const cards = FIGURES.map((figure) => new Card(figure));
for (const { figure, node } of cards) {
  find(figure.question === "difference" ? "#differences" : "#charts").append(node);
}
find("#charts").append(find("#privacy"));

const answers = new Answers(render);
/** The `stream` and the `view` being shown, or null. */
let shown = null;

export function showStream(stream, view, grant) {
  // A stream that was deleted and made again has the same paths, but other answers.
  if (shown?.stream.id !== stream.id) closeStream();
  shown = { stream, view };
  showControls(stream, view, grant);
  render();
}

export function closeStream() {
  answers.want([]);
  shown = null;
}

function render() {
  const { stream, view } = shown;
  const { answer: history, isFailing } = answers.of(historyPath(stream));
  const askedAbout = (selections) =>
    questionsOf(stream, view, selections, history ?? (isFailing && {})).map((each) => ({
      ...each,
      ...answers.of(each.path),
    }));
  const typed = selectionsOf(view);
  const askedAsTyped = askedAbout(typed);
  const selections = typed.map((each) => asAnswered(each, askedAsTyped, stream));
  const asked = askedAbout(selections);
  answers.want([historyPath(stream), ...asked.map(({ path }) => path)].filter(Boolean));

  const shownAtFields = showRefusals(asked);
  showOptions(asked);
  showHeading(stream, view, selections, asked, history);
  const shownCodes = showNotices(stream, asked, shownAtFields);
  showTiles(stream, view, asked);
  showDifference(stream, asked, shownCodes);
  showPrivacy(stream, asked[0].answer);
  for (const card of cards) card.show(stream, view, asked);
}
