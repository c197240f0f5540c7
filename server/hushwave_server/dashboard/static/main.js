// Signs in, keeps the list of streams fresh, and shows the page that the address asks for.

import { get } from "./api.js";
import { element, fill, find, showText } from "./dom.js";
import { compact, sentence } from "./format.js";
import { showPlanner } from "./planner.js";
import { poll } from "./poll.js";
import { closeStream, showStream } from "./stream.js";
import { currentToken, followSignOut, keepToken, signOut, takeTokenFromAddress } from "./token.js";
import { amendView, linkTo, readView } from "./view.js";
import { showFirstSteps } from "./welcome.js";

/** The `token` in use and, once the server answers, its `grant` and `streams` or a `refusal`. */
let session = { polling: new AbortController() };

function startSession() {
  session.polling.abort();
  closeStream();
  session = { token: currentToken(), polling: new AbortController() };
  if (session.token) poll(listStreams.bind(null, session), session.polling.signal);
  render();
}

async function listStreams(ofSession, signal) {
  try {
    ofSession.grant ??= (await get("access", signal)).body;
    const { body } = await get("streams", signal);
    Object.assign(ofSession, { streams: body.streams, refusal: null });
  } catch (problem) {
    if (["unauthorized", "forbidden"].includes(problem.kind)) {
      const refusal = `The server refused this token. ${sentence(problem.message)}`;
      Object.assign(ofSession, { streams: null, refusal });
    }
    throw problem;
  } finally {
    render();
  }
}

function render() {
  const { streams, refusal } = session;
  if (streams?.length && !readView().stream && !readView().page) {
    amendView({ stream: streams[0].name });
  }
  const view = readView();
  const stream = streams?.find(({ name }) => name === view.stream);
  const page = choosePage(view, stream);
  const isOfStream = stream && ["stream", "welcome"].includes(page);

  const asksForToken = page === "sign-in" && find("#sign-in").hidden;
  for (const section of find("main").children) section.hidden = section.id !== page;
  if (asksForToken) find("#sign-in input").focus();
  find("#planner-link").hidden = !streams;
  find("#sign-out").hidden = !session.token;
  document.title = isOfStream ? `${stream.name} · Hushwave` : "Hushwave";
  showText(find("#refusal"), refusal);
  fill(find("#missing-name"), view.stream);
  showList(streams ?? [], isOfStream && stream);
  if (page === "welcome") showFirstSteps(stream);
  if (page === "planner") showPlanner(view);
  if (page === "stream") showStream(stream, view, session.grant);
  else closeStream();
}

function choosePage(view, stream) {
  if (!session.token || session.refusal) return "sign-in";
  if (!session.streams) return null;
  if (view.page === "planner") return "planner";
  if (stream) return stream.reports || stream.pending ? "stream" : "welcome";
  return session.streams.length ? "missing" : "welcome";
}

/** Links are kept and updated in place, so that a refresh does not lose the keyboard's focus. */
function showList(streams, current) {
  find("#streams").hidden = streams.length === 0;
  const items = find("#streams ul").children;
  while (items.length > streams.length) items[items.length - 1].remove();
  while (items.length < streams.length) {
    find("#streams ul").append(element("li", {}, element("a", {})));
  }
  let chosen = null;
  streams.forEach((stream, position) => {
    const link = items[position].firstChild;
    link.href = linkTo({ stream: stream.name });
    if (stream === current && !link.ariaCurrent) chosen = link;
    link.ariaCurrent = stream === current ? "page" : null;
    const { reports } = stream;
    const facts = `${compact(reports)} report${reports === 1 ? "" : "s"} · α ${stream.alpha}`;
    fill(link, element("span", {}, stream.name), element("small", {}, facts));
  });
  chosen?.scrollIntoView({ block: "nearest" });
}

function followAddress() {
  followSignOut();
  takeTokenFromAddress();
  if (currentToken() === session.token) render();
  else startSession();
}

find("#sign-in form").addEventListener("submit", (event) => {
  event.preventDefault();
  const { token, remember } = event.target.elements;
  keepToken(token.value.trim(), remember.checked);
  event.target.reset();
  startSession();
});
find("#sign-out").addEventListener("click", signOut);
// Another tab may change the stored token, also while this one waits in the browser's cache.
for (const event of ["hashchange", "storage", "pageshow"]) addEventListener(event, followAddress);
followAddress();
