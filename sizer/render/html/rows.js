// The rows of a report or diff, and how to speak of them.

const digits = new Intl.NumberFormat("en-US");
const number = (value) => digits.format(value);
const exact = (size) => `${number(size)} B`;
const signed = (delta) => (delta > 0 ? "+" : "") + exact(delta);
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// All text reaches the page through here, so none of it is ever parsed as markup.
function make(tag, className, ...content) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...content);
  return element;
}

function button(className, text, onClick) {
  const element = make("button", className, text);
  element.type = "button";
  element.addEventListener("click", onClick);
  return element;
}

// `size` is bytes in a report and the change in a diff. `area` adds up changes of either sign,
// so that a crate whose growth and savings cancel out still shows in the map.
function readRow([name, size, kind, remark, base, rows], parent, hue) {
  const node = { name, size, kind, remark, base, parent, hue: name.startsWith("[") ? null : hue };
  node.children = rows.map((row, n) => readRow(row, node, parent ? node.hue : n));
  return withArea(node);
}

function withArea(node) {
  node.area = node.children.length ? total(node.children, "area") : Math.abs(node.size);
  return node;
}

function total(nodes, key) {
  return nodes.reduce((sum, node) => sum + node[key], 0);
}

// One node that stands for the rows that are too small to draw.
function restOf(parent, children) {
  const name = `${number(children.length)} small`;
  const size = total(children, "size");
  return withArea({ name, size, parent, children, hue: parent.hue, base: null, isRest: true });
}

function lineage(node) {
  return node ? [...lineage(node.parent), node] : [];
}

// Cargo writes esp-hal for the crate that symbols spell esp_hal.
const searchable = (text) => text.toLowerCase().replaceAll("-", "_");

// A copy of the tree with the rows in whose name, kind or ancestors' names every word occurs.
function matching(node, words, parent = null) {
  node.key ??= parent ? searchable(`${node.name}\n${node.kind}`) : "";
  const missing = words.filter((word) => !node.key.includes(word));
  if (missing.length && !node.children.length) return null;
  const copy = { ...node, parent };
  copy.children = node.children.map((child) => matching(child, missing, copy)).filter(Boolean);
  if (missing.length) {
    if (!copy.children.length) return null;
    copy.children.sort((a, b) => Math.abs(b.size) - Math.abs(a.size));
    Object.assign(copy, { size: total(copy.children, "size"), base: null, remark: "" });
  }
  return withArea(copy);
}

function countLeaves(node) {
  return node.children.reduce((sum, child) => sum + (countLeaves(child) || 1), 0);
}

// The map and the tree are each one stop for Tab; the arrow keys move within them.
function moveTabStop(from, to) {
  if (from) from.tabIndex = -1;
  to.tabIndex = 0;
  to.focus();
}
