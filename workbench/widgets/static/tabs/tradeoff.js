// The Trade-off tab: every setting tried, two pinned ones side by side, the search, and ablation.

import { chart, polyline } from "../charts/chart.js";
import { answer, empty, iconButton, swatch } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live, s } from "../core/dom.js";
import { fixed, number } from "../core/format.js";
import { computed, computedJson, signal } from "../core/signals.js";
import { table } from "../core/table.js";
import { ablation } from "./ablation.js";
import { tuner } from "./tuner.js";

/** @import { Axis } from "../charts/scale.js" */
/** @import { Kernel } from "../core/kernel.js" */
/** @import { Sort } from "../core/order.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Topics, Trial, Trials } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const LETTERS = ["A", "B"];

/** @param {Tab} app */
export function tradeOffTab(app) {
  const { kernel, topic } = app;
  const measured = computed(() => kernel.state.value?.measured);
  const trials = topic("trials", () => ({ measured: measured.value }));
  topic("accuracy"); // the current setting is among those tried, even when this panel is alone
  topic("latency");
  const legend = h(
    "span.legend.push",
    swatch("after", "Pareto front"),
    swatch("before", "beaten"),
    swatch("changed", "current"),
  );
  /** @type {Signal<Sort>} */
  const sort = signal(null);
  const plot = live(h("div.trials"), () => {
    const data = trials.data.value;
    return data && "metric" in data && data.rows.length
      ? [live(h("div"), () => scatter(kernel, data)), list(kernel, data, sort)]
      : empty(trials.error.value ?? "Each setting appears here once it is measured.");
  });
  return h(
    "div.sheets",
    h(
      "figure",
      h(
        "figcaption",
        h("b", "Settings tried"),
        h("span.faint", "a click restores one; bars are 95% intervals"),
        legend,
      ),
      plot,
    ),
    tuner(app, trials),
    h("div.cards", pinned(app), ablation(app)),
  );
}

/**
 * @param {Kernel} kernel
 * @param {Trials} trials
 * @param {Signal<Sort>} sort
 */
function list(kernel, { rows, metric }, sort) {
  return table({
    name: "trials",
    rows: rows.map((row) => ({ ...row, value: row.y[1], speed: row.x[1] })),
    columns: [
      { key: "name", title: "Setting" },
      { key: "value", title: metric, format: ({ value }) => number(value, 4), numeric: true },
      { key: "speed", title: "Speed", format: ({ speed }) => `${fixed(speed, 2)}×`, numeric: true },
    ],
    sort,
    chosen: (row) => row.setting === kernel.state.value?.setting,
    choose: ({ setting }) => kernel.change("restore", { setting }),
  });
}

/**
 * @param {Kernel} kernel
 * @param {Trials} trials
 */
function scatter(kernel, { rows, metric, reference, prepared }) {
  const { setting, pins = [] } = defined(kernel.state.value);
  /** @type {Axis} */
  const x = {
    over: [1, prepared, ...rows.flatMap((row) => row.x)],
    title: "speed against the float model",
    pad: 0.1,
    format: (value) => `${number(value)}×`,
  };
  /** @type {Axis} */
  const y = {
    over: [reference, ...rows.flatMap((row) => row.y)],
    title: metric,
    pad: 0.1,
    format: (value) => number(value, 4),
  };
  return chart({ name: "trials", height: 230, x, y }, (x, y, area) => {
    const front = rows.filter((row) => row.pareto).sort((a, b) => a.x[1] - b.x[1]);
    /** @param {Trial} row */
    const point = (row) => {
      const [cx, cy] = [x(row.x[1]), y(row.y[1])];
      const restore = () => kernel.change("restore", { setting: row.setting });
      return s(
        "g.trial",
        {
          "data-tone": row.setting === setting ? "changed" : row.pareto ? "after" : "before",
          "data-setting": row.setting,
          "data-key": `trial ${row.setting}`,
          role: "button",
          "aria-label": row.title,
          tabindex: 0,
          onclick: restore,
          onkeydown: ({ key }) => key === "Enter" && restore(),
        },
        s("path", {
          d: `M${x(row.x[0])} ${cy}H${x(row.x[2])}M${cx} ${y(row.y[0])}V${y(row.y[2])}`,
        }),
        s("circle", { cx, cy, r: row.setting === setting ? 6 : 4.5 }),
        pins.includes(row.setting) &&
          s("text", { x: cx + 8, y: cy - 7 }, LETTERS[pins.indexOf(row.setting)]),
      );
    };
    return [
      s("path.limit", { d: `M${x(1)} ${area.top}V${area.bottom}` }),
      s("path.limit", { d: `M${x(prepared)} ${area.top}V${area.bottom}` }),
      s("text", { x: x(prepared) + 4, y: area.top + 10 }, `prepared float, ${fixed(prepared, 2)}×`),
      reference != null && s("path.limit", { d: `M${area.left} ${y(reference)}H${area.right}` }),
      s("text", { x: x(1) + 4, y: (reference == null ? area.bottom : y(reference)) - 5 }, "float"),
      s("path.trace", {
        "data-tone": "after",
        d: polyline(front.map((row) => [x(row.x[1]), y(row.y[1])])),
      }),
      rows
        .toSorted((a, b) => Number(a.setting === setting) - Number(b.setting === setting))
        .map(point),
    ];
  });
}

/** @param {Tab} app */
function pinned({ kernel, topic }) {
  const pins = computedJson(() => kernel.state.value?.pins ?? []);
  const comparison = topic("pinned", () => (pins.value.length ? { pins: pins.value } : null));
  /** @type {(setting: number, index: number) => HTMLElement} */
  const heading = (setting, index) =>
    h(
      "th",
      h(
        "span.group",
        h(
          "button.link",
          {
            type: "button",
            title: "Restore it",
            onclick: () => kernel.change("restore", { setting }),
          },
          LETTERS[index] ?? "",
        ),
        iconButton("close", `Unpin ${LETTERS[index]}`, () => kernel.do("pin", { setting })),
      ),
    );
  /** @param {Topics["pinned"]["data"]} comparison */
  const draw = ({ rows, verdict }) => [
    h(
      "table.compare",
      h("tr", h("th"), pins.value.map(heading)),
      rows.map(([label, ...cells]) =>
        h(
          "tr",
          h("th", label),
          cells.map((cell) => h("td", cell)),
        ),
      ),
    ),
    h(
      "p",
      { "data-role": "pinned verdict" },
      verdict ?? h("span.faint", "Pin a second setting to compare them."),
    ),
  ];
  return live(h("figure"), () => [
    h("figcaption", h("b", "Pinned settings")),
    pins.value.length
      ? answer(comparison, "Measuring…", draw)
      : h("p.faint", "Pin two settings with the pin under the view to compare them here."),
  ]);
}
