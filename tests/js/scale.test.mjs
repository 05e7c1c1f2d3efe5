import assert from "node:assert/strict";
import { test } from "node:test";
import { polyline } from "#static/charts/chart.js";
import { columnsAxis, scale } from "#static/charts/scale.js";
import { number } from "#static/core/format.js";

const at = (x, ...values) => values.map((value) => Math.round(x(value)));
const labels = (x) => x.ticks.map((tick) => number(tick)).join(" ");

test("values get room at both ends, and those beyond stay on the chart", () => {
  const x = scale({ over: [10, null, 20], pad: 0.1 }, 0, 120, 40); // from 9 to 21
  assert.deepEqual(at(x, 10, 15, 20, -5, 99), [10, 60, 110, 0, 120]);
  assert.equal(x.invert(60), 15);
});

test("an axis that starts at zero has no room below it, and may run upwards", () => {
  assert.deepEqual(at(scale({ over: [0, 10], pad: 0.1 }, 110, 0, 28), 0, 10), [110, 10]);
});

test("a single value is in the middle, and no value at all still gives ticks", () => {
  assert.deepEqual(at(scale({ over: [7, 7] }, 0, 100, 50), 7), [50]);
  assert.equal(labels(scale({ over: [] }, 0, 100, 50)), "−0.5 0 0.5");
});

test("ticks are round, and fewer where there is less room", () => {
  const ticks = (pixels) => scale({ over: [-0.1, 0.9], pad: 0 }, 0, pixels, 20).ticks;
  assert.deepEqual(ticks(100), [0, 0.2, 0.4, 0.6, 0.8]);
  assert.deepEqual(ticks(40), [0, 0.5]);
});

test("columns fill the axis, and only whole ones get a tick", () => {
  const x = scale(columnsAxis(2), 0, 400, 40);
  assert.deepEqual(at(x, 0, 1), [100, 300]);
  assert.deepEqual(x.ticks, [0, 1]);
});

test("a log axis gives each decade the same room, and puts zero at its foot", () => {
  const x = scale({ over: [0, 0.001, 10], log: true, pad: 0 }, 0, 400, 100);
  assert.deepEqual(at(x, 0, 0.001, 0.1, 10), [0, 0, 200, 400]);
  assert.equal(x.invert(300), 1);
  assert.equal(labels(x), "0.001 0.01 0.1 1 10");
});

test("log ticks skip decades of a wide range, and divide those of a narrow one", () => {
  const over = (...over) => labels(scale({ over, log: true, pad: 0 }, 0, 300, 100));
  assert.equal(over(5e-9, 2), "1e-6 0.001 1");
  assert.equal(over(0.8, 40), "1 3 10 30");
  assert.equal(over(1.9, 5.1), "2 3 4 5");
});

test("a line breaks where a value is missing", () => {
  assert.equal(polyline([[0, 1], [1, 2], null, [3, 4], [4, 5]]), "M0 1L1 2M3 4L4 5");
});
