// A tensor's values, with the range that its quantizer covers and what that clips.

import { s } from "../core/dom.js";
import { chart } from "./chart.js";

/** @import { Distribution } from "../core/topics.js" */

/**
 * @param {Distribution} distribution
 * @param {number} height
 */
export function histogram({ low, high, count, range }, height) {
  const x = { over: [low[0], high[high.length - 1], ...(range ?? [])], pad: 0.03, title: "value" };
  const y = { over: [0.5, Math.max(...count)], log: true, pad: 0, title: "count", format: short };
  return chart({ name: "histogram", height, x, y }, (x, y, area) => {
    /** @param {number} index */
    const clipped = (index) => range && (high[index] <= range[0] || low[index] >= range[1]);
    /** @param {number} index */
    const bin = (index) =>
      `M${x(low[index])} ${area.bottom}V${y(count[index])}H${x(high[index])}V${area.bottom}z`;
    const filled = [...count.keys()].filter((index) => count[index] > 0);
    /** @type {(tone: string, indices: number[]) => SVGElement} */
    const bins = (tone, indices) =>
      s("path.area", { "data-tone": tone, d: indices.map(bin).join("") });
    return [
      range &&
        s("rect.span", {
          x: x(range[0]),
          width: x(range[1]) - x(range[0]),
          y: area.top,
          height: area.bottom - area.top,
        }),
      bins(
        "after",
        filled.filter((index) => !clipped(index)),
      ),
      bins("clipped", filled.filter(clipped)),
      range?.map((end) => s("path.limit", { d: `M${x(end)} ${area.top}V${area.bottom}` })),
    ];
  });
}

/** @param {number} value */
const short = (value) => value.toLocaleString("en", { notation: "compact" });
