// What the kernel and the page say to each other. `topics.d.ts` has the contents of the answers.

/** From `state.py`. Two compared files have no recipe, and a report has only its passes. */
export interface State {
  /** The number by which the page knows the current recipe. */
  setting: number;
  title?: string;
  folder?: string;
  files?: Partial<Record<FileKind, string>>;
  target?: string;
  /** Whether the target is an NPU whose back end is here. */
  emulated?: boolean;
  targets?: [name: string, title: string][];
  passes?: Pass[];
  previous?: number | null;
  change?: string | null;
  error?: string | null;
  /** Whether no recipe has run yet, and this one fails. */
  stuck?: boolean;
  undo?: boolean;
  redo?: boolean;
  pins?: number[];
  measured?: number;
  tuning?: boolean;
  /** How the last tuning ended, and the setting that it chose. */
  conclusion?: { text: string; failed: boolean; setting: number | null } | null;
  python?: string;
}

export type FileKind = "model" | "recipe" | "report";

export interface Pass {
  name: string;
  stage: string;
  summary: string;
  enabled: boolean;
  options: Option[];
}

export type Scalar = string | number | boolean;

export type Option = { name: string; help: string; edited: boolean; choices: Scalar[] } & (
  | { kind: "switch"; value: boolean }
  | { kind: "choice"; value: Scalar }
  | { kind: "number"; value: number | null }
  | { kind: "text"; value: string }
  | { kind: "names"; value: string[] }
  | { kind: "table"; value: Record<string, Scalar> }
);

export interface Progress {
  label: string;
  done?: number;
  total?: number;
}

export interface Notice {
  text: string;
  failed?: boolean;
  exists?: boolean;
  saved?: boolean;
}

export interface Answer {
  setting: number;
  /** The JSON of a topic's name and its arguments. */
  key: string;
  final: boolean;
  data?: unknown;
  /** Whether `data` is in the message's buffer instead. */
  deflated?: boolean;
  error?: string;
}

export type FromKernel =
  | { type: "state"; state: State }
  | { type: "done"; ticket: number }
  | { type: "progress"; progress: Progress | null }
  | ({ type: "notice" } & Notice)
  | ({ type: "answer" } & Answer);

export type ToKernel =
  | { type: "hello" }
  | { type: "watch"; keys: string[] }
  | {
      type: "commands";
      commands: [name: keyof Commands, args: object][];
      ticket: number;
      keys?: string[];
    };

/** The arguments of each method in `commands.py`. */
export interface Commands {
  save: { kind: FileKind; path: string; replace: boolean; samples: number };
  switch: { name: string; on: boolean };
  set_option: { name: string; option: string; value: Option["value"] };
  set_target: { name: string };
  keep_float: { node: string; keep: boolean };
  set_format: { node: string; name: string };
  set_method: { tensor: string; method: string };
  set_bits: { tensor: string; bits: number };
  restore: { setting: number };
  undo: NoArgs;
  redo: NoArgs;
  pin: { setting: number };
  tune: { max_drop?: number; min_sqnr?: number; objective: string; time_limit: number };
  stop_tuning: NoArgs;
}

export type NoArgs = Record<string, never>;

/** The `_options` of a widget, from `panel.py`. */
export interface WidgetOptions {
  /** Its model's, in the notebook's manager of widgets. */
  id: string;
  panel: string;
  step: string | null;
  node?: string | null;
  height: number;
  /** The class of the static picture. */
  still: string;
}

/** As much of anywidget's model as the page uses. */
export interface Model {
  get(name: "_options"): WidgetOptions;
  send(message: ToKernel): void;
  on(
    event: "msg:custom",
    listener: (message: FromKernel, buffers: DataView<ArrayBuffer>[]) => void,
  ): void;
  widget_manager: {
    get_model(
      id: string,
    ): Promise<{ comm?: { on_msg(listener: (raw: RawMessage) => void): void } }>;
    /** JupyterLab and Notebook have it. */
    kernel?: { disposed: Emitter<undefined>; statusChanged: Emitter<string> } | null;
  };
}

type Emitter<News> = { connect(listener: (sender: unknown, news: News) => void): void };
type RawMessage = {
  content: { data: { method: string; content: FromKernel } };
  buffers?: DataView<ArrayBuffer>[];
};
