// Numbers and names as they are written on screen.

/** @typedef {number | null | undefined} Figure */

const MISSING = "–";
const INFINITE = 1e300; // what the kernel sends for infinity

/** @param {string} text */
const minus = (text) => text.replace(/^-/, "−");

/**
 * A number to so many significant digits, though never fewer than it has before the point.
 * @param {Figure} value
 */
export function number(value, digits = 3) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  if (size >= INFINITE) return fixed(value);
  if (size && (size < 1e-3 || size >= 1e6)) {
    return minus(value.toExponential(digits - 1).replace(/\.?0+e/, "e"));
  }
  return minus(String(Number(value.toPrecision(Math.max(digits, Math.ceil(Math.log10(size)))))));
}

/** @param {Figure} value */
export function fixed(value, digits = 1) {
  if (value == null) return MISSING;
  if (Math.abs(value) >= INFINITE) return value < 0 ? "−∞" : "∞";
  return minus(value.toFixed(digits).replace(/^-(?=[0.]+$)/, "")); // zero has no sign
}

/** @param {Figure} value */
export const decibels = (value) => (value == null ? MISSING : `${fixed(value)} dB`);

/** @param {Figure} share */
export function percent(share) {
  if (share == null) return MISSING;
  return share > 0 && share < 1e-5 ? "< 0.001%" : `${number(100 * share, 2)}%`;
}

/**
 * A part of a whole, as coarsely as an estimate deserves.
 * @param {number} part
 */
export function share(part) {
  if (part > 0 && part < 0.001) return "< 0.1%";
  return `${part < 0.0995 ? Number((100 * part).toFixed(1)) : Math.round(100 * part)}%`;
}

/** @param {number} ratio */
export const times = (ratio) => `${number(ratio, 2)}×`;

/** @param {Figure} ms */
export function duration(ms) {
  if (ms == null) return MISSING;
  return Math.abs(ms) < 1 ? `${number(ms * 1000)} µs` : `${number(ms)} ms`;
}

/** @type {(piece?: number) => string} Where a kernel runs, for a target with an NPU. */
export const placeOf = (piece) => (piece == null ? "" : piece ? `NPU ${piece}` : "CPU");

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/**
 * The end of a long name, which is the part that tells it from its neighbours.
 * @type {(name: string, length: number) => string}
 */
export const tail = (name, length) => (name.length > length ? `…${name.slice(1 - length)}` : name);

/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
