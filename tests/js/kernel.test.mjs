import assert from "node:assert/strict";
import { test } from "node:test";
import { root, signal } from "#static/core/signals.js";
import { connected, settled } from "./support.mjs";

const KEY = '["accuracy",{}]';
const asked = (sent) => sent("watch").map(({ keys }) => keys);
const shows = ({ data, stale, final }) => [
  data.value,
  stale.value ? "stale" : final.value ? "final" : "rough",
];

test("it asks once for all the topics on screen", async () => {
  const { kernel, sent } = connected();
  for (const name of ["size", "accuracy", "size"]) kernel.topic(name);
  await settled();
  assert.deepEqual(asked(sent), [[KEY, '["size",{}]']]);
});

test("an answer arrives in stages, and stays, stale, when the setting changes", async () => {
  const { kernel, answer, state } = connected();
  const topic = kernel.topic("accuracy");
  assert.deepEqual(shows(topic), [undefined, "stale"]);
  await answer("accuracy", "91%", { final: false });
  assert.deepEqual(shows(topic), ["91%", "rough"]);
  await answer("accuracy", "92%");
  assert.deepEqual(shows(topic), ["92%", "final"]);
  await state({ setting: 1 });
  assert.deepEqual(shows(topic), ["92%", "stale"]);
});

test("an answer that is given again is not asked for a third time", async () => {
  const { kernel, answer, sent } = connected();
  const topic = kernel.topic("accuracy");
  await settled();
  await answer("accuracy", "rough", { final: false });
  await answer("accuracy", "exact");
  await answer("accuracy", "rough", { final: false });
  assert.deepEqual(asked(sent), [[KEY]]);
  assert.deepEqual(shows(topic), ["exact", "final"]);
});

test("a late answer for the last setting is kept, and the question is put again", async () => {
  const { kernel, answer, state, sent } = connected();
  const topic = kernel.topic("accuracy");
  await state({ setting: 1 });
  await answer("accuracy", "first");
  await answer("accuracy", "second", { setting: 1 });
  await state({ setting: 0 });
  assert.deepEqual(asked(sent), [[KEY], [KEY]]);
  assert.deepEqual(shows(topic), ["first", "final"]);
});

test("the oldest of more than 120 answers is forgotten", async () => {
  const { kernel, state } = connected();
  for (let setting = 0; setting <= 120; setting++) {
    kernel.receive({ type: "answer", setting, key: KEY, data: setting, final: true });
  }
  const topic = kernel.topic("accuracy");
  assert.deepEqual(shows(topic), [undefined, "stale"]);
  await state({ setting: 1 });
  assert.deepEqual(shows(topic), [1, "final"]);
});

test("a topic follows its arguments, and is dropped when it is hidden or closed", async () => {
  const { kernel, sent } = connected();
  const name = signal("a");
  const close = root(() => kernel.topic("node", () => name.value && { name: name.value }));
  for (const next of ["a", null, "b"]) {
    name.value = next;
    await settled();
  }
  close();
  await settled();
  assert.deepEqual(asked(sent), [['["node",{"name":"a"}]'], [], ['["node",{"name":"b"}]'], []]);
});

test("quick clicks travel together, and figures are stale until the last is done", async () => {
  const { kernel, answer, tell, sent } = connected();
  const topic = kernel.topic("accuracy");
  await answer("accuracy", "92%");
  for (const name of ["undo", "redo", "undo"]) {
    kernel.change(name, {});
    await settled();
  }
  const batches = () => sent("commands").map(({ commands }) => commands.map(([name]) => name));
  await tell({ type: "done", ticket: "another page's" });
  assert.deepEqual(batches(), [["undo"]]);
  await tell({ type: "done", ticket: sent("commands")[0].ticket });
  assert.deepEqual(batches(), [["undo"], ["redo", "undo"]]);
  assert.deepEqual(shows(topic), ["92%", "stale"]);
  await tell({ type: "done", ticket: sent("commands")[1].ticket });
  assert.deepEqual(shows(topic), ["92%", "final"]);
});

test("only a change of recipe clears the notice and dims the figures", async () => {
  const { kernel, tell } = connected();
  await tell({ type: "notice", text: "Saved" });
  kernel.do("pin", { setting: 0 });
  assert.deepEqual([kernel.notice.value.text, kernel.ahead.value], ["Saved", false]);
  kernel.change("undo", {});
  assert.deepEqual([kernel.notice.value, kernel.ahead.value], [null, true]);
});

test("an error belongs to its setting, and a recipe that never ran has its own", async () => {
  const { kernel, tell, state } = connected();
  const { error } = kernel.topic("accuracy");
  await tell({ type: "answer", setting: 0, key: KEY, error: "No data.", final: true });
  assert.equal(error.value, "No data.");
  await state({ setting: 1 });
  assert.equal(error.value, undefined);
  await state({ setting: 2, stuck: true });
  assert.equal(error.value, "Nothing to show until the recipe runs.");
});

test("an answer's bytes come with it", async () => {
  const { kernel, tell } = connected();
  const [topic, bytes] = [kernel.topic("accuracy"), new DataView(new ArrayBuffer(3))];
  await tell({ type: "answer", setting: 0, key: KEY, data: {}, final: true }, [bytes]);
  assert.equal(topic.buffers[0], bytes);
});

test("a change brings the questions on screen with it, and they are not put again", async () => {
  const { kernel, answer, state, tell, sent } = connected();
  kernel.topic("accuracy");
  await settled();
  await answer("accuracy", "92%");
  kernel.change("undo", {});
  await settled();
  const [{ keys, ticket }] = sent("commands");
  await state({ setting: 1 });
  await tell({ type: "done", ticket });
  assert.deepEqual([keys, asked(sent)], [[KEY], [[KEY]]]);
});

test("a control shows what was chosen until it is refused, and then the recipe's value", async () => {
  const { kernel, tell, sent } = connected();
  const control = kernel.control(
    () => "old",
    () => kernel.change("undo", {}),
  );
  control.value = "new";
  await settled();
  assert.equal(control.value, "new");
  await tell({ type: "done", ticket: sent("commands")[0].ticket });
  assert.equal(control.value, "old");
});
