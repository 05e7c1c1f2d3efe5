// The figures under the pointer, shown at once, on whichever side of it has more room.

import { h } from "../core/dom.js";

const GAP = 14;

/**
 * `textAt(x, target)` gives the text for a pixel of `svg`, or nothing.
 * @param {SVGElement} svg
 * @param {(x: number, target: Element) => string | false | null | undefined} textAt
 */
export function readout(svg, textAt) {
  const box = h("div.readout");
  svg.addEventListener("pointermove", ({ clientX, target }) => {
    const { left, width } = svg.getBoundingClientRect();
    const x = clientX - left;
    box.textContent = (target instanceof Element && textAt(x, target)) || "";
    box.style.left = x < width / 2 ? `${x + GAP}px` : "";
    box.style.right = x < width / 2 ? "" : `${width - x + GAP}px`;
  });
  svg.addEventListener("pointerleave", () => (box.textContent = ""));
  return box;
}
