// What each function in `workbench/widgets/topics` takes and gives. NaN arrives as null, and
// infinity as 1e300.

import type { NoArgs } from "./messages.js";

export interface Topics {
  graph: { args: Comparison; data: Diff };
  preview: { args: { step: string }; data: Diff | null };
  written: { args: Comparison; data: Written };
  changes: { args: Comparison; data: Changes };
  tallies: { args: NoArgs; data: Partial<Record<string, Tally>> };
  node: { args: { name: string | null }; data: NodeDetails };
  values: { args: { tensor: string }; data: Values };
  scales: { args: Comparison; data: Scales };
  spreads: { args: Comparison; data: Record<keyof Labels, [tensor: string, spread: number][]> };
  channels: { args: Comparison & { tensor: string }; data: Sides<Channels> };
  fine_steps: { args: Comparison & { tensor: string }; data: FineSteps };
  accuracy: { args: NoArgs; data: Headline & { verdict?: Verdict } };
  latency: { args: NoArgs; data: Headline & { speed: string | null } };
  confirmation: { args: NoArgs; data: Headline & { verdict?: Verdict } };
  size: { args: NoArgs; data: Headline };
  coverage: { args: NoArgs; data: Headline };
  last_change: { args: { against: number }; data: string };
  warnings: { args: NoArgs; data: string[] };
  kernels: { args: NoArgs; data: { rows: KernelRow[] } };
  node_kernels: { args: NoArgs; data: { rows: NodeTime[] } };
  layers: { args: NoArgs; data: { rows: LayerRow[] } };
  error_budget: { args: NoArgs; data: Budget };
  sample_count: { args: NoArgs; data: number };
  worst_samples: { args: NoArgs; data: SampleCard[] };
  outputs: { args: { sample: number }; data: SampleOutputs };
  sample_error: { args: { sample: number }; data: { budget?: Shares; layers?: LayerRow[] } };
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

// diff.py, graph_diff.py, folds.py and written.py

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
  /** Its outputs and its constants. */
  tensors?: string[];
  change: "added" | "removed" | "changed" | null;
  declined: boolean;
  reasons: string[];
}

/** For each side, the nodes that the file has other nodes for, with words such as "+ Sum". */
export type Written = Record<keyof Labels, [node: string, label: string][]>;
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
  /** Whether the recipe makes an exception of its method. */
  ownMethod: boolean;
}

export type Values = { distribution: Distribution | null; channels: Channels | null };

export interface Distribution {
  low: number[];
  high: number[];
  count: number[];
  range: [low: number, high: number] | null;
  /** Whether values beyond each end make a difference to the tensor's reader. */
  matters: [below: boolean, above: boolean];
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

export type FineSteps = { blocks?: Blocks; tokens?: number[]; granularity?: Granularity };
/** A weight with one step for all of it, and with one for each channel. */
export type Granularity = Record<"tensor" | "channel", { levels: number[]; sqnr: number }> & {
  used: "tensor" | "channel";
};
/** `steps[channel][block]`, where a cell stands for `every` channels and blocks. */
export type Blocks = { steps: number[][]; every: [channels: number, blocks: number]; size: number };

/** Each side has the least step, the three quartiles and the greatest. */
export interface TensorSteps extends Sides<number[]> {
  tensor: string;
  node: string;
  readers: string[];
  changed: boolean;
  /** Why the step's pass left it as it was. */
  declined: string | null;
}

export interface Channels {
  low: number[];
  high: number[];
  levels: number[] | null;
  outliers: number[];
  /** The widest channel's range over the median channel's. */
  spread: number;
}

// measurements.py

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
/** With an NPU, `piece` is the number of its graph there, or 0 on the CPU. */
export type NodeTime = { node: string; integer: boolean; ms: number; piece?: number };
export type KernelRow = NodeTime & { kernel: string; reason: string };

export type LayerRow = {
  tensor: string;
  node: string;
  local_sqnr: number | null;
  cumulative_sqnr: number | null;
  clipped?: number | null;
  worst_channel?: number | null;
  worst_channel_sqnr?: number | null;
  weight_sqnr?: number | null;
  /** Only of two compared files. */
  counterpart?: string;
};

// outputs.py

/** It has one of a picture, the peaks of a wave, and a text. */
export interface SampleCard {
  number: number;
  title: string;
  /** Its value of the figure that it is ranked `by`. */
  figure: string;
  by: string;
  /** Whether the model now decides otherwise. */
  flipped: boolean;
  picture?: string;
  wave?: number[];
  text?: string;
}

export type SampleOutputs = { title: string; inputs: Exhibit[]; outputs: Exhibit[] };
export type Exhibit = { name: string; summary: string; note: string } & Content;
export type Content = Ranking | Pictures | Sounds | Passages | Scatter;
export type Rank = { name: string; shares: [float: number, quantized: number]; is_label: boolean };
export type Ranking = { form: "ranking"; rows: Rank[] };
export type Sound = { title: string; sound: string; length: number; picture: string };
/** The files are written at `rate`. */
export type Sounds = { form: "sounds"; sounds: Sound[]; rate: number };
export type Span = [text: string, differs: boolean];
export type Passages = { form: "passages"; texts: [title: string, spans: Span[]][] };
export type Scatter = { form: "scatter"; wanted: number[]; got: number[] };

export interface Pictures {
  form: "pictures";
  panels: [title: string, url: string][];
  legend: [meaning: string, colour: string][];
}

// budget.py

export type Shares = { summary: string; rows: BudgetRow[] };
export type Budget = Shares & { nodes: NodeShare[] };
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
export type ModelSent = {
  caption: string;
  parts: string[];
  part: number;
  names: [node: string, drawn: string][];
};
export type NetronFiles = { page: string; modules: Record<string, string>; metadata: string };
