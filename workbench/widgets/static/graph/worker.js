// Runs Netron's copy of dagre in a Web Worker, and remembers its last few layouts.

import { describe, read } from "./layout.js";

/** @import { Layout, Outline } from "./types.js" */

const REMEMBERED = 12;
/** @type {Layout} */
const EMPTY = { boxes: new Map(), lines: new Map(), width: 1, height: 1 };

export class LayoutWorker {
  /** @type {Map<string, Layout>} */
  #known = new Map();
  #url;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {string | null} */
  #pending = null;

  /** @param {string} source The worker's script. */
  constructor(source) {
    this.#url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  }

  /**
   * Call `use` with the layout: at once if it is known, and never if another is asked for first.
   * @param {Outline} outline
   * @param {boolean} pairsAsNodes
   * @param {(layout: Layout) => void} use
   * @param {(message: string) => void} fail
   */
  find(outline, pairsAsNodes, use, fail) {
    const request = describe(outline, pairsAsNodes);
    const key = JSON.stringify(request);
    if (this.#pending !== null && this.#pending !== key) this.#stop();
    const known = outline.nodes.length ? this.#known.get(key) : EMPTY;
    if (known) return use(known);
    this.#worker ??= new Worker(this.#url);
    this.#worker.onerror = (event) => {
      this.#stop();
      fail(event.message);
    };
    this.#worker.onmessage = ({ data }) => {
      const layout = read(data);
      this.#pending = null;
      this.#known.set(key, layout);
      const [oldest] = this.#known.keys();
      if (this.#known.size > REMEMBERED) this.#known.delete(oldest);
      use(layout);
    };
    if (this.#pending !== key) this.#worker.postMessage(request);
    this.#pending = key;
  }

  close() {
    this.#stop();
    URL.revokeObjectURL(this.#url);
  }

  #stop() {
    this.#worker?.terminate();
    this.#worker = this.#pending = null;
  }
}
