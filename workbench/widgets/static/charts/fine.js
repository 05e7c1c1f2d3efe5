// Steps that are finer than one for each channel: a weight's blocks, and an activation's tokens.

import { s } from "../core/dom.js";
import { number } from "../core/format.js";
import { chart, polyline } from "./chart.js";
import { columnsAxis } from "./scale.js";

/** @import { Blocks } from "../core/topics.js" */

const SHADES = 8;

/**
 * Each step's shade, from 0 for the least to `SHADES - 1` for the greatest, on a log scale.
 * @param {number[][]} steps
 */
export function shades(steps) {
  const all = steps.flat();
  const [least, most] = [Math.min(...all), Math.max(...all)];
  /** @param {number} step */
  const shade = (step) => Math.floor((SHADES * Math.log(step / least)) / Math.log(most / least));
  return {
    least,
    most,
    cells: steps.map((row) => row.map((step) => Math.min(shade(step) || 0, SHADES - 1))),
  };
}

/**
 * A cell for each block of each channel, darker where the step is greater.
 * @param {Blocks} blocks
 * @param {number} height
 */
export function blockMap({ steps, every: [channels, blocks] }, height) {
  const x = columnsAxis(steps.length * channels, "channel");
  const y = columnsAxis(steps[0].length * blocks, "block");
  /** @param {number} value */
  const describe = (value) => {
    const own = steps[Math.floor(Math.round(value) / channels)];
    return `Channel ${Math.round(value)}\nsteps ${number(Math.min(...own))} to ${number(Math.max(...own))}`;
  };
  const { cells } = shades(steps);
  return chart({ name: "blocks", height, x, y, describe }, (x, y) => {
    const paths = Array.from({ length: SHADES }, () => "");
    cells.forEach((row, channel) => {
      const [left, right] = [channel, channel + 1].map((at) => x(at * channels - 0.5));
      row.forEach((shade, block) => {
        const [bottom, top] = [block, block + 1].map((at) => y(at * blocks - 0.5));
        paths[shade] += `M${left} ${bottom}V${top}H${right}V${bottom}z`;
      });
    });
    return paths.map((d, shade) =>
      s("path.area", {
        "data-tone": "after",
        style: `opacity: ${(shade + 1) / SHADES}; shape-rendering: crispEdges`,
        d,
      }),
    );
  });
}

/**
 * Tokens in the order of their steps, under the one step that would have to serve them all.
 * @param {number[]} steps
 * @param {number} height
 */
export function tokenSteps(steps, height) {
  const most = steps[steps.length - 1];
  const x = columnsAxis(steps.length, "token, by its step");
  /** @param {number} index */
  const describe = (index) => `step ${number(steps[Math.round(index)])}`;
  const y = { over: [0, most], title: "step" };
  return chart({ name: "token steps", height, x, y, describe }, (x, y, area) => {
    const tops = steps.flatMap((step, index) =>
      [-0.5, 0.5].map((side) => [x(index + side), y(step)]),
    );
    const outline = polyline([[area.left, y(0)], ...tops, [area.right, y(0)]]);
    return [
      s("path.area", { "data-tone": "after", d: outline }),
      s("path.limit", { d: `M${area.left} ${y(most)}H${area.right}` }),
    ];
  });
}
