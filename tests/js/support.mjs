// Small graphs, and stand-ins for the kernel's channel and for the layout worker.

import { Kernel } from "#static/core/kernel.js";

/** Wait until effects have run and messages have been sent. */
export const settled = () => new Promise((resume) => setTimeout(resume));

/** A `Kernel` that has been told of setting 0, what it has sent, and ways to play the other end. */
export function connected() {
  const sent = [];
  const kernel = new Kernel((message) => sent.push(message));
  const tell = (message, buffers) => {
    kernel.receive(message, buffers);
    return settled();
  };
  kernel.receive({ type: "state", state: { setting: 0 } });
  return {
    kernel,
    tell,
    sent: (type) => sent.filter((message) => message.type === type),
    state: (state) => tell({ type: "state", state }),
    answer: (name, data, { setting = 0, args = {}, final = true } = {}) =>
      tell({ type: "answer", setting, key: JSON.stringify([name, args]), data, final }),
  };
}

/** A diff from paths such as `"a b c, a c"`. `facts` has more fields for some of the nodes. */
export function diffOf(paths, facts = {}, scopes = []) {
  const runs = paths.split(",").map((path) => path.trim().split(" "));
  const [state, bare] = [{ op: "Relu" }, { badges: [] }];
  const plain = { scope: "", before: state, after: state, change: null, declined: false };
  const edge = (from, to) => ({ from, to, before: bare, after: bare, changed: false });
  return {
    subject: "",
    nodes: [...new Set(runs.flat())].sort().map((name) => ({ name, ...plain, ...facts[name] })),
    edges: runs.flatMap((run) => run.slice(1).map((to, index) => edge(run[index], to))),
    scopes,
  };
}

/** Three folds, `B` to `D`, of two nodes each. All of them read `a0`. */
export function folded(facts = {}) {
  const homes = ["b1", "b2", "c1", "c2", "d1", "d2"].map((name) => [
    name,
    { scope: name[0].toUpperCase(), layer: true, ...facts[name] },
  ]);
  const scopes = ["B", "C", "D"].map((path) => ({ path, owner: path, parent: "", title: path }));
  return diffOf("a b1 b2 c1 c2 d1 d2 z, a0 b1, a0 c1, a0 d1", Object.fromEntries(homes), scopes);
}

/** The path `n00 n01 …`. */
export const chain = (length) =>
  Array.from({ length }, (_, index) => `n${String(index).padStart(2, "0")}`).join(" ");

/** Replace `Worker` by one that puts the nodes in a column, 100 apart. Returns its open requests. */
export function fakeWorkers() {
  const requests = [];
  globalThis.Worker = class {
    postMessage({ nodes }) {
      const placed = nodes.map((node, row) => ({ ...node, x: 0, y: 100 * row }));
      requests.push({
        finish: () => this.ended || this.onmessage({ data: { nodes: placed, edges: [] } }),
        fail: (message) => this.onerror({ message }),
      });
    }
    terminate() {
      this.ended = true;
    }
  };
  return requests;
}
