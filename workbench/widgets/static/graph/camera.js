// Pan and zoom, shared by the panes: the point of the drawing at their centre, and a scale.

import { clamp } from "../core/clamp.js";
import { signal } from "../core/signals.js";
import { NODE } from "./layout.js";

/** @import { Box, Point, Size } from "./types.js" */

/** The scale below which text is left out. */
export const LEGIBLE = 0.4;
const [FARTHEST, READABLE, NEAREST] = [0.08, 0.8, 2];
const MARGIN = 20;

export class Camera {
  view = signal({ x: 0, y: 0, scale: 1 });
  /** The size of one pane, and of the drawing. */
  pane = { width: 0, height: 0 };
  drawing = { width: 0, height: 0 };

  /**
   * Look at a point, keeping as much of the drawing in sight as there is. Says whether it moved.
   * @param {Partial<Point & { scale: number }>} target
   */
  moveTo(target = {}) {
    const old = this.view.peek();
    const scale = clamp(target.scale ?? old.scale, FARTHEST, NEAREST);
    /** @type {(axis: keyof Point, size: keyof Size, beyond: number) => number} */
    const along = (axis, size, beyond) => {
      const reach = (this.pane[size] / 2 - MARGIN) / scale;
      const [length, limit] = [this.drawing[size], Math.min(reach, beyond)];
      return length < 2 * reach
        ? length / 2
        : clamp(target[axis] ?? old[axis], limit, length - limit);
    };
    // Sideways it may go far enough to centre the outermost node.
    const view = {
      x: along("x", "width", NODE.width / 2),
      y: along("y", "height", Infinity),
      scale,
    };
    this.view.value = view;
    return view.x !== old.x || view.y !== old.y;
  }

  /**
   * @param {number} dx
   * @param {number} dy
   */
  panBy(dx, dy) {
    const { x, y, scale } = this.view.peek();
    return this.moveTo({ x: x + dx / scale, y: y + dy / scale });
  }

  /**
   * Zoom about the point that is `dx`, `dy` pixels from the pane's centre.
   * @param {number} factor
   */
  zoomBy(factor, dx = 0, dy = 0) {
    const { x, y, scale: old } = this.view.peek();
    const scale = clamp(old * factor, FARTHEST, NEAREST);
    this.moveTo({ x: x + dx / old - dx / scale, y: y + dy / old - dy / scale, scale });
  }

  fit() {
    this.moveTo({ scale: Math.min(1, this.#fitting("width"), this.#fitting("height")) });
  }

  /**
   * Centre a point, as wide a view of the drawing as stays readable.
   * @param {Point} point
   */
  frame({ x, y }) {
    this.moveTo({ x, y, scale: clamp(this.#fitting("width"), READABLE, 1) });
  }

  /**
   * Bring a box into sight, moving only if it is not, or is near the top or the bottom.
   * @param {Box} box
   */
  reveal(box) {
    if (!this.sees({ ...box, height: 4 * box.height }) || this.view.peek().scale < LEGIBLE)
      this.moveTo({ x: box.x, y: box.y, scale: Math.max(this.view.peek().scale, READABLE) });
  }

  /** @param {Box} box */
  sees({ x, y, width, height }) {
    const { left, right, top, bottom } = this.sight();
    return (
      x - width / 2 >= left &&
      x + width / 2 <= right &&
      y - height / 2 >= top &&
      y + height / 2 <= bottom
    );
  }

  /** The part of the drawing that a pane shows. */
  sight({ x, y, scale } = this.view.peek()) {
    const [dx, dy] = [this.pane.width / 2 / scale, this.pane.height / 2 / scale];
    return { left: x - dx, right: x + dx, top: y - dy, bottom: y + dy };
  }

  /** @param {keyof Size} size */
  #fitting(size) {
    return (this.pane[size] - 2 * MARGIN) / this.drawing[size];
  }
}
