// The error budget as bars: the largest shares, each with its clipped part and its interval.

import { swatch } from "../core/controls.js";
import { h } from "../core/dom.js";
import { percent, share } from "../core/format.js";

/** @import { BudgetRow, Shares } from "../core/topics.js" */
/** @import { Choosing } from "./chart.js" */

const BARS = 7;

/** @param {BudgetRow} row */
export const interval = ({ share_low: low, share_high: high }) =>
  high < 0.001 ? share(high) : `${share(low < 0.001 ? 0 : low)} to ${share(high)}`;

/**
 * Where the parts of each bar end, from 0 to 1, and what is left for the rows that get none.
 * @param {BudgetRow[]} rows The largest first.
 */
export function bars(rows, most = BARS) {
  const shown = rows.slice(0, most).filter((row) => row.share > 0);
  const widest = Math.max(...shown.map((row) => row.share_high));
  const others = rows.slice(shown.length);
  return {
    bars: shown.map((row) => ({
      row,
      rounding: (row.share * (1 - row.clipping)) / widest,
      end: row.share / widest,
      low: row.share_low / widest,
      high: row.share_high / widest,
    })),
    rest: { count: others.length, share: others.reduce((sum, row) => sum + row.share, 0) },
  };
}

/**
 * @param {Shares} budget
 * @param {Choosing<BudgetRow>} choosing
 */
export function budgetChart(
  { summary, rows },
  { choose, chosen },
  title = "Where the outputs' error comes from",
) {
  const { bars: shown, rest } = bars(rows);
  /** @type {(from: number, to: number) => string} */
  const span = (from, to) => `left: ${100 * from}%; width: ${100 * (to - from)}%`;
  /** @type {(bar: (typeof shown)[number], index: number) => HTMLElement} */
  const line = ({ row, rounding, end, low, high }, index) =>
    h(
      "button.share",
      {
        type: "button",
        title: `${row.tensor}\n${row.kind}, at ${row.node}\n${percent(row.clipping)} of its share is clipping`,
        "data-key": `share ${index}`,
        "aria-pressed": () => chosen(row),
        onclick: () => choose(row),
      },
      h("span.clip", h("bdi", row.node || row.tensor)),
      h("span.faint", row.kind),
      h(
        "span.track",
        h("i", { "data-tone": row.kind, style: span(0, rounding) }),
        h("i", { "data-tone": "clipped", style: span(rounding, end) }),
        h("i.whisker", { style: span(low, high) }),
      ),
      h("b", share(row.share)),
      h("span.faint", interval(row)),
    );
  const legend = h(
    "span.legend",
    swatch("activation", "activation"),
    swatch("weight", "weight"),
    swatch("clipped", "clipping"),
    h("span.key", h("i.whisker"), "95% interval"),
  );
  const others = rest.count > 0 && `The other ${rest.count}: ${share(rest.share)}`;
  return h(
    "figure.budget",
    { "data-chart": "budget" },
    h("figcaption", h("b", title)),
    h("p", summary),
    shown.length > 0 && [
      h("div.shares", shown.map(line)),
      h("div.line", h("span.faint", others), legend),
    ],
  );
}
