import assert from "node:assert/strict";
import { test } from "node:test";
import { signal } from "#static/core/signals.js";
import { parseNames, parseTable } from "#static/shell/options.js";
import { ALL, LAST, selection, whileOpen } from "#static/shell/selection.js";
import { stepChoices } from "#static/shell/stepper.js";
import { connected, settled } from "./support.mjs";

test("names are one to a line, and may have spaces and commas", () => {
  assert.deepEqual(parseNames(" conv 1 \n\na,b\r\n"), ["conv 1", "a,b"]);
});

test("a table's values take the type of their choice, and a name may have = in it", () => {
  assert.deepEqual(parseTable("a=8\n b=c  =  16 ", [8, 16]), { a: 8, "b=c": 16 });
});

test("what is not a choice reaches the kernel as it was typed", () => {
  assert.deepEqual(parseTable("a = 12\nb", [8, 16]), { a: "12", b: "" });
});

test("the steps are the passes that are on, the chosen one, and a last change", () => {
  const passes = [
    { name: "fold", enabled: true },
    { name: "equalize", enabled: false },
  ];
  const labels = (state, chosen) =>
    stepChoices(state, chosen)
      .map(([, label]) => label)
      .join(", ");
  assert.equal(labels(null, ALL), "All passes");
  assert.equal(labels({ passes }, "equalize"), "All passes, fold, equalize (off)");
  assert.equal(labels({ passes, previous: 0 }, ALL), "All passes, fold, Your last change");
});

test("only the last change is compared against the previous setting", async () => {
  const { kernel, state } = connected();
  const ui = selection(kernel, { step: "fold" });
  await state({ setting: 1, previous: 0 });
  assert.deepEqual(ui.comparison(), { step: "fold", against: null });
  ui.show(LAST);
  await settled();
  assert.deepEqual(ui.comparison(), { step: "@last", against: 0 });
});

test("turning to a step closes the inspector only in the Graph tab", () => {
  const ui = selection(connected().kernel, { node: "conv" });
  ui.tab.value = "scales";
  ui.show("fold");
  assert.equal(ui.node.value, "conv");
  ui.tab.value = "graph";
  ui.show("fold");
  assert.equal(ui.node.value, null);
});

test("a tensor goes with the node that it was chosen for", () => {
  const ui = selection(connected().kernel, {});
  ui.choose({ node: "conv", tensor: "weight" });
  ui.node.value = "add";
  assert.equal(ui.tensor.value, null);
});

test("a step whose pass has left the recipe gives way to all passes", async () => {
  const { kernel, state } = connected();
  const ui = selection(kernel, { step: "mine" });
  await state({ setting: 0, passes: [{ name: "mine" }] });
  assert.equal(ui.step.value, "mine");
  await state({ setting: 1, passes: [] });
  assert.equal(ui.step.value, ALL);
});

test("a tab that is left goes on with its search, but starts none for another setting", async () => {
  const { kernel, state, sent } = connected();
  const open = signal(true);
  whileOpen(kernel, () => open.value)("findings");
  await settled();
  open.value = false;
  await settled();
  const asked = () => sent("watch").map(({ keys }) => keys.length);
  assert.deepEqual(asked(), [1]);
  await state({ setting: 1 });
  await state({ setting: 0 });
  assert.deepEqual(asked(), [1, 0]);
});
