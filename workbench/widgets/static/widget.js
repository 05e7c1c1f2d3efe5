// What anywidget calls: joins the widget's channel to a `Kernel`, and mounts the chosen panel.

import { connect } from "./core/channel.js";
import { h } from "./core/dom.js";
import { effect, root } from "./core/signals.js";
import { selection } from "./shell/selection.js";
import { shell } from "./shell/shell.js";

/** @import { Kernel } from "./core/kernel.js" */
/** @import { Model } from "./core/messages.js" */

export default () => {
  /** @type {Kernel} */
  let kernel;
  return {
    // A listener that `render` adds goes with its view, and JupyterLab may draw an output again.
    /** @param {{ model: Model }} context */
    initialize({ model }) {
      kernel = connect(model);
    },
    /** @param {{ model: Model, el: HTMLElement }} context */
    render({ model, el }) {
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
