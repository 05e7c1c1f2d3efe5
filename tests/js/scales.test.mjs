import assert from "node:assert/strict";
import { test } from "node:test";
import { stepsInWords } from "#static/charts/steps.js";
import { bySpread, chosenAmong } from "#static/tabs/scales.js";

const one = (step) => Array(5).fill(step);
const row = (tensor, node, readers, more) => ({ tensor, node, readers, after: one(1), ...more });
const ROWS = [
  row("weight", "conv", ["conv"]),
  row("wide", "conv", ["concat"]),
  row("narrow", "other", ["concat"], { declined: "too few levels" }),
];

test("the tensor on show is one of the selected node's, or none", () => {
  const shown = (node, tensor) => chosenAmong(ROWS, node, tensor)?.tensor;
  assert.deepEqual(
    [shown("conv"), shown("conv", "wide"), shown("concat"), shown("softmax"), shown(null)],
    ["weight", "wide", "narrow", undefined, "narrow"],
  );
});

test("the widest spread comes first", () => {
  const after = Object.entries({ weight: 2, wide: 1.5, narrow: 9 });
  assert.deepEqual(
    bySpread(ROWS, { before: [], after }).map(({ tensor, spread }) => `${tensor} ${spread.after}`),
    ["narrow 9", "weight 2", "wide 1.5"],
  );
});

test("steps are given with their ratios", () => {
  assert.equal(
    stepsInWords({ before: one(0.01), after: one(0.04), changed: true }),
    "step 0.01 → step 0.04: 4× coarser",
  );
  assert.equal(stepsInWords({ after: [1, 2, 2, 3, 12] }), "steps 1 to 12, 12× apart");
});
