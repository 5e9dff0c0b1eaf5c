// What is said beside a row's name.

import { number } from "./format.js";

/** @import { Row } from "./rows.js" */

/** @type {(leaves: Leaf[], side: "baseItems" | "headItems") => number} */
const itemsIn = (leaves, side) =>
  new Set(leaves.flatMap((leaf) => leaf[side].map((item) => `${item} ${leaf.names.symbol}`))).size;

/** How many items or copies a row stands for, in base and in head. @param {Row} row */
function countsOf(row) {
  if (row.dimension === "field") return row.leaves[0].copies;
  const counts = ["symbol", "generic"].includes(row.dimension) && !row.name.startsWith("[");
  return counts ? [itemsIn(row.leaves, "baseItems"), itemsIn(row.leaves, "headItems")] : [1, 1];
}

/** @param {Row} row */
function countTag(row) {
  const [before, after] = countsOf(row);
  const most = row.grouping.isChange ? Math.max(before, after) : after;
  if (most <= 1) return "";
  const hasChanged = row.grouping.isChange && before && after && before !== after;
  return hasChanged ? `×${number(before)} → ${number(after)}` : `×${number(most)}`;
}

/** @param {Row} row */
function noveltyTag({ base, head, grouping }) {
  if (!grouping.hasSides) return "";
  if (!base.flash && !base.ram) return "new";
  return head.flash || head.ram ? "" : "gone";
}

/** @param {Row} row */
function remarkOf({ dimension, leaves }) {
  const { names, remark, host, tags } = leaves[0];
  if (host && dimension === "symbol") return tags.includes("inlined") ? "inlined" : "in part";
  return dimension === (names.field === "[whole]" ? "symbol" : "field") ? remark : "";
}

/**
 * @param {Row} row
 * @param {boolean} isPartial A search has left out some of the row's bytes.
 */
export function tagsOf(row, isPartial) {
  if (isPartial) return ["matches only"];
  const { leaves } = row;
  const kind = row.dimension === "symbol" ? leaves[0].names.kind : "";
  const tags = [
    kind === "code" || row.parent?.dimension === "strings" ? "" : kind,
    row.dimension === "field" && row.parent && noveltyTag(row.parent) ? "" : noveltyTag(row),
    countTag(row),
    remarkOf(row),
  ];
  return tags.filter(Boolean);
}

/** Whether a symbol's row has only some code that was inlined into it. @param {Row} row */
export const isInlinedInto = (row) =>
  row.dimension === "symbol" &&
  row.leaves.length < row.leaves[0].symbol.leaves.length &&
  row.leaves.every((leaf) => !leaf.host && leaf.tags.includes("inlined"));

/** Such as "120 → 180". @param {Row} row */
export function sidesOf(row, space = row.grouping.space) {
  const [base, head] = [row.base[space], row.head[space]];
  return row.grouping.hasSides && (base || head) ? `${number(base)} → ${number(head)}` : "";
}
