// The nodes that the arrows beside the search field visit.

/** @import { DiffNode } from "../core/topics.js" */

/**
 * The nodes whose name, operator or tensors have `query` in them, any exact match first, each with
 * the tensor that it was found by. Without a query, those that are marked.
 * @param {DiffNode[]} nodes
 * @param {string} query
 * @param {Map<string, string>} [written] What else the file has for a node.
 * @returns {{ node: string, tensor?: string }[]}
 */
export function stopsIn(nodes, query, written) {
  const text = query.trim().toLowerCase();
  if (!text) return nodes.filter((n) => n.change || n.declined).map(({ name }) => ({ node: name }));
  /** @param {string} [name] */
  const fit = (name = "") =>
    Number(name.toLowerCase().includes(text)) + Number(name.toLowerCase() === text);
  const found = nodes.map(({ name, port, before, after, tensors = [] }) => {
    const own = Math.max(...[port ?? name, (after ?? before)?.op, written?.get(name)].map(fit));
    const best = Math.max(own, ...tensors.map(fit));
    return {
      node: name,
      tensor: best > own ? tensors.find((t) => fit(t) === best) : undefined,
      best,
    };
  });
  return found
    .filter(({ best }) => best)
    .sort((a, b) => b.best - a.best)
    .map(({ node, tensor }) => ({ node, tensor }));
}
