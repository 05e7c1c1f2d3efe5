// Building elements. Strings become text nodes, so a name in a model is never read as markup.

import { effect, onCleanup, signal } from "./signals.js";

/** An HTML element: `h("button.primary", {onclick}, "Save")`. A function's value is kept current. */
export const h = (spec, ...rest) => build("http://www.w3.org/1999/xhtml", spec, rest);

/** An SVG element, written like `h`. */
export const s = (spec, ...rest) => build("http://www.w3.org/2000/svg", spec, rest);

function build(namespace, spec, children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.map((name) => `wb-${name}`));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...nodes(children));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (typeof value === "function") effect(() => set(element, name, value()));
    else set(element, name, value);
  }
  return element;
}

function set(element, name, value) {
  if (name === "value" || name === "checked") element[name] = value;
  else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

function nodes(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

/** Fill `element` from `draw`, and again when what it read changes. Focus and scrolling survive. */
export function live(element, draw) {
  effect(() => {
    const within = element.contains(document.activeElement);
    const focused = within && document.activeElement.dataset.key;
    const scrolled = [...element.querySelectorAll("[data-scroll]")].map((box) => [
      box.dataset.scroll,
      box.scrollTop,
    ]);
    element.replaceChildren(...nodes([draw()]));
    for (const [key, top] of scrolled) find(element, "scroll", key)?.scrollTo({ top });
    // Focus that has lost its element stays in the view, or the next key would go to the notebook.
    const heir = (focused && find(element, "key", focused)) || element.closest("[data-panel]");
    if (within && !element.contains(document.activeElement)) heir?.focus({ preventScroll: true });
  });
  return element;
}

function find(element, name, value) {
  return element.querySelector(`[data-${name}="${CSS.escape(value)}"]`);
}

/** Signals of an element's width and height, which keep their values while it is hidden. */
export function sizeOf(element) {
  const size = { width: signal(0), height: signal(0) };
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    requestAnimationFrame(() => {
      size.width.value = Math.floor(contentRect.width);
      size.height.value = Math.floor(contentRect.height);
    });
  });
  observer.observe(element);
  onCleanup(() => observer.disconnect());
  return size;
}

/** Scroll `box`, and never the notebook around it, until `child` is in sight. */
export function reveal(box, child) {
  if (!child) return;
  const [outer, inner] = [box.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top + 28 || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}
