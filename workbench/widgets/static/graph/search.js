// The nodes that the arrows beside the search field visit.

/** @import { DiffNode } from "../core/topics.js" */

/**
 * The nodes whose name or operator has `query` in it; without a query, those that are marked.
 * @param {DiffNode[]} nodes
 * @param {string} query
 */
export function stopsIn(nodes, query) {
  const text = query.trim().toLowerCase();
  /** @param {DiffNode} node */
  const wanted = ({ name, before, after, change, declined }) =>
    text ? `${name}\n${(after ?? before)?.op}`.toLowerCase().includes(text) : change || declined;
  return nodes.filter(wanted).map((node) => node.name);
}
