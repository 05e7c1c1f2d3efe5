// Shortens text to a width, which SVG cannot do by itself. A `font` is a CSS font without its family.

import { defined } from "../core/defined.js";

const context = defined(new OffscreenCanvas(1, 1).getContext("2d"));
const family =
  getComputedStyle(document.body).getPropertyValue("--jp-ui-font-family") || "system-ui";
const LONGEST = 40; // more characters than any label has room for

/**
 * @param {string} text
 * @param {string} font
 */
export function widthOf(text, font) {
  context.font = `${font} ${family}`;
  return context.measureText(text).width;
}

/** @type {(text: string, font: string, width: number) => string} */
export const fitStart = (text, font, width) =>
  fit(text, font, width, (n) => `${text.slice(0, n)}…`);

/** @type {(text: string, font: string, width: number) => string} */
export const fitEnd = (text, font, width) => fit(text, font, width, (n) => `…${text.slice(-n)}`);

/**
 * @param {string} text
 * @param {string} font
 * @param {number} width
 * @param {(length: number) => string} shortened
 */
function fit(text, font, width, shortened) {
  if (widthOf(text, font) <= width) return text;
  let length = Math.min(text.length, LONGEST);
  while (length > 1 && widthOf(shortened(length), font) > width) length -= 1;
  return shortened(length);
}
