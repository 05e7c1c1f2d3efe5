// The Scales tab: every quantizer's steps at a glance, and under them one tensor's channels.

import { spreadChart, stepChart } from "../charts/steps.js";
import { answer, card, empty, segments, swatch } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live } from "../core/dom.js";
import { count } from "../core/format.js";
import { neighbour } from "../core/order.js";
import { computed, signal } from "../core/signals.js";
import { tensorDetails } from "./tensor.js";

/** @import { Choosing } from "../charts/chart.js" */
/** @import { Row } from "../charts/steps.js" */
/** @import { Choices } from "../core/controls.js" */
/** @import { Scales, TensorSteps, Topics } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const KINDS = /** @type {const} */ (["weights", "activations", "tokens"]);
const TITLES = { weights: "Weights", activations: "Activations", tokens: "Tokens" };
/** @type {Choices} */
const ORDERS = [
  ["graph", "Steps, in graph order"],
  ["spread", "Sorted by spread"],
];

/** @param {Tab} app */
export function scalesTab(app) {
  const { topic, ui } = app;
  const order = signal("graph");
  const scales = topic("scales", ui.comparison);
  const spreads = topic("spreads", () => (order.value === "spread" ? ui.comparison() : null));
  /** @param {(typeof KINDS)[number]} kind */
  const rowsOf = (kind) => {
    const rows = scales.data.value?.[kind] ?? [];
    return order.value === "spread" ? bySpread(rows, spreads.data.value) : rows;
  };
  const rows = computed(() => KINDS.flatMap(rowsOf));
  const chosen = computed(() => chosenAmong(rows.value, ui.node.value, ui.tensor.value));
  /** @type {Choosing<Row>} */
  const targets = { choose: ui.choose, chosen: (row) => row.tensor === chosen.value?.tensor };
  /** @param {number} by */
  const move = (by) => ui.choose(defined(neighbour(rows.value, chosen.value, by)));

  /** @param {Scales} data */
  const charts = (data) =>
    KINDS.filter((kind) => data[kind].length).map((kind) => {
      const own = rowsOf(kind);
      return order.value === "spread"
        ? card(
            TITLES[kind],
            "the widest channel's range over the median one's",
            spreadChart(kind, own, targets),
          )
        : card(TITLES[kind], stepsNote(kind, own), stepChart(kind, own, data.depth, targets));
    });
  const details = tensorDetails(app, chosen, scales.stale, move);
  /** @param {Scales} data */
  const draw = (data) => {
    if (!KINDS.some((kind) => data[kind].length))
      return empty("Nothing is quantized yet at this step.");
    return [
      summary(data, segments("Order", ORDERS, order)),
      live(h("div.stack"), () =>
        order.value === "spread"
          ? answer(spreads, "Reading every channel…", () => charts(data), h("div.stack"))
          : charts(data),
      ),
      data.unseenTokens > 0 &&
        h(
          "p.faint",
          `${count(data.unseenTokens, "activation")} will get a step for each token at run time. `,
          "Calibration data would show them here.",
        ),
      details,
    ];
  };
  return answer(scales, "Preparing the model and calibrating…", draw, h("div.sheets"));
}

/**
 * The tensor to show. With a node selected it is one of that node's, or none.
 * @param {Row[]} rows
 * @param {string | null} node
 * @param {string | null} tensor
 */
export function chosenAmong(rows, node, tensor) {
  const own = rows.filter((row) => row.node === node);
  const around = node ? [...own, ...rows.filter((r) => r.readers.includes(node))] : rows;
  return (
    rows.find((row) => row.tensor === tensor) ??
    around.find(({ declined }) => declined) ??
    around.find(({ changed }) => changed) ??
    (node ? null : rows.find(({ after }) => after && after[0] < after[4])) ??
    around.at(0)
  );
}

/**
 * @param {TensorSteps[]} rows
 * @param {Topics["spreads"]["data"] | undefined} spreads
 * @returns {Row[]}
 */
export function bySpread(rows, spreads) {
  const [before, after] = [new Map(spreads?.before), new Map(spreads?.after)];
  /** @param {TensorSteps} row */
  const widest = ({ tensor }) => after.get(tensor) ?? before.get(tensor) ?? 0;
  return rows
    .toSorted((a, b) => widest(b) - widest(a))
    .map((row) => ({
      ...row,
      spread: { before: before.get(row.tensor) ?? null, after: after.get(row.tensor) ?? null },
    }));
}

/**
 * @param {Scales} scales
 * @param {HTMLElement} control
 */
function summary(scales, control) {
  const { overall, labels } = scales;
  const rows = KINDS.flatMap((kind) => scales[kind]);
  const changed = rows.filter((row) => row.changed).length;
  const words = overall
    ? `${count(rows.length, "tensor")} quantized. Click one to see its channels.`
    : changed
      ? `The steps of ${count(changed, "tensor")} changed.`
      : "No step changed.";
  return [
    h("div.line", h("span", words), control),
    !overall &&
      h(
        "span.legend",
        swatch("before", labels.before),
        swatch("after", labels.after),
        swatch("changed", "changed", "bar"),
        rows.some((row) => row.declined) && swatch("declined", "declined"),
      ),
  ];
}

/** @type {(kind: string, rows: TensorSteps[]) => string} */
function stepsNote(kind, rows) {
  const many = rows.some(({ before, after }) => [before, after].some((q) => q && q[0] < q[4]));
  return many
    ? `by ${kind === "tokens" ? "token" : "channel or block"}: least, middle half, greatest`
    : "one step for each tensor";
}
