// Everything about one node: what ran, its error, its quantizers, and which pass decided what.

import { interval } from "../charts/budget.js";
import { channelRanges } from "../charts/channels.js";
import { histogram } from "../charts/histogram.js";
import { answer, button, empty, iconButton, ranIn, select, some } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { count, decibels, duration, number, percent, share } from "../core/format.js";
import { computed } from "../core/signals.js";
import { actionTag } from "./changes.js";

/** @import { Choices } from "../core/controls.js" */
/** @import { Child } from "../core/elements.js" */
/** @import { Kernel, Topic } from "../core/kernel.js" */
/** @import { Computed } from "../core/signals.js" */
/** @import { Decision, KernelRow, LayerRow, NodeDetails, NodeFormat } from "../core/topics.js" */
/** @import { Budget, BudgetRow, Quantizer, StoredQuantizer, Values } from "../core/topics.js" */
/** @import { App, Ui } from "./selection.js" */

/** @typedef {[term: string, value: Child, help?: string]} Fact */

/** @type {Choices} */
const BITS = [
  ["8", "8"],
  ["16", "16"],
];

/** @param {App} app */
export function inspector(app, { alone = false } = {}) {
  const { kernel, ui } = app;
  const topic = kernel.topic("node", () => ({ name: ui.node.value }));
  const [kernels, layers] = [kernel.topic("kernels"), kernel.topic("layers")];
  const budget = kernel.topic("error_budget");
  const quantizer = computed(() => {
    const all = topic.data.value?.quantizers ?? [];
    return (
      all.find(({ tensor }) => tensor === ui.tensor.value) ??
      all.find(({ role }) => role === "output") ??
      all.at(0)
    );
  });
  const about = () =>
    quantizer.value && !topic.stale.value ? { tensor: quantizer.value.tensor } : null;
  const values = kernel.topic("values", about);

  /** @param {NodeDetails} node */
  const draw = (node) => [
    h(
      "header",
      h(
        "div.line",
        h(
          "h3",
          node.title.split(/(?<=\/)/).map((part) => [part, h("wbr")]),
        ),
        !alone && iconButton("close", "Close the inspector", () => (ui.node.value = null)),
      ),
      h(
        "div.line",
        h(
          "span.faint",
          node.op,
          " ",
          node.form &&
            h("span.tag", { "data-tone": node.integer ? "integer" : "float" }, node.form),
        ),
        keepFloat(kernel, node),
      ),
      node.format && formatMenu(kernel, node.name, node.format, topic.stale),
    ),
    h(
      "div.list",
      { "data-scroll": "inspector" },
      node.absent && empty(node.absent),
      node.form &&
        answer(kernels, "Reading the kernels…", ({ rows }) => ran(node, rows), h("section")),
      node.form &&
        answer(layers, "Measuring the error…", ({ rows }) => error(node, rows), h("section")),
      (node.form || node.quantizers.length > 0) &&
        answer(budget, "Finding its share…", (data) => shares(node, data), h("section")),
      node.quantizers.length > 0 &&
        h(
          "section",
          h("h4", "Quantizers"),
          node.quantizers.map((each) => quantizerLine(each, quantizer, ui)),
        ),
      live(
        h("div.details"),
        () => quantizer.value && details(kernel, node, quantizer.value, values, topic.stale),
      ),
      node.decisions.length > 0 && [
        h("section.flush", h("h4", "Decisions")),
        node.decisions.map((each) => decision(each, ui)),
      ],
    ),
  ];
  return answer(topic, "Applying the passes…", draw, h("div.inspector"));
}

/** @param {(Fact | null)[]} pairs */
const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter((fact) => fact !== null)
      .map(([term, value, help]) => [h("dt", { title: help }, term), h("dd", value)]),
  );

/**
 * @param {Kernel} kernel
 * @param {NodeDetails} node
 */
function keepFloat(kernel, { name, quantized, keptFloat }) {
  if (!quantized && !keptFloat) return null;
  const onclick = () => kernel.change("keep_float", { node: name, keep: !keptFloat });
  return button(keptFloat ? "Quantize again" : "Keep float", onclick, { "data-key": "keep float" });
}

/**
 * @param {Kernel} kernel
 * @param {string} node
 * @param {NodeFormat} format
 * @param {Computed<boolean>} stale
 */
function formatMenu(kernel, node, { name, own, choices }, stale) {
  const choice = kernel.control(
    () => name,
    (name) => kernel.change("set_format", { node, name }),
    stale,
  );
  /** @type {Choices} */
  const menu = choices.map((each) => [each, each]);
  if (own) menu.push(["", "as the others"]);
  const attributes = { "data-key": "format", disabled: menu.length < 2 };
  return facts([["format", select("Format", menu, choice, attributes)]]);
}

/**
 * @param {NodeDetails} node
 * @param {KernelRow[]} rows
 */
function ran(node, rows) {
  const own = rows.filter((row) => row.node === node.name);
  /** @type {(row: KernelRow, index: number) => Child} A reason that several share is given once. */
  const line = ({ kernel, ms, reason }, index) => [
    h("div.line", h("span", h("b", kernel), " ", ranIn(own[index])), h("span", duration(ms))),
    reason && reason !== own[index + 1]?.reason && h("p.faint", reason),
  ];
  return [
    h("h4", "What really ran"),
    own.length
      ? own.map(line)
      : h(
          "p.faint",
          rows.length
            ? "No kernel of its own: it was fused, was not reached, or only holds others."
            : "Not measured for this target.",
        ),
  ];
}

/**
 * @param {NodeDetails} node
 * @param {LayerRow[]} rows
 */
function error(node, rows) {
  const row = rows.find((row) => row.node === node.name);
  if (!row)
    return [h("h4", "Error"), h("p.faint", "Its output was not compared with the float model's.")];
  return [
    h("h4", "Error at its output"),
    facts([
      ["its own", decibels(row.local_sqnr), "SQNR, were its input exact"],
      ["with all before", decibels(row.cumulative_sqnr), "SQNR against the float model"],
      ["clipped", percent(row.clipped)],
      row.worst_channel == null
        ? null
        : ["worst channel", `${row.worst_channel}, with ${decibels(row.worst_channel_sqnr)}`],
    ]),
  ];
}

/**
 * The rows of the budget that are put down to a node, and those of the activations at its ends.
 * @param {Pick<NodeDetails, "name" | "quantizers">} node
 * @param {BudgetRow[]} rows
 */
export function sharesAt({ name, quantizers }, rows) {
  const roles = new Map(quantizers.map(({ tensor, role }) => [tensor, role]));
  return rows
    .filter((row) => row.node === name || (row.kind === "activation" && roles.has(row.tensor)))
    .map((row) => ({ ...row, role: roles.get(row.tensor) ?? row.kind }));
}

/**
 * @param {NodeDetails} node
 * @param {Budget} budget
 */
function shares(node, { rows, nodes }) {
  /** @type {(row: BudgetRow & { role: string }) => Fact} */
  const fact = (row) => {
    const clipping = row.clipping >= 0.01 && `${share(row.clipping)} of it clipping`;
    const range = row.share >= 0.001 && interval(row);
    const more = h("span.faint", [range, clipping].filter(Boolean).join(", "));
    return [row.role, h("span.estimate", more, h("b", share(row.share))), row.tensor];
  };
  const found = sharesAt(node, rows).map(fact);
  const inside = !found.length && nodes.find((each) => each.node === node.name);
  if (inside) found.push(["in its subgraphs", h("b", share(inside.share))]);
  return [
    h("h4", "Share of the outputs' error"),
    found.length ? facts(found) : h("p.faint", "None: nothing is rounded here."),
  ];
}

/**
 * @param {Quantizer} quantizer
 * @param {Computed<Quantizer | undefined>} chosen
 * @param {Ui} ui
 */
function quantizerLine(quantizer, chosen, ui) {
  const { tensor, role, type, step, perToken } = quantizer;
  const many = perToken ? "tokens" : quantizer.channels > 1 && `${quantizer.channels}`;
  return h(
    "button.quantizer",
    {
      type: "button",
      title: tensor,
      "data-key": `quantizer ${tensor}`,
      "aria-pressed": () => chosen.value?.tensor === tensor,
      onclick: () => (ui.tensor.value = tensor),
    },
    h("b", role),
    h("span.faint", many ? `${type} × ${many}` : type),
    h("span", step ? ["step ", many && "≤ ", number(step[1])] : "at run time"),
  );
}

/**
 * @param {Kernel} kernel
 * @param {NodeDetails} node
 * @param {StoredQuantizer} quantizer
 * @param {Computed<boolean>} stale
 * @returns {(Fact | null)[]}
 */
function storedFacts(kernel, node, quantizer, stale) {
  const { tensor, step, zeroPoint, range, group, method, bits, channels, block } = quantizer;
  /** @type {(title: string, now: string, all: Choices, change: (to: string) => void) => Child} */
  const menu = (title, now, all, change) =>
    select(
      title,
      all,
      kernel.control(() => now, change, stale),
      { "data-key": title },
    );
  /** @type {Choices} */
  const methods = node.methods.map((each) => [each, each]);
  if (quantizer.ownMethod) methods.push(["", "as the others"]);
  /** @type {(method: string) => void} */
  const setMethod = (method) => kernel.change("set_method", { tensor, method });
  /** @type {(bits: string) => void} */
  const setBits = (bits) => kernel.change("set_bits", { tensor, bits: Number(bits) });
  return [
    ["range", `${number(range[0])} to ${number(range[1])}`],
    channels > 1
      ? ["steps", `${number(step[0])} to ${number(step[1])}`]
      : ["zero point", number(zeroPoint)],
    block ? ["block", `${block} weights`] : null,
    group ? ["scale of", h("span.clip", { title: group }, h("bdi", group))] : null,
    method ? ["range by", menu("Range method", method, methods, setMethod)] : null,
    method ? ["bits", menu("Bits", String(bits), BITS, setBits)] : null,
  ];
}

/**
 * @param {Kernel} kernel
 * @param {NodeDetails} node
 * @param {Quantizer} quantizer
 * @param {Topic<Values>} values
 * @param {Computed<boolean>} stale Whether `node` is.
 */
function details(kernel, node, quantizer, values, stale) {
  const { tensor, step } = quantizer;
  /** @param {Values} values */
  const plots = ({ distribution, channels }) => [
    distribution && histogram(distribution, 124),
    channels &&
      channels.low.length > 1 &&
      channelRanges("inspector channels", { before: null, after: channels }, 124),
    channels &&
      channels.outliers.length > 0 &&
      h(
        "p.faint",
        `${count(channels.outliers.length, "outlier channel")}: `,
        some(channels.outliers, 12, (channel, index) => `${index ? ", " : ""}${channel}`),
      ),
  ];
  return h(
    "section",
    h("b.clip", { title: tensor }, h("bdi", tensor)),
    facts(
      quantizer.perToken
        ? [
            ["range", "each token's own"],
            step && ["steps seen", `${number(step[0])} to ${number(step[1])}`],
          ]
        : storedFacts(kernel, node, quantizer, stale),
    ),
    answer(values, "Reading its values…", plots),
  );
}

/**
 * @param {Decision} decision
 * @param {Ui} ui
 */
function decision({ step, action, reason }, ui) {
  return h(
    "button.entry",
    { type: "button", title: `Show the step ${step}`, onclick: () => (ui.step.value = step) },
    h("span.line", h("b.mono", step), actionTag(action)),
    h("span.faint", reason),
  );
}
