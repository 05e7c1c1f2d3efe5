// From a value to a pixel along one axis, and the round values that get a tick.

import { clamp } from "../core/clamp.js";

/**
 * @typedef {object} Axis
 * @property {(number | null)[]} over The values to make room for.
 * @property {string} [title]
 * @property {boolean} [log]
 * @property {boolean} [whole] Whether only integers get a tick.
 * @property {number} [pad] The room at each end, as a share of the values' span.
 * @property {(value: number) => string} [format]
 */

/** @typedef {{ (value: number): number, invert(pixel: number): number, ticks: number[] }} Scale */

/**
 * @param {Axis} axis
 * @param {number} from The pixel of the low end.
 * @param {number} to The pixel of the high end.
 * @param {number} spacing About how many pixels lie between ticks.
 * @returns {Scale}
 */
export function scale({ over, log, pad = 0.06, whole }, from, to, spacing) {
  /** @param {number} value */
  const warp = (value) => (log ? Math.log10(value) : value);
  const values = over
    .filter((value) => value != null)
    .map(warp)
    .filter(Number.isFinite);
  let low = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  let high = values.reduce((a, b) => Math.max(a, b), low);
  const slack = high > low ? (high - low) * pad : Math.abs(low) * 0.05 || 0.5;
  [low, high] = [low === 0 && high > 0 && !log ? 0 : low - slack, high + slack];

  /** @param {number} value */
  const position = (value) => {
    const share = (warp(value) - low) / (high - low);
    return from + (to - from) * clamp(share || 0, 0, 1);
  };
  /** @param {number} pixel */
  const invert = (pixel) => {
    const warped = low + ((pixel - from) / (to - from)) * (high - low);
    return log ? 10 ** warped : warped;
  };
  const room = Math.max(2, Math.abs(to - from) / spacing);
  const ticks = (log ? logTicks : linearTicks)(low, high, room);
  return Object.assign(position, { invert, ticks: whole ? ticks.filter(Number.isInteger) : ticks });
}

/**
 * About `room` multiples of 1, 2 or 5 times a power of ten.
 * @param {number} low
 * @param {number} high
 * @param {number} room
 */
function linearTicks(low, high, room) {
  const rough = (high - low) / room;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= rough * 0.8) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

/**
 * `low` and `high` are logarithms.
 * @param {number} low
 * @param {number} high
 * @param {number} room
 */
function logTicks(low, high, room) {
  if (high - low < 0.7) return linearTicks(10 ** low, 10 ** high, room);
  const every = Math.ceil((high - low) / (room + 1));
  const factors = high - low < Math.max(2, (room + 1) / 2) ? [1, 3] : [1];
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    if (power % every === 0) ticks.push(...factors.map((factor) => factor * 10 ** power));
  }
  return ticks.filter((value) => Math.log10(value) >= low && Math.log10(value) <= high);
}

/**
 * The x axis of a chart with one column for each of `length` things.
 * @type {(length: number, title?: string) => Axis}
 */
export const columnsAxis = (length, title) => ({
  over: [-0.5, length - 0.5],
  pad: 0,
  title,
  whole: true,
});
