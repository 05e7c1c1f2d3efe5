import assert from "node:assert/strict";
import { test } from "node:test";

// A font in which every character is 10 wide.
globalThis.OffscreenCanvas = class {
  getContext = () => ({ measureText: (text) => ({ width: 10 * text.length }) });
};
globalThis.document = {};
globalThis.getComputedStyle = () => ({ getPropertyValue: () => "" });
const { fitEnd, fitStart } = await import("#static/graph/text.js");

test("a label that fits is left alone", () => {
  assert.equal(fitStart("Conv", "9px", 40), "Conv");
});

test("an operator keeps its start and a name its end, with room for the ellipsis", () => {
  assert.equal(fitStart("ConvTranspose", "9px", 55), "Conv…");
  assert.equal(fitEnd("block1/conv", "9px", 60), "…/conv");
});

test("one character stays however little room there is", () => {
  assert.equal(fitEnd("block1", "9px", 0), "…1");
});
