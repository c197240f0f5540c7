// The view is what the user has chosen to see: a stream, a window and switches. It is kept in the
// address's fragment, which a browser never sends to a server.

export const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** A query string of the fields that are set. */
export function encode(fields) {
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
}

export const linkTo = (view) => `#${encode(view)}`;

/** Go to the view with these fields changed, as a step that Back undoes. */
export function changeView(changes) {
  location.hash = linkTo({ ...readView(), ...changes });
}

/** Change the address alone, leaving no trace of the old one in the tab's history. */
export function amendView(changes) {
  history.replaceState(null, "", linkTo({ ...readView(), ...changes }));
}
