// A column for each tensor: its steps, or how far its channels' ranges are spread.

import { clamp } from "../core/clamp.js";
import { s } from "../core/dom.js";
import { number, times } from "../core/format.js";
import { chart, columnTargets } from "./chart.js";
import { columnsAxis } from "./scale.js";

/** @import { Child } from "../core/elements.js" */
/** @import { Sides, TensorSteps } from "../core/topics.js" */
/** @import { Choosing } from "./chart.js" */
/** @import { Axis, Scale } from "./scale.js" */

/** @typedef {TensorSteps & { spread?: Sides<number> }} Row */

/**
 * A tensor's steps and, if they changed, by how much.
 * @param {TensorSteps} row
 */
export function stepsInWords({ before, after, changed }) {
  /** @param {number[] | null} side */
  const steps = (side) => {
    if (!side) return "float";
    const [least, , , , most] = side;
    if (least === most) return `step ${number(most)}`;
    return `steps ${number(least)} to ${number(most)}, ${times(most / least)} apart`;
  };
  if (!changed) return steps(after);
  const ratio = before && after ? after[2] / before[2] : 1;
  const factor = times(Math.max(ratio, 1 / ratio));
  const typically =
    before?.[0] === before?.[4] && after?.[0] === after?.[4] ? "" : " in the median";
  const change =
    factor === "1×" ? "" : `: ${factor} ${ratio > 1 ? "coarser" : "finer"}${typically}`;
  return `${steps(before)} → ${steps(after)}${change}`;
}

/**
 * @param {string} name
 * @param {Row[]} rows
 * @param {number} depth Steps are drawn down to this share of the median.
 * @param {Choosing<Row>} targets
 */
export function stepChart(name, rows, depth, targets) {
  const sides = rows.flatMap(({ before, after }) => [before, after].filter((q) => q !== null));
  const medians = sides.map((steps) => steps[2]).sort((a, b) => a - b);
  /** @param {number} step */
  const inSight = (step) => Math.max(step, depth * medians[medians.length >> 1]);
  const axis = { over: sides.flat().map(inSight), log: true, title: "step" };
  return columns(name, rows, axis, targets, stepsInWords, (row, side, at, width, y) => {
    if (!row[side]) return null;
    const [least, lower, , upper, greatest] = row[side].map(inSight);
    if (least === greatest)
      return s("circle", { cx: at, cy: y(least), r: clamp(width / 2, 2, 3.5) });
    return [
      s("path", { d: `M${at} ${y(least)}V${y(greatest)}` }),
      s("path", { d: `M${at} ${y(lower) + 0.5}V${y(upper) - 0.5}`, "stroke-width": width }),
    ];
  });
}

/**
 * @param {string} name
 * @param {Row[]} rows
 * @param {Choosing<Row>} targets
 */
export function spreadChart(name, rows, targets) {
  const over = [1, 3, ...rows.flatMap(({ spread }) => [spread?.before ?? 1, spread?.after ?? 1])];
  /** @param {Row} row */
  const words = ({ spread, changed }) => {
    const sides = [changed ? spread?.before : null, spread?.after].filter((each) => each != null);
    return `widest channel: ${sides.map(times).join(" → ")} the median`;
  };
  const axis = { over, log: true, title: "spread", format: times, pad: 0.02 };
  return columns(name, rows, axis, targets, words, ({ spread }, side, at, width, y) => {
    const top = spread?.[side];
    return top != null && s("path", { d: `M${at} ${y(1) + 1}V${y(top)}`, "stroke-width": width });
  });
}

/**
 * @param {string} name
 * @param {Row[]} rows
 * @param {Axis} y
 * @param {Choosing<Row>} targets
 * @param {(row: Row) => string} words
 * @param {(row: Row, side: "before" | "after", at: number, width: number, y: Scale) => Child} mark
 */
function columns(name, rows, y, targets, words, mark) {
  /** @param {number} index */
  const describe = (index) => {
    const row = rows[Math.round(index)];
    return [row.tensor, `at ${row.node}`, words(row), row.declined && `declined: ${row.declined}`]
      .filter(Boolean)
      .join("\n");
  };
  const frame = { name, height: 116, margin: { top: 14, bottom: 20 }, describe };
  return chart({ ...frame, x: columnsAxis(rows.length), y }, (x, y, area) => {
    const width = clamp(0.36 * (x(0.5) - x(-0.5)), 1.5, 8);
    /** @type {(row: Row, index: number) => Child} */
    const marks = (row, index) => {
      const [at, shift] = [x(index), row.changed && row.before && row.after ? 0.6 * width : 0];
      return [
        row.changed &&
          s("g.box", { "data-tone": "before" }, mark(row, "before", at - shift, width, y)),
        s("g.box", { "data-tone": "after" }, mark(row, "after", at + shift, width, y)),
        row.changed &&
          s("path.changed", { d: `M${x(index - 0.42)} ${area.top - 7}H${x(index + 0.42)}` }),
        row.declined !== null &&
          s("circle.declined", { cx: at, cy: area.top - 7, r: 4, "data-declined": row.tensor }),
      ];
    };
    return [rows.map(marks), columnTargets(rows, x, area, targets)];
  });
}
