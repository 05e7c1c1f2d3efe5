// What a diff becomes on its way to the screen: an outline, a layout, and both as a scene.

import type { DiffEdge, DiffNode, NodeState, Scope } from "../core/topics.js";

export type Point = { x: number; y: number };
export type Size = { width: number; height: number };
/** Its point is its centre. */
export type Box = Point & Size;
/** Its own point is where its label goes. */
export type Line = Point & { points: Point[] };
export type Side = "before" | "after" | "both";

export interface OutlineNode extends DiffNode {
  /** What its subgraphs hold, if it has any. */
  holds?: { nodes: number; changes: number; open: boolean };
}

export interface OutlineEdge extends Omit<DiffEdge, "tensor"> {
  tensor?: string;
  /** It stands for nodes that are left out. */
  gap?: boolean;
  /** It is too long to draw in full. */
  stub?: boolean;
}

export interface Outline {
  nodes: OutlineNode[];
  edges: OutlineEdge[];
  scopes: Scope[];
  /** The node that is drawn for a node: itself, or the closed owner of its subgraph. */
  shownAs(name: string | null): string | undefined;
}

export interface Layout extends Size {
  boxes: Map<string, Box>;
  lines: Map<string, Line>;
}

export interface Scene extends Outline {
  layout: Layout;
  subject: string;
  pairsAsNodes: boolean;
}

/** What dagre sends back. */
export interface Placed {
  nodes: (Box & { v: string })[];
  edges: { v: string; w: string; points: Point[] }[];
}

export type Colour = { tone: string; heat?: number; note?: string | null };
export type Paint = (name: string, state: NodeState | null, side: Side) => Colour;
