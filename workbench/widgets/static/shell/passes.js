// A switch for every pass, with what it changed and its options.

import { iconButton } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live } from "../core/dom.js";
import { count } from "../core/format.js";
import { computed, computedJson, signal } from "../core/signals.js";
import { optionControls } from "./options.js";

/** @import { On } from "../core/elements.js" */
/** @import { Option, Pass } from "../core/messages.js" */
/** @import { App } from "./selection.js" */

/** @param {App} app */
export function passes({ kernel, ui }) {
  const tallies = kernel.topic("tallies");
  // Between a click and the kernel's answer the switches stay as the user left them.
  /** @type {Pass[]} */
  let settled = [];
  const current = computed(() => {
    if (!kernel.ahead.value) settled = kernel.state.value?.passes ?? [];
    return settled;
  });
  const names = computedJson(() => current.value.map(({ name, stage }) => ({ name, stage })));

  /** @param {string} name */
  const row = (name) => {
    const pass = () => defined(current.value.find((pass) => pass.name === name));
    const expanded = signal(false);
    const options = computedJson(() => pass().options);
    const { summary } = defined(current.peek().find((pass) => pass.name === name));
    /** @param {On<Event, HTMLInputElement>} event */
    const onchange = (event) => {
      kernel.change("switch", { name, on: event.currentTarget.checked });
      ui.step.value = name;
    };
    const tally = computed(() => (pass().enabled ? tallies.data.value?.[name] : null));
    /** @type {(option: string, value: Option["value"]) => void} */
    const edit = (option, value) => {
      kernel.change("set_option", { name, option, value });
      ui.step.value = name;
    };
    const expand = () => {
      expanded.value = !expanded.value;
      requestAnimationFrame(() => whole.scrollIntoView({ block: "nearest" }));
    };
    const whole = h(
      "div.pass",
      {
        "data-pass": name,
        "data-off": () => !pass().enabled,
        "aria-current": () => ui.step.value === name,
      },
      h(
        "div.switch",
        h("input", {
          type: "checkbox",
          "aria-label": name,
          checked: () => pass().enabled,
          onchange,
        }),
        h("button.mono", { type: "button", title: summary, onclick: () => ui.show(name) }, name),
        options.peek().length > 0 &&
          iconButton("options", `Options of ${name}`, expand, {
            "aria-expanded": () => expanded.value,
            "data-edited": () => pass().options.some((option) => option.edited),
          }),
        live(
          h("span.tally", {
            "aria-busy": () => tallies.stale.value,
            title: () =>
              tally.value &&
              `${count(tally.value.changed, "change")}, ${tally.value.declined} declined`,
          }),
          () => tally.value && String(tally.value.changed || "·"),
        ),
      ),
      live(h("div.options"), () => expanded.value && optionControls(kernel, options, edit)),
    );
    return whole;
  };

  return live(h("div"), () =>
    [...Map.groupBy(names.value, ({ stage }) => stage)].map(([stage, members]) => [
      h("h4", stage),
      members.map(({ name }) => row(name)),
    ]),
  );
}
