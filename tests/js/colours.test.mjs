import assert from "node:assert/strict";
import { test } from "node:test";
import { signal } from "#static/core/signals.js";
import { colours } from "#static/graph/colours.js";
import { connected, settled } from "./support.mjs";

const [INTEGER, FLOAT] = [{ integer: true }, { integer: false }];

async function colouring(name, topic, rows, key = "rows") {
  const line = connected();
  const { paint } = colours(line.kernel.topic.bind(line.kernel), signal(name));
  await settled();
  if (topic) await line.answer(topic, { [key]: rows });
  return {
    ...line,
    paint: (node, state = INTEGER, side = "after") => paint.value(node, state, side),
    fold: (...names) =>
      paint.value(
        "fold",
        null,
        "after",
        names.map((name) => ({ name, after: INTEGER })),
      ),
  };
}

test("planned precision asks the kernel for nothing", async () => {
  const { paint, sent } = await colouring("plan");
  assert.deepEqual([paint("a").tone, paint("a", FLOAT).tone], ["integer", "float"]);
  assert.deepEqual(sent("watch"), []);
});

test("real precision warns of float against the plan, on the after side alone", async () => {
  const { paint } = await colouring("kernel", "node_kernels", [{ node: "a", integer: false }]);
  assert.equal(paint("a").tone, "warning");
  assert.equal(paint("a", FLOAT).tone, "float");
  assert.equal(paint("a", INTEGER, "before").tone, "integer");
  assert.equal(paint("fused").tone, "unknown");
});

test("error runs from cold at 45 dB to hot at 10 dB", async () => {
  const rows = [1e300, 45, 38, -3].map((db, node) => ({ node, cumulative_sqnr: db }));
  const { paint } = await colouring("error", "layers", rows);
  assert.deepEqual(
    rows.map(({ node }) => paint(node).heat),
    [0, 0, 0.2, 1],
  );
  assert.deepEqual(
    rows.map(({ node }) => paint(node).note),
    [null, "45 dB", "38 dB", "−3 dB"],
  );
});

test("a share is hot at a quarter of the error, and is not kept for another setting", async () => {
  const nodes = [0.6, 0.0625, 0].map((share, node) => ({ node, share }));
  const { paint, state } = await colouring("share", "error_budget", nodes, "nodes");
  assert.deepEqual(paint(0), { tone: "heat", heat: 1, note: "60%" });
  assert.deepEqual([paint(1).heat, paint(2).heat], [0.5, 0]);
  await state({ setting: 1 });
  assert.equal(paint(0).tone, "unknown");
});

test("time is a share of the slowest node's, and is not kept for another setting", async () => {
  const rows = [
    { node: "a", ms: 0.5 },
    { node: "b", ms: 2 },
  ];
  const { paint, state } = await colouring("time", "node_kernels", rows);
  assert.deepEqual(paint("a"), { tone: "heat", heat: 0.25, note: "500 µs" });
  await state({ setting: 1 });
  assert.equal(paint("a").tone, "unknown");
});

test("a fold has the sum of its nodes' times, their last error, and any warning", async () => {
  const rows = [
    { node: "a", ms: 0.5, integer: true, cumulative_sqnr: 40 },
    { node: "b", ms: 2, integer: false, cumulative_sqnr: 30 },
  ];
  assert.equal((await colouring("time", "node_kernels", rows)).fold("a", "b").note, "2.5 ms");
  assert.equal((await colouring("error", "layers", rows)).fold("a", "b", "c").note, "30 dB");
  const { fold } = await colouring("kernel", "node_kernels", rows);
  assert.deepEqual([fold("a", "c").tone, fold("a", "b").tone], ["integer", "warning"]);
});
