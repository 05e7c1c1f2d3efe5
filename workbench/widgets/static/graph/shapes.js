// How a node, a fold, an edge and a frame are drawn, on one side of a diff or on "both".

import { defined } from "../core/defined.js";
import { s } from "../core/dom.js";
import { count } from "../core/format.js";
import { BADGE, NODE, PAIR } from "./layout.js";
import { stateOn } from "./outline.js";
import { contents, marksIn } from "./summary.js";
import { fitEnd, fitStart, widthOf } from "./text.js";

/** @import { Scope } from "../core/topics.js" */
/** @import { Box, Fold, Line, OutlineEdge, OutlineNode, Paint, Point, Side, Size } from "./types.js" */

const MARKS = { added: "+", removed: "−", changed: "•", declined: "!" };

/** @param {Point} point */
const at = ({ x, y }) => `translate(${x} ${y})`;

/**
 * @param {Size} size
 * @param {number} rx
 */
const centred = ({ width, height }, rx) => ({ x: -width / 2, y: -height / 2, width, height, rx });

/**
 * @param {OutlineNode} node
 * @param {Box} box
 * @param {Side} side
 * @param {Paint} paint
 */
export function nodeShape(node, box, side, paint) {
  if (node.fold) return foldShape(node, node.fold, box, side, paint);
  const state = stateOn(node, side);
  if (!state && side === "before") return null;
  const { op, weight } = defined(state ?? node.before);
  const { tone, heat, note } = paint(node.name, state, side);
  const mark = markOn(node, side);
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
    mark && markShape(mark, box),
  );
}

/**
 * @param {OutlineNode} node
 * @param {Fold} fold
 * @param {Box} box
 * @param {Side} side
 * @param {Paint} paint
 */
function foldShape(node, { title, members }, box, side, paint) {
  const { tone, heat, note } = paint(node.name, null, side, members);
  const mark = markOn(node, side);
  const [left, right] = [22 - box.width / 2, box.width / 2 - 6];
  const marks = side === "before" ? "" : marksIn(members);
  const [corner, inside] = [note ?? marks, contents(members, side)];
  return s(
    "g.node.fold",
    {
      transform: at(box),
      "data-fold": node.name,
      "data-opener": "open",
      "data-tone": members.every((each) => each.port) ? "port" : tone,
      "data-change": mark,
      style: heat == null ? null : `--heat: ${heat}`,
    },
    s("title", [title, ...inside, marks, "A click opens it."].filter(Boolean).join("\n")),
    s("rect.halo", centred({ width: box.width + 8, height: box.height + 8 }, 9)),
    s("rect.body", { ...centred(box, 5), transform: "translate(3 3)" }),
    s("rect.body", centred(box, 5)),
    s("path.chevron", { d: `M${left - 13} -4l4 4-4 4` }),
    s(
      "text.op",
      { x: left, y: -3 },
      fitEnd(title, "600 11px", right - left - widthOf(corner, "9px") - 6),
    ),
    s("text.name", { x: left, y: 11 }, fitStart(inside.join(" · "), "9px", right - left)),
    s("text.corner", { x: right, y: -3, "data-marks": !note }, corner),
    mark && markShape(mark, box),
  );
}

/** @type {(node: OutlineNode, side: Side) => keyof typeof MARKS | null} */
const markOn = (node, side) =>
  side === "before" ? null : (node.change ?? (node.declined ? "declined" : null));

/** @type {(mark: keyof typeof MARKS, box: Box) => SVGElement} */
const markShape = (mark, box) =>
  s(
    "g.mark",
    { transform: at({ x: -box.width / 2, y: -box.height / 2 }) },
    s("circle", { r: 6 }),
    s("text.middle", { y: 3.3 }, MARKS[mark]),
  );

/**
 * A tag on a node's lower edge, for the nodes that the file has besides it or in its place.
 * @param {string} label
 */
export function writtenShape(label) {
  const text = fitStart(label.split(":")[0], "8.5px", NODE.width / 2 - 4);
  const size = { width: widthOf(text, "8.5px") + 8, height: 11 };
  return s(
    "g.written",
    { transform: at({ x: (NODE.width - size.width) / 2 + 2, y: NODE.height / 2 + 2 }) },
    s("title", `In the file, besides any pairs: ${label}`),
    s("rect", centred(size, 3)),
    s("text.middle", { y: 3 }, text),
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
    : [
        edge.tensor,
        edge.stub && `from ${edge.source ?? edge.from}`,
        ...badges.map((b) => b.detail),
      ];
  return s(
    "g.edge",
    {
      "data-from": edge.source ?? edge.from,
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
 * The short line that stands for the `index`th of `all` long edges into `box`.
 * @param {Box} box
 * @param {number} index
 * @param {number} all
 */
export function stubLine(box, index, all) {
  const spacing = Math.min(14, (box.width - 16) / all);
  const end = { x: box.x + box.width / 2 - 8 - spacing * index, y: box.y - box.height / 2 };
  const start = { x: end.x + 10, y: end.y - 26 };
  return { points: [start, end], x: end.x + 6, y: end.y - 14 };
}

/**
 * @param {Scope} scope
 * @param {Box} box
 */
export function scopeShape({ path, title }, box) {
  const [left, top] = [-box.width / 2, -box.height / 2];
  return s(
    "g.scope",
    { transform: at(box), "data-scope": path },
    s("title", title ?? path),
    s("rect", centred(box, 8)),
    title === undefined
      ? s("text", { x: left + 8, y: top + 12 }, path.split("/").at(-1))
      : s(
          "g.lid",
          { "data-fold": path, "data-opener": "close" },
          s("title", `Close ${title}`),
          s("rect", { x: left, y: top, width: box.width, height: 18, rx: 8 }),
          s("path.chevron", { d: `M${-widthOf(title, "600 11px") / 2 - 14} ${top + 7}l4 4 4-4` }),
          s("text.middle", { y: top + 13 }, title),
        ),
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
