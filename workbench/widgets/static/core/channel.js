// The widget's channel to its kernel, and the two ways in which that fails without a word.

import { inflate } from "./inflate.js";
import { Kernel } from "./kernel.js";

/** @import { FromKernel, Model } from "./messages.js" */

/** In milliseconds: the first wait for a greeting to be answered, and the longest. */
const [SOONEST, LATEST] = [500, 8000];

/**
 * Join a `Kernel` to a widget's model, and greet the other end until it answers.
 * @param {Model} model
 */
export function connect(model) {
  const kernel = new Kernel((message) => {
    try {
      model.send(message);
    } catch {
      kernel.dead.value = true;
    }
  });
  let queue = Promise.resolve(); // so that no message overtakes one that is being inflated
  /** @type {(message: FromKernel, buffers: DataView<ArrayBuffer>[]) => void} */
  const hear = (message, buffers) => {
    const receive = async () => {
      if (message.type !== "answer" || !message.deflated) kernel.receive(message, buffers);
      else kernel.receive({ ...message, data: await inflate(buffers[0]) });
    };
    queue = queue.then(receive).catch(reportError);
  };
  model.on("msg:custom", hear);

  const jupyter = model.widget_manager.kernel;
  jupyter?.disposed.connect(() => (kernel.dead.value = true));
  jupyter?.statusChanged.connect((_, status) => {
    if (/restarting|dead/.test(status)) kernel.dead.value = true;
  });

  // If a busy page takes 2 s to start a widget, anywidget drops all its messages from then on.
  const listenDirectly = async () => {
    const { comm } = await model.widget_manager.get_model(model.get("_options").id);
    comm?.on_msg(({ content: { data }, buffers = [] }) => {
      if (data.method === "custom") hear(data.content, buffers);
    });
  };
  /** @param {number} wait */
  const greet = (wait) => {
    if (kernel.state.peek() || kernel.dead.peek()) return;
    if (wait === 2 * SOONEST) listenDirectly().catch(reportError);
    kernel.hello();
    setTimeout(greet, wait, Math.min(2 * wait, LATEST));
  };
  greet(SOONEST);
  return kernel;
}
