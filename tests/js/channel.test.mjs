import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "#static/core/channel.js";

const STATE = { type: "state", state: { setting: 0 } };
const turn = () => new Promise(setImmediate);

/** A widget's model, with what it was sent and each way in which news can reach the page. */
function opened({ mock }, send = () => {}) {
  mock.timers.enable({ apis: ["setTimeout"] });
  const [sent, ways] = [[], {}];
  const way = (name) => (listener) => (ways[name] = listener);
  const kernel = connect({
    get: () => ({ id: "mine" }),
    send: (message) => send(sent.push(message.type)),
    on: (_, listener) => way("anywidget")(listener),
    widget_manager: {
      get_model: async (id) => id === "mine" && { comm: { on_msg: way("comm") } },
      kernel: { disposed: { connect: way("disposed") }, statusChanged: { connect: way("status") } },
    },
  });
  const wait = async (ms) => {
    mock.timers.tick(ms);
    await turn();
  };
  return { kernel, sent, ways, wait };
}

test("it says hello until it is answered, and only then asks for anything", async (context) => {
  const { kernel, sent, ways, wait } = opened(context);
  kernel.topic("size");
  await wait(500);
  ways.anywidget(STATE, []);
  await turn();
  await wait(60_000);
  assert.deepEqual(sent, ["hello", "hello", "watch"]);
});

test("if no answer comes through anywidget, it listens to the channel itself", async (context) => {
  const { kernel, ways, wait } = opened(context);
  await wait(500);
  ways.comm({ content: { data: { method: "custom", content: STATE } } });
  await turn();
  assert.deepEqual(kernel.state.value, STATE.state);
});

for (const [status, dead] of Object.entries({ busy: false, autorestarting: true, dead: true })) {
  test(`a kernel that is ${status} is ${dead ? "" : "not "}taken for dead`, (context) => {
    const { kernel, ways } = opened(context);
    ways.status(null, status);
    assert.equal(kernel.dead.value, dead);
  });
}

test("a channel that cannot send is dead", (context) => {
  const { kernel } = opened(context, () => assert.fail("Cannot send"));
  assert.equal(kernel.dead.value, true);
});
