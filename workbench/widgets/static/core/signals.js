// Values that know who reads them. An effect runs again when a signal that it read changes, and
// whatever it created the time before (inner effects, subscriptions) is disposed of first.

/**
 * @template T
 * @typedef {{ value: T, peek(): T }} Signal
 */

/**
 * @template T
 * @typedef {Readonly<Signal<T>>} Computed
 */

/** @typedef {{ work(): void, order: number, tracks: boolean, cleanups: (() => void)[] }} Effect */

/** @type {Effect | null} */
let running = null;
let created = 0;
/** @type {Set<Effect>} */
const due = new Set();

/**
 * @template T
 * @param {T} value
 * @returns {Signal<T>}
 */
export function signal(value) {
  /** @type {Set<Effect>} */
  const readers = new Set();
  return {
    get value() {
      const reader = running;
      if (reader?.tracks && !readers.has(reader)) {
        readers.add(reader);
        reader.cleanups.push(() => readers.delete(reader));
      }
      return value;
    },
    set value(next) {
      if (Object.is(next, value)) return;
      value = next;
      if (!due.size) queueMicrotask(flush);
      for (const reader of readers) due.add(reader);
    },
    /** The value, without becoming its reader. */
    peek: () => value,
  };
}

/** @param {() => void} work */
export function effect(work) {
  const self = { work, order: created++, tracks: true, cleanups: [] };
  onCleanup(() => dispose(self));
  run(self);
}

/**
 * A signal that follows `compute`, and wakes its readers only when the outcome differs.
 * @template T
 * @param {() => T} compute
 * @returns {Computed<T>}
 */
export function computed(compute) {
  const outcome = signal(/** @type {T} */ (undefined)); // the effect fills it at once
  effect(() => (outcome.value = compute()));
  return outcome;
}

/**
 * Like `computed`, for lists and objects: it wakes its readers only when their JSON differs.
 * @template {object} T
 * @param {() => T} compute
 * @returns {Computed<T>}
 */
export function computedJson(compute) {
  const text = computed(() => JSON.stringify(compute()));
  return computed(() => JSON.parse(text.value));
}

/** @param {() => void} cleanup */
export function onCleanup(cleanup) {
  running?.cleanups.push(cleanup);
}

/**
 * Run `work` once, as the owner of the effects that it creates. Returns their disposer.
 * @param {() => void} work
 */
export function root(work) {
  const self = { work, order: created++, tracks: false, cleanups: [] };
  run(self);
  return () => dispose(self);
}

/** @param {Effect} self */
function run(self) {
  dispose(self);
  const outer = running;
  running = self;
  try {
    self.work();
  } finally {
    running = outer;
  }
}

/** @param {Effect} self */
function dispose(self) {
  due.delete(self);
  for (const cleanup of self.cleanups.splice(0)) cleanup();
}

function flush() {
  // The oldest goes first, so that no effect runs just before its owner discards it.
  while (due.size) {
    try {
      run([...due].reduce((a, b) => (a.order < b.order ? a : b)));
    } catch (error) {
      reportError(error);
    }
  }
}
