import assert from "node:assert/strict";
import { test } from "node:test";
import { deferred, link } from "#static/link.js";

// Node imports no blobs, so each becomes a data URL.
const urls = new Set();
globalThis.Blob = class {
  constructor(parts) {
    this.text = parts.join("");
  }
};
URL.createObjectURL = ({ text }) => {
  const url = `data:text/javascript,${encodeURIComponent(text)}#${urls.size}`;
  urls.add(url);
  return url;
};
URL.revokeObjectURL = (url) => urls.delete(url);

test("imports are found from their own folder, and a shared module runs once", async () => {
  const sources = {
    "main.js": `import {\n  log,\n} from "./core/log.js";\nexport { tab } from "./tabs/tab.js";\nexport { log };`,
    "tabs/tab.js": `import { log } from "../core/log.js";\nexport const tab = log.push("tab");`,
    "core/log.js": "export const log = [];",
  };
  assert.deepEqual({ ...(await link(sources, "main.js")) }, { log: ["tab"], tab: 1 });
  assert.equal(urls.size, 0);
});

test("an import of types, or what only looks like an import, is left alone", async () => {
  const main = `/** @import { Box } from "./types.js" */\nexport default 'read from "./a.js"';`;
  assert.equal((await link({ "main.js": main }, "main.js")).default, 'read from "./a.js"');
});

test("an error's stack names the module", async () => {
  const { fail } = await link({ "core/a.js": "export const fail = () => Error();" }, "core/a.js");
  assert.match(fail().stack, /\(workbench\/core\/a\.js:1:/);
});

test("a missing module and a circle are told with the way to them", async () => {
  const [a, b] = ['import { b } from "./b.js";', 'import { a } from "./a.js";'];
  await assert.rejects(link({ "a.js": a }, "a.js"), /No such module: a.js → b.js$/);
  await assert.rejects(
    link({ "a.js": a, "b.js": b }, "a.js"),
    /Circular import: a.js → b.js → a.js$/,
  );
});

test("a widget initializes without loading, and loads once for all its views", async () => {
  const calls = [];
  const note = (name) => (context) => calls.push(`${name} ${context}`);
  const widget = deferred(async () => {
    calls.push("load");
    return { default: () => ({ initialize: note("initialize"), render: note("render") }) };
  })();
  assert.equal(widget.initialize("model"), undefined);
  assert.deepEqual(calls, []);
  await Promise.all([widget.render("left"), widget.render("right")]);
  assert.deepEqual(calls, ["load", "initialize model", "render left", "render right"]);
});
