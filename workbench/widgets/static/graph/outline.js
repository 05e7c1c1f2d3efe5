// Which nodes and edges of a diff are drawn, given what is open and the two filters.

import { defined } from "../core/defined.js";

/** @import { Diff, DiffNode, EdgeState, Scope, Sides } from "../core/topics.js" */
/** @import { Outline, OutlineEdge, OutlineNode, Side } from "./types.js" */

const LONG = 24; // an edge that passes more rows than this is cut to a stub
const MANY = 3; // and so are the edges between one node and this many folds

/**
 * @param {Diff} diff
 * @param {object} options
 * @param {(owner: string) => boolean} options.open Whether a fold, or a node's subgraphs, are open.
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
  return { nodes, edges: markLong(nodes, edges, diff), scopes, shownAs: folded.shownAs };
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
  /** @type {Map<string, DiffNode[]>} */
  const inside = new Map(diff.scopes.map(({ owner }) => [owner, []]));
  for (const node of diff.nodes) {
    const owners = scopesAround(diff, node).map((scope) => scope.owner);
    standIns.set(node.name, owners.findLast((owner) => !open(owner)) ?? node.name);
    for (const owner of owners) defined(inside.get(owner)).push(node);
  }
  /** @param {string | null} name */
  const shownAs = (name) => standIns.get(name);
  const folds = new Map(diff.scopes.filter(isFold).map((scope) => [scope.path, scope]));
  /** @type {OutlineNode[]} */
  const nodes = [];
  for (const node of diff.nodes) {
    const shown = defined(shownAs(node.name));
    const [fold, members] = [folds.get(shown), inside.get(shown)];
    // A fold takes the place of its last member, by when all that it reads has been drawn.
    if (fold && node === (members?.findLast((each) => !each.port) ?? members?.[0])) {
      nodes.push(closed(fold, defined(members)));
    } else if (shown === node.name) nodes.push(members ? owning(node, members, open(shown)) : node);
  }
  for (const path of folds.keys()) standIns.set(path, path);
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
    edges.set(key, {
      ...edge,
      source: edge.from,
      from,
      to,
      ...(to !== edge.to && !folds.has(to) && captured),
    });
  }
  return { nodes, edges: [...edges.values()], shownAs };
}

/** @type {<State>(item: Sides<State>, side: Side) => State | null} */
export const stateOn = (item, side) => (side === "both" ? (item.after ?? item.before) : item[side]);

/** @param {Scope} scope */
export const isFold = (scope) => scope.title !== undefined;

/**
 * @param {DiffNode} node
 * @param {DiffNode[]} members What its subgraphs hold.
 * @param {boolean} open
 * @returns {OutlineNode}
 */
function owning(node, members, open) {
  const changes = members.filter((each) => each.change).length;
  const holds = { nodes: members.filter((each) => !each.port).length, changes, open };
  return { ...node, holds, change: node.change ?? (changes && !open ? "changed" : null) };
}

/**
 * @param {Scope} fold
 * @param {DiffNode[]} members
 * @returns {OutlineNode}
 */
function closed({ path, parent, title = "", block = false }, members) {
  return {
    name: path,
    scope: parent,
    fold: { title, block, members },
    before: { op: title },
    after: { op: title },
    change: members.some((each) => each.change) ? "changed" : null,
    declined: members.some((each) => each.declined),
    reasons: [],
  };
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
 * @param {Diff} diff
 */
function markLong(nodes, edges, diff) {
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
  const foldOf = new Map(
    nodes.map((node) => [
      node.name,
      node.fold ? node.name : scopesAround(diff, node).find(isFold)?.path,
    ]),
  );
  /**
   * The nodes at one end of edges whose other ends are in many folds.
   * @type {(end: "from" | "to", other: "from" | "to") => Set<string>}
   */
  const hubs = (end, other) => {
    const groups = [...Map.groupBy(edges, (edge) => edge[end])];
    /** @param {OutlineEdge[]} group */
    const folds = (group) => new Set(group.flatMap((edge) => foldOf.get(edge[other]) ?? [])).size;
    return new Set(groups.filter(([, group]) => folds(group) >= MANY).map(([name]) => name));
  };
  const [sources, sinks] = [hubs("from", "to"), hubs("to", "from")];
  /** @param {OutlineEdge} edge */
  const fans = ({ from, to }) =>
    sources.has(from) || (sinks.has(to) && foldOf.get(from) && foldOf.get(from) !== foldOf.get(to));
  /** @param {OutlineEdge} edge */
  const isLong = (edge) =>
    (fans(edge) || row(edge.to) - row(edge.from) > LONG) && row(edge.to) !== nearest.get(edge.from);
  return edges.map((edge) => (isLong(edge) ? { ...edge, stub: true } : edge));
}
