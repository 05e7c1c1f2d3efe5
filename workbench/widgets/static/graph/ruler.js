// The strip beside the panes: a scroll bar for the whole model, with a tick at every change,
// and the heat of the nodes if they are coloured by a measurement.

import { clamp } from "../core/clamp.js";
import { defined } from "../core/defined.js";
import { h, live, s } from "../core/dom.js";
import { effect } from "../core/signals.js";
import { boxOf } from "./scene.js";

/** @import { Computed } from "../core/signals.js" */
/** @import { Camera } from "./camera.js" */
/** @import { OutlineNode, Paint, Scene } from "./types.js" */

const WARM = 0.2; // a cooler node gets no tick

/** @param {{ scene: Computed<Scene | null>, camera: Camera, paint: Computed<Paint> }} shared */
export function ruler({ scene, camera, paint }) {
  const thumb = h("div.thumb");
  const ticks = s("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  /** @param {PointerEvent} event */
  const seek = (event) => {
    if (event.buttons !== 1) return;
    const { top, height } = strip.getBoundingClientRect();
    strip.setPointerCapture(event.pointerId);
    camera.moveTo({ y: ((event.clientY - top) / height) * camera.drawing.height });
  };
  const strip = h(
    "div.ruler",
    {
      title: "The whole model, with a tick at each change",
      onpointerdown: seek,
      onpointermove: seek,
    },
    thumb,
    ticks,
  );

  live(ticks, () => {
    const shown = scene.value;
    if (!shown) return null;
    const { nodes, layout } = shown;
    /** @param {OutlineNode} node */
    const tick = (node) => `M.2 ${defined(boxOf(shown, node.name)).y / layout.height}h.6`;
    /** @type {(change: string, marked: (node: OutlineNode) => unknown) => SVGElement} */
    const path = (change, marked) =>
      s("path", { "data-change": change, d: nodes.filter(marked).map(tick).join("") });
    /** @param {OutlineNode} node */
    const glow = (node) => {
      const { heat = 0 } = paint.value(node.name, node.after, "after", node.fold?.members);
      return heat > WARM && s("path.glow", { d: tick(node), style: `opacity: ${heat}` });
    };
    return [
      path("declined", (node) => node.declined),
      path("changed", (node) => node.change),
      nodes.map(glow),
    ];
  });
  effect(() => {
    const { top, bottom } = camera.sight(camera.view.value);
    /** @param {number} y */
    const share = (y) => 100 * clamp(y / camera.drawing.height, 0, 1);
    thumb.style.inset = `${share(top)}% 0 ${100 - share(bottom)}%`;
  });
  return strip;
}
