// Positions for an outline: what dagre is asked, and what is made of its reply. They depend on the
// structure alone, so a toggle moves nothing on screen.

/** @import { Scope } from "../core/topics.js" */
/** @import { Layout, Outline, OutlineEdge, OutlineNode, Placed, Point, Size } from "./types.js" */

export const NODE = { width: 126, height: 36 };
export const PORT = { width: 126, height: 22 };
const BLOCK = { width: 250, height: 36 };
export const BADGE = { width: 26, height: 14 };
export const PAIR = { width: 100, height: 50 };

/** @param {string} name */
export const nodeId = (name) => `node ${name}`;
/** @param {string} path */
export const scopeId = (path) => `scope ${path}`;
/** @param {OutlineEdge} edge */
export const edgeId = (edge) => JSON.stringify([nodeId(edge.from), nodeId(edge.to)]);

/**
 * The graph as dagre takes it.
 * @param {Outline} outline
 * @param {boolean} pairsAsNodes
 */
export function describe({ nodes, edges, scopes }, pairsAsNodes) {
  /** @param {string} path */
  const parent = (path) => (path ? scopeId(path) : null);
  /** @param {OutlineNode} node */
  const box = (node) => ({
    v: nodeId(node.name),
    parent: parent(node.scope),
    ...(node.port ? PORT : node.fold?.block ? BLOCK : NODE),
  });
  /** @param {OutlineEdge} edge */
  const line = (edge) => ({ v: nodeId(edge.from), w: nodeId(edge.to) });
  const label = pairsAsNodes ? PAIR : BADGE;
  /** @param {Scope} scope */
  const frame = (scope) => ({
    v: scopeId(scope.path),
    parent: parent(scope.parent),
    width: 0,
    height: 0,
  });
  return {
    nodes: [...scopes.map(frame), ...nodes.map(box)],
    edges: edges.filter((edge) => !edge.stub).map(line),
    // Every edge has room for a label, so that one can come and go without moving anything.
    layout: { nodesep: 18, edgesep: label.width + 4, ranksep: label.height + 22 },
    state: {},
  };
}

/**
 * dagre's reply, moved to start at zero.
 * @param {Placed} placed
 * @returns {Layout}
 */
export function read({ nodes, edges }) {
  for (const edge of edges) edge.points = edge.points.map(({ x, y }) => ({ x, y }));
  const points = edges.flatMap((edge) => edge.points);
  /** @type {(item: Point & Partial<Size>, size: keyof Size) => number} */
  const half = (item, size) => (item[size] ?? BADGE[size]) / 2;
  /**
   * Move everything to start at zero along an axis, and return its length.
   * @type {(axis: keyof Point, size: keyof Size) => number}
   */
  const settle = (axis, size) => {
    const items = [...nodes, ...points];
    const start = items.reduce(
      (least, item) => Math.min(least, item[axis] - half(item, size)),
      Infinity,
    );
    for (const item of items) item[axis] -= start;
    return items.reduce((most, item) => Math.max(most, item[axis] + half(item, size)), 0);
  };
  const [width, height] = [settle("x", "width"), settle("y", "height")];
  /** @param {{ points: Point[] }} edge */
  const line = ({ points }) => ({ points, ...points[points.length >> 1] });
  return {
    boxes: new Map(nodes.map((node) => [node.v, node])),
    lines: new Map(edges.map((edge) => [JSON.stringify([edge.v, edge.w]), line(edge)])),
    width,
    height,
  };
}
