// A control for each option of a pass, chosen by the option's type.

import { prose } from "../core/controls.js";
import { h } from "../core/dom.js";
import { words } from "../core/format.js";

/** @import { Option, Scalar } from "../core/messages.js" */

/**
 * @param {string} pass
 * @param {Option[]} options
 * @param {(option: string, value: Option["value"]) => void} edit
 */
export function optionControls(pass, options, edit) {
  return options.map((option) => {
    const control = controlFor(option, (value) => edit(option.name, value));
    Object.assign(control.dataset, { key: `${pass} ${option.name}`, option: option.name });
    return h("label.field", words(option.name), control, h("small", prose(option.help)));
  });
}

/**
 * @param {Option} option
 * @param {(value: Option["value"]) => void} set
 * @returns {HTMLElement}
 */
function controlFor({ kind, value, choices }, set) {
  switch (kind) {
    case "switch":
      return h("input", {
        type: "checkbox",
        checked: value,
        onchange: ({ currentTarget }) => set(currentTarget.checked),
      });
    case "choice":
      return h(
        "select",
        {
          value: choices.indexOf(value),
          onchange: ({ currentTarget }) => set(choices[currentTarget.selectedIndex]),
        },
        choices.map((choice, index) => h("option", { value: index }, String(choice))),
      );
    case "number":
      return h("input", {
        type: "number",
        step: "any",
        value,
        onchange: ({ currentTarget: field }) => set(field.value ? field.valueAsNumber : null),
      });
    case "text":
      return h("input", {
        type: "text",
        value,
        onchange: ({ currentTarget }) => set(currentTarget.value),
      });
    case "names":
      return textArea(value, "one to a line", (text) => set(parseNames(text)));
    case "table": {
      const lines = Object.entries(value).map((entry) => entry.join(" = "));
      return textArea(lines, `name = ${choices[0]}`, (text) => set(parseTable(text, choices)));
    }
  }
}

/** @type {(lines: string[], placeholder: string, set: (text: string) => void) => HTMLElement} */
const textArea = (lines, placeholder, set) =>
  h("textarea", {
    rows: Math.min(5, lines.length + 1),
    wrap: "off",
    placeholder,
    value: lines.join("\n"),
    onchange: ({ currentTarget }) => set(currentTarget.value),
  });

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
