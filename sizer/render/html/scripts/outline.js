// Which rows of the tree show: those under open rows, a page at a time.

import { listOf } from "./address.js";

/**
 * @import { Row } from "./rows.js"
 * @import { View, Zoom } from "./view.js"
 *
 * @typedef {object} Line
 * @property {string} id
 * @property {Row} row For a line that stands for more rows, the first of them.
 * @property {Row[]} more
 * @property {number} level
 * @property {number} index Among its siblings.
 * @property {boolean} isOpen
 */

const OUTER_PAGE = 40;
const INNER_PAGE = 12; // so that the rows after an open one stay in sight
const FURTHER_PAGE = 100;
const OPENED_AT_FIRST = 60; // lines that a search or a diff shows without a click

/**
 * Changes and matches are few, so they start open. So does a row that is alone.
 * @type {(row: Row, view: View, isAlone: boolean) => boolean}
 */
function opensAtFirst(row, view, isAlone) {
  if (row.dimension === "strings") return false;
  if (isAlone || (row.grouping.isChange && row.areaIn())) return true;
  // A variable that matches as a whole is an answer without its fields.
  return view.found !== null && (row.dimension !== "symbol" || view.isPartial(row));
}

/**
 * The largest such rows, until they fill a window or two.
 * @type {(view: View, zoom: Zoom) => Set<string>}
 */
function firstOpened(view, zoom) {
  const opened = new Set();
  let left = OPENED_AT_FIRST;
  /** @param {Row[]} rows */
  const visit = (rows) => {
    for (const row of rows.slice(0, INNER_PAGE)) {
      if (left <= 0 || !opensAtFirst(row, view, rows.length === 1)) continue;
      opened.add(row.id);
      left -= Math.min(row.children.length, INNER_PAGE);
      visit(row.children);
    }
  };
  visit(zoom.rows);
  return opened;
}

/**
 * @param {View} view
 * @param {Zoom} zoom
 * @param {State} state
 * @param {number} top Rows to show at first at each level; 0 leaves it to the page.
 */
export function outline(view, zoom, state, top) {
  const shut = new Set(listOf(state.shut));
  const opened = new Set([...firstOpened(view, zoom), ...listOf(state.open)]);
  /** @type {Line[]} */
  const lines = [];
  /** @type {(parent: Row, rows: Row[], level: number) => void} */
  const add = (parent, rows, level) => {
    let count = top || (level === 1 ? OUTER_PAGE : INNER_PAGE);
    while (opened.has(moreId(parent, count))) count += FURTHER_PAGE;
    if (count + 1 === rows.length) count += 1;
    for (const [index, row] of rows.slice(0, count).entries()) {
      const isOpen = opened.has(row.id) && !shut.has(row.id) && row.children.length > 0;
      lines.push({ id: row.id, row, more: [], level, index, isOpen });
      if (isOpen) add(row, row.children, level + 1);
    }
    const more = rows.slice(count);
    if (more.length) {
      const id = moreId(parent, count);
      lines.push({ id, row: more[0], more, level, index: count, isOpen: false });
    }
  };
  add(zoom.row, zoom.rows, 1);
  return lines;
}

/** @type {(parent: Row, shown: number) => string} */
const moreId = (parent, shown) => `${parent.id}-${shown}`;

/**
 * What must be open for a row to show: the rows above it, and the pages before it.
 * @type {(row: Row, zoom: Zoom, top: number) => string[]}
 */
export function wayTo(row, zoom, top) {
  const lineage = row.lineage;
  const below = lineage.slice(lineage.indexOf(zoom.row) + 1);
  return below.flatMap((step, n) => {
    const parent = n ? below[n - 1] : zoom.row;
    const index = (n ? parent.children : zoom.rows).indexOf(step);
    const ids = n ? [parent.id] : [];
    const first = top || (n ? INNER_PAGE : OUTER_PAGE);
    for (let shown = first; shown <= index; shown += FURTHER_PAGE) ids.push(moreId(parent, shown));
    return ids;
  });
}
