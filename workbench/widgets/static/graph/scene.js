// From a diff to something drawable, and where the camera looks when that changes.

import { defined } from "../core/defined.js";
import { computed, effect, signal } from "../core/signals.js";
import { NODE, nodeId, scopeId } from "./layout.js";
import { isFold, outline, scopesAround } from "./outline.js";

/** @import { Computed, Signal } from "../core/signals.js" */
/** @import { Diff, DiffNode } from "../core/topics.js" */
/** @import { Camera } from "./camera.js" */
/** @import { Box, Layout, OutlineNode, Scene } from "./types.js" */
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

  /**
   * The folds that are open only because a node in them was selected. The next such node closes
   * them, or going from change to change would soon open them all.
   * @type {Signal<string[]>}
   */
  const visited = signal([]);
  /**
   * The fold that has just been opened or closed, which is to stay where it is on screen.
   * @type {string | undefined}
   */
  let turned;

  const folds = computed(() => diff.value?.scopes.filter(isFold).map(({ path }) => path) ?? []);
  // The subgraphs that hold weights start open; the others are mostly arithmetic on shapes.
  const withLayers = computed(() => {
    const scopes = around(diff.value, (node) => node.layer).filter((scope) => !isFold(scope));
    return new Set(scopes.map(({ owner }) => owner));
  });
  /** @param {string} owner */
  const isOpen = (owner) =>
    visited.value.includes(owner) || (opened.value.get(owner) ?? withLayers.value.has(owner));
  /** @type {(owners: string[], open: boolean) => void} */
  const setOpen = (owners, open) => {
    const next = new Map(opened.peek());
    for (const owner of owners) next.set(owner, open);
    opened.value = next;
    visited.value = visited.peek().filter((path) => !owners.includes(path));
    turned = owners.length === 1 && folds.peek().includes(owners[0]) ? owners[0] : undefined;
  };

  // A node that is selected elsewhere may lie inside something closed.
  effect(() => {
    const scopes = around(diff.value, ({ name }) => name === selected.value);
    const owners = scopes.filter((scope) => !isFold(scope)).map(({ owner }) => owner);
    const paths = scopes.filter(isFold).map(({ path }) => path);
    if (owners.some((owner) => !opened.peek().get(owner))) setOpen(owners, true);
    if (paths.some((path) => !visited.peek().includes(path))) visited.value = paths;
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
    const marks = JSON.stringify(markedIn(diff.value).map(({ name }) => name));
    const next = { ...shown, subject: diff.value.subject, marks, pairsAsNodes: pairsAsNodes.value };
    /** @param {Layout} layout */
    const use = (layout) => {
      arranging.value = false;
      aim(camera, scene.peek(), { ...next, layout }, selected.peek(), turned);
      turned = undefined;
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

  return { scene, trouble, arranging, folds, isOpen, setOpen };
}

/**
 * The subgraphs and folds that hold a `wanted` node.
 * @param {Diff | undefined} diff
 * @param {(node: OutlineNode) => boolean | undefined} wanted
 */
function around(diff, wanted) {
  return diff?.nodes.filter(wanted).flatMap((node) => scopesAround(diff, node)) ?? [];
}

/**
 * Where a node is drawn, or else what is closed around it. An open fold is drawn as its frame.
 * @param {Scene | null} scene
 * @param {string | null} name
 */
export function boxOf(scene, name) {
  const shown = scene?.shownAs(name);
  if (shown === undefined) return undefined;
  return scene?.layout.boxes.get(nodeId(shown)) ?? scene?.layout.boxes.get(scopeId(shown));
}

/** @param {Box} box */
const topOf = (box) => box.y - box.height / 2;

/**
 * Stay on what the user was looking at; but go to new marks if none of them is in sight.
 * @param {Camera} camera
 * @param {Scene | null} old
 * @param {Scene} scene
 * @param {string | null} selected
 * @param {string} [turned] A fold that has just been opened or closed.
 */
function aim(camera, old, scene, selected, turned) {
  const { x, y } = camera.view.peek();
  camera.drawing = scene.layout;
  const marked = markedIn(scene);
  const first = boxOf(scene, selected) ?? boxOf(scene, (marked[0] ?? scene.nodes[0])?.name);
  if (!first) return;
  if (!old?.nodes.length) {
    // Blocks are what a folded graph is about, and its first node may be far to one side of them.
    const block = scene.nodes.find(({ fold }) => fold?.block);
    const over = boxOf(scene, selected) ?? boxOf(scene, block?.name ?? null) ?? first;
    return camera.frame({ x: over.x, y: first.y });
  }

  if (old.layout !== scene.layout) {
    /** @param {OutlineNode} node */
    const distance = ({ name }) => {
      const box = defined(boxOf(old, name));
      return Math.hypot(box.x - x, box.y - y);
    };
    const shared = old.nodes.filter(({ name }) => boxOf(scene, name));
    const anchor = turned ?? shared.sort((a, b) => distance(a) - distance(b))[0]?.name;
    const [from, to] = [boxOf(old, anchor), boxOf(scene, anchor)];
    if (!from || !to) camera.moveTo({ x: first.x, y: first.y });
    else camera.moveTo({ x: x + to.x - from.x, y: y + topOf(to) - topOf(from) });
    if (turned && to) camera.reveal({ ...NODE, x: to.x, y: topOf(to) });
    else if (boxOf(scene, selected)) camera.reveal(first);
  }
  const boxes = marked.map(({ name }) => defined(boxOf(scene, name)));
  const fresh = old.subject !== scene.subject || old.marks !== scene.marks;
  if (fresh && scene.subject && boxes.length && !boxes.some((box) => camera.sees(box))) {
    camera.reveal(boxes[0]);
  }
}

/**
 * The nodes that a step changed or, if it changed none, those that it declined.
 * @template {DiffNode} Node
 * @param {{ nodes: Node[] }} drawing
 */
function markedIn({ nodes }) {
  const changed = nodes.filter((node) => node.change);
  return changed.length ? changed : nodes.filter((node) => node.declined);
}
