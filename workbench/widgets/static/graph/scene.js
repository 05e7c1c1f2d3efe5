// From a diff to something drawable, and where the camera looks when that changes.

import { defined } from "../core/defined.js";
import { computed, effect, signal } from "../core/signals.js";
import { nodeId } from "./layout.js";
import { outline, scopesAround } from "./outline.js";

/** @import { Computed, Signal } from "../core/signals.js" */
/** @import { Diff } from "../core/topics.js" */
/** @import { Camera } from "./camera.js" */
/** @import { Layout, OutlineNode, Scene } from "./types.js" */
/** @import { LayoutWorker } from "./worker.js" */

/**
 * @param {Computed<Diff | undefined>} diff
 * @param {Camera} camera
 * @param {LayoutWorker} worker
 * @param {object} options
 * @param {Computed<string | null>} options.selected
 * @param {Computed<boolean>} options.changedOnly
 * @param {Computed<boolean>} options.shapes
 * @param {Computed<boolean>} options.pairsAsNodes
 */
export function scenery(diff, camera, worker, { selected, changedOnly, shapes, pairsAsNodes }) {
  /** @type {Signal<Scene | null>} */
  const scene = signal(null);
  /** @type {Signal<string | null>} */
  const trouble = signal(null);
  const arranging = signal(false);
  /** @type {Signal<Map<string, boolean>>} */
  const opened = signal(new Map());

  // The subgraphs that hold weights start open; the others are mostly arithmetic on shapes.
  const withLayers = computed(() => new Set(ownersAround(diff.value, (node) => node.layer)));
  /** @param {string} owner */
  const isOpen = (owner) => opened.value.get(owner) ?? withLayers.value.has(owner);
  /** @type {(owners: string[], open: boolean) => void} */
  const setOpen = (owners, open) => {
    const next = new Map(opened.peek());
    for (const owner of owners) next.set(owner, open);
    opened.value = next;
  };

  // A node that is selected elsewhere may lie inside a closed subgraph.
  effect(() => {
    const owners = ownersAround(diff.value, ({ name }) => name === selected.value);
    if (owners.some((owner) => !opened.peek().get(owner))) setOpen(owners, true);
  });

  // No filter hides the selected node.
  const keep = computed(() => {
    const node = diff.value?.nodes.find(({ name }) => name === selected.value);
    return changedOnly.value || node?.shape ? selected.value : null;
  });

  effect(() => {
    if (!diff.value) return;
    const filters = { changedOnly: changedOnly.value, shapes: shapes.value, keep: keep.value };
    const shown = outline(diff.value, { open: isOpen, ...filters });
    const next = { ...shown, subject: diff.value.subject, pairsAsNodes: pairsAsNodes.value };
    /** @param {Layout} layout */
    const use = (layout) => {
      arranging.value = false;
      aim(camera, scene.peek(), { ...next, layout }, selected.peek());
      scene.value = { ...next, layout };
    };
    trouble.value = null;
    arranging.value = true;
    worker.find(shown, next.pairsAsNodes, use, (message) => (trouble.value = message));
  });

  effect(() => {
    const box = boxOf(scene.peek(), selected.value);
    if (box) camera.reveal(box);
  });

  return { scene, trouble, arranging, setOpen };
}

/**
 * The nodes whose subgraphs hold a `wanted` node.
 * @param {Diff | undefined} diff
 * @param {(node: OutlineNode) => boolean | undefined} wanted
 */
function ownersAround(diff, wanted) {
  const scopes = diff?.nodes.filter(wanted).flatMap((node) => scopesAround(diff, node)) ?? [];
  return scopes.map(({ owner }) => owner);
}

/**
 * Where a node is drawn, or else the closed owner of its subgraph.
 * @param {Scene | null} scene
 * @param {string | null} name
 */
export function boxOf(scene, name) {
  const shown = scene?.shownAs(name);
  return shown === undefined ? undefined : scene?.layout.boxes.get(nodeId(shown));
}

/**
 * Stay on what the user was looking at; on a new subject, go to its first change.
 * @param {Camera} camera
 * @param {Scene | null} old
 * @param {Scene} scene
 * @param {string | null} selected
 */
function aim(camera, old, scene, selected) {
  const { x, y } = camera.view.peek();
  const { top, bottom } = camera.sight();
  camera.drawing = scene.layout;
  const changed = scene.nodes.filter((node) => node.change);
  const marked = changed.length ? changed : scene.nodes.filter((node) => node.declined);
  const first = boxOf(scene, selected) ?? boxOf(scene, (marked[0] ?? scene.nodes[0])?.name);
  if (!first) return;
  if (!old?.nodes.length) return camera.frame(first);

  if (old.layout !== scene.layout) {
    /** @param {OutlineNode} node */
    const distance = ({ name }) => {
      const box = defined(boxOf(old, name));
      return Math.hypot(box.x - x, box.y - y);
    };
    const shared = old.nodes.filter(({ name }) => boxOf(scene, name));
    const anchor = shared.sort((a, b) => distance(a) - distance(b))[0]?.name;
    const [from, to] = [boxOf(old, anchor) ?? { x, y }, boxOf(scene, anchor) ?? first];
    camera.moveTo({ x: x + to.x - from.x, y: y + to.y - from.y });
    if (boxOf(scene, selected)) camera.reveal(first);
  }
  /** @param {OutlineNode} node */
  const wasInSight = ({ name }) => {
    const box = boxOf(old, name);
    return box && box.y > top && box.y < bottom;
  };
  if (old.subject !== scene.subject && marked.length && !marked.some(wasInSight)) {
    camera.reveal(defined(boxOf(scene, marked[0].name)));
  }
}
