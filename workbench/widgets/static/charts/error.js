// The error along the network: each tensor's own, and what has built up.

import { swatch } from "../core/controls.js";
import { h, s } from "../core/dom.js";
import { decibels } from "../core/format.js";
import { chart, columnTargets, polyline } from "./chart.js";
import { columnsAxis } from "./scale.js";

/** @import { LayerRow } from "../core/topics.js" */
/** @import { Choosing } from "./chart.js" */

const CEILING = 80; // dB; an exact tensor would flatten every other on the chart

/**
 * @param {LayerRow[]} rows
 * @param {Choosing<LayerRow>} selection
 */
export function errorChart(rows, selection, title = "Error along the network") {
  /** @param {number | null} value */
  const capped = (value) => (value == null ? null : Math.min(value, CEILING));
  const over = [0, ...rows.flatMap((row) => [capped(row.local_sqnr), capped(row.cumulative_sqnr)])];
  const axes = {
    x: columnsAxis(rows.length, "in the order of the graph"),
    y: { over, title: "SQNR, dB" },
  };
  /** @param {number} index */
  const describe = (index) => {
    const { tensor, local_sqnr, cumulative_sqnr } = rows[Math.round(index)];
    return `${tensor}\nits own: ${decibels(local_sqnr)}\nso far: ${decibels(cumulative_sqnr)}`;
  };
  const plot = chart({ name: "layers", height: 130, describe, ...axes }, (x, y, area) => {
    /** @param {"local_sqnr" | "cumulative_sqnr"} key */
    const points = (key) =>
      rows
        .map((row) => capped(row[key]))
        .map((value, index) => (value === null ? null : [x(index), y(value)]));
    /** @param {number[] | null} at */
    const dot = (at) =>
      at && s("circle", { cx: at[0], cy: at[1], r: rows.length > 150 ? 1.5 : 2.5 });
    return [
      s("g.box", { "data-tone": "before" }, points("local_sqnr").map(dot)),
      s("path.trace", { "data-tone": "after", d: polyline(points("cumulative_sqnr")) }),
      columnTargets(rows, x, area, selection),
    ];
  });
  const legend = h(
    "span.legend.push",
    swatch("before", "each layer's own"),
    swatch("after", "so far"),
  );
  return h(
    "figure",
    h("figcaption", h("b", title), h("span.faint", "higher is better"), legend),
    plot,
  );
}
