// What anywidget calls: joins the widget's channel to a `Kernel`, and mounts the chosen panel.

import { h } from "./core/dom.js";
import { inflate } from "./core/inflate.js";
import { Kernel } from "./core/kernel.js";
import { effect, root } from "./core/signals.js";
import { selection } from "./shell/selection.js";
import { shell } from "./shell/shell.js";

/** @import { Model } from "./core/messages.js" */

export default () => {
  /** @type {Kernel | undefined} */
  let connected;
  return {
    // A listener that `render` adds goes with its view, and JupyterLab may draw an output again.
    /** @param {{ model: Model }} context */
    initialize({ model }) {
      let queue = Promise.resolve(); // so that no message overtakes one that is being inflated
      model.on("msg:custom", (message, buffers) => {
        const receive = async () => {
          if (message.type !== "answer" || !message.deflated) connected?.receive(message, buffers);
          else connected?.receive({ ...message, data: await inflate(buffers[0]) });
        };
        queue = queue.then(receive).catch(reportError);
      });
    },
    /** @param {{ model: Model, el: HTMLElement }} context */
    render({ model, el }) {
      connected ??= new Kernel((message) => model.send(message));
      const kernel = connected;
      const { panel, step, node, height, still } = model.get("_options");
      return root(() => {
        const ui = selection(kernel, { step, node });
        const view = shell(panel, { kernel, ui });
        view.style.setProperty("--height", `${height}px`);
        // The static picture stands in for the view until a kernel has answered.
        effect(() => {
          if (kernel.state.value && !view.parentNode) {
            el.append(view, h("style", `.${still} { display: none; }`));
          }
        });
      });
    },
  };
};
