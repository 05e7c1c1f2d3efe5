// A sortable table whose rows can be chosen with the mouse or the arrow keys.

import { h, live, reveal } from "./dom.js";
import { nextSort, sorted } from "./order.js";
import { effect } from "./signals.js";

/** @import { Child, On } from "./elements.js" */
/** @import { Sort } from "./order.js" */
/** @import { Signal } from "./signals.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {keyof Row & string} key What it is sorted by and, without `format`, shows.
 * @property {string} title
 * @property {string} [help]
 * @property {(row: Row) => Child} [format]
 * @property {boolean} [numeric]
 */

/**
 * @template {Record<string, unknown>} Row
 * @param {object} table
 * @param {string} table.name
 * @param {Row[]} table.rows
 * @param {Column<Row>[]} table.columns
 * @param {(row: Row) => boolean} table.chosen Whether a row is highlighted.
 * @param {(row: Row) => void} table.choose Called on a click.
 * @param {Signal<Sort>} table.sort
 */
export function table({ name, rows, columns, chosen, choose, sort }) {
  const box = h("div.table", { "data-table": name, "data-scroll": name, onkeydown: moveFocus });
  /** @param {Column<Row>} column */
  const heading = ({ key, title, help, numeric }) => {
    const order = sort.value?.sign === 1 ? "ascending" : "descending";
    const onclick = () => (sort.value = nextSort(sort.value, key));
    return h(
      "th",
      { "data-numeric": numeric, "aria-sort": sort.value?.key === key ? order : null },
      h("button", { type: "button", title: help, "data-key": `${name} ${key}`, onclick }, title),
    );
  };
  /** @type {(row: Row, column: Column<Row>) => HTMLElement} */
  const cell = (row, { key, format, numeric }) => {
    const text = typeof row[key] === "string" ? row[key] : null;
    return h("td", { "data-numeric": numeric, title: text }, format ? format(row) : text);
  };
  /** @type {(row: Row, index: number) => HTMLElement} */
  const line = (row, index) =>
    h(
      "tr",
      { tabindex: index ? -1 : 0, "data-key": `${name} row ${index}`, onclick: () => choose(row) },
      columns.map((column) => cell(row, column)),
    );

  return live(box, () => {
    const shown = sorted(rows, sort.value);
    const lines = shown.map(line);
    effect(() => {
      for (const [index, row] of shown.entries()) lines[index].ariaSelected = String(chosen(row));
      requestAnimationFrame(() => reveal(box, box.querySelector("[aria-selected=true]")));
    });
    return h("table", h("thead", h("tr", columns.map(heading))), h("tbody", lines));
  });
}

/** @param {On<KeyboardEvent>} event */
function moveFocus(event) {
  const row = event.target.closest("tbody tr");
  const next = {
    ArrowDown: row?.nextElementSibling,
    ArrowUp: row?.previousElementSibling,
    Enter: row,
  }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
  next.click();
}
