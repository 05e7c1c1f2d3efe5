// A chart's frame and axes. It is as wide as its box, and is redrawn when that changes.

import { h, live, s, sizeOf } from "../core/dom.js";
import { number } from "../core/format.js";
import { readout } from "./readout.js";
import { scale } from "./scale.js";

/** @import { Child } from "../core/elements.js" */
/** @import { Axis, Scale } from "./scale.js" */

/** @typedef {{ left: number, top: number, right: number, bottom: number }} Area */

/**
 * @template Row
 * @typedef {{ choose(row: Row): void, chosen(row: Row): boolean }} Choosing
 */

const MARGIN = { top: 10, right: 12, bottom: 34, left: 50 };

/**
 * @param {object} frame
 * @param {string} frame.name
 * @param {number} frame.height
 * @param {Axis} frame.x
 * @param {Axis} frame.y
 * @param {(x: number) => string} [frame.describe] The text under the pointer. Without it, that is
 *   the `aria-label` of a mark.
 * @param {Partial<Area>} [frame.margin]
 * @param {(x: Scale, y: Scale, area: Area) => Child} draw Gives the marks.
 */
export function chart({ name, height, x, y, describe, margin = {} }, draw) {
  const box = h("div.chart", { "data-chart": name, style: `height: ${height}px` });
  const { width } = sizeOf(box);
  // Until it is measured, a chart takes the width of the one that it replaces, and does not blink.
  width.value = widths.get(name) ?? 0;
  return live(box, () => {
    if (!width.value) return null;
    widths.set(name, width.value);
    const { top, right, bottom, left } = { ...MARGIN, ...margin };
    const area = { left, top, right: width.value - right, bottom: height - bottom };
    const across = scale(x, area.left, area.right, 80);
    const up = scale(y, area.bottom, area.top, 28);
    const svg = s(
      "svg",
      {
        width: width.value,
        height,
        role: "group",
        "aria-label": [y.title, x.title].filter(Boolean).join(" by "),
      },
      axes(area, x, y, across, up),
      draw(across, up, area),
    );
    /** @type {(at: number, target: Element) => string | false | null | undefined} */
    const textAt = (at, target) =>
      describe
        ? at > area.left && at < area.right && describe(across.invert(at))
        : target.closest("g[aria-label]")?.ariaLabel;
    return [svg, readout(svg, textAt)];
  });
}

/** @type {Map<string, number>} */
const widths = new Map();

/**
 * @param {Area} area
 * @param {Axis} x
 * @param {Axis} y
 * @param {Scale} across
 * @param {Scale} up
 */
function axes(area, x, y, across, up) {
  /** @type {(axis: Axis, value: number) => string} */
  const label = (axis, value) => (axis.format ?? number)(value);
  return s(
    "g.axes",
    up.ticks.map((value) => [
      s("path.grid", { d: `M${area.left} ${up(value)}H${area.right}` }),
      s("text.end", { x: area.left - 6, y: up(value) + 3.5 }, label(y, value)),
    ]),
    across.ticks.map((value) => [
      s("path", { d: `M${across(value)} ${area.bottom}v4` }),
      s("text.middle", { x: across(value), y: area.bottom + 15 }, label(x, value)),
    ]),
    s("path", { d: `M${area.left} ${area.bottom}H${area.right}` }),
    x.title && s("text.middle", { x: (area.left + area.right) / 2, y: area.bottom + 30 }, x.title),
    y.title &&
      s(
        "text.middle",
        { transform: `translate(10 ${(area.top + area.bottom) / 2}) rotate(-90)` },
        y.title,
      ),
  );
}

/**
 * A transparent column over each row, to click on.
 * @template {{ tensor: string }} Row
 * @param {Row[]} rows
 * @param {Scale} x
 * @param {Area} area
 * @param {Choosing<Row>} choosing
 */
export function columnTargets(rows, x, area, { choose, chosen }) {
  return rows.map((row, index) =>
    s("rect.target", {
      x: x(index - 0.5),
      width: x(index + 0.5) - x(index - 0.5),
      y: area.top,
      height: area.bottom - area.top,
      "data-tensor": row.tensor,
      "data-selected": () => chosen(row),
      onclick: () => choose(row),
    }),
  );
}

/**
 * One path through `points`, broken where a value is missing.
 * @param {(number[] | null)[]} points
 */
export function polyline(points) {
  return points
    .map((point, index) => (point ? `${points[index - 1] ? "L" : "M"}${point.join(" ")}` : ""))
    .join("");
}
