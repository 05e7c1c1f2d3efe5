// One tensor's channels: the range that each spans, and how many levels that leaves it.

import { clamp } from "../core/clamp.js";
import { s } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { chart } from "./chart.js";
import { columnsAxis } from "./scale.js";

/** @import { Channels, Labels, Sides } from "../core/topics.js" */
/** @import { Axis, Scale } from "./scale.js" */

const SIDES = /** @type {const} */ (["before", "after"]);

/**
 * @param {string} name
 * @param {Sides<Channels>} sides
 * @param {number} height
 */
export function channelRanges(name, sides, height) {
  const over = present(sides).flatMap(([, { low, high }]) => [0, ...low, ...high]);
  return channelChart({ name, height, y: { over, title: "range" } }, sides, (side, y) =>
    side.low.map((low, index) => [y(low), y(side.high[index])]),
  );
}

/**
 * @param {string} name
 * @param {Sides<Partial<Channels>>} sides
 * @param {number} height
 * @param {Labels} [names] What the two sides are.
 */
export function channelLevels(name, sides, height, names) {
  const over = present(sides).flatMap(([, { levels }]) => [0, ...(levels ?? [])]);
  const axis = { over, title: "levels used", whole: true };
  return channelChart({ name, height, y: axis, names }, sides, (side, y) =>
    (side.levels ?? []).map((levels) => [y(0), y(levels)]),
  );
}

/**
 * @template Side
 * @param {Sides<Side>} sides
 * @returns {[tone: keyof Labels, side: Side][]}
 */
const present = (sides) => SIDES.flatMap((tone) => (sides[tone] ? [[tone, sides[tone]]] : []));

/**
 * @template {Partial<Channels>} Side
 * @param {{ name: string, height: number, y: Axis, names?: Labels }} frame
 * @param {Sides<Side>} sides
 * @param {(side: Side, y: Scale) => number[][]} spansOf Each bar's bottom and top, in pixels.
 */
function channelChart({ name, height, y, names }, sides, spansOf) {
  const shown = present(sides);
  const length = Math.max(...shown.map(([, side]) => (side.low ?? side.levels)?.length ?? 0));
  const last = shown[shown.length - 1][1];
  /** @param {number} value */
  const describe = (value) => {
    const index = Math.round(value);
    /** @param {(typeof shown)[number]} side */
    const line = ([tone, { low, high, levels }]) => {
      const range = low && `${number(low[index])} to ${number(high?.[index])}`;
      const facts = [range, levels?.[index] && count(levels[index], "level")].filter(Boolean);
      return (shown.length > 1 ? `${names?.[tone] ?? tone}: ` : "") + facts.join(", ");
    };
    return [`Channel ${index}`, ...shown.map(line)].join("\n");
  };
  return chart({ name, height, x: columnsAxis(length, "channel"), y, describe }, (x, y, area) => {
    const column = x(0.5) - x(-0.5);
    const paired = shown.length > 1 && column > 5; // narrower columns are drawn over each other
    const width = clamp((paired ? 0.4 : 0.75) * column, 1, 12);
    const spans = shown.map(([, side]) => spansOf(side, y));
    /** @param {number[] | undefined} span */
    const extent = (span) => (span ? span[0] - span[1] : 0);
    // Where two bars overlap, the shorter goes on top.
    /** @param {boolean} onTop */
    const layer = (onTop) =>
      shown.map(([tone], place) => {
        const shift = paired ? (place - 0.5) * width : 0;
        /** @type {(span: number[], index: number) => string} */
        const bar = (span, index) =>
          onTop === extent(span) < extent(spans[1 - place]?.[index])
            ? `M${x(index) + shift} ${span[0] + 0.5}V${span[1] - 0.5}`
            : "";
        const d = spans[place].map(bar).join("");
        return s("path.bars", { "data-tone": tone, "stroke-width": width, d });
      });
    /** @param {number} index */
    const flag = (index) => s("path.flag", { d: `M${x(index) - 3.5} ${area.top - 8}h7l-3.5 6z` });
    return [layer(false), layer(true), last.outliers?.map(flag)];
  });
}
