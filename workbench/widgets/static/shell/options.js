// A control for each option of a pass, chosen by the option's type.

import { button, prose } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { words } from "../core/format.js";
import { effect, signal } from "../core/signals.js";

/** @import { Kernel } from "../core/kernel.js" */
/** @import { Option, Scalar } from "../core/messages.js" */
/** @import { Computed, Signal } from "../core/signals.js" */

/**
 * @param {Kernel} kernel
 * @param {Computed<Option[]>} options
 * @param {(option: string, value: Option["value"]) => void} edit
 */
export function optionControls(kernel, options, edit) {
  return options.peek().map((option, index) => {
    const value = kernel.control(
      () => options.value[index].value,
      (value) => edit(option.name, value),
    );
    const [control, remark] = controlFor(kernel, option, value);
    control.dataset.option = option.name;
    const field = h("label.field", words(option.name), control);
    return h("div.field", field, remark, h("small", prose(option.help)));
  });
}

/**
 * @param {Kernel} kernel
 * @param {Option} option
 * @param {{ value: Option["value"] }} bound
 * @returns {[control: HTMLElement, remark?: HTMLElement]}
 */
function controlFor(kernel, { kind, choices }, bound) {
  switch (kind) {
    case "switch":
      return [
        h("input", {
          type: "checkbox",
          checked: () => Boolean(bound.value),
          onchange: ({ currentTarget }) => (bound.value = currentTarget.checked),
        }),
      ];
    case "choice":
      return [
        h(
          "select",
          {
            value: () => choices.indexOf(/** @type {Scalar} */ (bound.value)),
            onchange: ({ currentTarget }) => (bound.value = choices[currentTarget.selectedIndex]),
          },
          choices.map((choice, index) => h("option", { value: index }, String(choice))),
        ),
      ];
    case "number":
    case "text": {
      /** @param {HTMLInputElement} field */
      const read = (field) => (kind === "text" ? field.value : field.value ? +field.value : null);
      return [
        h("input", {
          type: kind,
          step: "any",
          value: () => String(bound.value ?? ""),
          onchange: ({ currentTarget }) => (bound.value = read(currentTarget)),
        }),
      ];
    }
    case "names":
      return list(kernel, bound, "one to a line", parseNames);
    case "table":
      return list(kernel, bound, `name = ${choices[0]}`, (text) => parseTable(text, choices));
  }
}

/**
 * A list that is refused stays as it was typed, marked as such, so that one typo costs one line.
 * @param {Kernel} kernel
 * @param {{ value: Option["value"] }} bound
 * @param {string} placeholder
 * @param {(text: string) => Option["value"]} parse
 * @returns {[HTMLElement, HTMLElement]}
 */
function list(kernel, bound, placeholder, parse) {
  /** @type {Signal<string | null>} */
  const refused = signal(null);
  /** @type {string | null} What was typed, until another change is made. */
  let typed = null;
  let waiting = false;
  effect(() => {
    const [ahead, error] = [kernel.ahead.value, kernel.state.value?.error];
    if (ahead && !waiting) typed = null;
    waiting &&= ahead;
    if (!ahead && error && typed !== null) refused.value = typed;
  });
  const text = () => refused.value ?? linesOf(bound.value).join("\n");
  const area = h("textarea", {
    rows: () => Math.min(5, text().split("\n").length + 1),
    wrap: "off",
    placeholder,
    value: text,
    "aria-invalid": () => refused.value !== null,
    onchange: () => {
      [typed, waiting, refused.value] = [area.value, true, null];
      bound.value = parse(area.value);
    },
  });
  const discard = () => ([typed, refused.value] = [null, null]);
  const remark = () => refused.value !== null && ["Not applied. ", button("Discard", discard)];
  return [area, live(h("span.refused"), remark)];
}

/** @param {Option["value"]} value */
const linesOf = (value) =>
  Array.isArray(value) ? value : Object.entries(value ?? {}).map((entry) => entry.join(" = "));

/** @param {string} text */
export const parseNames = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/**
 * Lines of `name = choice`. What is not a choice stays text, for the kernel to refuse.
 * @param {string} text
 * @param {Scalar[]} choices
 * @returns {Record<string, Scalar>}
 */
export function parseTable(text, choices) {
  const entries = parseNames(text).map((line) => {
    const [, name = line, given = ""] = line.match(/^(.*?)\s*=\s*([^=]*)$/) ?? [];
    return [name, choices.find((choice) => String(choice) === given) ?? given];
  });
  return Object.fromEntries(entries);
}
