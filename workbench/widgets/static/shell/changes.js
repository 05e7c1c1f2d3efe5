// What the chosen step is for, and each thing that it did or declined to do, with its reason.

import { answer, button, empty, prose } from "../core/controls.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { signal } from "../core/signals.js";

/** @import { Change, Changes, PassTally } from "../core/topics.js" */
/** @import { App, Ui } from "./selection.js" */

const PAGE = 100;

/** @param {App} app */
export function changes({ kernel, ui }) {
  const topic = kernel.topic("changes", ui.comparison);
  const limit = signal(PAGE);
  /** @param {Changes} changes */
  const draw = ({ title, summary, rows, passes }) => [
    h("header", h("h3", title), h("p.faint", prose(summary))),
    h(
      "div.list",
      { "data-scroll": title },
      passes?.map((pass) => passLine(pass, ui)),
      rows.slice(0, limit.value).map((row) => changeLine(row, ui)),
      rows.length > limit.value &&
        button(
          `Show ${Math.min(PAGE, rows.length - limit.value)} more`,
          () => (limit.value += PAGE),
        ),
      !rows.length && !passes?.length && empty("It found nothing to change in this model."),
    ),
  ];
  return answer(topic, "Applying the passes…", draw, h("div.changes"));
}

/**
 * @param {PassTally} pass
 * @param {Ui} ui
 */
function passLine({ name, summary, changed, declined }, ui) {
  const tally = changed ? count(changed, "change") : `${declined} declined`;
  return h(
    "button.entry",
    { type: "button", onclick: () => (ui.step.value = name) },
    h("span.line", h("b.mono.clip", name), h("span.faint", tally)),
    h("span.faint", prose(summary)),
  );
}

/**
 * @param {Change} change
 * @param {Ui} ui
 */
function changeLine({ node, action, reasons }, ui) {
  const name = node ? h("b.clip", { title: node }, h("bdi", node)) : h("b", "The whole model");
  return h(
    "button.entry",
    { type: "button", "data-action": action, onclick: () => node && ui.choose({ node }) },
    h("span.line", name, actionTag(action)),
    reasons.map((reason) => h("span.faint", reason)),
  );
}

/** @param {string} action */
export const actionTag = (action) =>
  h("span.tag", { "data-tone": action === "declined" ? "declined" : "changed" }, action);
