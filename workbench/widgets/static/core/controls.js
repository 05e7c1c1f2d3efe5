// The few controls that every panel is made from.

import { h, live, s } from "./dom.js";
import { placeOf } from "./format.js";
import { effect, signal } from "./signals.js";

/** @import { Attributes, Child, On } from "./elements.js" */
/** @import { Topic } from "./kernel.js" */
/** @import { Signal } from "./signals.js" */

/** @typedef {[value: string, label: string][]} Choices */
/** @typedef {(event: On<MouseEvent>) => void} Click */

const ICONS = {
  previous: "M10 3 5 8l5 5",
  next: "m6 3 5 5-5 5",
  up: "m3 10 5-5 5 5",
  down: "m3 6 5 5 5-5",
  close: "m4 4 8 8M12 4l-8 8",
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  fit: "M2 6V3h3M14 6V3h-3M2 10v3h3M14 10v3h-3",
  expand: "M9 2h5v5M14 2 9.5 6.5M7 14H2V9M2 14l4.5-4.5",
  undo: "M6 3 3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H6",
  redo: "m10 3 3 3-3 3M13 6H6.5a3.5 3.5 0 0 0 0 7H10",
  pin: "M5 2h6M6 2v4L4 10h8l-2-4V2M8 10v4",
  code: "M5 4 1.5 8 5 12M11 4l3.5 4-3.5 4",
  save: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  options: "M2 5h12M2 11h12M6 3v4M10 9v4",
  rail: "M2 3h12v10H2zM6 3v10",
  warning: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
};

/** @param {keyof typeof ICONS} name */
export const icon = (name) =>
  s("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, s("path", { d: ICONS[name] }));

/**
 * @param {Child} label
 * @param {Click} onclick
 * @param {Attributes} attributes
 */
export const button = (label, onclick, attributes = {}) =>
  h("button.button", { type: "button", onclick, ...attributes }, label);

/**
 * @param {keyof typeof ICONS} name
 * @param {string} title
 * @param {Click} onclick
 * @param {Attributes} attributes
 */
export const iconButton = (name, title, onclick, attributes = {}) =>
  h(
    "button.quiet",
    { type: "button", title, "aria-label": title, onclick, ...attributes },
    icon(name),
  );

/**
 * A drop-down. `choice` is a signal, or has a `value` like one.
 * @param {string} title
 * @param {Choices} choices
 * @param {{ value: string | undefined }} choice
 * @param {Attributes<HTMLSelectElement>} attributes
 */
export function select(title, choices, choice, attributes = {}) {
  const options = choices.map(([value, label]) => h("option", { value }, label));
  return h(
    "select",
    {
      title,
      "aria-label": title,
      value: () => choice.value,
      onchange: (event) => (choice.value = event.currentTarget.value),
      ...attributes,
    },
    options,
  );
}

/**
 * A row of buttons of which one is down.
 * @param {string} title
 * @param {Choices} choices
 * @param {Signal<string>} choice
 */
export function segments(title, choices, choice) {
  /** @param {Choices[number]} choice */
  const segment = ([value, label]) =>
    button(label, () => (choice.value = value), { "aria-pressed": () => choice.value === value });
  return h("div.segments", { role: "group", "aria-label": title }, choices.map(segment));
}

/**
 * @param {string} label
 * @param {Signal<boolean>} on
 * @param {Attributes} attributes
 */
export function checkbox(label, on, attributes = {}) {
  return h(
    "label.check",
    attributes,
    h("input", {
      type: "checkbox",
      checked: () => on.value,
      onchange: (event) => (on.value = event.currentTarget.checked),
    }),
    label,
  );
}

/** @type {(tone: string, label: string, shape?: string) => HTMLElement} */
export const swatch = (tone, label, shape) =>
  h("span.key", h("i.swatch", { "data-tone": tone, "data-shape": shape }), label);

/**
 * A line of a docstring, with its `code` set as such.
 * @param {string} text
 */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("span.mono", part) : part));

/**
 * The first few of some things, and a button that shows the rest.
 * @template T
 * @param {T[]} items
 * @param {number} few
 * @param {(item: T, index: number) => Child} draw
 */
export function some(items, few, draw) {
  const all = signal(items.length <= few + 1);
  return live(h("span.contents"), () => [
    (all.value ? items : items.slice(0, few)).map(draw),
    !all.value &&
      h(
        "button.link.more",
        { type: "button", onclick: () => (all.value = true) },
        `and ${items.length - few} more`,
      ),
  ]);
}

/** @type {(title: string, note: Child, plot: HTMLElement) => HTMLElement} */
export const card = (title, note, plot) =>
  h("figure", h("figcaption", h("b", title), h("span.faint", note)), plot);

/** @param {string} text */
export const empty = (text) => h("div.empty", text);

/** @param {string} message */
export const failure = (message) => h("div.failure", { role: "alert" }, icon("warning"), message);

/** @param {string} text */
export const waiting = (text) => h("div.empty", { role: "status" }, h("i.spinner"), text);

/**
 * What `draw` makes of a topic's data: dimmed while stale, or a line on why there is none.
 * @template Data
 * @param {Topic<Data>} topic
 * @param {string} waitingFor
 * @param {(data: Data) => Child} draw
 * @param {HTMLElement} box
 */
export function answer(topic, waitingFor, draw, box = h("div")) {
  return live(dimmed(topic, box), () => {
    if (topic.error.value) return failure(topic.error.value);
    return topic.data.value === undefined ? waiting(waitingFor) : draw(topic.data.value);
  });
}

/**
 * Mark `element` as busy, which dims it, while what it shows belongs to an earlier setting.
 * @param {Topic<unknown>} topic
 * @param {HTMLElement} element
 */
export function dimmed(topic, element) {
  effect(() => element.setAttribute("aria-busy", String(topic.stale.value)));
  return element;
}

/** @type {(kernel: { integer: boolean, piece?: number }) => Child} What it computed in, and where. */
export const ranIn = ({ integer, piece }) =>
  h(
    "span.tag",
    { "data-tone": integer ? "integer" : piece === 0 ? "warning" : "float" },
    [integer ? "integer" : "float", placeOf(piece)].filter(Boolean).join(", "),
  );
