// The token is kept for this tab or, if asked, for this browser: in one place, never in both. It
// never stays in the address.

import { amendView, readView } from "./view.js";

// Servers behind one proxy share an origin, and so its storage.
const KEY = `hushwave-token:${location.pathname}`;
// The time of the last sign-out: the browser's in localStorage, and the last that this tab has
// followed in sessionStorage. It is stored, not announced, to reach a tab that is on another page.
const SIGN_OUT_KEY = `hushwave-signed-out:${location.pathname}`;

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
  forgetToken();
  localStorage.setItem(SIGN_OUT_KEY, Date.now());
  followSignOut();
}

/** If any tab has signed out since this one last looked, drop its token and all that it shows. */
export function followSignOut() {
  const signedOut = Number(localStorage.getItem(SIGN_OUT_KEY));
  const isEarlier = (stamp) => stamp !== null && Number(stamp) !== signedOut;
  const hasEnded = isEarlier(sessionStorage.getItem(SIGN_OUT_KEY));
  sessionStorage.setItem(SIGN_OUT_KEY, signedOut);
  // A view may name a device, and a page cannot delete its tab's history. So each entry is stamped
  // too, and is emptied when it is met again after a sign-out.
  history.replaceState(signedOut, "", isEarlier(history.state) ? location.pathname : location.href);
  if (!hasEnded) return;
  sessionStorage.removeItem(KEY);
  location.reload();
}

export function takeTokenFromAddress() {
  const { token } = readView();
  if (!token) return;
  amendView({ token: null });
  if (token !== currentToken()) keepToken(token);
}
