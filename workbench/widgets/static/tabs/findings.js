// The Findings tab: why accuracy or speed was lost, each cause with a fix that was measured.

import { button, empty, failure, some, waiting } from "../core/controls.js";
import { h, live } from "../core/dom.js";
import { tail } from "../core/format.js";

/** @import { Finding } from "../core/topics.js" */
/** @import { Tab } from "../shell/selection.js" */

const NAMED = 6;
const LOOKING = "Looking for causes, and measuring a fix for each…";
const NONE = "No finding: no known cause shows, and the error is small. Layers has its budget.";

/** @param {Tab} app */
export function findingsTab({ kernel, topic, ui }) {
  const findings = topic("findings");
  /** @param {string} node */
  const chip = (node) =>
    button(tail(node, 34), () => ui.choose({ node }), {
      title: node,
      "data-node": node,
      "aria-pressed": () => ui.node.value === node,
    });
  /** @param {string | null} node */
  const inGraph = (node) => {
    if (node) ui.choose({ node });
    ui.tab.value = "graph";
  };
  /** @param {Finding} finding */
  const card = ({ cause, kind, severity, nodes, evidence, advice, fix, change, verdict }) =>
    h(
      "article.finding",
      h(
        "div.line",
        h("h3", cause),
        h(
          "span.tag",
          { "data-tone": severity === "low" ? "float" : "warning" },
          `${kind}, ${severity}`,
        ),
      ),
      h("p", evidence),
      nodes.length > 0 && h("div.chips", some(nodes, NAMED, chip)),
      h(
        "p.advice",
        h("b", advice),
        change && h("span", h("span.mono", change), verdict && ": "),
        verdict,
      ),
      h(
        "div.chips",
        fix != null &&
          button("Apply the fix", () => kernel.change("restore", { setting: fix }), {
            class: "wb-button wb-primary",
          }),
        nodes.length > 0 &&
          ui.whole &&
          button("Show in the graph", () =>
            inGraph(nodes.includes(ui.node.value ?? "") ? null : nodes[0]),
          ),
      ),
    );
  // What was found for another setting says nothing of this one, so it is not even shown dimmed.
  return live(h("div.sheets"), () => {
    if (findings.error.value) return failure(findings.error.value);
    const rows = (!findings.stale.value && findings.data.value) || [];
    const end = () => {
      if (!findings.final.value) return waiting(rows.length ? "Looking for more…" : LOOKING);
      return !rows.length && empty(NONE);
    };
    return [rows.map(card), live(h("div"), end)];
  });
}
