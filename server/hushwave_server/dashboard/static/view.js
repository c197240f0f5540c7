// The view is what the user has chosen to see: a stream, a selection and switches. It is kept in
// the address's fragment, which a browser never sends to a server.

const LISTS = ["where", "compare_where"];
const SWITCHES = [
  "within_device",
  "paper",
  "totals",
  "all_lags",
  "linear_periods",
  "linear_density",
];

export function readView() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(fields);
  for (const name of LISTS) view[name] = fields.getAll(name).filter(Boolean);
  for (const name of SWITCHES) view[name] = /^(true|1|yes|on)$/i.test(view[name]);
  return view;
}

/** A query string of the fields that are set. A list repeats its field. */
export function encode(fields) {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

export const linkTo = (view) => `#${encode(view)}`;

/** Go to the view with these fields changed, as a step that Back undoes. */
export function changeView(changes) {
  location.hash = linkTo({ ...readView(), ...changes });
}

/** Change the address alone, leaving no trace of the old one in the tab's history. */
export function amendView(changes) {
  history.replaceState(history.state, "", linkTo({ ...readView(), ...changes }));
}
