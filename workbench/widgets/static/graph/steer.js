// Dragging and scrolling over a pane.

import { clamp } from "../core/clamp.js";

/** @import { Camera } from "./camera.js" */

/**
 * Let the mouse move `camera` over `element`. At the drawing's end, the wheel scrolls the page.
 * @param {Camera} camera
 * @param {SVGElement} element
 */
export function steer(camera, element) {
  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      const { left, top, width, height } = element.getBoundingClientRect();
      const factor = Math.exp(-clamp(event.deltaY, -30, 30) / 150);
      camera.zoomBy(factor, event.clientX - left - width / 2, event.clientY - top - height / 2);
      event.preventDefault();
    } else if (camera.panBy(event.deltaX, event.deltaY)) {
      event.preventDefault();
    }
  };
  element.addEventListener("wheel", onWheel, { passive: false });

  /** @type {PointerEvent | null} */
  let last = null;
  element.addEventListener("pointerdown", (event) => (last = event));
  element.addEventListener("pointerup", () => (last = null));
  element.addEventListener("pointermove", (event) => {
    if (!last || event.buttons !== 1) return;
    const [dx, dy] = [last.clientX - event.clientX, last.clientY - event.clientY];
    if (!element.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < 4) return; // a click
    element.setPointerCapture(event.pointerId);
    camera.panBy(dx, dy);
    last = event;
  });
}
