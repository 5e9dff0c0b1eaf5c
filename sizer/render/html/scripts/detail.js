// All about the selected row: its whole name, where it is, and the chain that keeps it linked.

import { breakable, button, make, withAttributes } from "./dom.js";
import { counted, SPACE_NAMES, SPACES, wordFor } from "./format.js";
import { rootOf } from "./rows.js";
import { sidesOf } from "./tags.js";

/**
 * @import { Row } from "./rows.js"
 * @import { View } from "./view.js"
 * @typedef {{label: string, at: string, link: Link | null}} Stop
 *
 * @typedef {object} Actions
 * @property {(name: string) => void} findSymbol
 * @property {(row: Row) => void} zoomTo
 * @property {() => void} close
 */

const PLACES = ["crate", "file", "section", "region"];
const MOST_NAMED = 3;
const LONGEST_CHAIN = 40;

/**
 * The way into a row: the best chain to any part of it. What changed says more than what did not,
 * and a function of the row's own says more than a constant or inlined code.
 * @param {Row} row
 */
function chainInto(row) {
  /** @type {((leaf: Leaf) => boolean)[]} */
  const preferences = [
    (leaf) => !row.grouping.isChange || leaf.base !== leaf.head,
    (leaf) => !leaf.tags.includes("inlined"),
    (leaf) => leaf.names.kind === "code",
  ];
  let leaves = row.leaves.filter((leaf) => leaf.link);
  for (const isPreferred of preferences) {
    if (leaves.some(isPreferred)) leaves = leaves.filter(isPreferred);
  }
  const links = leaves.flatMap((leaf) => leaf.link ?? []).sort((a, b) => a.rank - b.rank);
  /** @type {Link[]} */
  const steps = [];
  for (let step = links.at(0) ?? null; step; step = step.before) steps.push(step);
  return steps.reverse();
}

/** A long path keeps its end, which tells the file. @param {string} at */
function placeOf(at) {
  const parts = at.split("/");
  const text = parts.length > 3 ? ["…", ...parts.slice(-3)].join("/") : at;
  return at ? withAttributes(make("small", "", text), { title: at }) : "";
}

/**
 * Each link, and the inlined functions through which it refers to the next. Neighbours that read
 * the same, such as a task's poll function and its body, are one stop.
 * @param {Link[]} links
 */
function stopsOf(links) {
  /** @type {Stop[]} */
  const stops = [];
  for (const [n, link] of links.entries()) {
    const next = links.at(n + 1);
    const inlined = (next?.inlined ?? []).map((step) => ({ ...step, link: null }));
    for (const stop of [{ label: link.label, at: next?.at ?? "", link }, ...inlined]) {
      const last = stops.at(-1);
      if (last?.label === stop.label) last.at = stop.at || last.at;
      else stops.push(stop);
    }
  }
  return stops;
}

/** @type {(stop: Stop, actions: Actions) => HTMLElement} */
function drawStop({ label, at, link }, actions) {
  const name = link
    ? button("link name", breakable(label), () => actions.findSymbol(link.name))
    : make("code", "", breakable(label));
  const root = link?.before ? "" : link?.root || "no reference to it was found";
  const tag = link ? root : "inlined";
  return make("li", "", name, " ", tag && make("span", "tag", tag), placeOf(at));
}

/** @type {(row: Row, actions: Actions) => HTMLElement[]} */
function chainOf(row, actions) {
  const steps = chainInto(row);
  if (!steps.length) {
    const isPadding = row.leaves.every((leaf) => leaf.names.symbol === "[padding]");
    const why = isPadding ? "Padding aligns what follows it." : "It has no symbol, or was inlined.";
    return [make("p", "faint", why)];
  }
  const items = stopsOf(steps).map((stop) => drawStop(stop, actions));
  if (items.length > LONGEST_CHAIN) {
    const left = items.length - LONGEST_CHAIN + 1;
    items.splice(LONGEST_CHAIN / 2, left, make("li", "faint", `… ${counted(left, "step")}`));
  }
  const title = steps[0].isInBase ? "In base, it was linked through" : "Linked through";
  return [make("h4", "", title), make("ol", "chain", ...items)];
}

/** @type {(names: string[], noun: string) => string} */
const listed = (names, noun) =>
  names.length > MOST_NAMED ? counted(names.length, noun) : names.join(", ");

/** @type {(row: Row, view: View) => [string, string][]} */
function factsOf(row, view) {
  const isPartial = view.isPartial(row);
  const spaces = SPACES.filter((space) => row.base[space] || row.head[space]);
  /** @type {[string, string][]} */
  const facts = spaces.map((space) => {
    const sides = isPartial ? "matches only" : sidesOf(row, space);
    return [SPACE_NAMES[space], row.amountIn(space) + (sides ? ` (${sides})` : "")];
  });
  if (row.dimension === "symbol" && !row.name.startsWith("[")) {
    // Inlining spreads a function's bytes over several crates and files.
    const parts = view.scope.whole.leaves.filter((leaf) => leaf.identity === row.name);
    const whole = rootOf("", parts, row.grouping);
    if (whole.sizeIn() !== row.sizeIn()) facts.push(["in all", whole.amountIn()]);
  }
  const symbols = new Set(row.leaves.map((leaf) => leaf.names.symbol));
  if (row.dimension === "field") facts.push(["in", row.leaves[0].label]);
  else if (row.dimension !== "symbol") facts.push(["holds", counted(symbols.size, "symbol")]);
  else if (!symbols.has(row.label)) facts.push(["symbol", listed([...symbols], "symbol")]);
  for (const place of PLACES.filter((dimension) => dimension !== row.dimension)) {
    const names = [...new Set(row.leaves.map((leaf) => leaf.names[place]))].filter(Boolean);
    const word = wordFor(place, row.grouping);
    if (names.length) facts.push([word, listed(names, word)]);
  }
  return facts;
}

export class Detail {
  element = withAttributes(make("aside", "detail"), { "aria-label": "Selected row" });
  /** @type {Row | null | undefined} */
  row = undefined;

  /** @param {Actions} actions */
  constructor(actions) {
    this.actions = actions;
  }

  /** @type {(row: Row | null, view: View) => void} */
  draw(row, view) {
    if (row === this.row) return;
    this.row = row;
    this.element.classList.toggle("idle", !row);
    if (!row) {
      const hint = "Select a row to see the chain of references that keeps it linked.";
      this.element.replaceChildren(make("p", "faint", hint));
      return;
    }
    const { actions } = this;
    const facts = factsOf(row, view).flatMap(([term, text]) => [
      make("dt", "", term),
      make("dd", "", breakable(text)),
    ]);
    this.element.replaceChildren(
      withAttributes(button("close", "×", actions.close), { "aria-label": "Close" }),
      make("h3", "name", breakable(row.label)),
      make("dl", "", ...facts),
      row.children.length ? button("link", "Zoom in", () => actions.zoomTo(row)) : "",
      ...chainOf(row, actions),
    );
    this.element.scrollTop = 0;
  }
}
