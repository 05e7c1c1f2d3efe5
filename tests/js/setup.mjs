// What a browser of 2024 has, and Debian's Node lacks.

import "core-js/actual/array/to-sorted.js";
import "core-js/actual/map/group-by.js";
import "core-js/actual/object/group-by.js";
import "core-js/actual/set/symmetric-difference.js";

globalThis.reportError = (error) => {
  throw error;
};
