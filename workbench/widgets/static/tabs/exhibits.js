// One input or output of a sample, in each of the forms that `workbench/exhibits` has.

import { chart } from "../charts/chart.js";
import { select } from "../core/controls.js";
import { h, live, s } from "../core/dom.js";
import { fixed, number } from "../core/format.js";
import { effect, signal } from "../core/signals.js";

/** @import { Choices } from "../core/controls.js" */
/** @import { Child } from "../core/elements.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Content, Exhibit, Passages, Pictures, Rank, Ranking } from "../core/topics.js" */
/** @import { Scatter, Sound, Sounds } from "../core/topics.js" */

/** @type {Choices} */
const RATES = [8, 16, 22.05, 24, 32, 44.1, 48].map((kHz) => [`${1000 * kHz}`, `${kHz} kHz`]);

/**
 * @param {Exhibit} exhibit
 * @param {Signal<string>} rate At which sounds are played, once the user has chosen.
 */
export function exhibit(exhibit, rate) {
  const { name, summary, note, form } = exhibit;
  return h(
    "figure.exhibit",
    { "data-form": form, "data-input": !summary },
    h(
      "figcaption",
      h("b.clip", { title: name }, h("bdi", name)),
      h("span.faint", summary || "the input"),
    ),
    note && h("p", note),
    drawn(exhibit, rate),
  );
}

/** @type {(content: Content, rate: Signal<string>) => Child} */
function drawn(content, rate) {
  switch (content.form) {
    case "ranking":
      return ranking(content);
    case "pictures":
      return pictures(content);
    case "sounds":
      return sounds(content, rate);
    case "passages":
      return passages(content);
    case "scatter":
      return scatter(content);
  }
}

/** @param {Ranking} ranking */
function ranking({ rows }) {
  const best = [0, 1].map((side) => Math.max(...rows.map(({ shares }) => shares[side])));
  /** @type {(share: number, side: number) => Child} */
  const bar = (share, side) => [
    h(
      "span.track",
      h("i", { "data-tone": side ? "after" : "before", style: `width: ${100 * share}%` }),
    ),
    h(share === best[side] ? "b" : "span.faint", `${fixed(100 * share)}%`),
  ];
  /** @param {Rank} rank */
  const line = ({ name, shares, is_label }) => [
    h(
      "span.clip",
      { title: name },
      name,
      is_label && [" ", h("span.tag", { "data-tone": "good" }, "label")],
    ),
    shares.map(bar),
  ];
  const heads = ["", "Float", "", "Quantized", ""].map((title) => h("h4", title));
  return h("div.ranking", heads, rows.map(line));
}

/** @param {Pictures} pictures */
function pictures({ panels, legend }) {
  const large = signal(false);
  const zooming = {
    "data-large": () => large.value,
    title: "A click makes them larger, or smaller again",
    onclick: () => (large.value = !large.value),
  };
  return [
    h(
      "div.panels",
      panels.length > 1 ? zooming : {},
      panels.map(([title, src]) =>
        h("div", panels.length > 1 && h("h4", title), h("img", { src, alt: title })),
      ),
    ),
    h(
      "span.legend",
      legend.map(([meaning, colour]) =>
        h(
          "span.key",
          h("i.swatch", { style: `--tone: ${colour}; background: ${colour}` }),
          meaning,
        ),
      ),
    ),
  ];
}

/**
 * ONNX does not record a sound's rate, so the user chooses it, and the axes follow.
 * @param {Sounds} sounds
 * @param {Signal<string>} chosen
 */
function sounds({ sounds, rate: written }, chosen) {
  const rate = () => Number(chosen.value) || written;
  const longest = Math.max(...sounds.map(({ length }) => length));
  /** @param {Sound} sound */
  const row = ({ title, sound, picture }) => {
    const audio = h("audio", { controls: true, src: sound, "aria-label": title });
    audio.preservesPitch = false;
    effect(() => (audio.playbackRate = audio.defaultPlaybackRate = rate() / written));
    const spectrogram = () => {
      const x = {
        over: [0, longest / rate()],
        pad: 0,
        format: (/** @type {number} */ t) => `${number(t)} s`,
      };
      const y = { over: [0, rate() / 2000], pad: 0, title: "kHz" };
      const frame = { name: "spectrogram", height: 116, margin: { top: 4, bottom: 20, left: 40 } };
      return chart({ ...frame, x, y }, (_x, _y, { left, top, right, bottom }) => {
        const place = { x: left, y: top, width: right - left, height: bottom - top };
        return s("image", { href: picture, preserveAspectRatio: "none", ...place });
      });
    };
    return h("div", h("div.sound", h("h4", title), audio), live(h("div"), spectrogram));
  };
  const menu = {
    get value() {
      return String(rate());
    },
    set value(text) {
      chosen.value = text;
    },
  };
  return [
    sounds.map(row),
    h(
      "label.group.faint",
      "The model does not state its rate. Take it as",
      select("Rate", RATES, menu),
    ),
  ];
}

/** @param {Passages} passages */
function passages({ texts }) {
  if (texts.length === 1) return h("p.given", texts[0][1][0][0]);
  return texts.map(([title, spans]) =>
    h(
      "div.passage",
      h("span.faint", title),
      h(
        "p",
        spans.map(([text, differs]) => (differs && text ? h("span.rest", text) : text)),
      ),
    ),
  );
}

/** @param {Scatter} scatter */
function scatter({ wanted, got }) {
  /** @type {(name: string, values: number[], level: (value: number) => number) => HTMLElement} */
  const plot = (name, values, level) => {
    const [x, y] = [
      { over: wanted, title: "float" },
      { over: [0, ...values], title: name },
    ];
    const ends = [Math.min(...wanted), Math.max(...wanted)];
    return chart({ name, height: 180, x, y }, (x, y) => [
      s("path.limit", { d: `M${ends.map((end) => `${x(end)} ${y(level(end))}`).join("L")}` }),
      s("path.dots", { d: values.map((value, at) => `M${x(wanted[at])} ${y(value)}h0`).join("") }),
    ]);
  };
  if (!wanted.length) return null;
  const differences = got.map((value, at) => value - wanted[at]);
  return h(
    "div.cards",
    plot("quantized", got, (value) => value),
    plot("difference", differences, () => 0),
  );
}
