// The Tokens tab: what a language model writes, and how far each token of a sample moved.

import { answer, empty, iconButton } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { computedJson, signal } from "../core/signals.js";

/** @import { Child, On } from "../core/elements.js" */
/** @import { Signal } from "../core/signals.js" */
/** @import { Continuations, Language, Marked, Topics } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const PAGE = 3;
const HINT = "Point at a token for its divergence, and for what each model would choose there.";

/** @param {Tab} app */
export function tokensTab(app) {
  const topic = app.topic("language");
  // The same for every setting, so a switch must not build the prompt's box again.
  const known = computedJson(() => ({ language: topic.data.value }));
  const detail = signal(HINT);
  /** @param {On<PointerEvent>} event */
  const onpointerover = ({ target }) => (detail.value = target.getAttribute("data-detail") ?? HINT);
  return live(h("div.fill"), () => {
    const { language } = known.value;
    if (language === null) return empty("This is not a language model.");
    if (!language) return answer(topic, "Preparing the model…", () => null);
    return [
      h("div.sheets", { onpointerover }, writing(app), samples(app, language)),
      h(
        "div.toolbar.under",
        live(h("span.clip.grow", { "data-role": "token" }), () => detail.value),
        legend(language),
      ),
    ];
  });
}

/** @param {Language} language */
const legend = ({ scale: [faintest, deepest] }) =>
  h(
    "span.legend",
    h("span.key", `divergence: ${faintest}`, h("i.ramp"), `${deepest} nats`),
    h("span.token", { "data-differs": true }, "another choice"),
  );

/**
 * The prompt stays when the setting changes, and is then continued again.
 * @param {Tab} app
 */
function writing({ topic }) {
  /** @type {Signal<Topics["generation"]["args"] | null>} */
  const asked = signal(null);
  const generation = topic("generation", () => asked.value);
  const prompt = h("textarea.grow", {
    rows: 1,
    required: true,
    placeholder: "A prompt, or token ids as [1, 2, 3]",
    "aria-label": "Prompt",
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    },
  });
  const length = h("input.number", {
    type: "number",
    required: true,
    min: 1,
    value: 32,
    "aria-label": "Tokens to write",
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    asked.value = { prompt: prompt.value, tokens: length.valueAsNumber };
  };
  const form = h(
    "form.tuner.prompt",
    { onsubmit },
    prompt,
    length,
    "tokens",
    h("button.button.primary", "Generate"),
  );
  const written = answer(generation, "Both models are writing…", continuations, h("div.passages"));
  return [form, h("div", { hidden: () => !asked.value, "data-role": "generation" }, written)];
}

/** @param {Continuations} continuations */
function continuations({ prompt, same, rests, parting, ...marked }) {
  /** @type {(rest: string) => Child} */
  const text = (rest) => [h("span.faint", prompt), same, rest && h("span.rest", rest)];
  return [
    h("b", parting),
    passage("Float", text(rests[0])),
    passage("Quantized", text(rests[1])),
    passage("Moved", tokensOf(marked), `The float model's tokens: ${marked.summary}`),
  ];
}

/**
 * @param {Tab} app
 * @param {Language} language
 */
function samples({ topic }, { feeds }) {
  if (!feeds) return empty("With evaluation data, its tokens are marked here.");
  const first = signal(0);
  const end = () => Math.min(first.value + PAGE, feeds);
  /** @param {number} feed */
  const sample = (feed) =>
    answer(
      topic("tokens", () => ({ feed })),
      "Running both models…",
      (marked) => passage(`Feed ${feed}`, tokensOf(marked), marked.summary),
    );
  return [
    h(
      "div.group",
      h("h4.grow", "Evaluation data"),
      live(h("span.faint"), () => `${first.value + 1} to ${end()} of ${feeds}`),
      iconButton("previous", "Earlier samples", () => (first.value -= PAGE), {
        disabled: () => !first.value,
      }),
      iconButton("next", "Later samples", () => (first.value += PAGE), {
        disabled: () => end() === feeds,
      }),
    ),
    live(h("div.passages", { "data-role": "samples" }), () =>
      Array.from({ length: end() - first.value }, (_, index) => sample(first.value + index)),
    ),
  ];
}

/** @type {(label: string, text: Child, note?: string) => HTMLElement} */
const passage = (label, text, note) =>
  h("div.passage", h("span.faint", label), h("p", text), note && h("small.faint", note));

/** @param {Marked} marked */
const tokensOf = ({ tokens }) =>
  tokens.map(({ text, heat, differs, detail }) =>
    h(
      "span.token",
      { style: `--heat: ${heat}`, "data-differs": differs, "data-detail": detail },
      text,
    ),
  );
