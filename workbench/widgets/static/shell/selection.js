// What the user is looking at. All the tabs of one view share it.

import { computed, effect, signal } from "../core/signals.js";

/** @import { Kernel } from "../core/kernel.js" */
/** @import { Signal } from "../core/signals.js" */

/** @typedef {ReturnType<typeof selection>} Ui */

/**
 * What every part of a view is given.
 * @typedef {{ kernel: Kernel, ui: Ui }} App
 */

/**
 * What a tab is given. Its `topic` asks the kernel for nothing new while the tab is hidden.
 * @typedef {App & { topic: Kernel["topic"] }} Tab
 */

/** The steps that are not one pass. */
export const [ALL, LAST] = ["", "@last"];

/**
 * @param {Kernel} kernel
 * @param {{ step?: string | null, node?: string | null }} first
 */
export function selection(kernel, first) {
  const tab = signal("graph");
  const step = signal(first.step ?? ALL);
  const chosen = signal(first.node ?? null);
  /** @type {Signal<string | null>} */
  const tensor = signal(null);
  /** @type {Signal<string | null>} */
  const node = {
    get value() {
      return chosen.value;
    },
    set value(name) {
      if (name !== chosen.peek()) tensor.value = null;
      chosen.value = name;
    },
    peek: chosen.peek,
  };
  // A setting that is restored may lack a pass of the user's own.
  effect(() => {
    const names = kernel.state.value?.passes?.map(({ name }) => name);
    if (names && ![LAST, ...names].includes(step.value)) step.value = ALL;
  });
  const against = computed(() => (step.value === LAST ? kernel.state.value?.previous : null));
  return {
    tab,
    step,
    node,
    /** The tensor that the node was chosen for, if any. It goes with that node. */
    tensor,
    /** Whether this is the whole view, with all its tabs. */
    whole: false,
    /** Whether it shows two files as they are, which have no plan. */
    comparing: false,
    /** The arguments of a topic about the chosen step. */
    comparison: () => ({ step: step.value, against: against.value ?? null }),
    /**
     * Turn to a step, and from the selected node to the list of that step's changes.
     * @param {string} name
     */
    show(name) {
      step.value = name;
      if (tab.peek() === "graph") node.value = null;
    },
    /** @param {{ node: string, tensor?: string | null }} row */
    choose(row) {
      node.value = row.node;
      tensor.value = row.tensor ?? null;
    },
  };
}

/**
 * The `topic` of a tab. When the tab is left, what it has asked goes on until the setting changes,
 * so a long search does not start again when the user comes back.
 * @param {Kernel} kernel
 * @param {() => boolean} open
 * @returns {Tab["topic"]}
 */
export const whileOpen =
  (kernel, open) =>
  (name, args = () => ({})) => {
    /** @type {{ setting?: number, args: ReturnType<typeof args> } | null} */
    let asked = null;
    return kernel.topic(name, () => {
      const setting = kernel.state.value?.setting;
      if (open()) asked = { setting, args: args() };
      else if (asked?.setting !== setting) asked = null;
      return asked?.args ?? null;
    });
  };
