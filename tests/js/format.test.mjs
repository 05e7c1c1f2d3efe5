import assert from "node:assert/strict";
import { test } from "node:test";
import {
  count,
  decibels,
  duration,
  fixed,
  number,
  percent,
  share,
  tail,
} from "#static/core/format.js";

const all = (format, ...values) => values.map((value) => format(value)).join(" | ");

test("a number has three digits, and loses none before the point", () => {
  assert.equal(all(number, 0, 0.5, -0.012345, 12.345, 123456), "0 | 0.5 | −0.0123 | 12.3 | 123456");
  assert.equal(number(97.256, 4), "97.26");
});

test("a tiny or a huge number has an exponent", () => {
  assert.equal(all(number, 0.001, 0.00025, 1e-10, 1234567), "0.001 | 2.5e-4 | 1e-10 | 1.23e+6");
});

test("what the kernel sends for infinity is written as such", () => {
  assert.equal(all(number, 1e300, -1e300), "∞ | −∞");
  assert.equal(all(decibels, 1e300, -1e300, 31.26), "∞ dB | −∞ dB | 31.3 dB");
});

test("what rounds to zero has no sign", () => {
  assert.equal(all(fixed, -0.04, -0.06, -10), "0.0 | −0.1 | −10.0");
  assert.equal(fixed(-0.4, 0), "0");
});

test("a missing figure is a dash, without a unit", () => {
  for (const format of [number, fixed, decibels, percent, duration]) {
    assert.equal(all(format, null, undefined), "– | –");
  }
});

test("a share that is not zero is never written as zero", () => {
  assert.equal(all(percent, 0, 1e-9, 0.00012, 0.256, 1), "0% | < 0.001% | 0.012% | 26% | 100%");
});

test("less than a millisecond is written in microseconds", () => {
  assert.equal(all(duration, 0.0421, 1, 1234.5), "42.1 µs | 1 ms | 1235 ms");
});

test("a count has a plural and a thousands separator", () => {
  assert.equal(
    all((n) => count(n, "node"), 0, 1, 2500),
    "0 nodes | 1 node | 2,500 nodes",
  );
});

test("a long name keeps its end", () => {
  assert.equal(
    all((name) => tail(name, 6), "1/conv", "block1/conv"),
    "1/conv | …/conv",
  );
});

test("a share has a decimal only below a tenth, and is never rounded to nothing", () => {
  assert.equal(
    all(share, 1, 0.456, 0.0996, 0.0234, 0.0004, 0),
    "100% | 46% | 10% | 2.3% | < 0.1% | 0%",
  );
});
