// Which nodes and edges of a diff are drawn, given the open subgraphs and the two filters.

import { defined } from "../core/defined.js";

/** @import { Diff, DiffNode, EdgeState, Scope } from "../core/topics.js" */
/** @import { Outline, OutlineEdge, OutlineNode } from "./types.js" */

const LONG = 24; // an edge that passes more rows than this is cut to a stub

/**
 * @param {Diff} diff
 * @param {object} options
 * @param {(owner: string) => boolean} options.open Whether a node's subgraphs are open.
 * @param {boolean} options.changedOnly
 * @param {boolean} options.shapes
 * @param {string | null} options.keep A node that no filter hides.
 * @returns {Outline}
 */
export function outline(diff, { open, changedOnly, shapes, keep }) {
  const folded = foldSubgraphs(shapes ? diff : withoutShapes(diff, keep), open);
  const { nodes, edges } = changedOnly ? aroundChanges(folded, folded.shownAs(keep)) : folded;
  const used = new Set(nodes.flatMap((node) => scopesAround(diff, node)));
  const scopes = diff.scopes.filter((scope) => used.has(scope));
  return { nodes, edges: markLong(nodes, edges), scopes, shownAs: folded.shownAs };
}

/**
 * The scopes that hold `node`, from the innermost out.
 * @param {Diff} diff
 * @param {DiffNode} node
 */
export function scopesAround(diff, node) {
  /** @type {Scope[]} */
  const scopes = [];
  for (let path = node.scope; path; path = scopes[scopes.length - 1].parent) {
    scopes.push(defined(diff.scopes.find((scope) => scope.path === path)));
  }
  return scopes;
}

/**
 * Leave out the arithmetic on shapes, which in a transformer is most of the nodes.
 * @param {Diff} diff
 * @param {string | null} keep
 */
function withoutShapes(diff, keep) {
  const nodes = diff.nodes.filter((n) => !n.shape || n.change || n.declined || n.name === keep);
  const kept = new Set(nodes.map((node) => node.name));
  const edges = diff.edges.filter(({ from, to }) => kept.has(from) && kept.has(to));
  return { ...diff, nodes, edges };
}

/**
 * @param {Diff} diff
 * @param {(owner: string) => boolean} open
 * @returns {Omit<Outline, "scopes">}
 */
function foldSubgraphs(diff, open) {
  /** @type {Map<string | null, string>} */
  const standIns = new Map();
  const inside = new Map(diff.scopes.map(({ owner }) => [owner, { nodes: 0, changes: 0 }]));
  for (const node of diff.nodes) {
    const owners = scopesAround(diff, node).map((scope) => scope.owner);
    standIns.set(node.name, owners.findLast((owner) => !open(owner)) ?? node.name);
    for (const owner of owners) {
      const tally = defined(inside.get(owner));
      tally.nodes += node.port ? 0 : 1;
      tally.changes += node.change ? 1 : 0;
    }
  }
  /** @param {string | null} name */
  const shownAs = (name) => standIns.get(name);
  const nodes = diff.nodes
    .filter((node) => shownAs(node.name) === node.name)
    .map((node) => {
      const tally = inside.get(node.name);
      if (!tally) return node;
      const holds = { ...tally, open: open(node.name) };
      const hidesChanges = holds.changes && !holds.open;
      return { ...node, holds, change: node.change ?? (hidesChanges ? "changed" : null) };
    });
  /** @type {Map<string, OutlineEdge>} */
  const edges = new Map();
  for (const edge of diff.edges) {
    const [from, to] = [defined(shownAs(edge.from)), defined(shownAs(edge.to))];
    const key = JSON.stringify([from, to]);
    if (from === to || edges.get(key)?.changed) continue;
    // What an inner node does to a captured tensor is not shown on the way into its closed owner.
    /** @param {EdgeState | null} side */
    const plain = (side) => side && { badges: [] };
    const captured = { before: plain(edge.before), after: plain(edge.after), changed: false };
    edges.set(key, { ...edge, from, to, ...(to !== edge.to && captured) });
  }
  return { nodes, edges: [...edges.values()], shownAs };
}

/**
 * @param {Pick<Outline, "nodes" | "edges">} outline
 * @param {string | undefined} selected
 */
function aroundChanges({ nodes, edges }, selected) {
  const changed = new Set(nodes.filter((n) => n.change || n.declined).map((n) => n.name));
  if (selected) changed.add(selected);
  const kept = new Set(changed);
  for (const { from, to } of edges) {
    if (changed.has(from) || changed.has(to)) kept.add(from).add(to);
  }
  // Each gap is bridged from the last kept node upstream, so that the pieces stay in order.
  const incoming = Map.groupBy(edges, (edge) => edge.to);
  /**
   * The index of the last kept node that each node comes from, or is; −1 if there is none.
   * @type {Map<string, number>}
   */
  const lastKept = new Map();
  /** @type {OutlineEdge[]} */
  const bridges = [];
  for (const [index, { name }] of nodes.entries()) {
    const sources = (incoming.get(name) ?? []).map((edge) => edge.from);
    const upstream = Math.max(-1, ...sources.map((from) => lastKept.get(from) ?? -1));
    lastKept.set(name, kept.has(name) ? index : upstream);
    const from = nodes[upstream]?.name;
    if (kept.has(name) && from && !sources.includes(from)) {
      const bare = { badges: [] };
      bridges.push({ from, to: name, gap: true, changed: false, before: bare, after: bare });
    }
  }
  return {
    nodes: nodes.filter((node) => kept.has(node.name)),
    edges: [...edges.filter(({ from, to }) => kept.has(from) && kept.has(to)), ...bridges],
  };
}

/**
 * @param {OutlineNode[]} nodes
 * @param {OutlineEdge[]} edges
 */
function markLong(nodes, edges) {
  const incoming = Map.groupBy(edges, (edge) => edge.to);
  /** @type {Map<string, number>} */
  const rows = new Map();
  /** @param {string} name */
  const row = (name) => rows.get(name) ?? 0;
  for (const { name } of nodes) {
    const above = (incoming.get(name) ?? []).map((edge) => row(edge.from));
    rows.set(name, 1 + Math.max(0, ...above));
  }
  // A node keeps the edge to its nearest reader whatever its length, or it would float away.
  /** @type {Map<string, number>} */
  const nearest = new Map();
  for (const { from, to } of edges) {
    nearest.set(from, Math.min(nearest.get(from) ?? Infinity, row(to)));
  }
  /** @param {OutlineEdge} edge */
  const isLong = ({ from, to }) => row(to) - row(from) > LONG && row(to) !== nearest.get(from);
  return edges.map((edge) => (isLong(edge) ? { ...edge, stub: true } : edge));
}
