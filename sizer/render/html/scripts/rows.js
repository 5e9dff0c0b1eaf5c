// Group leaves into a tree of rows. A row's children are made when they are first asked for.

import { counted, exact, SPACES, signed, sum } from "./format.js";

const FEWEST_STRINGS_TO_FOLD = 4;
const NO_FIELDS = ["[whole]", "[no type]"];

/** @typedef {{dimension: string, name: string, label: string}} Step */

/**
 * One name in the way to a leaf, or none past the last. Each folder is a step of its own.
 * @type {(leaf: Leaf, by: string[], depth: number) => Step | null}
 */
function stepOf(leaf, by, depth) {
  let left = depth;
  for (const dimension of by) {
    const name = leaf.names[dimension] ?? "";
    if (dimension === "directory") {
      const folders = name.split("/").filter(Boolean);
      if (left < folders.length) return { dimension, name: folders[left], label: folders[left] };
      left -= folders.length;
    } else if (name && left-- === 0) {
      const { symbol } = leaf;
      if (dimension === "symbol") return { dimension, name: symbol.identity, label: symbol.label };
      const label = dimension === "source" ? name.slice(name.lastIndexOf("/") + 1) : name;
      return { dimension, name, label };
    }
  }
  return null;
}

/** A short stand-in for a name in the address: its FNV-1a hash. @param {string} name */
export function hashOf(name) {
  let hash = 0x811c9dc5;
  for (let n = 0; n < name.length; n++) hash = Math.imul(hash ^ name.charCodeAt(n), 0x01000193);
  return (hash >>> 0).toString(36);
}

export class Row {
  /** @type {Row[] | null} */
  #children = null;
  /** @type {Partial<Record<Space, number>>} */
  #areas = {};
  base = { flash: 0, ram: 0 };
  head = { flash: 0, ram: 0 };

  /**
   * @param {Step} step
   * @param {Leaf[]} leaves
   * @param {Grouping} grouping
   * @param {Row | null} parent
   * @param {string} id The hashes of the steps that lead here, so the same in any search.
   * @param {number} depth How many steps those are.
   */
  constructor(step, leaves, grouping, parent = null, id = "", depth = 0) {
    this.dimension = step.dimension;
    this.name = step.name;
    this.label = step.label;
    this.leaves = leaves;
    this.grouping = grouping;
    this.parent = parent;
    this.id = id;
    this.depth = depth;
    for (const leaf of leaves) {
      this.base[leaf.space] += leaf.base;
      this.head[leaf.space] += leaf.head;
    }
  }

  sizeIn(space = this.grouping.space) {
    return this.head[space] - (this.grouping.isChange ? this.base[space] : 0);
  }

  amountIn(space = this.grouping.space) {
    return (this.grouping.isChange ? signed : exact)(this.sizeIn(space));
  }

  /**
   * Changes of either sign add up, so that a crate whose growth and savings cancel still shows.
   * @returns {number}
   */
  areaIn(space = this.grouping.space) {
    if (!this.grouping.isChange) return this.head[space];
    this.#areas[space] ??=
      this.leaves.some((leaf) => leaf.base !== leaf.head) && this.children.length
        ? sum(this.children, (child) => child.areaIn(space))
        : Math.abs(this.sizeIn(space));
    return this.#areas[space];
  }

  /** Largest first, and without those that have nothing to show. @returns {Row[]} */
  get children() {
    this.#children ??= this.#ranked(this.#withStringsFolded(this.#branches()));
    return this.#children;
  }

  /** From the root down to this row. @returns {Row[]} */
  get lineage() {
    return [...(this.parent?.lineage ?? []), this];
  }

  /** @type {(id: string) => Row | null} */
  find(id) {
    if (id === this.id) return this;
    for (const child of this.children) {
      const mayHold = child.dimension === "strings" || `${id}.`.startsWith(`${child.id}.`);
      const found = mayHold ? child.find(id) : null;
      if (found) return found;
    }
    return null;
  }

  #branches() {
    /** @type {Map<string, {step: Step, leaves: Leaf[]}>} */
    const branches = new Map();
    for (const leaf of this.leaves) {
      const step = stepOf(leaf, this.grouping.by, this.depth);
      if (!step) continue;
      const key = `${step.dimension}:${step.name}`;
      const branch = branches.get(key) ?? { step, leaves: [] };
      branch.leaves.push(leaf);
      branches.set(key, branch);
    }
    const rows = [...branches].map(([key, { step, leaves }]) => {
      const id = this.id ? `${this.id}.${hashOf(key)}` : hashOf(key);
      return new Row(step, leaves, this.grouping, this, id, this.depth + 1);
    });
    if (rows.every((row) => row.dimension === "field" && NO_FIELDS.includes(row.name))) return [];
    const shown = rows.filter((row) => SPACES.some((space) => row.areaIn(space)));
    return shown.map((row) => row.#joinedWithOnlyFolder());
  }

  /** A folder that holds just one other is one row with it, such as "core/src". @returns {Row} */
  #joinedWithOnlyFolder() {
    const [only, other] = this.dimension === "directory" ? this.children : [];
    if (other || only?.dimension !== "directory" || only.leaves.length < this.leaves.length) {
      return this;
    }
    only.label = `${this.label}/${only.label}`;
    only.parent = this.parent;
    return only;
  }

  /** @type {(rows: Row[]) => Row[]} */
  #withStringsFolded(rows) {
    /** @param {Row} row */
    const isString = (row) => row.dimension === "symbol" && row.name.startsWith('"');
    const strings = rows.filter(isString);
    if (strings.length < FEWEST_STRINGS_TO_FOLD) return rows;
    const name = counted(strings.length, "string");
    const leaves = strings.flatMap((row) => row.leaves);
    const step = { dimension: "strings", name, label: name };
    const folded = new Row(step, leaves, this.grouping, this, `${this.id}.strings`);
    folded.#children = this.#ranked(strings);
    for (const row of strings) row.parent = folded;
    return [...rows.filter((row) => !isString(row)), folded];
  }

  /** @param {Row[]} rows */
  #ranked(rows) {
    const other = this.grouping.space === "flash" ? "ram" : "flash";
    return rows.sort(
      (a, b) =>
        Math.abs(b.sizeIn()) - Math.abs(a.sizeIn()) ||
        Math.abs(b.sizeIn(other)) - Math.abs(a.sizeIn(other)) ||
        (a.name < b.name ? -1 : 1),
    );
  }
}

/** @type {(label: string, leaves: Leaf[], grouping: Grouping) => Row} */
export const rootOf = (label, leaves, grouping) =>
  new Row({ dimension: "", name: label, label }, leaves, grouping);

/** A row's children in the order of the treemap. @param {Row} row */
export const byArea = (row) =>
  row.children.filter((child) => child.areaIn()).sort((a, b) => b.areaIn() - a.areaIn());
