// What a closed fold says of the nodes in it.

import { count } from "../core/format.js";
import { stateOn } from "./outline.js";

/** @import { DiffNode } from "../core/topics.js" */
/** @import { Side } from "./types.js" */

/**
 * Its nodes, its weights by format, the commonest first, and its inputs and outputs.
 * @param {DiffNode[]} members
 * @param {Side} side
 */
export function contents(members, side) {
  const present = members.filter((node) => stateOn(node, side));
  const { ports = [], nodes = [] } = Object.groupBy(present, (n) => (n.port ? "ports" : "nodes"));
  if (!nodes.length) return ports.length ? [`${ports[0].port} and others`] : [];
  /** @type {(found: DiffNode[], label: (node: DiffNode) => string | undefined) => [string, number][]} */
  const tally = (found, label) =>
    [...Map.groupBy(found, (node) => label(node) ?? "")]
      .map(([name, group]) => /** @type {[string, number]} */ ([name, group.length]))
      .sort((a, b) => b[1] - a[1]);
  const formats = tally(
    nodes.filter((node) => node.weighted),
    (node) => stateOn(node, side)?.weight ?? "float",
  );
  return [
    ...formats.map(([format, n]) => `${n} × ${format}`),
    count(nodes.length, "node"),
    ...tally(ports, (node) => stateOn(node, side)?.op).map(([direction, n]) => count(n, direction)),
  ];
}

/**
 * How many of its nodes the step changed, and how many it only declined.
 * @param {DiffNode[]} members
 */
export function marksIn(members) {
  const changed = members.filter((node) => node.change).length;
  const declined = members.filter((node) => node.declined && !node.change).length;
  return [changed && `${changed} changed`, declined && `${declined} declined`]
    .filter(Boolean)
    .join(", ");
}
