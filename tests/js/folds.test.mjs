import assert from "node:assert/strict";
import { test } from "node:test";
import { outline } from "#static/graph/outline.js";
import { contents, marksIn } from "#static/graph/summary.js";
import { folded } from "./support.mjs";

const shown = (diff, open = []) =>
  outline(diff, { open: (name) => open.includes(name), changedOnly: false, shapes: false });
const edgesOf = ({ edges }) => edges.map((e) => `${e.from}${e.stub ? "°" : "→"}${e.to}`).join(" ");

test("closed folds are a chain, and what they all read has a line only to the first", () => {
  assert.equal(edgesOf(shown(folded())), "a→B B→C C→D D→z a0→B a0°C a0°D");
});

test("a node that reads every fold has no line from any", () => {
  const diff = folded();
  for (const from of ["b1", "c1"]) diff.edges.push({ ...diff.edges[0], from, to: "z" });
  assert.match(edgesOf(shown(diff)), /D→z .* B°z C°z$/);
});

test("an open fold is a frame around its nodes", () => {
  const { nodes, scopes } = shown(folded(), ["C"]);
  assert.equal(nodes.map((node) => node.name).join(" "), "a a0 B c1 c2 D z");
  assert.deepEqual(scopes, [folded().scopes[1]]);
});

test("a closed fold is marked if a node in it is, and counts them", () => {
  const diff = folded({
    b1: { change: "changed" },
    b2: { declined: true },
    c1: { declined: true },
  });
  const boxes = shown(diff).nodes.filter((node) => node.fold);
  assert.deepEqual(
    boxes.map((node) => [node.change, node.declined, marksIn(node.fold.members)]),
    [
      ["changed", true, "1 changed, 1 declined"],
      [null, true, "1 declined"],
      [null, false, ""],
    ],
  );
});

test("a fold tells of its formats, the commonest first, as they are on each side", () => {
  const layer = (weight) => ({ weighted: true, before: {}, after: { weight } });
  const port = { port: "past", before: { op: "input" }, after: { op: "input" } };
  const members = [
    layer("w8/ch"),
    layer("w4/32"),
    layer("w4/32"),
    { before: {}, after: null },
    port,
  ];
  assert.deepEqual(contents(members, "before"), ["3 × float", "4 nodes", "1 input"]);
  assert.deepEqual(contents(members, "after"), ["2 × w4/32", "1 × w8/ch", "3 nodes", "1 input"]);
});
