import assert from "node:assert/strict";
import { test } from "node:test";
import { shades } from "#static/charts/fine.js";

test("blocks are shaded by the logarithm of their step", () => {
  const { least, most, cells } = shades([
    [1, 3],
    [20, 256],
  ]);
  assert.deepEqual([least, most, cells.flat()], [1, 256, [0, 1, 4, 7]]);
});

test("equal steps all get the first shade", () => {
  assert.deepEqual(shades([[2, 2]]).cells, [[0, 0]]);
});
