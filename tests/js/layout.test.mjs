import assert from "node:assert/strict";
import { test } from "node:test";
import { describe, edgeId, nodeId, read } from "#static/graph/layout.js";
import { LayoutWorker } from "#static/graph/worker.js";
import { chain, diffOf, fakeWorkers } from "./support.mjs";

test("dagre is told of frames, ports and edges, but not of stubs", () => {
  const scopes = [{ path: "a", owner: "c", parent: "" }];
  const diff = diffOf("a b c, a c", { a: { port: "x" }, b: { scope: "a" } }, scopes);
  diff.edges[2].stub = true;
  const { nodes, edges } = describe(diff, false);
  assert.deepEqual(
    nodes.map(({ v, parent, height }) => [v, parent, height]),
    [
      ["scope a", null, 0],
      ["node a", null, 22],
      ["node b", "scope a", 36],
      ["node c", null, 36],
    ],
  );
  assert.deepEqual(edges, [
    { v: "node a", w: "node b" },
    { v: "node b", w: "node c" },
  ]);
});

test("a layout starts at zero, and has room for the label of an edge that swings out", () => {
  const box = (v, x, y) => ({ v, x, y, width: 100, height: 40 });
  const points = [
    { x: 0, y: 20 },
    { x: 90, y: 50 },
    { x: 0, y: 80 },
  ];
  const layout = read({
    nodes: [box("node a", 0, 0), box("node b", 0, 100)],
    edges: [{ v: "node a", w: "node b", points }],
  });
  assert.deepEqual(layout.boxes.get(nodeId("b")), box("node b", 50, 120));
  const label = layout.lines.get(edgeId({ from: "a", to: "b" }));
  assert.deepEqual([label.x, label.y], [140, 70]);
  assert.deepEqual([layout.width, layout.height], [140 + 26 / 2, 140]);
});

function asking() {
  const [requests, worker, told] = [fakeWorkers(), new LayoutWorker(""), []];
  const tell = (news) => told.push(news);
  const ask = (diff) => worker.find(diff, false, (layout) => tell(layout.boxes.size), tell);
  return { requests, ask, told };
}

test("a change of precision needs no new layout", () => {
  const { requests, ask, told } = asking();
  ask(diffOf("a b"));
  requests.pop().finish();
  ask(diffOf("a b", { b: { change: "changed", after: { op: "Relu", integer: true } } }));
  assert.deepEqual([told, requests], [[2, 2], []]);
});

test("a layout that is under way is not started again, and is dropped for another", () => {
  const { requests, ask, told } = asking();
  for (const path of ["a b", "a b", "a b c"]) ask(diffOf(path));
  assert.equal(requests.length, 2);
  for (const request of requests) request.finish();
  assert.deepEqual(told, [3]);
});

test("a layout that failed is tried again", () => {
  const { requests, ask, told } = asking();
  ask(diffOf("a b"));
  requests.pop().fail("Out of memory");
  ask(diffOf("a b"));
  requests.pop().finish();
  assert.deepEqual(told, ["Out of memory", 2]);
});

test("the last twelve layouts are remembered", () => {
  const { requests, ask } = asking();
  for (let length = 1; length <= 13; length++) {
    ask(diffOf(chain(length)));
    requests.pop().finish();
  }
  ask(diffOf(chain(2)));
  assert.equal(requests.length, 0);
  ask(diffOf(chain(1)));
  assert.equal(requests.length, 1);
});
