// The Graph tab: the model before and after the chosen step, with its changes marked.

import {
  button,
  checkbox,
  empty,
  failure,
  iconButton,
  select,
  swatch,
  waiting,
} from "../core/controls.js";
import { h, live, sizeOf } from "../core/dom.js";
import { count } from "../core/format.js";
import { neighbour } from "../core/order.js";
import { computed, effect, onCleanup, signal } from "../core/signals.js";
import { workerSource } from "../dagre.js";
import { ALL } from "../shell/selection.js";
import { Camera } from "./camera.js";
import { COLOURINGS, colours } from "./colours.js";
import { isFold, scopesAround } from "./outline.js";
import { pane } from "./pane.js";
import { ruler } from "./ruler.js";
import { scenery } from "./scene.js";
import { stopsIn } from "./search.js";
import { LayoutWorker } from "./worker.js";

/** @import { Choices } from "../core/controls.js" */
/** @import { On } from "../core/elements.js" */
/** @import { Computed } from "../core/signals.js" */
/** @import { Tab } from "../shell/selection.js" */
/** @import { Side } from "./types.js" */

/** @type {Choices} */
const ARRANGEMENTS = [
  ["split", "Side by side"],
  ["overlay", "Overlaid"],
];
const HELP =
  "Drag or scroll to move, Ctrl+scroll to zoom. Keys: arrows, + − 0, n and p for changes";

/** @param {Tab & { colourings?: string[] }} app */
export function graphTab({ kernel, topic: follow, ui, colourings = Object.keys(COLOURINGS) }) {
  const topic = follow("graph", ui.comparison);
  // Switching a prepare pass off has the model calibrated again, which its graph need not wait for.
  const undone = computed(() => {
    const pass = kernel.state.value?.passes?.find(({ name }) => name === ui.step.value);
    return topic.stale.value && pass?.stage === "prepare" && !pass.enabled;
  });
  const preview = follow("preview", () => (undone.value ? { step: ui.step.value } : null));
  const early = computed(() => (undone.value && !preview.stale.value ? preview.data.value : null));
  const diff = computed(() => early.value ?? topic.data.value);
  const [arrangement, colouring] = [signal("split"), signal("plan")];
  const [changedOnly, shapes, pairsAsNodes] = [signal(false), signal(false), signal(false)];
  const query = signal("");
  const camera = new Camera();
  const selected = ui.node;
  const worker = new LayoutWorker(workerSource);
  onCleanup(() => worker.close());
  const { scene, trouble, arranging, folds, isOpen, setOpen } = scenery(diff, camera, worker, {
    selected,
    changedOnly,
    shapes,
    pairsAsNodes,
  });
  const { paint, source } = colours(follow, colouring);
  const onNpu = computed(() => kernel.state.value?.emulated);
  effect(() => {
    if (onNpu.value && colouring.peek() === "plan") colouring.value = "kernel";
  });
  /** @type {Computed<Side[]>} */
  const sides = computed(() => (arrangement.value === "split" ? ["before", "after"] : ["both"]));

  const file = follow("written", ui.comparison);
  const written = computed(() => {
    const { before, after } = (!file.stale.value && file.data.value) || {};
    return { before: new Map(before), after: new Map(after) };
  });
  const stops = computed(() => stopsIn(diff.value?.nodes ?? [], query.value, written.value.after));
  const stop = () => stops.value.find(({ node }) => node === selected.value);
  /** @param {number} by */
  const jump = (by) => {
    const next = neighbour(stops.value, stop(), by);
    if (next) ui.choose(next);
  };
  const position = () => {
    if (!diff.value) return null;
    const what = query.value.trim() ? "found" : ui.step.value === ALL ? "changed" : "marked";
    const index = stops.value.findIndex(({ node }) => node === selected.value);
    return `${index < 0 ? "" : `${index + 1} of `}${stops.value.length} ${what}`;
  };

  const selectedFold = () => {
    const node = diff.value?.nodes.find(({ name }) => name === selected.value);
    return diff.value && node && scopesAround(diff.value, node).find(isFold)?.path;
  };
  /** @type {(paths: string[], open: boolean) => void} */
  const turn = (paths, open) => {
    // A selected node would open its fold again with the next answer.
    if (!open && paths.includes(selectedFold() ?? "")) selected.value = null;
    setOpen(paths, open);
  };
  const anyOpen = () => folds.value.some(isOpen);

  /** @param {On<MouseEvent>} event */
  const onclick = ({ target }) => {
    const name = target.closest("[data-node]")?.getAttribute("data-node");
    const opener = target.closest("[data-opener]")?.getAttribute("data-opener");
    const stub = target.closest("[data-stub]")?.getAttribute("data-from");
    const fold = target.closest("[data-fold]")?.getAttribute("data-fold");
    if (fold) return turn([fold], opener === "open");
    if (name && opener) setOpen([name], opener === "open");
    selected.value = name ?? stub ?? selected.value;
  };
  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowUp: () => camera.panBy(0, -80),
    ArrowDown: () => camera.panBy(0, 80),
    ArrowLeft: () => camera.panBy(-80, 0),
    ArrowRight: () => camera.panBy(80, 0),
    "+": () => camera.zoomBy(1.25),
    "=": () => camera.zoomBy(1.25),
    "-": () => camera.zoomBy(0.8),
    0: () => camera.fit(),
    n: () => jump(1),
    p: () => jump(-1),
    Enter: () => {
      const node = scene.value?.nodes.find(({ name }) => name === selected.value);
      const fold = selectedFold();
      if (node?.holds) setOpen([node.name], !node.holds.open);
      else if (fold) turn([fold], false);
    },
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };

  const panes = h("div.panes", {
    tabindex: 0,
    role: "application",
    "aria-label": `The model's graph. ${HELP}`,
    "aria-busy": () => topic.stale.value || arranging.value,
    "data-preview": () => Boolean(early.value) && !arranging.value,
    "data-subject": () => scene.value?.subject,
    onclick,
    onkeydown,
  });
  live(panes, () =>
    sides.value.map((side) => pane(side, { scene, camera, paint, selected, written })),
  );
  const size = sizeOf(panes);
  effect(() => {
    const unmeasured = !camera.pane.width;
    camera.pane = { width: size.width.value / sides.value.length, height: size.height.value };
    if (unmeasured) camera.frame(camera.view.peek());
    else camera.moveTo();
  });

  /** @param {Side} side */
  const caption = (side) => {
    const { before, after } = diff.value?.labels ?? {};
    return h("span", before && { before, after, both: `${before} → ${after}` }[side]);
  };
  const obstacle = () => {
    const error = topic.error.value ?? trouble.value;
    if (error) return failure(error);
    if (!diff.value) return waiting("Preparing the model and calibrating…");
    if (!scene.value) return waiting(`Arranging ${count(diff.value.nodes.length, "node")}…`);
    return !scene.value.nodes.length && empty("Nothing changed here.");
  };
  const legend = () => [
    COLOURINGS[colouring.value].legend(),
    source.value?.error.value ??
      (source.value?.stale.value && h("span.key", h("i.spinner"), "measuring")),
    ui.step.value !== ALL && [swatch("changed", "changed"), swatch("declined", "declined")],
  ];

  const search = h("input.search", {
    type: "search",
    placeholder: "Find…",
    title: "A node, an operator, a tensor or a weight",
    "aria-label": "Find a node",
    oninput: (event) => (query.value = event.currentTarget.value),
    onkeydown: (event) => event.key === "Enter" && jump(event.shiftKey ? -1 : 1),
  });
  /** @type {Choices} */
  const choices = colourings.map((name) => [name, COLOURINGS[name].label]);
  return h(
    "div.graph",
    h(
      "div.toolbar",
      search,
      h(
        "span.group",
        iconButton("up", "Go to the previous", () => jump(-1)),
        iconButton("down", "Go to the next", () => jump(1)),
        live(h("span.faint", { "data-role": "position" }), position),
      ),
      h("span.spacer"),
      checkbox("Changed only", changedOnly),
      checkbox("Shapes", shapes, {
        title: "Also draw the nodes that only work out shapes",
        hidden: () => !diff.value?.nodes.some((node) => node.shape),
      }),
      checkbox("Q/DQ nodes", pairsAsNodes),
    ),
    live(h("div.captions"), () => sides.value.map(caption)),
    h(
      "div.stage",
      panes,
      ruler({ scene, camera, paint }),
      live(h("div.obstacle"), obstacle),
      h(
        "div.zoom",
        { title: HELP },
        iconButton("plus", "Zoom in", keys["+"]),
        iconButton("minus", "Zoom out", keys["-"]),
        iconButton("fit", "Show everything", keys[0]),
      ),
    ),
    h(
      "div.toolbar.under",
      select("Arrangement", ARRANGEMENTS, arrangement),
      choices.length > 1 && select("Colour", choices, colouring),
      live(h("span.legend"), legend),
      button(
        live(h("span"), () => (anyOpen() ? "Fold all" : "Unfold all")),
        () => turn(folds.value, !anyOpen()),
        { hidden: () => !folds.value.length },
      ),
    ),
  );
}
