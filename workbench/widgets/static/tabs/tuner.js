// Starts and stops `bench.tune`, whose trials appear on the chart as they are measured.

import { button } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { computed } from "../core/signals.js";

/** @import { Topic } from "../core/kernel.js" */
/** @import { NoTrials, Trials } from "../core/topics.js" */
/** @import { App } from "../shell/selection.js" */

/**
 * @param {App} app
 * @param {Topic<Trials | NoTrials>} trials
 */
export function tuner({ kernel }, trials) {
  const running = computed(() => kernel.state.value?.tuning);
  /** @type {(label: string, value: number) => HTMLInputElement} */
  const field = (label, value) =>
    h("input.number", {
      type: "number",
      step: "any",
      min: 0,
      required: true,
      value,
      "aria-label": label,
      disabled: () => running.value,
    });
  const [points, drop] = [field("Largest drop", 1), field("Largest drop", 0.01)];
  const decibels = field("Least SQNR", 30);
  const seconds = field("Time limit", 120);
  const objective = h(
    "select",
    { "aria-label": "Objective", disabled: () => running.value },
    ["speed", "size"].map((name) => h("option", name)),
  );
  // The budget is asked for in the unit of the chart above.
  const budgets = {
    points: {
      words: ["losing at most", points, "points,"],
      value: () => ({ max_drop: points.valueAsNumber / 100 }),
    },
    metric: {
      words: ["losing at most", drop, "of the metric,"],
      value: () => ({ max_drop: drop.valueAsNumber }),
    },
    sqnr: {
      words: ["keeping at least", decibels, "dB,"],
      value: () => ({ min_sqnr: decibels.valueAsNumber }),
    },
  };
  const budget = computed(() => trials.data.value?.budget && budgets[trials.data.value.budget]);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    kernel.notice.value = null;
    kernel.do("tune", {
      ...budget.value?.value(),
      objective: objective.value,
      time_limit: seconds.valueAsNumber,
    });
  };
  const form = live(h("form.tuner", { onsubmit, hidden: () => !budget.value }), () => [
    h("b", "Tune"),
    "for",
    objective,
    budget.value?.words,
    " in",
    seconds,
    "s",
    running.value
      ? button("Stop and keep the best", () => kernel.do("stop_tuning", {}), { "data-key": "tune" })
      : h("button.button.primary", { "data-key": "tune" }, "Start"),
  ]);
  const conclusion = () => {
    const { conclusion, setting: current } = kernel.state.value ?? {};
    if (!conclusion) return null;
    const { text, failed, setting } = conclusion;
    const elsewhere = setting !== null && setting !== current;
    return [
      h(
        "span",
        { "data-failed": failed },
        setting === current && h("b", "Tuning ended on this setting. "),
        elsewhere && h("b", "Tuning ended on another setting. "),
        text,
        " ",
      ),
      elsewhere && button("Go to it", () => kernel.change("restore", { setting })),
    ];
  };
  return [form, live(h("p.conclusion", { role: "status" }), conclusion)];
}
