import assert from "node:assert/strict";
import { test } from "node:test";
import { signal } from "#static/core/signals.js";
import { Camera } from "#static/graph/camera.js";
import { boxOf, scenery } from "#static/graph/scene.js";
import { LayoutWorker } from "#static/graph/worker.js";
import { chain, diffOf, fakeWorkers, folded, settled } from "./support.mjs";

/** The Graph tab without its elements. The node in row `n` is at y = 18 + 100 n. */
function showing(first) {
  const [requests, diff, camera] = [fakeWorkers(), signal(first), new Camera()];
  camera.pane = { width: 400, height: 400 };
  const [selected, changedOnly] = [signal(null), signal(false)];
  const options = { selected, changedOnly, shapes: signal(false), pairsAsNodes: signal(false) };
  const { scene, arranging, setOpen } = scenery(diff, camera, new LayoutWorker(""), options);
  const arranged = async () => {
    await settled();
    for (const request of requests.splice(0)) request.finish();
    await settled();
  };
  const names = () => scene.value.nodes.map((node) => node.name).join(" ");
  const y = () => camera.view.value.y;
  const x = () => camera.view.value.x;
  return { diff, selected, changedOnly, scene, arranging, setOpen, arranged, names, x, y };
}

const step = (subject, changed) => ({
  ...diffOf(chain(30), { [changed]: { change: "changed" } }),
  subject,
});

test("it opens on the first change, and moves to another step's only if that is out of sight", async () => {
  const tab = showing(step("one", "n10"));
  await tab.arranged();
  assert.equal(tab.y(), 1018);
  tab.diff.value = step("two", "n11");
  await tab.arranged();
  assert.equal(tab.y(), 1018);
  tab.diff.value = step("three", "n20");
  await tab.arranged();
  assert.equal(tab.y(), 2018);
});

test("it moves when an option has the same step mark other nodes", async () => {
  const tab = showing(step("one", "n10"));
  await tab.arranged();
  tab.diff.value = step("one", "n20");
  await tab.arranged();
  assert.equal(tab.y(), 2018);
});

test("it moves to a mark that is out of sight to one side", async () => {
  const tab = showing(step("one", "n10"));
  await tab.arranged();
  boxOf(tab.scene.value, "n11").x = tab.scene.value.layout.width = 3000;
  tab.diff.value = step("two", "n11");
  await tab.arranged();
  assert.ok(tab.x() > 2800);
});

test("it goes to a node that is selected", async () => {
  const tab = showing(step("one", "n10"));
  await tab.arranged();
  tab.selected.value = "n25";
  await tab.arranged();
  assert.equal(tab.y(), 2518);
});

test("when nodes come in above, the one in the middle of the pane stays there", async () => {
  const tab = showing(diffOf(chain(30), { n10: { change: "changed" } }));
  await tab.arranged();
  tab.diff.value = diffOf(`a b ${chain(30)}`);
  await tab.arranged();
  assert.deepEqual([boxOf(tab.scene.value, "n10").y, tab.y()], [1218, 1218]);
});

test("a subgraph starts open if it holds a layer, and opens for a selected node", async () => {
  const scopes = [
    { path: "left", owner: "b", parent: "" },
    { path: "right", owner: "d", parent: "" },
  ];
  const facts = { a: { scope: "left", layer: true }, c: { scope: "right" } };
  const tab = showing(diffOf("a b c d", facts, scopes));
  await tab.arranged();
  assert.equal(tab.names(), "a b d");
  tab.selected.value = "c";
  await tab.arranged();
  assert.equal(tab.names(), "a b c d");
});

test("folds start closed, and one that a selection opened closes for the next", async () => {
  const tab = showing(folded());
  await tab.arranged();
  assert.equal(tab.names(), "a a0 B C D z");
  tab.setOpen(["D"], true);
  tab.selected.value = "b1";
  await tab.arranged();
  assert.equal(tab.names(), "a a0 b1 b2 C d1 d2 z");
  tab.selected.value = "c2";
  await tab.arranged();
  assert.equal(tab.names(), "a a0 B c1 c2 d1 d2 z");
});

test("a layout that ends after Changed only has left nothing is not shown", async () => {
  const tab = showing(diffOf("a b c"));
  assert.equal(tab.arranging.value, true);
  tab.changedOnly.value = true;
  await tab.arranged();
  assert.deepEqual([tab.names(), tab.arranging.value], ["", false]);
});
