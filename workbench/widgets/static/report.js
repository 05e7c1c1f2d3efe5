// The Graph tab in a report, where the answers were worked out beforehand and there is no kernel.

import { inflate } from "./core/inflate.js";
import { Kernel } from "./core/kernel.js";
import { root } from "./core/signals.js";
import { selection } from "./shell/selection.js";
import { shell } from "./shell/shell.js";

/** @import { State } from "./core/messages.js" */

/**
 * `answers` maps a topic and then a step to its data.
 * @typedef {{ state: State, answers: Record<string, Record<string, unknown>> }} Recording
 */

/**
 * @param {HTMLElement} element
 * @param {string} recording Deflated, in Base64.
 */
export default async function mount(element, recording) {
  const bytes = Uint8Array.from(atob(recording), (letter) => letter.charCodeAt(0));
  const { state, answers } = /** @type {Recording} */ (await inflate(bytes));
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
