// The lower half of the Scales tab: one tensor's steps, channels and levels.

import { channelLevels, channelRanges } from "../charts/channels.js";
import { blockMap, shades, tokenSteps } from "../charts/fine.js";
import { stepsInWords } from "../charts/steps.js";
import { answer, card, empty, iconButton, some, swatch } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { count, decibels, number, times } from "../core/format.js";

/** @import { Computed } from "../core/signals.js" */
/** @import { Channels, FineSteps, Granularity, Sides, TensorSteps } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

/**
 * @param {Tab} app
 * @param {Computed<TensorSteps | undefined>} chosen
 * @param {Computed<boolean>} stale Whether `chosen` is of an earlier setting.
 * @param {(by: number) => void} move
 */
export function tensorDetails({ topic, ui }, chosen, stale, move) {
  const about = () =>
    chosen.value && !stale.value ? { ...ui.comparison(), tensor: chosen.value.tensor } : null;
  const [channels, fine] = [topic("channels", about), topic("fine_steps", about)];
  const heading = () =>
    chosen.value
      ? h("h3.clip", { title: chosen.value.tensor }, h("bdi", chosen.value.tensor))
      : h("span.faint", "The selected node has no quantized tensor at this step.");
  const words = () =>
    chosen.value && [
      h("p.faint", stepsInWords(chosen.value)),
      chosen.value.declined &&
        h("p", h("span.tag", { "data-tone": "declined" }, "declined"), " ", chosen.value.declined),
    ];
  return h(
    "div.stack",
    { "data-role": "tensor" },
    h(
      "div",
      h(
        "div.group",
        iconButton("previous", "Previous tensor", () => move(-1), { "data-key": "previous" }),
        iconButton("next", "Next tensor", () => move(1), { "data-key": "next" }),
        live(h("div.contents"), heading),
      ),
      live(h("div"), words),
    ),
    h(
      "div.stack",
      { hidden: () => !chosen.value },
      answer(channels, "Reading its channels…", ranges),
      answer(fine, "Reading its steps…", finer),
    ),
  );
}

/** @param {FineSteps} fine */
function finer({ blocks, tokens, granularity }) {
  if (granularity) return granularities(granularity);
  if (tokens) {
    const note = `${count(tokens.length, "token")} of the calibration data; a static step must reach the dashed line`;
    return card("A step for each token", note, tokenSteps(tokens, 140));
  }
  if (!blocks) return null;
  const { least, most } = shades(blocks.steps);
  const note = `from ${number(least)}, the palest, to ${number(most)}`;
  return card(`A step for each block of ${blocks.size}`, note, blockMap(blocks, 160));
}

/** @param {Granularity} granularity */
function granularities({ tensor, channel, used }) {
  /** @type {(tone: string, way: "tensor" | "channel", own: typeof tensor) => HTMLElement} */
  const key = (tone, way, { levels, sqnr }) => {
    const fewest = count(
      levels.reduce((a, b) => Math.min(a, b)),
      "level",
    );
    const current = way === used ? " (at this step)" : "";
    return swatch(tone, `per ${way}${current}: ${decibels(sqnr)}, ${fewest} or more`);
  };
  const legend = h(
    "span.legend",
    key("before", "tensor", tensor),
    key("after", "channel", channel),
  );
  const names = { before: "per tensor", after: "per channel" };
  const plot = channelLevels("granularity", { before: tensor, after: channel }, 140, names);
  return card("Per tensor against per channel", legend, plot);
}

/** @param {Sides<Channels>} sides */
function ranges({ before, after }) {
  const side = after ?? before;
  if (!side) return empty("Calibration saw no values of this tensor.");
  const { outliers, levels, low, high, spread } = side;
  if (low.length === 1) {
    const used = levels ? `, on ${count(levels[0], "level")}` : "";
    return h("p.faint", `Its one channel spans ${number(low[0])} to ${number(high[0])}${used}.`);
  }
  const spreads = new Set([before?.spread ?? spread, spread].map(times));
  const named = outliers.length > 0 && [
    "Outliers ▼ ",
    some(outliers, 8, (channel, index) => `${index ? ", " : ""}${channel}`),
  ];
  return [
    h(
      "div.cards",
      card(
        "Channel ranges",
        `the widest is ${[...spreads].join(" → ")} the median`,
        channelRanges("channel ranges", { before, after }, 160),
      ),
      levels &&
        card(
          "Levels",
          "that each channel really uses",
          channelLevels("channel levels", { before, after }, 160),
        ),
    ),
    h("p.faint", named),
  ];
}
