// The line to the Python kernel. It is told which topics on screen still lack an answer, and works
// those out for the current setting: a recipe, known here by a number.

import { effect, onCleanup, signal } from "./signals.js";

/** @import { Answer, Commands, FromKernel, Notice, Progress, State, ToKernel } from "./messages.js" */
/** @import { Computed, Signal } from "./signals.js" */
/** @import { Topics } from "./topics.js" */

/**
 * @template Data
 * @typedef {object} Topic
 * @property {Signal<Data | undefined>} data The last that arrived, which stays until newer does.
 * @property {Signal<string | undefined>} error
 * @property {Signal<boolean>} stale Whether `data` belongs to another setting or other arguments.
 * @property {Signal<boolean>} final False between the stages of an answer.
 * @property {DataView[]} buffers What came with `data`.
 */

/** @typedef {Topic<unknown> & { key?: string | null, setting?: number | null }} Watcher */

const REMEMBERED = 120; // answers kept, so that an earlier setting is back on screen at once
const STUCK = "Nothing to show until the recipe runs.";

export class Kernel {
  /** @type {Signal<State | null>} */
  state = signal(null);
  /** @type {Signal<Progress | null>} */
  progress = signal(null);
  /** @type {Signal<Notice | null>} */
  notice = signal(null);
  /** Whether a change has been sent that `state` does not show yet. */
  ahead = signal(false);
  /** Whether it has stopped or restarted, so that nothing will be answered again. */
  dead = signal(false);

  #send;
  /** @type {Map<string, Answer & { buffers: DataView[] }>} */
  #answers = new Map();
  /** @type {Set<Watcher>} */
  #watchers = new Set();
  /** @type {Set<string>} */
  #watched = new Set();
  /**
   * Commands wait here while earlier ones are under way, so quick clicks travel together.
   * @type {[keyof Commands, object][]}
   */
  #commands = [];
  /** @type {number | null} */
  #ticket = null;

  /** @param {(message: ToKernel) => void} send */
  constructor(send) {
    this.#send = send;
  }

  /** Ask for the state. That makes the kernel forget what is watched, so nothing is until it comes. */
  hello() {
    this.#send({ type: "hello" });
  }

  /**
   * @param {FromKernel} message
   * @param {DataView[]} buffers
   */
  receive(message, buffers = []) {
    if (message.type === "state") {
      this.state.value = message.state;
    } else if (message.type === "done" && message.ticket === this.#ticket) {
      this.#ticket = null;
      if (!this.#commands.length) this.ahead.value = false;
      this.#dispatch();
    } else if (message.type === "progress") {
      this.progress.value = message.progress;
    } else if (message.type === "notice") {
      this.notice.value = message;
    } else if (message.type === "answer") {
      this.#remember({ ...message, buffers });
      if (message.final) this.#watched.delete(message.key); // as the kernel has done
      for (const watcher of this.#watchers) if (watcher.key === message.key) this.#update(watcher);
    }
  }

  /**
   * A final answer stands. When messages cross, the kernel goes through its stages again, and
   * taking one of those for news would have the page ask once more, without end.
   * @param {Answer & { buffers: DataView[] }} answer
   */
  #remember(answer) {
    const id = `${answer.setting} ${answer.key}`;
    if (this.#answers.get(id)?.final) return;
    this.#answers.delete(id);
    this.#answers.set(id, answer);
    const [oldest] = this.#answers.keys();
    if (this.#answers.size > REMEMBERED) this.#answers.delete(oldest);
  }

  /**
   * Ask for something that leaves the recipe as it is.
   * @template {keyof Commands} Name
   * @param {Name} name
   * @param {Commands[Name]} args
   */
  do(name, args) {
    this.#commands.push([name, args]);
    this.#dispatch();
  }

  /**
   * Ask for a change of recipe. Every figure is stale from this moment.
   * @template {keyof Commands} Name
   * @param {Name} name
   * @param {Commands[Name]} args
   */
  change(name, args) {
    this.ahead.value = true;
    this.notice.value = null;
    this.do(name, args);
  }

  /**
   * The value of a control that changes the recipe. It is the user's while the change is under way,
   * and then the recipe's again, so one that is refused does not stay on screen.
   * @template T
   * @param {() => T} read
   * @param {(value: T) => void} change
   * @param {Computed<boolean>} [stale] Whether `read` has yet to catch up with the recipe.
   * @returns {{ value: T }}
   */
  control(read, change, stale) {
    /** @type {T[]} */
    let pending = [];
    const current = () => {
      const [value, busy] = [read(), [this.ahead.value, stale?.value].some(Boolean)];
      if (!busy) pending = [];
      return pending.length ? pending[0] : value;
    };
    return {
      get value() {
        return current();
      },
      set value(next) {
        pending = [next];
        change(next);
      },
    };
  }

  /** A change brings what is on screen with it, so that its answers need no second request. */
  #dispatch() {
    queueMicrotask(() => {
      if (this.#ticket || !this.#commands.length) return;
      this.#ticket = 1 + Math.random();
      const keys = this.ahead.peek() ? this.#lacking() : undefined;
      if (keys) this.#watched = new Set(keys);
      const commands = this.#commands.splice(0);
      this.#send({ type: "commands", commands, ticket: this.#ticket, keys });
    });
  }

  /**
   * Follow a topic for as long as the calling effect lives, or until `args` returns null.
   * @template {keyof Topics} Name
   * @param {Name} name
   * @param {() => Topics[Name]["args"] | null} [args]
   */
  topic(name, args) {
    /** @type {Watcher} */
    const watcher = {
      data: signal(undefined),
      error: signal(undefined),
      stale: signal(true),
      final: signal(false),
      buffers: [],
    };
    this.#watchers.add(watcher);
    onCleanup(() => {
      this.#watchers.delete(watcher);
      this.#announce();
    });
    effect(() => {
      const given = args ? args() : {};
      watcher.key = given && JSON.stringify([name, given]);
      watcher.setting = this.ahead.value ? null : this.state.value?.setting;
      this.#update(watcher);
    });
    return /** @type {Topic<Topics[Name]["data"]>} */ (watcher);
  }

  /** @param {Watcher} watcher */
  #update(watcher) {
    const answer = this.#answers.get(`${watcher.setting} ${watcher.key}`);
    watcher.stale.value = !answer;
    watcher.error.value = this.state.peek()?.stuck ? STUCK : answer?.error;
    watcher.final.value = Boolean(answer?.final);
    if (answer) {
      watcher.buffers = answer.buffers;
      watcher.data.value = answer.data;
    }
    this.#announce();
  }

  #announce() {
    queueMicrotask(() => {
      if (this.ahead.peek() || !this.state.peek()) return; // what is lacking depends on the setting
      const keys = this.#lacking();
      if (!new Set(keys).symmetricDifference(this.#watched).size) return;
      this.#watched = new Set(keys);
      this.#send({ type: "watch", keys });
    });
  }

  #lacking() {
    const waiting = [...this.#watchers].filter(({ final }) => !final.peek());
    return [...new Set(waiting.flatMap(({ key }) => key ?? []))].sort();
  }
}
