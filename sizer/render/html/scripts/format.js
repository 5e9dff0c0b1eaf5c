// Numbers, as the text output writes them.

const digits = new Intl.NumberFormat("en-US");

/** @type {Record<Space, string>} */
export const SPACE_NAMES = { flash: "flash", ram: "RAM" };

/** @type {Space[]} */
export const SPACES = ["flash", "ram"];

/** @param {number} value */
export const number = (value) => digits.format(value);

/** @param {number} size */
export const exact = (size) => `${number(size)} B`;

/** @param {number} delta */
export const signed = (delta) => (delta > 0 ? "+" : "") + exact(delta);

/** @type {(part: number, whole: number) => string} */
export const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) =>
  `${number(count)} ${count === 1 ? noun : `${noun.replace(/y$/, "ie")}s`}`;

/**
 * What a person calls a dimension. C and C++ have libraries where Rust has crates.
 * @type {(dimension: string, build: {hasRust: boolean}) => string}
 */
export function wordFor(dimension, { hasRust }) {
  if (dimension === "source") return "file";
  return dimension === "crate" && !hasRust ? "library" : dimension;
}

/** @type {<T>(items: T[], value: (item: T) => number) => number} */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
