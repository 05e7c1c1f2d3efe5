// How a node, an edge and a subgraph's frame are drawn, on one side of a diff or on "both".

import { defined } from "../core/defined.js";
import { s } from "../core/dom.js";
import { count } from "../core/format.js";
import { BADGE, PAIR } from "./layout.js";
import { fitEnd, fitStart, widthOf } from "./text.js";

/** @import { Scope, Sides } from "../core/topics.js" */
/** @import { Box, Line, OutlineEdge, OutlineNode, Paint, Point, Side, Size } from "./types.js" */

const MARKS = { added: "+", removed: "−", changed: "•", declined: "!" };

/** @param {Point} point */
const at = ({ x, y }) => `translate(${x} ${y})`;

/**
 * @param {Size} size
 * @param {number} rx
 */
const centred = ({ width, height }, rx) => ({ x: -width / 2, y: -height / 2, width, height, rx });

/** @type {<State>(item: Sides<State>, side: Side) => State | null} */
const stateOn = (item, side) => (side === "both" ? (item.after ?? item.before) : item[side]);

/**
 * @param {OutlineNode} node
 * @param {Box} box
 * @param {Side} side
 * @param {Paint} paint
 */
export function nodeShape(node, box, side, paint) {
  const state = stateOn(node, side);
  if (!state && side === "before") return null;
  const { op, weight } = defined(state ?? node.before);
  const { tone, heat, note } = paint(node.name, state, side);
  const mark = side === "before" ? null : (node.change ?? (node.declined && "declined"));
  const [left, right] = [8 - box.width / 2, box.width / 2 - 6];
  const room = right - left - (node.holds ? 32 : 0);
  const corner = node.holds ? null : (note ?? weight);
  return s(
    "g.node",
    {
      transform: at(box),
      "data-node": node.name,
      "data-tone": node.port ? "port" : tone,
      "data-change": mark,
      style: heat == null ? null : `--heat: ${heat}`,
    },
    s(
      "title",
      [node.port ?? node.name, node.port ? op : null, ...node.reasons].filter(Boolean).join("\n"),
    ),
    s("rect.halo", centred({ width: box.width + 8, height: box.height + 8 }, node.port ? 15 : 9)),
    s("rect.body", centred(box, node.port ? 11 : 5)),
    node.port
      ? s("text.middle", { y: 3.5 }, fitEnd(node.port, "10px", right - left))
      : [
          s(
            "text.op",
            { x: left, y: -3 },
            fitStart(brief(op), "600 11px", room - widthOf(corner ?? "", "9px") - 2),
          ),
          s("text.name", { x: left, y: 11 }, fitEnd(node.name, "9px", room)),
          corner && s("text.corner", { x: right, y: -3 }, corner),
        ],
    node.holds && opener(node.holds, { x: right - 14, y: 0 }),
    mark &&
      s(
        "g.mark",
        { transform: at({ x: -box.width / 2, y: -box.height / 2 }) },
        s("circle", { r: 6 }),
        s("text.middle", { y: 3.3 }, MARKS[mark]),
      ),
  );
}

/** @param {string} op */
const brief = (op) => op.replace("Normalization", "Norm").replace("GlobalAverage", "GlobalAvg");

/**
 * @param {{ open: boolean, nodes: number }} holds
 * @param {Point} point
 */
function opener(holds, point) {
  return s(
    "g.opener",
    { transform: at(point), "data-opener": holds.open ? "close" : "open" },
    s("title", `${holds.open ? "Close" : "Open"} its ${count(holds.nodes, "node")}`),
    s("rect", centred({ width: 30, height: 20 }, 4)),
    s("text.middle", { y: 3.5 }, holds.open ? "−" : `+${holds.nodes}`),
  );
}

/**
 * @param {OutlineEdge} edge
 * @param {Line} line
 * @param {Side} side
 * @param {boolean} pairsAsNodes
 */
export function edgeShape(edge, line, side, pairsAsNodes) {
  const state = stateOn(edge, side) ?? (side === "after" && { badges: [] });
  if (!state) return null;
  const gone = side !== "before" && !edge.after;
  const lost = side !== "before" && !edge.after?.badges.length && edge.before?.badges.length;
  const badges = lost ? defined(edge.before).badges : state.badges;
  const change = side !== "before" && edge.changed && (lost ? "removed" : "changed");
  const label = pairsAsNodes && !edge.stub ? pair : badge;
  const title = edge.gap
    ? "Unchanged nodes are left out here"
    : [edge.tensor, edge.stub && `from ${edge.from}`, ...badges.map((b) => b.detail)];
  return s(
    "g.edge",
    {
      "data-from": edge.from,
      "data-to": edge.to,
      "data-change": change,
      "data-quantized": state.badges.length > 0,
      "data-gap": edge.gap,
      "data-gone": gone,
      "data-stub": edge.stub,
    },
    s("title", [title].flat().filter(Boolean).join("\n")),
    s("path.line", { d: curve(line.points) }),
    s("path.arrow", { d: "M0 0-6-3v6z", transform: aim(line.points) }),
    edge.stub && s("circle.socket", { cx: line.points[0].x, cy: line.points[0].y, r: 3.5 }),
    badges.length > 0 && label(badges.map((b) => b.type).join(" "), line),
  );
}

/**
 * @param {string} text
 * @param {Point} point
 */
function badge(text, point) {
  const size = { width: Math.max(BADGE.width, 8 + 6 * text.length), height: BADGE.height };
  return s(
    "g.badge",
    { transform: at(point) },
    s("rect", centred(size, 7)),
    s("text.middle", { y: 3.2 }, text),
  );
}

/**
 * @param {string} type
 * @param {Point} point
 */
function pair(type, point) {
  /** @type {(y: number, text: string) => SVGElement[]} */
  const operator = (y, text) => [
    s("rect", { ...centred({ width: PAIR.width, height: 17 }, 4), y: y - 8.5 }),
    s("text.middle", { y: y + 3.2 }, text),
  ];
  return s(
    "g.badge",
    { transform: at(point) },
    operator(-16, "QuantizeLinear"),
    s("text.wire", { x: 5, y: 3 }, type),
    operator(16, "DequantizeLinear"),
  );
}

/**
 * The short line that stands for the `index`th long edge into `box`.
 * @param {Box} box
 * @param {number} index
 */
export function stubLine(box, index) {
  const end = { x: box.x + box.width / 2 - 8 - 14 * index, y: box.y - box.height / 2 };
  const start = { x: end.x + 10, y: end.y - 26 };
  return { points: [start, end], x: end.x + 6, y: end.y - 14 };
}

/**
 * @param {Scope} scope
 * @param {Box} box
 */
export function scopeShape(scope, box) {
  return s(
    "g.scope",
    { transform: at(box), "data-scope": scope.path },
    s("title", scope.path),
    s("rect", centred(box, 8)),
    s("text", { x: 8 - box.width / 2, y: 12 - box.height / 2 }, scope.path.split("/").at(-1)),
  );
}

/** @param {Point[]} points */
function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map((point, index) => {
    const next = rest[index + 1];
    return `Q${point.x} ${point.y} ${(point.x + next.x) / 2} ${(point.y + next.y) / 2}`;
  });
  const last = rest[rest.length - 1];
  return `M${first.x} ${first.y}${bends.join("")}L${last.x} ${last.y}`;
}

/** @param {Point[]} points */
function aim(points) {
  const [from, to] = points.slice(-2);
  return `${at(to)} rotate(${(Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI})`;
}
