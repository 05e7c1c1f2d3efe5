// A tensor's values, with the range that its quantizer covers and what that clips.

import { swatch } from "../core/controls.js";
import { h, s } from "../core/dom.js";
import { chart } from "./chart.js";

/** @import { Distribution } from "../core/topics.js" */

/** @type {Record<string, string>} */
const FATES = { after: "in range", clipped: "clipped", before: "all the same to its reader" };

/**
 * @param {Distribution} distribution
 * @param {number} height
 */
export function histogram({ low, high, count, range, matters }, height) {
  /** @param {number} index */
  const fate = (index) => {
    const end = range ? [high[index] <= range[0], low[index] >= range[1]].indexOf(true) : -1;
    return end < 0 ? "after" : matters[end] ? "clipped" : "before";
  };
  const filled = [...count.keys()].filter((index) => count[index] > 0);
  const groups = Map.groupBy(filled, fate);
  const x = { over: [low[0], high[high.length - 1], ...(range ?? [])], pad: 0.03, title: "value" };
  const y = { over: [0.5, Math.max(...count)], log: true, pad: 0, title: "count", format: short };
  const plot = chart({ name: "histogram", height, x, y }, (x, y, area) => {
    /** @param {number} index */
    const bin = (index) =>
      `M${x(low[index])} ${area.bottom}V${y(count[index])}H${x(high[index])}V${area.bottom}z`;
    return [
      range &&
        s("rect.span", {
          x: x(range[0]),
          width: x(range[1]) - x(range[0]),
          y: area.top,
          height: area.bottom - area.top,
        }),
      [...groups].map(([tone, own]) =>
        s("path.area", { "data-tone": tone, d: own.map(bin).join("") }),
      ),
      range?.map((end) => s("path.limit", { d: `M${x(end)} ${area.top}V${area.bottom}` })),
    ];
  });
  const keys = [...groups.keys()].map((tone) => swatch(tone, FATES[tone]));
  return [plot, range && h("p.legend", keys)];
}

/** @param {number} value */
const short = (value) => value.toLocaleString("en", { notation: "compact" });
