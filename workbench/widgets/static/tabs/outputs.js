// The Outputs tab: what both models answered for a sample, and where that sample's error enters.

import { budgetChart } from "../charts/budget.js";
import { polyline } from "../charts/chart.js";
import { errorChart } from "../charts/error.js";
import { clamp } from "../core/clamp.js";
import { answer, empty, failure, iconButton, some } from "../core/controls.js";
import { h, live, s } from "../core/dom.js";
import { computed, signal } from "../core/signals.js";
import { exhibit } from "./exhibits.js";

/** @import { Choosing } from "../charts/chart.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { SampleCard, SampleOutputs, Topics } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const ENTERS = "Where this sample's error enters";
const OUTPUTS = 3;

/** @param {Tab} app */
export function outputsTab({ topic, ui }) {
  const [total, worst] = [topic("sample_count"), topic("worst_samples")];
  /** @type {Signal<number | null>} Until one is chosen, it is the one that changed most. */
  const picked = signal(null);
  const number = computed(() => picked.value ?? worst.data.value?.[0]?.number ?? 0);
  const outputs = topic("outputs", () => ({ sample: number.value }));
  // The first sample only fills the wait for the others, and is not worth a backward pass.
  const settled = () => picked.value !== null || !worst.stale.value;
  const error = topic("sample_error", () => (settled() ? { sample: number.value } : null));
  const rate = signal("");

  /** @param {number} wanted */
  const go = (wanted) => {
    picked.value = clamp(Math.round(wanted) || 0, 0, (total.data.value ?? 1) - 1);
    field.value = String(picked.value);
  };
  const field = h("input.number", {
    type: "number",
    min: 0,
    "aria-label": "Sample",
    value: () => String(number.value),
    onchange: () => go(field.valueAsNumber),
  });
  const chooser = h(
    "div.group",
    live(h("h4.grow"), () => [
      "Changed most",
      worst.data.value?.[0] && `, by ${worst.data.value[0].by}`,
    ]),
    h("span.faint", "or any sample:"),
    iconButton("previous", "Previous sample", () => go(number.value - 1)),
    field,
    iconButton("next", "Next sample", () => go(number.value + 1)),
    live(h("span.faint"), () => total.data.value !== undefined && `0 to ${total.data.value - 1}`),
  );

  /** @param {SampleCard} card */
  const thumbnail = ({ number: own, title, figure, flipped, picture, wave, text }) =>
    h(
      "button.sample",
      {
        type: "button",
        title: title + (flipped ? "\nThe quantized model decides otherwise." : ""),
        "data-key": `sample ${own}`,
        "aria-pressed": () => number.value === own,
        onclick: () => go(own),
      },
      picture ? h("img", { src: picture, alt: title }) : wave ? envelope(wave) : h("span", text),
      h("small", { "data-failed": flipped }, flipped && "≠ ", figure),
    );
  /** @param {SampleCard[]} cards */
  const strip = (cards) =>
    cards.length ? cards.map(thumbnail) : empty("No sample's output changed.");

  /** @param {SampleOutputs} sample */
  const sideBySide = ({ title, inputs, outputs }) => [
    h("h3", title),
    h(
      "div.exhibits",
      inputs.map((each) => exhibit(each, rate)),
      h(
        "div.stack",
        some(outputs, OUTPUTS, (each) => exhibit(each, rate)),
      ),
    ),
  ];
  /** @type {Choosing<{ node: string, tensor: string }>} */
  const selection = { choose: ui.choose, chosen: (row) => row.node === ui.node.value };
  /** @param {Topics["sample_error"]["data"]} found */
  const enters = ({ budget, layers = [] }) =>
    budget
      ? budgetChart(budget, selection, ENTERS)
      : layers.length > 0 && errorChart(layers, selection, ENTERS);

  const shown = h(
    "div.sheets",
    answer(outputs, "Running both models…", sideBySide, h("div.stack", { "data-role": "outputs" })),
    answer(error, "Finding where this sample's error enters…", enters),
  );
  const page = h(
    "div.fill",
    { hidden: () => Boolean(total.error.value) },
    h(
      "div.upper.samples",
      chooser,
      answer(worst, "Comparing every sample…", strip, h("div.strip")),
    ),
    shown,
  );
  return [live(h("div"), () => total.error.value && failure(total.error.value)), page];
}

/** @param {number[]} peaks From 0 to 1. */
function envelope(peaks) {
  const d = peaks
    .map((peak, index) =>
      polyline([
        [index, -peak],
        [index, peak],
      ]),
    )
    .join("");
  return s(
    "svg",
    { viewBox: `0 -1.1 ${peaks.length} 2.2`, preserveAspectRatio: "none" },
    s("path", { d }),
  );
}
