// Sorting rows, and stepping through a list.

/** @typedef {{ key: string, sign: 1 | -1 } | null} Sort */

/**
 * The rows in the order of one column. Those that have no value there go last, either way.
 * @template {Record<string, unknown>} Row
 * @param {Row[]} rows
 * @param {Sort} sort
 */
export function sorted(rows, sort) {
  if (!sort) return rows;
  const { key, sign } = sort;
  return rows.toSorted(({ [key]: a }, { [key]: b }) =>
    a == null || b == null
      ? Number(a == null) - Number(b == null)
      : sign * (Number(a > b) - Number(a < b)),
  );
}

/**
 * What a click on a column's heading makes of `sort`: ascending, descending, then unsorted.
 * @param {Sort} sort
 * @param {string} key
 * @returns {Sort}
 */
export function nextSort(sort, key) {
  if (sort?.key !== key) return { key, sign: 1 };
  return sort.sign > 0 ? { key, sign: -1 } : null;
}

/**
 * The item after (1) or before (−1) `current`, around the ends. From outside the list, an end.
 * @template T
 * @param {T[]} items
 * @param {T | null | undefined} current
 * @param {number} by
 */
export function neighbour(items, current, by) {
  const index = current == null ? -1 : items.indexOf(current);
  return items.at(index < 0 && by < 0 ? -1 : (index + by) % items.length);
}
