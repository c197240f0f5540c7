// The first steps: shown until there is a stream, and then until that stream has a report.

import { fill, find } from "./dom.js";

// The name in the page's own commands. Simulated readings are offered to no other stream.
const SAMPLE_STREAM = "sample-homes";

export function showFirstSteps(stream) {
  const isSample = !stream || stream.name === SAMPLE_STREAM;
  fill(find("#welcome h1"), stream ? `${stream.name} has no reports yet` : "No streams yet");
  fill(find("#server-url"), new URL(".", location).href.slice(0, -1));
  find("#create-step").hidden = Boolean(stream);
  find("#sample-step").hidden = !isSample;
  find("#send-step").hidden = isSample;
  fill(find("#send-options"), stream && `--stream ${stream.name} --max-alpha ${stream.alpha}`);
}
