// The Layers tab: the error budget, error along the network, kernels, and the samples that moved most.

import { budgetChart, interval } from "../charts/budget.js";
import { chart, columnTargets, polyline } from "../charts/chart.js";
import { columnsAxis } from "../charts/scale.js";
import { answer, empty, segments, swatch } from "../core/controls.js";
import { h, live, s } from "../core/dom.js";
import { decibels, duration, fixed, percent, share } from "../core/format.js";
import { signal } from "../core/signals.js";
import { table } from "../core/table.js";

/** @import { Choosing } from "../charts/chart.js" */
/** @import { Choices } from "../core/controls.js" */
/** @import { Child } from "../core/elements.js" */
/** @import { Sort } from "../core/order.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Column } from "../core/table.js" */
/** @import { BudgetRow, KernelRow, LayerRow, Sample } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const CEILING = 80; // dB; an exact tensor would flatten every other on the chart
const PRICING = "Finding each quantizer's share of the error…";

/** @type {Choices} */
const PARTS = [
  ["layers", "Error"],
  ["budget", "All shares"],
  ["kernels", "Kernels"],
  ["samples", "Samples that changed most"],
];

/** @param {string | undefined} text */
const name = (text) => h("div.clip", h("bdi", text));

/** @type {Column<LayerRow>[]} */
const ERROR_COLUMNS = [
  { key: "tensor", title: "Tensor", format: (row) => name(row.tensor) },
  {
    key: "local_sqnr",
    title: "Own, dB",
    help: "SQNR, were its input exact",
    format: (row) => fixed(row.local_sqnr),
    numeric: true,
  },
  {
    key: "cumulative_sqnr",
    title: "So far, dB",
    help: "SQNR against the float model",
    format: (row) => fixed(row.cumulative_sqnr),
    numeric: true,
  },
  { key: "counterpart", title: "In the other file", format: (row) => name(row.counterpart) },
  { key: "clipped", title: "Clipped", format: (row) => percent(row.clipped), numeric: true },
  {
    key: "worst_channel",
    title: "Worst channel",
    format: (row) => fixed(row.worst_channel, 0),
    numeric: true,
  },
];

/** @type {Column<BudgetRow>[]} */
const BUDGET_COLUMNS = [
  { key: "node", title: "Node", format: (row) => name(row.node) },
  { key: "tensor", title: "Tensor", format: (row) => name(row.tensor) },
  { key: "kind", title: "Kind" },
  { key: "share", title: "Share", format: (row) => share(row.share), numeric: true },
  { key: "share_high", title: "95% interval", format: interval, numeric: true },
  {
    key: "clipping",
    title: "Clipping",
    help: "The part of its share that is clipping",
    format: (row) => share(row.clipping),
    numeric: true,
  },
];

/** @type {Column<KernelRow>[]} */
const KERNEL_COLUMNS = [
  { key: "node", title: "Node", format: (row) => name(row.node) },
  { key: "kernel", title: "Kernel" },
  {
    key: "integer",
    title: "Ran in",
    format: ({ integer }) =>
      h("span.tag", { "data-tone": integer ? "integer" : "float" }, integer ? "integer" : "float"),
  },
  { key: "ms", title: "Time", format: (row) => duration(row.ms), numeric: true },
  { key: "reason", title: "Why float" },
];

/** @param {Tab} app */
export function layersTab({ topic, ui }) {
  const shown = signal("layers");
  /** @param {string} name */
  const whenShown = (name) => () => (shown.value === name ? {} : null);
  const budget = ui.comparing ? null : topic("error_budget");
  const layers = topic("layers", whenShown("layers"));
  const kernels = topic("kernels", whenShown("kernels"));
  const samples = topic("samples", whenShown("samples"));
  /** @type {Choosing<{ node: string }>} */
  const selection = { choose: ui.choose, chosen: (row) => row.node === ui.node.value };
  /** @type {Record<string, Signal<Sort>>} */
  const sorts = { layers: signal(null), budget: signal(null), kernels: signal(null) };
  /**
   * @template {LayerRow | BudgetRow | KernelRow} Row
   * @param {string} name
   * @param {Column<Row>[]} columns
   * @returns {(data: { rows: Row[] }) => Child}
   */
  const tableOf =
    (name, columns) =>
    ({ rows }) =>
      rows.length
        ? table({
            name,
            rows,
            columns: columns.filter(({ key }) => key in rows[0]),
            sort: sorts[name],
            ...selection,
          })
        : empty("Nothing was measured here.");
  /** @param {{ rows: LayerRow[] }} data */
  const errors = (data) =>
    data.rows.length
      ? [h("div.upper", errorChart(data.rows, selection)), tableOf("layers", ERROR_COLUMNS)(data)]
      : empty("Nothing is quantized, so there is no error to trace.");
  /** @type {Record<string, () => Child>} */
  const lower = {
    layers: () =>
      answer(layers, "Comparing every layer with the float model…", errors, h("div.fill")),
    budget: () =>
      budget && answer(budget, PRICING, tableOf("budget", BUDGET_COLUMNS), h("div.fill")),
    kernels: () =>
      answer(kernels, "Reading the kernels…", tableOf("kernels", KERNEL_COLUMNS), h("div.fill")),
    samples: () => answer(samples, "Comparing the samples…", gallery, h("div.fill")),
  };
  const parts = PARTS.filter(([name]) => budget || name !== "budget");
  return [
    budget && answer(budget, PRICING, (data) => budgetChart(data, selection), h("div.upper.lead")),
    h("div.toolbar", segments("Table", parts, shown)),
    live(h("div.fill"), () => lower[shown.value]()),
  ];
}

/**
 * @param {LayerRow[]} rows
 * @param {Choosing<LayerRow>} selection
 */
function errorChart(rows, selection) {
  /** @param {number | null} value */
  const capped = (value) => (value == null ? null : Math.min(value, CEILING));
  const over = [0, ...rows.flatMap((row) => [capped(row.local_sqnr), capped(row.cumulative_sqnr)])];
  const axes = {
    x: columnsAxis(rows.length, "in the order of the graph"),
    y: { over, title: "SQNR, dB" },
  };
  /** @param {number} index */
  const describe = (index) => {
    const { tensor, local_sqnr, cumulative_sqnr } = rows[Math.round(index)];
    return `${tensor}\nits own: ${decibels(local_sqnr)}\nso far: ${decibels(cumulative_sqnr)}`;
  };
  const plot = chart({ name: "layers", height: 130, describe, ...axes }, (x, y, area) => {
    /** @param {"local_sqnr" | "cumulative_sqnr"} key */
    const points = (key) =>
      rows
        .map((row) => capped(row[key]))
        .map((value, index) => (value === null ? null : [x(index), y(value)]));
    /** @param {number[] | null} at */
    const dot = (at) =>
      at && s("circle", { cx: at[0], cy: at[1], r: rows.length > 150 ? 1.5 : 2.5 });
    return [
      s("g.box", { "data-tone": "before" }, points("local_sqnr").map(dot)),
      s("path.trace", { "data-tone": "after", d: polyline(points("cumulative_sqnr")) }),
      columnTargets(rows, x, area, selection),
    ];
  });
  const legend = h(
    "span.legend.push",
    swatch("before", "each layer's own"),
    swatch("after", "so far"),
  );
  return h(
    "figure",
    h("figcaption", h("b", "Error along the network"), h("span.faint", "higher is better"), legend),
    plot,
  );
}

/** @param {Sample[]} samples */
function gallery(samples) {
  if (!samples.length) return empty("No sample's output changed.");
  /** @param {Sample} sample */
  const card = ({ title, picture, wave, facts }) =>
    h(
      "figure.sample",
      picture && h("img", { src: picture, alt: title }),
      wave && waveform(wave),
      h("b", title),
      facts.map((fact) => h("span.faint", fact)),
    );
  return h("div.gallery", samples.map(card));
}

/**
 * A run of values between −1 and 1.
 * @param {number[]} values
 */
function waveform(values) {
  return s(
    "svg",
    { viewBox: `0 -1.1 ${values.length - 1} 2.2`, preserveAspectRatio: "none" },
    s("path", { d: polyline(values.map((value, index) => [index, -value])) }),
  );
}
