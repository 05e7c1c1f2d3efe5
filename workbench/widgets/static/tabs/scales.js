// The Scales tab: every quantizer's steps at a glance, and one tensor's channels.

import { channelLevels, channelRanges } from "../charts/channels.js";
import { chart, columnTargets } from "../charts/chart.js";
import { blockMap, shades, tokenSteps } from "../charts/fine.js";
import { columnsAxis } from "../charts/scale.js";
import { clamp } from "../core/clamp.js";
import { answer, empty, iconButton, swatch } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live, s } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { neighbour } from "../core/order.js";
import { computed } from "../core/signals.js";

/** @import { Choosing } from "../charts/chart.js" */
/** @import { Channels, FineSteps, Scales, Sides, TensorSteps } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const KINDS = /** @type {const} */ (["weights", "activations", "tokens"]);
const TITLES = { weights: "Weights", activations: "Activations", tokens: "Tokens" };

/** @param {Tab} app */
export function scalesTab({ topic, ui }) {
  const scales = topic("scales", ui.comparison);
  const rows = computed(() => KINDS.flatMap((kind) => scales.data.value?.[kind] ?? []));
  const chosen = computed(
    () =>
      rows.value.find(({ tensor }) => tensor === ui.tensor.value) ??
      rows.value.find(({ node }) => node === ui.node.value) ??
      rows.value.find(({ changed }) => changed) ??
      rows.value.at(0),
  );
  const about = () =>
    chosen.value && !scales.stale.value
      ? { ...ui.comparison(), tensor: chosen.value.tensor }
      : null;
  const [channels, fine] = [topic("channels", about), topic("fine_steps", about)];
  /** @type {Choosing<TensorSteps>} */
  const targets = {
    choose: ui.choose,
    chosen: (row) => row.tensor === chosen.value?.tensor,
  };
  /** @param {number} by */
  const move = (by) => ui.choose(defined(neighbour(rows.value, chosen.value, by)));

  /** @param {Scales} data */
  const draw = (data) => {
    if (!rows.value.length) return empty("Nothing is quantized yet at this step.");
    return [
      summary(data, rows.value),
      KINDS.map((kind) => data[kind].length > 0 && overview(kind, data[kind], data.depth, targets)),
      data.unseenTokens > 0 &&
        h(
          "p.faint",
          `${count(data.unseenTokens, "activation")} will get a step for each token at run time. `,
          "Calibration data would show them here.",
        ),
      h(
        "div.group",
        iconButton("previous", "Previous tensor", () => move(-1), {
          "data-key": "previous tensor",
        }),
        iconButton("next", "Next tensor", () => move(1), { "data-key": "next tensor" }),
        h(
          "h3.clip",
          { title: () => chosen.value?.tensor },
          live(h("bdi"), () => chosen.value?.tensor),
        ),
      ),
      answer(fine, "Reading its steps…", fineDetail),
      answer(channels, "Reading its channels…", detail),
    ];
  };
  return answer(scales, "Preparing the model and calibrating…", draw, h("div.sheets"));
}

/**
 * @param {Scales} scales
 * @param {TensorSteps[]} rows
 */
function summary({ overall, labels }, rows) {
  if (overall)
    return h("p", `${count(rows.length, "tensor")} quantized. Click one to see its channels.`);
  const changed = rows.filter((row) => row.changed).length;
  return h(
    "div.line",
    h("span", changed ? `The steps of ${count(changed, "tensor")} changed.` : "No step changed."),
    h(
      "span.legend",
      swatch("before", labels.before),
      swatch("after", labels.after),
      swatch("changed", "changed", "bar"),
    ),
  );
}

/** @param {TensorSteps} row */
function stepsInWords({ node, tensor, before, after, changed }) {
  /** @param {number[] | null} side */
  const steps = (side) =>
    !side
      ? "float"
      : side[0] === side[4]
        ? number(side[0])
        : `${number(side[0])} to ${number(side[4])}`;
  const sides = changed
    ? `before: ${steps(before)}\nafter: ${steps(after)}`
    : `step ${steps(after)}`;
  return `${node}\n${tensor}\n${sides}`;
}

/**
 * @param {keyof typeof TITLES} kind
 * @param {TensorSteps[]} rows
 * @param {number} depth
 * @param {Choosing<TensorSteps>} targets
 */
function overview(kind, rows, depth, targets) {
  const sides = rows.flatMap(({ before, after }) =>
    [before, after].filter((side) => side !== null),
  );
  const medians = sides.map((steps) => steps[2]).sort((a, b) => a - b);
  /** @param {number} step */
  const inSight = (step) => Math.max(step, depth * medians[medians.length >> 1]);
  const over = sides.flat().map(inSight);
  const axes = { x: columnsAxis(rows.length), y: { over, log: true, title: "step" } };
  /** @param {number} index */
  const describe = (index) => stepsInWords(rows[Math.round(index)]);
  const frame = { name: kind, height: 124, margin: { bottom: 20 }, describe, ...axes };
  const plot = chart(frame, (x, y, area) => {
    const width = clamp(0.36 * (x(0.5) - x(-0.5)), 1.5, 8);
    /** @type {(tone: string, at: number, steps: number[]) => SVGElement} */
    const box = (tone, at, [least, lower, , upper, greatest]) =>
      s(
        "g.box",
        { "data-tone": tone },
        least === greatest
          ? s("circle", { cx: at, cy: y(least), r: clamp(width / 2, 2, 3.5) })
          : [
              s("path", { d: `M${at} ${y(least)}V${y(greatest)}` }),
              s("path", { d: `M${at} ${y(lower) + 0.5}V${y(upper) - 0.5}`, "stroke-width": width }),
            ],
      );
    /**
     * @param {TensorSteps} row
     * @param {number} index
     */
    const marks = ({ before, after, changed }, index) => {
      const shift = changed && before && after ? 0.6 * width : 0;
      return [
        changed && before && box("before", x(index) - shift, before.map(inSight)),
        after && box("after", x(index) + shift, after.map(inSight)),
        changed &&
          s("path.changed", { d: `M${x(index - 0.42)} ${area.top - 7}H${x(index + 0.42)}` }),
      ];
    };
    return [rows.map(marks), columnTargets(rows, x, area, targets)];
  });
  const spread = rows.some(({ before, after }) => [before, after].some((q) => q && q[0] < q[4]));
  const note = spread
    ? `in graph order, by ${kind === "tokens" ? "token" : "channel or block"}: least, middle half, greatest`
    : "in graph order, one step for each tensor";
  return card(TITLES[kind], note, plot);
}

/** @type {(title: string, note: string, plot: HTMLElement) => HTMLElement} */
const card = (title, note, plot) =>
  h("figure", h("figcaption", h("b", title), h("span.faint", note)), plot);

/** @param {FineSteps} fine */
function fineDetail({ blocks, tokens }) {
  if (tokens) {
    const note = `${count(tokens.length, "token")} of the calibration data; a static step must reach the dashed line`;
    return card("A step for each token", note, tokenSteps(tokens, 140));
  }
  if (!blocks) return null;
  const { least, most } = shades(blocks.steps);
  const note = `from ${number(least)}, the palest, to ${number(most)}`;
  return card(`A step for each block of ${blocks.size}`, note, blockMap(blocks, 160));
}

/** @param {Sides<Channels>} sides */
function detail({ before, after }) {
  const side = after ?? before;
  if (!side) return empty("Calibration saw no values of this tensor.");
  const { outliers, levels, low, high } = side;
  if (low.length === 1) {
    const used = levels ? `, on ${count(levels[0], "level")}` : "";
    return h("p.faint", `Its one channel spans ${number(low[0])} to ${number(high[0])}${used}.`);
  }
  const named = outliers.length
    ? `outliers ▼ ${outliers.slice(0, 8).join(", ")}${outliers.length > 8 ? ", …" : ""}`
    : "no outlier channel";
  return h(
    "div.cards",
    card("Channel ranges", named, channelRanges("channel ranges", { before, after }, 160)),
    levels &&
      card(
        "Levels",
        "that each channel really uses",
        channelLevels("channel levels", { before, after }, 160),
      ),
  );
}
