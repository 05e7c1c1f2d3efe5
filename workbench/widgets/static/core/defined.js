/**
 * A value that the caller knows to be there. If it is not, the fault shows here and not later.
 * @template T
 * @param {T | null | undefined} value
 * @returns {T}
 */
export function defined(value) {
  if (value == null) throw new TypeError(`Expected a value, not ${value}`);
  return value;
}
