import assert from "node:assert/strict";
import { test } from "node:test";
import { bars } from "#static/charts/budget.js";
import { sharesAt } from "#static/shell/inspector.js";

const row = (share, share_low, share_high, clipping = 0) => ({
  share,
  share_low,
  share_high,
  clipping,
});

test("the widest interval fills the track, and clipping is the end of a bar", () => {
  const [first, second] = bars([row(0.4, 0.2, 0.5, 0.25), row(0.2, 0, 0.8)]).bars;
  const rounded = ({ rounding, end, low, high }) =>
    [rounding, end, low, high].map((x) => +x.toFixed(3));
  assert.deepEqual(rounded(first), [0.375, 0.5, 0.25, 0.625]);
  assert.deepEqual(rounded(second), [0.25, 0.25, 0, 1]);
});

test("the rows that get no bar are counted and added up", () => {
  const rows = [0.5, 0.25, 0.125, 0.125, 0].map((share) => row(share, share, share));
  assert.deepEqual(bars(rows, 2).rest, { count: 3, share: 0.25 });
  assert.deepEqual(bars(rows).rest, { count: 1, share: 0 });
  assert.deepEqual(bars([row(0, 0, 0)]).bars, []);
});

test("a node has the shares of its activations, but not another reader's of its weight", () => {
  const quantizers = [
    { tensor: "x", role: "input" },
    { tensor: "w", role: "weight" },
  ];
  const rows = [
    { node: "before", tensor: "x", kind: "activation", share: 0.4 },
    { node: "twin", tensor: "w", kind: "weight", share: 0.3 },
    { node: "conv", tensor: "w", kind: "weight", share: 0.2 },
    { node: "after", tensor: "y", kind: "activation", share: 0.1 },
  ];
  assert.deepEqual(
    sharesAt({ name: "conv", quantizers }, rows).map(({ role, share }) => `${role} ${share}`),
    ["input 0.4", "weight 0.2"],
  );
});
