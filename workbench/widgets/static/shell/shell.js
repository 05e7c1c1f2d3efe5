// Puts the parts together: the whole view, or one panel of it.

import { failure, iconButton } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live } from "../core/dom.js";
import { neighbour } from "../core/order.js";
import { computed, effect, onCleanup, root, signal } from "../core/signals.js";
import { graphTab } from "../graph/graph.js";
import { netronTab } from "../netron/netron.js";
import { findingsTab } from "../tabs/findings.js";
import { layersTab } from "../tabs/layers.js";
import { outputsTab } from "../tabs/outputs.js";
import { scalesTab } from "../tabs/scales.js";
import { tokensTab } from "../tabs/tokens.js";
import { tradeOffTab } from "../tabs/tradeoff.js";
import { changes } from "./changes.js";
import { footer, status } from "./footer.js";
import { header } from "./header.js";
import { inspector } from "./inspector.js";
import { passes } from "./passes.js";
import { whileOpen } from "./selection.js";
import { stepper } from "./stepper.js";

/** @import { Child, On } from "../core/elements.js" */
/** @import { App, Tab } from "./selection.js" */

const DEAD =
  "The kernel has stopped or restarted, so this view is dead: nothing in it can be changed or " +
  "saved. Run the notebook's cells again for a live one.";

/**
 * A `stepped` tab shows one step's before and after; the others show the finished model.
 * @type {Record<string, { title: string, draw: (app: Tab) => Child, stepped?: boolean }>}
 */
const TABS = {
  graph: { title: "Graph", draw: graphTab, stepped: true },
  scales: { title: "Scales", draw: scalesTab, stepped: true },
  outputs: { title: "Outputs", draw: outputsTab },
  tradeoff: { title: "Trade-off", draw: tradeOffTab },
  layers: { title: "Layers", draw: layersTab },
  tokens: { title: "Tokens", draw: tokensTab },
  findings: { title: "Findings", draw: findingsTab },
  netron: { title: "Netron", draw: netronTab, stepped: true },
};

/** @type {Record<string, (app: App, banner: HTMLElement) => Child>} */
const PANELS = {
  view: wholeView,
  passes: passesAlone,
  inspector: inspectorAlone,
  comparison,
  recording,
};

/**
 * @param {string} panel A key of `PANELS` or of `TABS`.
 * @param {App} app
 */
export function shell(panel, app) {
  const { kernel, ui } = app;
  if (panel in TABS) ui.tab.value = panel;
  ui.whole = panel === "view";
  ui.comparing = panel === "comparison";
  const parts = PANELS[panel] ?? tabAlone;
  const error = computed(() => kernel.state.value?.error);
  return h(
    "div.root",
    {
      "data-panel": panel,
      "data-lm-suppress-shortcuts": true, // or JupyterLab takes the keys for its own commands
      tabindex: -1, // so that a click anywhere in the view takes the keys away from the cell
      onkeydown: (event) => shortcut(event, app),
    },
    live(h("div"), () => kernel.dead.value && failure(DEAD)),
    h(
      "div.main",
      { inert: () => kernel.dead.value },
      parts(
        app,
        live(h("div.banner"), () => error.value && failure(error.value)),
      ),
    ),
  );
}

/**
 * @param {App} app
 * @param {HTMLElement} banner
 */
function wholeView(app, banner) {
  const railShown = signal(true);
  const toggleRail = iconButton(
    "rail",
    "Show or hide the passes",
    () => (railShown.value = !railShown.value),
  );
  return [
    header(app),
    banner,
    h(
      "div.columns",
      h("nav.rail", { hidden: () => !railShown.value, "aria-label": "Passes" }, passes(app)),
      h(
        "div.main",
        h("div.bar", toggleRail, tabList(app, Object.keys(TABS)), stepperFor(app)),
        workspace(app),
      ),
    ),
    footer(app),
  ];
}

/**
 * @param {App} app
 * @param {HTMLElement} banner
 */
function tabAlone(app, banner) {
  const title = h("b.label", TABS[app.ui.tab.peek()].title);
  return [banner, h("div.main", h("div.bar", title, status(app), stepperFor(app)), workspace(app))];
}

/**
 * @param {App} app
 * @param {HTMLElement} banner
 */
function passesAlone(app, banner) {
  const rail = h("nav.rail", { "aria-label": "Passes" }, passes(app));
  return [header(app), banner, h("div.columns", rail, h("aside.side", changes(app))), footer(app)];
}

/**
 * @param {App} app
 * @param {HTMLElement} banner
 */
function inspectorAlone(app, banner) {
  return [banner, h("aside.side", inspector(app, { alone: true }))];
}

/** @param {App} app */
function comparison(app) {
  app.ui.tab.value = "layers";
  const bar = h("div.bar", tabList(app, ["layers", "outputs", "tokens", "findings"]));
  return [header(app), h("div.main", bar, tabPages(app)), footer(app, { editing: false })];
}

/** @param {App} app */
function recording(app) {
  const bar = h("div.bar", h("b.label", "Before and after"), stepperFor(app));
  return h(
    "div.main",
    bar,
    h(
      "div.columns",
      graphTab({ ...app, topic: app.kernel.topic.bind(app.kernel), colourings: ["plan"] }),
      h("aside.side", changes(app)),
    ),
  );
}

/** @param {App} app */
function stepperFor(app) {
  return h("div.push", { hidden: () => !TABS[app.ui.tab.value].stepped }, stepper(app));
}

/**
 * @param {App} app
 * @param {string[]} names
 */
function tabList({ kernel, ui }, names) {
  const language = kernel.topic("language");
  /** @param {string} name */
  const offered = (name) => name !== "tokens" || Boolean(language.data.value);
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!by) return;
    ui.tab.value = defined(neighbour(names.filter(offered), ui.tab.value, by));
    tabs[names.indexOf(ui.tab.value)].focus();
  };
  /** @param {string} name */
  const tab = (name) =>
    h(
      "button.tab",
      {
        type: "button",
        role: "tab",
        hidden: () => !offered(name),
        "aria-selected": () => ui.tab.value === name,
        tabindex: () => (ui.tab.value === name ? 0 : -1),
        onclick: () => (ui.tab.value = name),
      },
      TABS[name].title,
    );
  const tabs = names.map(tab);
  return h("div.tabs", { role: "tablist", onkeydown }, tabs);
}

/** @param {App} app */
function tabPages(app) {
  const { ui } = app;
  const pages = h("div.pages");
  /** @type {Map<string, () => void>} */
  const disposers = new Map();
  onCleanup(() => {
    for (const dispose of disposers.values()) dispose();
  });
  // A tab is built when first opened and then kept, but asks for nothing new while it is hidden.
  effect(() => {
    const name = ui.tab.value;
    if (disposers.has(name)) return;
    const open = () => ui.tab.value === name;
    const topic = whileOpen(app.kernel, open);
    const attributes = { role: "tabpanel", "data-tab": name, hidden: () => !open() };
    const build = () => pages.append(h("div.page", attributes, TABS[name].draw({ ...app, topic })));
    disposers.set(name, root(build));
  });
  return pages;
}

/**
 * The open tab, and beside it the selected node or else the step's changes.
 * @param {App} app
 */
function workspace(app) {
  const { ui } = app;
  const beside = computed(() =>
    ui.node.value ? inspector : ui.tab.value === "graph" ? changes : null,
  );
  const side = h("aside.side", { hidden: () => !beside.value });
  return h(
    "div.columns",
    tabPages(app),
    live(side, () => beside.value?.(app)),
  );
}

/**
 * @param {On<KeyboardEvent>} event
 * @param {App} app
 */
function shortcut(event, { kernel, ui }) {
  event.stopPropagation(); // or JupyterLab cancels Enter in every field, and so submits no form
  const command = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
  if (command === "s") return handOn(event);
  if (event.target.matches("input[type=text], input[type=search], input[type=number], textarea"))
    return;
  if (kernel.dead.peek()) return;
  if (event.key === "Escape") ui.node.value = null;
  if (command === "z" && kernel.state.peek()?.passes) {
    event.preventDefault();
    kernel.change(event.shiftKey ? "redo" : "undo", {});
  }
}

/**
 * Let the notebook have a key, as if it had been pressed just outside the view.
 * @param {On<KeyboardEvent>} event
 */
function handOn(event) {
  const outside = defined(event.currentTarget.parentElement);
  if (!outside.dispatchEvent(new KeyboardEvent(event.type, event))) event.preventDefault();
}
