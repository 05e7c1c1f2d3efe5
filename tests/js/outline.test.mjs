import assert from "node:assert/strict";
import { test } from "node:test";
import { outline } from "#static/graph/outline.js";
import { stopsIn } from "#static/graph/search.js";
import { chain, diffOf } from "./support.mjs";

const CHANGED = { change: "changed" };
const shown = (diff, options) =>
  outline(diff, { open: () => true, changedOnly: false, shapes: false, keep: null, ...options });
const nodesOf = ({ nodes }) => nodes.map((node) => node.name).join(" ");
const edgesOf = ({ edges }) => edges.map((e) => `${e.from}${e.gap ? "…" : "→"}${e.to}`).join(" ");

/** The loop `y` holds `b` and the branch `d`, which holds `c`. */
const nested = () =>
  diffOf(
    "a b c d y z",
    { b: { scope: "body" }, c: { scope: "then", ...CHANGED }, d: { scope: "body" } },
    [
      { path: "body", owner: "y", parent: "" },
      { path: "then", owner: "d", parent: "body" },
    ],
  );

test("a closed subgraph is drawn as its owner, which tells of the changes in it", () => {
  const folded = shown(nested(), { open: () => false });
  assert.equal(edgesOf(folded), "a→y y→z");
  assert.deepEqual(folded.scopes, []);
  assert.equal(folded.shownAs("c"), "y");
  assert.deepEqual(folded.nodes[1].holds, { nodes: 3, changes: 1, open: false });
  assert.equal(folded.nodes[1].change, "changed");
});

test("opening one level passes the mark on to the closed owner inside", () => {
  const folded = shown(nested(), { open: (owner) => owner === "y" });
  assert.equal(edgesOf(folded), "a→b b→d d→y y→z");
  assert.deepEqual(
    folded.scopes.map((scope) => scope.path),
    ["body"],
  );
  assert.equal(nodesOf({ nodes: folded.nodes.filter((node) => node.change) }), "d");
});

test("a pair inside a closed subgraph is not drawn on the way into its owner", () => {
  const diff = nested();
  Object.assign(diff.edges[0], { after: { badges: [{ type: "u8" }] }, changed: true });
  assert.equal(shown(diff).edges[0].after.badges.length, 1);
  const [edge] = shown(diff, { open: () => false }).edges;
  assert.deepEqual([edge.after.badges, edge.changed], [[], false]);
});

test("arithmetic on shapes is drawn if it is asked for, marked or selected", () => {
  const shape = { shape: true };
  const diff = diffOf("a b c d e, a e", { b: shape, c: shape, d: { ...shape, declined: true } });
  assert.equal(edgesOf(shown(diff)), "d→e a→e");
  assert.equal(nodesOf(shown(diff, { keep: "b" })), "a b d e");
  assert.equal(nodesOf(shown(diff, { shapes: true })), "a b c d e");
});

test("Changed only keeps the changes and their neighbours, and bridges the gaps", () => {
  const diff = diffOf("a b c d e f g h i", { b: CHANGED, h: { declined: true } });
  assert.equal(edgesOf(shown(diff, { changedOnly: true })), "a→b b→c g→h h→i c…g");
});

test("a bridge starts at the last kept node upstream", () => {
  const diff = diffOf("a b e f g h, c d e", { a: CHANGED, c: CHANGED, h: CHANGED });
  assert.equal(edgesOf(shown(diff, { changedOnly: true })), "a→b g→h c→d d…g");
});

test("with no change, Changed only leaves the selected node and its neighbours, or nothing", () => {
  const diff = diffOf("a b c d e");
  assert.equal(nodesOf(shown(diff, { changedOnly: true, keep: "c" })), "b c d");
  assert.equal(nodesOf(shown(diff, { changedOnly: true })), "");
});

test("an edge over more than 24 rows is a stub, unless it is its source's shortest", () => {
  const { edges } = shown(diffOf(`${chain(30)}, n00 n24, n00 n25, mask n29`));
  assert.equal(edgesOf({ edges: edges.filter((edge) => edge.stub) }), "n00→n25");
});

test("the arrows visit marked nodes, or those whose name or operator is searched for", () => {
  const { nodes } = diffOf("add conv norm stem", {
    add: { declined: true },
    norm: { before: { op: "BatchNormalization" }, after: null, change: "removed" },
    stem: { after: { op: "Conv" } },
  });
  const found = (query) => stopsIn(nodes, query).map(({ node }) => node);
  assert.deepEqual(found(" "), ["add", "norm"]);
  assert.deepEqual(found(" CONV "), ["conv", "stem"]);
  assert.deepEqual(found("batch"), ["norm"]);
});

test("a node is found by its tensors and by what the file adds to it, an exact match first", () => {
  const { nodes } = diffOf("a b c", { a: { tensors: ["w10"] }, b: { tensors: ["b.out", "w1"] } });
  assert.deepEqual(stopsIn(nodes, "w1"), [
    { node: "b", tensor: "w1" },
    { node: "a", tensor: "w10" },
  ]);
  assert.equal(stopsIn(nodes, "sum", new Map([["c", "+ Sum"]]))[0].node, "c");
});
