// The bar under the view: history, what is going on, and ways to take the result away.

import { button, checkbox, icon, iconButton } from "../core/controls.js";
import { defined } from "../core/defined.js";
import { h, live } from "../core/dom.js";
import { computed, effect, signal } from "../core/signals.js";

/** @import { Child } from "../core/elements.js" */
/** @import { Kernel } from "../core/kernel.js" */
/** @import { FileKind } from "../core/messages.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { App } from "./selection.js" */

/** @typedef {FileKind | "python"} Sheet */

const SHOWN = 4;

/**
 * Without `editing`, there is no recipe: only a report to save.
 * @param {App} app
 */
export function footer(app, { editing = true } = {}) {
  const { kernel } = app;
  /** @type {Signal<Sheet | null>} */
  const sheet = signal(null);
  /** @type {(name: Sheet, label: Child) => HTMLElement} */
  const opener = (name, label) =>
    button(label, () => (sheet.value = sheet.value === name ? null : name), {
      "aria-expanded": () => sheet.value === name,
    });
  const close = () => (sheet.value = null);
  const drawSheet = () => {
    if (!sheet.value) return null;
    const content =
      sheet.value === "python" ? pythonSheet(kernel) : saveSheet(kernel, sheet.value, close);
    return [content, iconButton("close", "Close", close)];
  };
  return h(
    "footer",
    live(h("div.sheet", { onkeydown: ({ key }) => key === "Escape" && close() }), drawSheet),
    h(
      "div.footer",
      editing && history(kernel),
      status(app),
      editing && [
        opener("python", [icon("code"), "Copy as Python"]),
        opener("model", "Save model"),
        opener("recipe", "Save recipe"),
      ],
      opener("report", "Report"),
    ),
  );
}

/** @param {Kernel} kernel */
function history(kernel) {
  const state = () => kernel.state.value;
  const pin = () => kernel.do("pin", { setting: defined(state()).setting });
  return [
    iconButton("undo", "Undo", () => kernel.change("undo", {}), { disabled: () => !state()?.undo }),
    iconButton("redo", "Redo", () => kernel.change("redo", {}), { disabled: () => !state()?.redo }),
    iconButton("pin", "Pin this setting, to compare it under Trade-off", pin, {
      "aria-pressed": () => state()?.pins?.some((each) => each === state()?.setting) ?? false,
    }),
  ];
}

/**
 * One line on the work in hand, and on what was last done.
 * @param {App} app
 */
export function status({ kernel }) {
  return live(h("div.status", { role: "status" }), () => {
    if (kernel.ahead.value) return h("span.faint.late", "Waiting for the kernel…");
    const { text, failed } = kernel.notice.value ?? {};
    const { label, done, total } = kernel.progress.value ?? {};
    return [
      label && h("progress", total ? { max: total, value: done } : {}),
      label && h("span.clip.faint", label),
      text && h("span.notice", { "data-failed": failed }, text),
    ];
  });
}

/**
 * The code follows the setting, but the clipboard is taken only on a click.
 * @param {Kernel} kernel
 */
function pythonSheet(kernel) {
  const code = computed(() => kernel.state.value?.python ?? "");
  /** @type {Signal<{ text: string, done: boolean } | null>} */
  const last = signal(null);
  const copy = () => {
    const text = code.peek();
    // Browsers offer the clipboard only to pages from localhost or HTTPS.
    (navigator.clipboard?.writeText(text) ?? Promise.reject()).then(
      () => (last.value = { text, done: true }),
      () => (last.value = { text, done: false }),
    );
  };
  copy();
  const state = () => {
    if (!last.value?.done) return last.value && "Select this and copy it. ";
    if (last.value.text === code.value) return "Copied to the clipboard. ";
    return ["This has changed since it was copied. ", button("Copy again", copy), " "];
  };
  return h(
    "div.grow",
    live(h("p.faint"), () => [state(), "It writes the same file as Save model."]),
    live(h("pre", { tabindex: 0 }), () => code.value),
  );
}

/**
 * @param {Kernel} kernel
 * @param {FileKind} kind
 * @param {() => void} close
 */
function saveSheet(kernel, kind, close) {
  const { files, folder } = defined(kernel.state.peek());
  kernel.notice.value = null;
  const path = h("input.grow", {
    type: "text",
    required: true,
    value: defined(files)[kind],
    "aria-label": "File name",
    oninput: () => (kernel.notice.value = null),
  });
  const shows = signal(false);
  /** @param {boolean} replace */
  const save = (replace) =>
    kernel.do("save", { kind, path: path.value.trim(), replace, samples: shows.value ? SHOWN : 0 });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    save(false);
  };
  /** @param {MouseEvent} event */
  const once = (event) => event.detail > 1 && event.preventDefault();
  let opened = false;
  effect(() => {
    if (kernel.notice.value?.saved && opened) close();
    opened = true;
  });
  requestAnimationFrame(() => path.focus());
  return h(
    "form.grow.group",
    { onsubmit },
    h("span.faint", { title: folder }, `Save the ${kind} in the kernel's folder as`),
    path,
    kind === "report" && checkbox(`with the ${SHOWN} samples that changed most`, shows),
    // A button of its own, in a place of its own, so that no second click or Enter can land on it.
    live(h("span"), () => kernel.notice.value?.exists && button("Replace", () => save(true))),
    h("button.button.primary", { onclick: once }, "Save"),
  );
}
