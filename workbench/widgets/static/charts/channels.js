// One tensor's channels: the range that each spans, and how many levels that leaves it.

import { clamp } from "../core/clamp.js";
import { s } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { chart } from "./chart.js";
import { columnsAxis } from "./scale.js";

/** @import { Channels, Sides } from "../core/topics.js" */
/** @import { Axis, Scale } from "./scale.js" */

/**
 * @param {string} name
 * @param {Sides<Channels>} sides
 * @param {number} height
 */
export function channelRanges(name, sides, height) {
  const over = present(sides).flatMap(([, { low, high }]) => [0, ...low, ...high]);
  return channelChart(name, sides, height, { over, title: "range" }, (side, y) =>
    side.low.map((low, index) => [y(low), y(side.high[index])]),
  );
}

/**
 * @param {string} name
 * @param {Sides<Channels>} sides
 * @param {number} height
 */
export function channelLevels(name, sides, height) {
  const over = present(sides).flatMap(([, { levels }]) => [0, ...(levels ?? [])]);
  return channelChart(name, sides, height, { over, title: "levels used", whole: true }, (side, y) =>
    (side.levels ?? []).map((levels) => [y(0), y(levels)]),
  );
}

/**
 * @param {Sides<Channels>} sides
 * @returns {[tone: string, side: Channels][]}
 */
const present = ({ before, after }) =>
  Object.entries({ before, after }).flatMap(([tone, side]) => (side ? [[tone, side]] : []));

/**
 * @param {string} name
 * @param {Sides<Channels>} sides
 * @param {number} height
 * @param {Axis} y
 * @param {(side: Channels, y: Scale) => number[][]} spansOf Each bar's bottom and top, in pixels.
 */
function channelChart(name, sides, height, y, spansOf) {
  const shown = present(sides);
  const length = Math.max(...shown.map(([, side]) => side.low.length));
  const last = shown[shown.length - 1][1];
  /** @param {number} value */
  const describe = (value) => {
    const index = Math.round(value);
    /** @param {[string, Channels]} side */
    const line = ([tone, { low, high, levels }]) =>
      (shown.length > 1 ? `${tone}: ` : "") +
      `${number(low[index])} to ${number(high[index])}` +
      (levels?.[index] ? `, ${count(levels[index], "level")}` : "");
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
    return [layer(false), layer(true), last.outliers.map(flag)];
  });
}
