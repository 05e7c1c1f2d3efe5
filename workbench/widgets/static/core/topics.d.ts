// What each function in `workbench/widgets/topics` takes and gives. NaN arrives as null, and
// infinity as 1e300.

import type { NoArgs } from "./messages.js";

export interface Topics {
  graph: { args: Comparison; data: Diff };
  preview: { args: { step: string }; data: Diff | null };
  changes: { args: Comparison; data: Changes };
  tallies: { args: NoArgs; data: Partial<Record<string, Tally>> };
  node: { args: { name: string | null }; data: NodeDetails };
  values: { args: { tensor: string }; data: Values };
  scales: { args: Comparison; data: Scales };
  channels: { args: Comparison & { tensor: string }; data: Sides<Channels> };
  fine_steps: { args: Comparison & { tensor: string }; data: FineSteps };
  accuracy: { args: NoArgs; data: Headline & { verdict?: Verdict } };
  latency: { args: NoArgs; data: Headline & { speed: string | null } };
  size: { args: NoArgs; data: Headline };
  coverage: { args: NoArgs; data: Headline };
  last_change: { args: { against: number }; data: string };
  warnings: { args: NoArgs; data: string[] };
  kernels: { args: NoArgs; data: { rows: KernelRow[] } };
  node_kernels: { args: NoArgs; data: { rows: NodeTime[] } };
  layers: { args: NoArgs; data: { rows: LayerRow[] } };
  error_budget: { args: NoArgs; data: Budget };
  samples: { args: NoArgs; data: Sample[] };
  language: { args: NoArgs; data: Language | null };
  tokens: { args: { feed: number }; data: Marked };
  generation: { args: { prompt: string; tokens: number }; data: Continuations };
  findings: { args: NoArgs; data: Finding[] };
  trials: { args: { measured?: number }; data: Trials | NoTrials };
  pinned: { args: { pins: number[] }; data: { rows: string[][]; verdict: string | null } };
  ablation: { args: NoArgs; data: Ablation };
  netron: { args: NoArgs; data: NetronFiles };
  /** The model itself is the answer's buffer. */
  model: { args: Partial<Comparison> & ModelPart & { side: string }; data: ModelSent };
}

/** `against` is the earlier setting, if the step is the last change. */
export type Comparison = { step: string; against: number | null };
export type Sides<T> = { before: T | null; after: T | null };
export type Labels = { before: string; after: string };

// diff.py, graph_diff.py and folds.py

export interface Diff {
  subject: string;
  labels: Labels;
  nodes: DiffNode[];
  edges: DiffEdge[];
  scopes: Scope[];
}

export interface DiffNode extends Sides<NodeState> {
  name: string;
  /** The path of the subgraph or fold that holds it, which is empty for the main graph. */
  scope: string;
  /** The tensor, if this is an input or an output. */
  port?: string;
  layer?: boolean;
  /** Whether it has a weight of its own, which a product of two activations has not. */
  weighted?: boolean;
  shape?: boolean;
  change: "added" | "removed" | "changed" | null;
  declined: boolean;
  reasons: string[];
}

export type NodeState = { op: string; integer?: boolean; weight?: string | null };

export interface DiffEdge extends Sides<EdgeState> {
  from: string;
  to: string;
  tensor: string;
  changed: boolean;
}

export type EdgeState = { badges: { type: string; detail: string }[] };
/** A subgraph or, with a `title`, a fold. No node owns a fold, so its path stands for one. */
export type Scope = {
  path: string;
  owner: string;
  parent: string;
  title?: string;
  block?: boolean;
};
export type Tally = { changed: number; declined: number };
export type Change = { node: string; action: string; reasons: string[] };
export type PassTally = Tally & { name: string; summary: string };
export type Changes = { title: string; summary: string; rows: Change[]; passes?: PassTally[] };

// inspector.py

export interface NodeDetails {
  name: string;
  title: string;
  quantizers: Quantizer[];
  methods: string[];
  decisions: Decision[];
  op?: string;
  form?: string;
  integer?: boolean;
  quantized?: boolean;
  keptFloat?: boolean;
  format?: NodeFormat | null;
  absent?: string;
}

/** `own` is whether the recipe names the node. */
export type NodeFormat = { name: string; own: boolean; choices: string[] };
export type Decision = { step: string; action: string; reason: string };

export type Quantizer = StoredQuantizer | TokenQuantizer;
type Steps = [least: number, greatest: number];

export interface TokenQuantizer {
  tensor: string;
  role: string;
  type: string;
  perToken: true;
  /** Those of some calibration tokens, if there are any. */
  step: Steps | null;
}

export interface StoredQuantizer {
  tensor: string;
  role: string;
  type: string;
  perToken?: undefined;
  bits: number;
  channels: number;
  block: number | null;
  step: Steps;
  zeroPoint: number;
  range: [low: number, high: number];
  group: string | null;
  method: string | null;
}

export type Values = { distribution: Distribution | null; channels: Channels | null };

export interface Distribution {
  low: number[];
  high: number[];
  count: number[];
  range: [low: number, high: number] | null;
}

// scales.py

export interface Scales {
  labels: Labels;
  overall: boolean;
  /** Steps are drawn down to this share of the median. */
  depth: number;
  weights: TensorSteps[];
  activations: TensorSteps[];
  tokens: TensorSteps[];
  /** How many tensors have a step for each token, and no data to show any on. */
  unseenTokens: number;
}

export type FineSteps = { blocks?: Blocks; tokens?: number[] };
/** `steps[channel][block]`, where a cell stands for `every` channels and blocks. */
export type Blocks = { steps: number[][]; every: [channels: number, blocks: number]; size: number };

/** Each side has the least step, the three quartiles and the greatest. */
export type TensorSteps = Sides<number[]> & { tensor: string; node: string; changed: boolean };

export interface Channels {
  low: number[];
  high: number[];
  levels: number[] | null;
  outliers: number[];
}

// measurements.py and samples.py

export interface Headline {
  label: string;
  value: string;
  detail: string;
  help: string;
  bad: boolean;
  /** How much of the work an estimate rests on. */
  seen?: number | string | null;
}

export type Verdict = { status: string; reasons: string[]; outputs: OutputRow[] };
export type OutputRow = Record<"name" | "kind" | "reason" | "figure" | "sqnr", string>;
export type NodeTime = { node: string; integer: boolean; ms: number };
export type KernelRow = NodeTime & { kernel: string; reason: string };

export type LayerRow = {
  tensor: string;
  node: string;
  local_sqnr: number | null;
  cumulative_sqnr: number | null;
  clipped?: number | null;
  worst_channel?: number | null;
  /** Only of two compared files. */
  counterpart?: string;
};

export interface Sample {
  title: string;
  picture: string | null;
  wave: number[] | null;
  facts: string[];
}

// budget.py

export type Budget = { summary: string; rows: BudgetRow[]; nodes: NodeShare[] };
/** With the shares of the subgraphs that the node holds. */
export type NodeShare = { node: string; share: number };

export type BudgetRow = NodeShare & {
  tensor: string;
  kind: "activation" | "weight";
  share_low: number;
  share_high: number;
  /** The part of the share that is clipping. */
  clipping: number;
};

// tokens.py

/** `scale` has the divergences of the faintest mark and of the deepest. */
export type Language = { feeds: number; scale: [number, number] };
export type Token = { text: string; heat: number; differs: boolean; detail: string };
export type Marked = { tokens: Token[]; summary: string };

/** Its tokens are the float model's. */
export interface Continuations extends Marked {
  prompt: string;
  same: string;
  rests: [float: string, quantized: string];
  parting: string;
}

// findings.py

export interface Finding {
  cause: string;
  kind: string;
  severity: string;
  nodes: string[];
  evidence: string;
  advice: string;
  change: string | null;
  verdict: string | null;
  /** The setting that has the fix. */
  fix?: number | null;
}

// tradeoff.py

export type Interval = [low: number, value: number, high: number];

export interface Trial {
  setting: number;
  x: Interval;
  y: Interval;
  pareto: boolean;
  name: string;
  title: string;
}

export interface Trials {
  rows: Trial[];
  metric: string;
  reference: number | null;
  prepared: number;
  budget: "points" | "metric" | "sqnr";
}

export type NoTrials = { rows: []; budget?: undefined };

export type Worth = { gain: number | null; text: string; clear: boolean };
export type AblationRow = { name: string; enabled: boolean; cells: Worth[]; title: string };
export type Ablation = { columns: string[]; rows: AblationRow[]; idle: string[] };

// netron.py

/** Of a model with blocks, Netron gets the `part` of this number, or else that which has `near`. */
export type ModelPart = { part?: number | null; near?: string | null };
/** `parts` is empty for a model without blocks. */
export type ModelSent = { caption: string; parts: string[]; part: number };
export type NetronFiles = { page: string; modules: Record<string, string>; metadata: string };
