import assert from "node:assert/strict";
import { test } from "node:test";
import { neighbour, nextSort, sorted } from "#static/core/order.js";

const ROWS = Object.freeze([
  { name: "c", db: 10 },
  { name: "a", db: null },
  { name: "d", db: 9 },
  { name: "b", db: 10 },
  { name: "e", db: 0 },
]);
const names = (sort) =>
  sorted(ROWS, sort)
    .map((row) => row.name)
    .join("");

test("clicks on a heading sort up, down and not at all; ties stay, and gaps go last", () => {
  const first = nextSort(null, "db");
  const second = nextSort(first, "db");
  assert.deepEqual([first, second, nextSort(second, "db")].map(names), ["edcba", "cbdea", "cadbe"]);
});

test("a click on another heading sorts up by that one", () => {
  assert.equal(names(nextSort({ key: "db", sign: -1 }, "name")), "abcde");
});

test("stepping through a list goes around its ends", () => {
  const letters = ["a", "b", "c"];
  assert.deepEqual(
    letters.map((each) => neighbour(letters, each, 1)),
    ["b", "c", "a"],
  );
  assert.deepEqual(
    letters.map((each) => neighbour(letters, each, -1)),
    ["c", "a", "b"],
  );
});

test("from outside a list, next is its first and previous its last", () => {
  assert.equal(neighbour(["a", "b", "c"], null, 1), "a");
  assert.equal(neighbour(["a", "b", "c"], "gone", -1), "c");
  assert.equal(neighbour([], "a", 1), undefined);
});
