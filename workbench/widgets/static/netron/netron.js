// The Netron tab. Netron runs in a sandboxed frame that may reach no address, and gets its own
// files and each model over the widget's channel, so no port is opened.

import { failure, segments, select, waiting } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live } from "../core/dom.js";
import { computed, computedJson, effect, onCleanup, signal } from "../core/signals.js";
import { workerSource } from "../dagre.js";

/** @import { Choices } from "../core/controls.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Tab } from "../shell/selection.js" */
/** @import { ToFrame } from "./frame.js" */

/** @type {Choices} */
const SIDES = [
  ["before", "Before"],
  ["after", "After"],
  ["runtime", "What the runtime runs"],
];

/** @param {Tab} app */
export function netronTab({ topic, ui }) {
  const side = signal("after");
  const started = signal(false);
  /** @type {Signal<string | null>} */
  const trouble = signal(null);
  const netron = topic("netron", () => (started.value ? null : {}));
  /**
   * The part of a model with blocks that was chosen since a node was last selected.
   * @type {Signal<number | null>}
   */
  const chosen = signal(null);
  /** @type {Signal<string | null>} */
  const near = signal(ui.node.peek());
  const model = topic("model", () => ({
    ...(side.value !== "runtime" && ui.comparison()),
    side: side.value,
    part: chosen.value,
    near: near.value,
  }));
  const parts = computedJson(() => model.data.value?.parts ?? []);
  effect(() => {
    if (!ui.node.value || !parts.value.length) return;
    [near.value, chosen.value] = [ui.node.value, null];
  });
  const part = {
    get value() {
      return String(chosen.value ?? model.data.value?.part);
    },
    set value(number) {
      chosen.value = Number(number);
    },
  };
  const partMenu = () =>
    parts.value.length > 0 &&
    select(
      "Part",
      parts.value.map((title, number) => [String(number), title]),
      part,
    );
  const frame = h("iframe", {
    title: "Netron",
    sandbox: "allow-scripts allow-downloads",
    "aria-busy": () => model.stale.value,
  });

  // JupyterLab moves cells about in the document, and a frame that is moved loads afresh.
  const loads = signal(0);
  frame.addEventListener("load", () => {
    if (frame.srcdoc) loads.value += 1;
  });
  /** @param {ToFrame} message */
  const post = (message) => frame.contentWindow?.postMessage(message, "*");
  effect(() => {
    if (!netron.data.value || started.peek()) return;
    frame.srcdoc = netron.data.value.page;
    started.value = true;
  });
  effect(
    () => loads.value && post({ netron: { ...defined(netron.data.peek()), worker: workerSource } }),
  );
  effect(() => {
    if (!loads.value || !model.data.value) return;
    const [{ buffer, byteOffset, byteLength }] = model.buffers;
    trouble.value = null; // which was with the model before
    post({ model: new Uint8Array(buffer, byteOffset, byteLength).slice() });
  });
  // A frame that is hidden cannot scroll, so it is told again when its tab opens.
  const drawn = computed(() => new Map(model.data.value?.names).get(ui.node.value ?? "") ?? null);
  effect(() => loads.value && ui.tab.value === "netron" && post({ node: drawn.value }));

  const sendTheme = () => post({ dark: getComputedStyle(frame).colorScheme === "dark" });
  const themes = new MutationObserver(sendTheme);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
  onCleanup(() => themes.disconnect());
  effect(() => loads.value && sendTheme());

  /** @param {MessageEvent<{ error: string }>} message */
  const onMessage = ({ source, data }) => {
    if (source === frame.contentWindow) trouble.value = data.error;
  };
  addEventListener("message", onMessage);
  onCleanup(() => removeEventListener("message", onMessage));

  const error = computed(() => netron.error.value ?? model.error.value ?? trouble.value);
  const obstacle = () =>
    error.value ? failure(error.value) : !loads.value && waiting("Loading Netron…");
  return h(
    "div.netron",
    h(
      "div.toolbar",
      segments("Model", SIDES, side),
      live(h("span", { hidden: () => !parts.value.length }), partMenu),
      live(h("span.faint.clip.grow"), () => model.data.value?.caption),
    ),
    h("div.stage", frame, live(h("div.obstacle"), obstacle)),
  );
}
