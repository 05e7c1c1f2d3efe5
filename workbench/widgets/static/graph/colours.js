// What the nodes' colours mean. Measurements belong to the finished model, so they colour only the
// "after" side; the other side always shows what was planned.

import { clamp } from "../core/clamp.js";
import { swatch } from "../core/controls.js";
import { h } from "../core/dom.js";
import { duration, fixed, placeOf, share } from "../core/format.js";
import { computed } from "../core/signals.js";
import { stateOn } from "./outline.js";

/** @import { Child } from "../core/elements.js" */
/** @import { Kernel, Topic } from "../core/kernel.js" */
/** @import { Computed } from "../core/signals.js" */
/** @import { Budget, LayerRow, NodeState, NodeTime } from "../core/topics.js" */
/** @import { Colour, Paint } from "./types.js" */

/**
 * @typedef {object} Measurements
 * @property {Topic<{ rows: NodeTime[] }>} node_kernels
 * @property {Topic<{ rows: LayerRow[] }>} layers
 * @property {Topic<Budget>} error_budget
 */

/**
 * @typedef {object} Colouring
 * @property {string} label
 * @property {keyof Measurements} [topic] The one that `painter` needs.
 * @property {() => Child} legend
 * @property {(measurements: Measurements) => Paint} painter
 */

const [CLEAN_DB, RUINED_DB] = [45, 10];
const HOT_SHARE = 0.25;

/** @type {Paint} */
const planned = (_, state, side, members) => {
  const states = members?.map((node) => stateOn(node, side)) ?? [state];
  return { tone: states.some((each) => each?.integer) ? "integer" : "float" };
};

/** @type {<Key extends string>(key: Key) => <Row extends Record<Key, number>>(rows: Row[]) => Row} */
const summed = (key) => (rows) => ({
  ...rows[0],
  [key]: rows.reduce((sum, row) => sum + row[key], 0),
});

/** @type {(from: string, to: string) => Child} */
const ramp = (from, to) => h("span.key", from, h("i.ramp"), to);

/** @type {Record<string, Colouring>} */
export const COLOURINGS = {
  plan: {
    label: "Planned precision",
    legend: () => [swatch("integer", "integer"), swatch("float", "float")],
    painter: () => planned,
  },
  kernel: {
    label: "Real precision",
    topic: "node_kernels",
    legend: () => [
      swatch("integer", "integer"),
      swatch("float", "float"),
      swatch("warning", "float against the plan, or off the NPU"),
    ],
    painter: ({ node_kernels }) => {
      const rows = rowsOf(node_kernels);
      const cut = rows.some(({ piece = 1 }) => piece !== 1);
      const paint = measured(
        rows,
        ([row]) => row,
        ({ integer, piece }, state) => ({
          tone: integer ? "integer" : state?.integer || piece === 0 ? "warning" : "float",
          note: cut ? placeOf(piece) : null,
        }),
      );
      return (name, state, side, members) => {
        if (!members) return paint(name, state, side);
        const found = members.map((node) => paint(node.name, stateOn(node, side), side));
        const tones = found.map(({ tone }) => tone);
        return {
          tone: ["warning", "integer", "float"].find((tone) => tones.includes(tone)) ?? "unknown",
          note: [...new Set(found.flatMap(({ note }) => note ?? []))].join(", ") || null,
        };
      };
    },
  },
  error: {
    label: "Error",
    topic: "layers",
    legend: () => ramp(`SQNR so far: ${CLEAN_DB} dB`, `${RUINED_DB} dB`),
    painter: ({ layers }) =>
      measured(
        rowsOf(layers),
        (rows) => rows[rows.length - 1],
        (row) => {
          const decibels = row.cumulative_sqnr ?? Infinity;
          const heat = clamp((CLEAN_DB - decibels) / (CLEAN_DB - RUINED_DB), 0, 1);
          return { tone: "heat", heat, note: decibels < 100 ? `${fixed(decibels, 0)} dB` : null };
        },
      ),
  },
  share: {
    label: "Share of the error",
    topic: "error_budget",
    legend: () => ramp("share: none", `${share(HOT_SHARE)} or more`),
    painter: ({ error_budget }) =>
      measured(current(error_budget)?.nodes ?? [], summed("share"), (row) => ({
        tone: "heat",
        heat: Math.sqrt(Math.min(row.share / HOT_SHARE, 1)), // or small shares would all be white
        note: share(row.share),
      })),
  },
  time: {
    label: "Time",
    topic: "node_kernels",
    legend: () => ramp("kernel time: none", "the slowest"),
    painter: ({ node_kernels }) => {
      const rows = rowsOf(node_kernels);
      const slowest = Math.max(...rows.map((row) => row.ms));
      return measured(rows, summed("ms"), (row) => ({
        tone: "heat",
        heat: Math.min(row.ms / slowest || 0, 1),
        note: row.ms ? duration(row.ms) : null,
      }));
    },
  },
};

/**
 * @template Data
 * @param {Topic<Data>} topic
 */
const current = (topic) => (topic.stale.value ? undefined : topic.data.value);

/**
 * @template Row
 * @param {Topic<{ rows: Row[] }>} topic
 */
const rowsOf = (topic) => current(topic)?.rows ?? [];

/**
 * @template {{ node: string }} Row
 * @param {Row[]} rows
 * @param {(rows: Row[]) => Row} merge Gives the row of a fold from those of its members.
 * @param {(row: Row, state: NodeState | null) => Colour} colour
 * @returns {Paint}
 */
function measured(rows, merge, colour) {
  const byNode = new Map(rows.map((row) => [row.node, row]));
  return (name, state, side, members) => {
    if (side === "before") return planned(name, state, side, members);
    const found = (members ?? [{ name }]).flatMap((node) => byNode.get(node.name) ?? []);
    return found.length ? colour(merge(found), state) : { tone: "unknown" };
  };
}

/**
 * Returns `paint`, a signal of a function from a node to its colour, and the topic behind it.
 * @param {Kernel["topic"]} topic
 * @param {Computed<string>} choice A key of `COLOURINGS`.
 */
export function colours(topic, choice) {
  const colouring = () => COLOURINGS[choice.value];
  /** @param {keyof Measurements} name */
  const ifChosen = (name) => () => (colouring().topic === name ? {} : null);
  const topics = {
    node_kernels: topic("node_kernels", ifChosen("node_kernels")),
    layers: topic("layers", ifChosen("layers")),
    error_budget: topic("error_budget", ifChosen("error_budget")),
  };
  const source = computed(() => {
    const name = colouring().topic;
    return name && topics[name];
  });
  return { paint: computed(() => colouring().painter(topics)), source };
}
