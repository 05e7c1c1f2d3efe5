import assert from "node:assert/strict";
import { test } from "node:test";
import { computed, computedJson, effect, onCleanup, root, signal } from "#static/core/signals.js";
import { settled } from "./support.mjs";

function watch(read) {
  const seen = [];
  effect(() => seen.push(read()));
  return seen;
}

test("an effect runs at once, and once more for changes that are made together", async () => {
  const [a, b] = [signal(1), signal(10)];
  const sums = watch(() => a.value + b.value);
  a.value = 2;
  b.value = 20;
  assert.deepEqual(sums, [11]);
  await settled();
  assert.deepEqual(sums, [11, 22]);
});

test("neither the same value nor a value that was only peeked at wakes it", async () => {
  const [read, peeked] = [signal(NaN), signal(1)];
  const seen = watch(() => [read.value, peeked.peek()]);
  read.value = NaN;
  peeked.value = 2;
  await settled();
  assert.equal(seen.length, 1);
});

test("it follows only what it read the last time", async () => {
  const [left, a, b] = [signal(true), signal("a"), signal("b")];
  const seen = watch(() => (left.value ? a.value : b.value));
  left.value = false;
  await settled();
  a.value = "A";
  await settled();
  b.value = "B";
  await settled();
  assert.deepEqual(seen, ["a", "b", "B"]);
});

test("a computed value wakes its readers only when it differs", async () => {
  const n = signal(1);
  const odd = computed(() => n.value % 2 === 1);
  const seen = watch(() => odd.value);
  for (const next of [3, 4]) {
    n.value = next;
    await settled();
  }
  assert.deepEqual(seen, [true, false]);
});

test("a new list with the same contents is no change to computedJson", async () => {
  const state = signal({ pins: [1] });
  const pins = computedJson(() => state.value.pins);
  const seen = watch(() => pins.value);
  for (const next of [[1], [1, 2]]) {
    state.value = { pins: next };
    await settled();
  }
  assert.deepEqual(seen, [[1], [1, 2]]);
});

test("a reader never sees a value beside an outdated one that is computed from it", async () => {
  const n = signal(1);
  const double = computed(() => 2 * n.value);
  const seen = watch(() => `${n.value} ${double.value}`);
  n.value = 5;
  await settled();
  assert.deepEqual(seen, ["1 2", "5 10"]);
});

test("an inner effect is discarded before it can see what its owner guards against", async () => {
  const node = signal({ name: "conv" });
  const present = computed(() => node.value !== null);
  const log = [];
  effect(() => {
    if (!present.value) return;
    effect(() => log.push(node.value.name));
    onCleanup(() => log.push("closed"));
  });
  node.value = null;
  await settled();
  assert.deepEqual(log, ["conv", "closed"]);
});

test("a root runs once, and its effects last until it is disposed of", async () => {
  const n = signal(0);
  const log = [];
  const dispose = root(() => {
    log.push(`root ${n.value}`);
    effect(() => log.push(n.value));
  });
  n.value = 1;
  await settled();
  n.value = 2;
  dispose();
  await settled();
  assert.deepEqual(log, ["root 0", 0, 1]);
});

test("an effect that throws is reported, and stops neither the others nor itself", async (t) => {
  const report = t.mock.method(globalThis, "reportError", () => {});
  const text = signal("a");
  const [upper, plain] = [watch(() => text.value.toUpperCase()), watch(() => text.value)];
  for (const next of [null, "b"]) {
    text.value = next;
    await settled();
  }
  assert.equal(report.mock.calls.length, 1);
  assert.deepEqual(plain, ["a", null, "b"]);
  assert.deepEqual(upper, ["A", "B"]);
});
