// The token is kept for this tab or, if asked, for this browser. It never stays in the address.

import { amendView, readView } from "./view.js";

// Servers behind one proxy share an origin, and so its storage.
const KEY = `hushwave-token:${location.pathname}`;

export const currentToken = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function keepToken(token, remember = false) {
  sessionStorage.setItem(KEY, token);
  if (remember) localStorage.setItem(KEY, token);
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

export function takeTokenFromAddress() {
  const { token } = readView();
  if (!token) return;
  amendView({ token: null });
  keepToken(token);
}
