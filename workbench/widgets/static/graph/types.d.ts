// What a diff becomes on its way to the screen: an outline, a layout, and both as a scene.

import type { DiffEdge, DiffNode, NodeState, Scope } from "../core/topics.js";

export type Point = { x: number; y: number };
export type Size = { width: number; height: number };
/** Its point is its centre. */
export type Box = Point & Size;
/** Its own point is where its label goes. */
export type Line = Point & { points: Point[] };
export type Side = "before" | "after" | "both";

export type Fold = { title: string; block: boolean; members: DiffNode[] };

export interface OutlineNode extends DiffNode {
  /** What its subgraphs hold, if it has any. */
  holds?: { nodes: number; changes: number; open: boolean };
  /** It stands for a closed fold. */
  fold?: Fold;
}

export interface OutlineEdge extends Omit<DiffEdge, "tensor"> {
  tensor?: string;
  /** The node that it really leaves, which may be inside what is drawn. */
  source?: string;
  /** It stands for nodes that are left out. */
  gap?: boolean;
  /** It is too long to draw in full. */
  stub?: boolean;
}

export interface Outline {
  nodes: OutlineNode[];
  edges: OutlineEdge[];
  scopes: Scope[];
  /** The node that is drawn for a node: itself, its closed fold, or its subgraph's closed owner. */
  shownAs(name: string | null): string | undefined;
}

export interface Layout extends Size {
  boxes: Map<string, Box>;
  lines: Map<string, Line>;
}

export interface Scene extends Outline {
  layout: Layout;
  subject: string;
  /** Which nodes the step marks, as a key. Folds and filters do not change it. */
  marks: string;
  pairsAsNodes: boolean;
}

/** What dagre sends back. */
export interface Placed {
  nodes: (Box & { v: string })[];
  edges: { v: string; w: string; points: Point[] }[];
}

export type Colour = { tone: string; heat?: number; note?: string | null };
/** A fold is coloured by its `members`. */
export type Paint = (
  name: string,
  state: NodeState | null,
  side: Side,
  members?: DiffNode[],
) => Colour;
