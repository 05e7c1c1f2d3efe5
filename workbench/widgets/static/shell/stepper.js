// Chooses the step whose before and after are shown.

import { iconButton, select } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { neighbour } from "../core/order.js";
import { ALL, LAST } from "./selection.js";

/** @import { Choices } from "../core/controls.js" */
/** @import { State } from "../core/messages.js" */
/** @import { App } from "./selection.js" */

/** @param {App} app */
export function stepper({ kernel, ui }) {
  return live(h("div.group"), () => {
    const choices = stepChoices(kernel.state.value, ui.step.value);
    const steps = choices.map(([step]) => step);
    /** @type {(name: "previous" | "next", title: string, by: number) => HTMLElement} */
    const arrow = (name, title, by) => {
      const onclick = () => (ui.step.value = neighbour(steps, ui.step.value, by) ?? ALL);
      return iconButton(name, title, onclick, { "data-key": name });
    };
    return [
      arrow("previous", "Previous step", -1),
      select("Step", choices, ui.step, { "data-key": "step", class: "wb-step" }),
      arrow("next", "Next step", 1),
    ];
  });
}

/**
 * The steps on offer. A pass that is off is among them only while it is the chosen one.
 * @param {State | null} state
 * @param {string} chosen
 */
export function stepChoices(state, chosen) {
  /** @type {Choices} */
  const choices = [[ALL, "All passes"]];
  for (const { name, enabled } of state?.passes ?? []) {
    if (enabled || name === chosen) choices.push([name, enabled ? name : `${name} (off)`]);
  }
  if (state?.previous != null || chosen === LAST) choices.push([LAST, "Your last change"]);
  return choices;
}
