// The Layers tab: the error budget, the error along the network, and the kernels.

import { budgetChart, interval } from "../charts/budget.js";
import { errorChart } from "../charts/error.js";
import { answer, empty, ranIn, segments } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { duration, fixed, percent, share } from "../core/format.js";
import { signal } from "../core/signals.js";
import { table } from "../core/table.js";

/** @import { Choosing } from "../charts/chart.js" */
/** @import { Choices } from "../core/controls.js" */
/** @import { Child } from "../core/elements.js" */
/** @import { Sort } from "../core/order.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Column } from "../core/table.js" */
/** @import { BudgetRow, KernelRow, LayerRow } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const PRICING = "Finding each quantizer's share of the error…";

/** @type {Choices} */
const PARTS = [
  ["layers", "Error"],
  ["budget", "All shares"],
  ["kernels", "Kernels"],
];

/** @param {string | undefined} text */
const name = (text) => h("div.clip", h("bdi", text));

/** @type {(key: `${string}_sqnr` & keyof LayerRow, title: string, help: string) => Column<LayerRow>} */
const inDecibels = (key, title, help) => ({
  key,
  title: `${title}, dB`,
  help: `${key}: ${help}`,
  format: (row) => fixed(row[key]),
  numeric: true,
});

/** @type {Column<LayerRow>[]} */
const ERROR_COLUMNS = [
  { key: "node", title: "Node", format: (row) => name(row.node) },
  { key: "tensor", title: "Tensor", format: (row) => name(row.tensor) },
  inDecibels("local_sqnr", "Own", "the SQNR, were its input exact"),
  inDecibels("cumulative_sqnr", "So far", "the SQNR against the float model"),
  { key: "counterpart", title: "In the other file", format: (row) => name(row.counterpart) },
  inDecibels("worst_channel_sqnr", "Worst channel", "what its own rounding leaves of that channel"),
  inDecibels("weight_sqnr", "Weight", "that of the worst weight which multiplies it"),
  { key: "clipped", title: "Clipped", format: (row) => percent(row.clipped), numeric: true },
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
    format: ranIn,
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
  };
  const parts = PARTS.filter(([name]) => budget || name !== "budget");
  return [
    budget && answer(budget, PRICING, (data) => budgetChart(data, selection), h("div.upper.lead")),
    h("div.toolbar", segments("Table", parts, shown)),
    live(h("div.fill"), () => lower[shown.value]()),
  ];
}
