// The figures that say whether the current setting is worth it, and what the last change did.

import { dimmed, icon, iconButton, select } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { count } from "../core/format.js";
import { computed, computedJson, signal } from "../core/signals.js";
import { LAST } from "./selection.js";
import { verdict } from "./verdict.js";

/** @import { Click } from "../core/controls.js" */
/** @import { Kernel } from "../core/kernel.js" */
/** @import { Headline } from "../core/topics.js" */
/** @import { App } from "./selection.js" */

/** @param {App} app */
export function header(app) {
  const { kernel } = app;
  const targets = computedJson(() => kernel.state.value?.targets ?? []);
  const emulated = computed(() => kernel.state.value?.emulated ?? false);
  const target = kernel.control(
    () => kernel.state.value?.target ?? "",
    (name) => kernel.change("set_target", { name }),
  );
  /** @type {Click} */
  const fullScreen = ({ currentTarget }) =>
    document.fullscreenElement
      ? document.exitFullscreen()
      : currentTarget.closest(".wb-root")?.requestFullscreen();
  return [
    verdict(app),
    h(
      "header.header",
      h(
        "div.identity",
        live(
          h("h3.clip", { title: () => kernel.state.value?.title }),
          () => kernel.state.value?.title,
        ),
        live(h("div"), () => select("Target", targets.value, target)),
      ),
      figure(kernel, "accuracy", "Accuracy"),
      figure(kernel, "latency", "Latency", () => !emulated.value),
      figure(kernel, "confirmation", "In the back end", () => emulated.value),
      figure(kernel, "size", "Size"),
      figure(kernel, "coverage", "Integer layers"),
      iconButton("expand", "Full screen", fullScreen),
    ),
    remarks(app),
  ];
}

/**
 * @param {Kernel} kernel
 * @param {"accuracy" | "latency" | "confirmation" | "size" | "coverage"} name
 * @param {string} title
 * @param {() => boolean} shown
 */
function figure(kernel, name, title, shown = () => true) {
  const topic = kernel.topic(name, () => (shown() ? {} : null));
  const draw = () => {
    /** @type {Partial<Headline>} */
    const blank = { value: "–", detail: topic.error.value ?? "measuring…" };
    const { label = title, value, detail, help, bad, seen } = topic.data.value ?? blank;
    const refining = seen != null && !topic.stale.value && !topic.final.value;
    return [
      h("h4", label, refining && ` · ${seen} so far`),
      h("span.value", { "data-bad": bad, title: help }, value),
      h("span.faint", { title: help ?? detail }, detail),
    ];
  };
  const content = h("div", { "data-figure": name, "data-final": () => topic.final.value });
  return h("div.figure", { hidden: () => !shown() }, live(dimmed(topic, content), draw));
}

/** @param {App} app */
function remarks({ kernel, ui }) {
  const previous = computed(() => kernel.state.value?.previous);
  const args = () => (previous.value == null ? null : { against: previous.value });
  const change = kernel.topic("last_change", args);
  const warnings = kernel.topic("warnings");
  const found = () => warnings.data.value ?? [];
  const listed = signal(false);
  const lastChange = () => {
    if (!kernel.state.value?.passes) return h("span.faint", "Both files are measured as they are.");
    if (!args()) return h("span.faint", "Switch a pass off or on to see what it is worth.");
    const text = change.stale.value ? "measuring…" : (change.error.value ?? change.data.value);
    return h(
      "button",
      { type: "button", "data-key": "last", onclick: () => ui.show(LAST) },
      h("span.faint", "Last change "),
      h("b", kernel.state.value.change),
      ": ",
      h("span", { "data-role": "change", "aria-busy": change.stale.value }, text),
    );
  };
  const alert = () =>
    found().length > 0 &&
    h(
      "button.alert",
      {
        type: "button",
        "data-key": "warnings",
        "aria-expanded": listed.value,
        onclick: () => (listed.value = !listed.value),
      },
      icon("warning"),
      count(found().length, "warning"),
    );
  const list = () =>
    listed.value &&
    found().length > 0 &&
    h(
      "ul.warnings",
      found().map((text) => h("li", text)),
    );
  return [live(h("div.remarks"), () => [lastChange(), alert()]), live(h("div"), list)];
}
