// What each pass is worth: the change in accuracy and in time if it alone were switched.

import { answer, button } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { signal } from "../core/signals.js";

/** @import { Signal } from "../core/signals.js" */
/** @import { Ablation, AblationRow, Worth } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

/** @param {Tab} app */
export function ablation({ kernel, topic, ui }) {
  // It runs the model once for each pass, so it is measured only for a setting where it is asked for.
  /** @type {Signal<number | null>} */
  const askedFor = signal(null);
  const asked = () => askedFor.value !== null && askedFor.value === kernel.state.value?.setting;
  const worth = topic("ablation", () => (asked() ? {} : null));
  const ask = () => (askedFor.value = kernel.state.value?.setting ?? null);

  /** @param {Ablation} ablation */
  const draw = ({ columns, rows, idle }) => {
    const largest = columns.map((_, index) =>
      Math.max(...rows.map(({ cells }) => Math.abs(cells[index].gain ?? 0))),
    );
    /** @type {(worth: Worth, index: number) => HTMLElement[]} */
    const cell = ({ gain, text, clear }, index) => {
      const share = (50 * Math.abs(gain ?? 0)) / (largest[index] || 1);
      const worse = (gain ?? 0) < 0;
      const style = `left: ${worse ? 50 - share : 50}%; width: ${share}%`;
      const tone = !clear ? "before" : worse ? "warning" : "after";
      return [
        h("td.gauge", h("i", { style, "data-tone": tone })),
        h("td.faint", { "data-numeric": true }, text),
      ];
    };
    /** @param {AblationRow} row */
    const line = ({ name, enabled, cells, title }) =>
      h(
        "tr",
        { title },
        h(
          "td",
          h("button.mono", { type: "button", onclick: () => ui.show(name) }, name),
          !enabled && h("span.faint", " (off)"),
        ),
        cells.map(cell),
      );
    return [
      h(
        "table.worth",
        { "data-table": "ablation" },
        h(
          "tr",
          h("th"),
          columns.map((title) => h("th", { colspan: 2 }, title)),
        ),
        rows.map(line),
      ),
      h(
        "p.faint",
        "With the pass against without it. To the right is better; grey is within the noise.",
      ),
      idle.length > 0 && h("p.faint", `The model is the same with or without ${idle.join(", ")}.`),
    ];
  };
  return live(h("figure"), () => [
    h("figcaption", h("b", "What each pass is worth")),
    asked()
      ? answer(worth, "Switching each pass in turn…", draw)
      : h(
          "div.chips",
          button("Measure", ask),
          h("span.faint.grow", "Runs the model with each pass switched in turn."),
        ),
  ]);
}
