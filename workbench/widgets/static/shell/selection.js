// What the user is looking at. All the tabs of one view share it.

import { computed, signal } from "../core/signals.js";

/** @import { Kernel } from "../core/kernel.js" */
/** @import { Signal } from "../core/signals.js" */

/** @typedef {ReturnType<typeof selection>} Ui */

/**
 * What every part of a view is given.
 * @typedef {{ kernel: Kernel, ui: Ui }} App
 */

/**
 * What a tab is given. Its `topic` asks the kernel for nothing while the tab is hidden.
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
  const node = signal(first.node ?? null);
  /** @type {Signal<string | null>} */
  const tensor = signal(null);
  const against = computed(() => (step.value === LAST ? kernel.state.value?.previous : null));
  return {
    tab,
    step,
    node,
    /** The tensor that the node was chosen for, if any. */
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
    /** @param {{ node: string, tensor?: string }} row */
    choose(row) {
      node.value = row.node;
      tensor.value = row.tensor ?? null;
    },
  };
}
