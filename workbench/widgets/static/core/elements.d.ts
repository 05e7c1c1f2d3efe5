// The types of `h` and `s`, which know an element's type from its tag.

/** Numbers are left out, since `list.length && …` would draw a zero. */
export type Child = Node | string | false | null | undefined | Child[];

export type Value = string | number | boolean | null | undefined;

type Name =
  | `aria-${string}`
  | `data-${string}`
  | ("class" | "hidden" | "inert" | "role" | "style" | "tabindex" | "title")
  | ("checked" | "disabled" | "max" | "min" | "required" | "step" | "type" | "value")
  | ("alt" | "colspan" | "controls" | "href" | "placeholder" | "rows" | "sandbox" | "src" | "wrap")
  | ("cx" | "cy" | "d" | "height" | "r" | "rx" | "width" | "x" | "y")
  | ("preserveAspectRatio" | "stroke-width" | "transform" | "viewBox");

/** An event, as a listener on an `E` gets it. */
export type On<Base, E = HTMLElement> = Base & { currentTarget: E; target: Element };

export type Attributes<E = HTMLElement> = { [N in Name]?: Value | (() => Value) } & {
  [N in keyof HTMLElementEventMap as `on${N}`]?: (event: On<HTMLElementEventMap[N], E>) => void;
};

type Tag<Spec> = Spec extends `${infer Name}.${string}` ? Name : Spec;

export type Builder<Tags> = <Spec extends string, E = Tags[Tag<Spec> & keyof Tags]>(
  spec: Spec,
  first?: Attributes<NoInfer<E>> | Child,
  ...children: Child[]
) => NoInfer<E>;
