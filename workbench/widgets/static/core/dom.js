// Building elements. Strings become text nodes, so a name in a model is never read as markup.

import { effect, onCleanup, signal } from "./signals.js";

/** @import { Builder, Child, Value } from "./elements.js" */

/**
 * An HTML element: `h("button.primary", {onclick}, "Save")`. A function's value is kept current.
 */
export const h = /** @type {Builder<HTMLElementTagNameMap>} */ (
  builder("http://www.w3.org/1999/xhtml")
);

/** An SVG element, written like `h`. */
export const s = /** @type {Builder<SVGElementTagNameMap>} */ (
  builder("http://www.w3.org/2000/svg")
);

/**
 * @param {string} namespace
 * @returns {(spec: string, ...children: unknown[]) => Element}
 */
function builder(namespace) {
  return (spec, ...children) => {
    const [tag, ...classes] = spec.split(".");
    const element = document.createElementNS(namespace, tag);
    element.classList.add(...classes.map((name) => `wb-${name}`));
    const attributes = children[0]?.constructor === Object ? children.shift() : null;
    element.append(...nodes(/** @type {Child} */ (children)));
    for (const [name, value] of Object.entries(attributes ?? {})) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (typeof value === "function") effect(() => set(element, name, value()));
      else set(element, name, value);
    }
    return element;
  };
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Value} value
 */
function set(element, name, value) {
  if (name === "value" || name === "checked") Object.assign(element, { [name]: value });
  else if (name.startsWith("aria-") && value != null) element.setAttribute(name, String(value));
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child == null || child === false ? [] : [child];
}

/**
 * Fill `element` from `draw`, and again when what it read changes. Focus and scrolling survive.
 * @template {Element} E
 * @param {E} element
 * @param {() => Child} draw
 */
export function live(element, draw) {
  effect(() => {
    const within = element.contains(document.activeElement);
    const focused = within && document.activeElement?.getAttribute("data-key");
    const scrolled = [...element.querySelectorAll("[data-scroll]")].map((box) => ({
      key: box.getAttribute("data-scroll") ?? "",
      top: box.scrollTop,
    }));
    element.replaceChildren(...nodes(draw()));
    for (const { key, top } of scrolled) find(element, "scroll", key)?.scrollTo({ top });
    // Focus that has lost its element stays in the view, or the next key would go to the notebook.
    /** @type {HTMLElement | SVGElement | null} */
    const heir = (focused && find(element, "key", focused)) || element.closest("[data-panel]");
    if (within && !element.contains(document.activeElement)) heir?.focus({ preventScroll: true });
  });
  return element;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 * @returns {HTMLElement | SVGElement | null}
 */
function find(element, name, value) {
  return element.querySelector(`[data-${name}="${CSS.escape(value)}"]`);
}

/**
 * Signals of an element's width and height, which keep their values while it is hidden.
 * @param {Element} element
 */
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

/**
 * Scroll `box`, and never the notebook around it, until `child` is in sight.
 * @param {Element} box
 * @param {Element | null} child
 */
export function reveal(box, child) {
  if (!child) return;
  const [outer, inner] = [box.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top + 28 || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}
