// Building the page. Strings only ever become text nodes, so what users typed stays text.

export const find = (selector, root = document) => root.querySelector(selector);

/** A new element. Children that are falsy are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Replace a node's children only if they differ, so that a refresh keeps selected text selected. */
export function fill(node, ...children) {
  const next = node.cloneNode();
  next.append(...children.filter(Boolean));
  if (!next.isEqualNode(node)) node.replaceChildren(...next.childNodes);
}

/** Show `text` in a node, or hide the node if there is none. */
export function showText(node, text) {
  node.hidden = !text;
  fill(node, text);
}
