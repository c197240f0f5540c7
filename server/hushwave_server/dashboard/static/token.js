// The token is kept for this tab or, if asked, for this browser: in one place, never in both. It
// never stays in the address.

import { amendView, readView } from "./view.js";

// Servers behind one proxy share an origin, and so its storage.
const KEY = `hushwave-token:${location.pathname}`;
const SIGN_OUTS_KEY = `hushwave-sign-outs:${location.pathname}`;

const otherTabs = new BroadcastChannel(SIGN_OUTS_KEY);
otherTabs.addEventListener("message", leave);

export const currentToken = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

/** Replace whatever token is kept. */
export function keepToken(token, remember = false) {
  forgetToken();
  (remember ? localStorage : sessionStorage).setItem(KEY, token);
}

function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

/** Sign out of every tab of this server. */
export function signOut() {
  otherTabs.postMessage("signed out");
  leave();
}

/** Loading the page afresh drops all that it has shown. */
function leave() {
  forgetToken();
  sessionStorage.setItem(SIGN_OUTS_KEY, signOuts() + 1);
  dropViewOfEndedSession();
  location.reload();
}

const signOuts = () => Number(sessionStorage.getItem(SIGN_OUTS_KEY));

/**
 * A view may name a device, and a page cannot delete its tab's history. So each entry is stamped
 * with the count of sign-outs, and is emptied when it is met again after another.
 */
export function dropViewOfEndedSession() {
  const hasEnded = history.state !== null && history.state < signOuts();
  history.replaceState(signOuts(), "", hasEnded ? location.pathname : location.href);
}

export function takeTokenFromAddress() {
  const { token } = readView();
  if (!token) return;
  amendView({ token: null });
  if (token !== currentToken()) keepToken(token);
}
