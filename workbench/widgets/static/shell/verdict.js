// The line that leads the view: whether the result can be used and, on a click, why.

import { dimmed, icon } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { computed, signal } from "../core/signals.js";

/** @import { OutputRow } from "../core/topics.js" */
/** @import { App } from "./selection.js" */

/** @param {App} app */
export function verdict({ kernel }) {
  const [accuracy, latency] = [kernel.topic("accuracy"), kernel.topic("latency")];
  const emulated = computed(() => kernel.state.value?.emulated);
  const confirmation = kernel.topic("confirmation", () => (emulated.value ? {} : null));
  const confirmed = () =>
    emulated.value && !confirmation.stale.value && confirmation.data.value?.verdict;
  const open = signal(false);
  const current = () => {
    const error = accuracy.error.value;
    return error
      ? { status: "unknown", reasons: [error], outputs: [] }
      : confirmed() || accuracy.data.value?.verdict;
  };
  const line = () => {
    const { status, reasons = [] } = current() ?? {};
    if (!status) return h("span.faint", "The verdict follows when every sample is measured…");
    const speed = latency.final.value && !latency.stale.value && latency.data.value?.speed;
    const rider = emulated.value ? !confirmed() && "as far as the simulation tells" : speed;
    return h(
      "button",
      {
        type: "button",
        "data-key": "verdict",
        "aria-expanded": open.value,
        title: "All the reasons, and what each output is taken for",
        onclick: () => (open.value = !open.value),
      },
      h("b", status, rider && `, ${rider}`),
      h("span.grow", !open.value && reasons[0]),
      icon(open.value ? "up" : "down"),
    );
  };
  const details = () => {
    const { reasons, outputs = [] } = (open.value && current()) || {};
    return (
      reasons &&
      h(
        "div.grounds",
        reasons.map((reason) => h("p", reason)),
        table(outputs),
      )
    );
  };
  const attributes = { "data-role": "verdict", "data-tone": () => current()?.status };
  return dimmed(
    accuracy,
    h("div.verdict", attributes, live(h("div"), line), live(h("div"), details)),
  );
}

/** @param {OutputRow[]} outputs */
function table(outputs) {
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const row = (tag, cells) =>
    h(
      "tr",
      cells.map((cell) => h(tag, cell)),
    );
  return (
    outputs.length > 0 &&
    h(
      "table.compare",
      row("th", ["Output", "Taken for", "Because", "Figure", "SQNR"]),
      outputs.map(({ name, kind, reason, figure, sqnr }) =>
        row("td", [name, kind, reason, figure, sqnr]),
      ),
    )
  );
}
