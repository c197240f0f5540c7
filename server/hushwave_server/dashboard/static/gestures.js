// Fingers on a chart: a tap, a drag along it, and a pinch. A drag up or down scrolls the page.

import { find } from "./dom.js";
import { isTouchScreen } from "./layout.js";

const LONGEST_TAP_PIXELS = 10;

/**
 * A place is a share of the plotting area's width. `onTap` takes one, and `onDrag` two in order.
 * `onPinch` takes the places, as they were before the fingers moved, that now belong at the ends.
 */
export function watchGestures(node, { onTap, onDrag, onPinch }) {
  /** Where each finger came down and where it is now, in pixels. */
  const fingers = new Map();
  let isPinch = false;

  const area = () => find(".nsewdrag", node).getBoundingClientRect();
  const placeOf = (pixel) => (pixel - area().left) / area().width;
  const shade = (from = 0, to = 0) => {
    const { left } = node.getBoundingClientRect();
    node.style.setProperty("--drag-left", `${Math.min(from, to) - left}px`);
    node.style.setProperty("--drag-width", `${Math.abs(to - from)}px`);
  };

  node.addEventListener("pointerdown", ({ pointerId, clientX }) => {
    if (!isTouchScreen() || !node.data) return;
    node.setPointerCapture(pointerId);
    fingers.set(pointerId, { start: clientX, now: clientX });
    isPinch = fingers.size > 1;
    shade();
  });
  node.addEventListener("pointermove", ({ pointerId, clientX }) => {
    const finger = fingers.get(pointerId);
    if (!finger) return;
    const other = [...fingers.values()].find((each) => each !== finger);
    const before = finger.now;
    finger.now = clientX;
    if (!isPinch) shade(finger.start, clientX);
    if (!other) return;
    const scale = (before - other.now) / (clientX - other.now);
    const pivot = placeOf(other.now);
    if (scale > 0 && scale < Infinity) onPinch([0, 1].map((end) => pivot + (end - pivot) * scale));
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    node.addEventListener(ending, ({ pointerId }) => {
      const finger = fingers.get(pointerId);
      fingers.delete(pointerId);
      shade();
      if (!finger || isPinch || ending === "pointercancel") return;
      if (Math.abs(finger.now - finger.start) <= LONGEST_TAP_PIXELS) onTap(placeOf(finger.start));
      else onDrag([finger.start, finger.now].map(placeOf).sort((a, b) => a - b));
    });
  }
}
