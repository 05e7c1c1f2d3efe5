// One side of the diff. Only the shapes in sight are in the document, whatever the model's size.

import { defined } from "../core/defined.js";
import { s } from "../core/dom.js";
import { effect } from "../core/signals.js";
import { LEGIBLE } from "./camera.js";
import { edgeId, nodeId, scopeId } from "./layout.js";
import { edgeShape, nodeShape, scopeShape, stubLine, writtenShape } from "./shapes.js";
import { steer } from "./steer.js";

/** @import { Computed } from "../core/signals.js" */
/** @import { Camera } from "./camera.js" */
/** @import { Box, OutlineEdge, Paint, Point, Scene, Side } from "./types.js" */

/**
 * @typedef {object} Drawable
 * @property {"scopes" | "edges" | "nodes"} layer
 * @property {string} [name] A node's.
 * @property {string} [extra] What it is marked as having in the file.
 * @property {() => SVGElement | null} draw
 * @property {SVGElement | null} [shape] What `draw` gave, once it has been in sight.
 */

/** @typedef {Drawable & ReturnType<typeof bounds>} Item */

const SPARE = 80; // drawn beyond the pane's border

/**
 * @param {Side} side
 * @param {object} shared
 * @param {Computed<Scene | null>} shared.scene
 * @param {Camera} shared.camera
 * @param {Computed<Paint>} shared.paint
 * @param {Computed<string | null>} shared.selected
 * @param {Computed<Record<"before" | "after", Map<string, string>>>} shared.written
 */
export function pane(side, { scene, camera, paint, selected, written }) {
  const layers = { scopes: s("g"), edges: s("g"), nodes: s("g") };
  const drawing = s("g", Object.values(layers));
  const svg = s("svg.canvas", { "data-side": side }, drawing);
  steer(camera, svg);

  effect(() => {
    for (const layer of Object.values(layers)) layer.replaceChildren();
    if (!scene.value) return;
    const { shownAs } = scene.value;
    const items = itemsOf(scene.value, side, paint.value);
    const labels = () => written.value[side === "before" ? side : "after"];
    effect(() => {
      const { left, right, top, bottom } = camera.sight(camera.view.value);
      const { scale } = camera.view.value;
      const extras = labels();
      const chosen = shownAs(selected.value);
      drawing.setAttribute("transform", `scale(${scale}) translate(${-left} ${-top})`);
      svg.toggleAttribute("data-far", scale < LEGIBLE);
      for (const item of items) {
        const inSight =
          item.bottom > top - SPARE &&
          item.top < bottom + SPARE &&
          item.right > left - SPARE &&
          item.left < right + SPARE;
        if (inSight) item.shape ??= item.draw();
        if (!item.shape) continue;
        if (!inSight) item.shape.remove();
        else if (!item.shape.parentNode) layers[item.layer].append(item.shape);
        if (!inSight || !item.name) continue;
        item.shape.toggleAttribute("data-selected", item.name === chosen);
        if (item.extra === extras.get(item.name)) continue;
        item.extra = extras.get(item.name);
        item.shape.querySelector(".wb-written")?.remove();
        if (item.extra) item.shape.append(writtenShape(item.extra));
      }
    });
  });
  return svg;
}

/**
 * @param {Scene} scene
 * @param {Side} side
 * @param {Paint} paint
 * @returns {Item[]}
 */
function itemsOf({ nodes, edges, scopes, layout, pairsAsNodes }, side, paint) {
  const stubs = Map.groupBy(
    edges.filter((edge) => edge.stub),
    (edge) => edge.to,
  );
  /**
   * @param {Item["layer"]} layer
   * @param {string} id
   * @param {(box: Box) => SVGElement | null} draw
   * @param {string} [name]
   * @returns {Item}
   */
  const boxed = (layer, id, draw, name) => {
    const box = defined(layout.boxes.get(id));
    const [dx, dy] = [box.width / 2, box.height / 2];
    const corners = [-1, 1].map((sign) => ({ x: box.x + sign * dx, y: box.y + sign * dy }));
    return { layer, name, draw: () => draw(box), ...bounds(corners) };
  };
  /** @type {(edge: OutlineEdge) => Item} */
  const edgeItem = (edge) => {
    const line = edge.stub
      ? stubLine(
          defined(layout.boxes.get(nodeId(edge.to))),
          defined(stubs.get(edge.to)).indexOf(edge),
          defined(stubs.get(edge.to)).length,
        )
      : defined(layout.lines.get(edgeId(edge)));
    const draw = () => edgeShape(edge, line, side, pairsAsNodes);
    return { layer: "edges", draw, ...bounds(line.points) };
  };
  return [
    ...scopes.map((scope) => boxed("scopes", scopeId(scope.path), (box) => scopeShape(scope, box))),
    ...edges.map(edgeItem),
    ...nodes.map((node) =>
      boxed("nodes", nodeId(node.name), (box) => nodeShape(node, box, side, paint), node.name),
    ),
  ];
}

/** @param {Point[]} points */
function bounds(points) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  return {
    left: Math.min(...xs),
    right: Math.max(...xs),
    top: Math.min(...ys),
    bottom: Math.max(...ys),
  };
}
