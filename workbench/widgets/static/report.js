// The Graph tab in a report, where the answers were worked out beforehand and there is no kernel.

import { Kernel } from "./core/kernel.js";
import { root } from "./core/signals.js";
import { selection } from "./shell/selection.js";
import { shell } from "./shell/shell.js";

/** @import { State } from "./core/messages.js" */

/**
 * `answers` maps a topic and then a step to its data.
 * @param {HTMLElement} element
 * @param {{ state: State, answers: Record<string, Record<string, unknown>> }} recording
 */
export default function mount(element, { state, answers }) {
  /** @param {string} key */
  const reply = (key) => {
    const [name, { step }] = JSON.parse(key);
    const data = answers[name][step];
    kernel.receive({ type: "answer", setting: state.setting, key, data, final: true });
  };
  const kernel = new Kernel((message) => message.type === "watch" && message.keys.forEach(reply));
  kernel.receive({ type: "state", state });
  root(() => element.replaceChildren(shell("recording", { kernel, ui: selection(kernel, {}) })));
}
