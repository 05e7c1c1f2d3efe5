// Runs inside Netron's sandboxed frame, as a classic script. Netron's files and each model arrive
// by message. Its stock host asks for consent, reports usage and expires; this one does none of it.

/** @import { Browser } from "netron/browser.js" */
/** @import { NetronFiles } from "../core/topics.js" */

/**
 * What the page sends, one of these at a time.
 * @typedef {object} ToFrame
 * @property {NetronFiles & { worker: string }} [netron]
 * @property {Uint8Array} [model]
 * @property {string | null} [node]
 * @property {boolean} [dark]
 */

/** @param {string} text */
const blob = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));

/** @param {NetronFiles & { worker: string }} files */
async function start({ modules, metadata, worker }) {
  /** @type {Record<string, string>} */
  const imports = {};
  for (const [name, text] of Object.entries(modules)) {
    imports[`netron/${name}`] = blob(text.replace(/(from |import\()'\.\//g, "$1'netron/"));
  }
  const map = Object.assign(document.createElement("script"), { type: "importmap" });
  map.textContent = JSON.stringify({ imports });
  document.head.append(map);

  // Netron's modules leave here what they do not export.
  const { exports } = Object.assign(window, { exports: {} });
  const base = await import("netron/base.js");
  const { View } = await import("netron/view.js");
  await import("netron/browser.js");
  const { browser } = /** @type {{ browser: Browser }} */ (exports);

  class Host extends browser.Host {
    /** @param {object} view */
    async view(view) {
      this._view = view;
    }
    async start() {}
    /** @param {string} id */
    async require(id) {
      const name = `netron/${id.slice(2)}.js`;
      return name in imports ? import(name) : { ModelFactory: OtherFormat };
    }
    /** @param {string} file */
    async asset(file) {
      return file === "onnx-metadata.json" ? metadata : "[]";
    }
    worker() {
      return new Worker(blob(worker));
    }
    event() {}
    exception() {}
    openURL() {}
  }
  class OtherFormat {
    async match() {}
  }

  const host = new Host();
  const view = new View(host);
  await view.start();
  return {
    /** @param {Uint8Array} bytes */
    open: (bytes) =>
      host._openContext(
        new browser.Context(host, "", "model.onnx", null, new base.BinaryStream(bytes)),
      ),
    /** @param {string | null} name */
    select(name) {
      const node = name && view.activeTarget?.nodes.find((node) => node.name === name);
      const found = view.target?.select(node ? [node] : [], "sidebar");
      if (node && found) view.target?.scrollTo(found, "instant");
    },
  };
}

/**
 * Have Netron's dark styles follow JupyterLab's theme, and not the system's.
 * @param {boolean} dark
 */
function setTheme(dark) {
  const rules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules]);
  darkRules ??= rules
    .filter((rule) => rule instanceof CSSMediaRule)
    .filter((rule) => rule.media.mediaText.includes("prefers-color-scheme"));
  for (const rule of darkRules) rule.media.mediaText = dark ? "all" : "not all";
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
}

/** @type {CSSMediaRule[] | null} */
let darkRules = null;
/** @type {Awaited<ReturnType<typeof start>> | null} */
let netron = null;
/** @type {string | null} */
let selected = null;
let queue = Promise.resolve();
/** @type {Uint8Array | null} */
let newest = null;

/** @param {MessageEvent<ToFrame>} message */
function receive({ source, data }) {
  if (source !== parent) return;
  if (data.dark !== undefined) return setTheme(data.dark);
  if (data.node !== undefined) selected = data.node;
  if (data.model) newest = data.model;
  const handle = async () => {
    if (data.netron) netron = await start(data.netron);
    if (data.model === newest) await netron?.open(data.model);
    netron?.select(selected);
  };
  queue = queue.then(handle).catch((error) => parent.postMessage({ error: error.message }, "*"));
}

addEventListener("message", receive);
