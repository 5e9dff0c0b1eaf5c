// All about the selected row: its whole name, where it is, and the chain that keeps it linked.

import { breakable, button, make, withAttributes } from "./dom.js";
import { counted, SPACE_NAMES, SPACES, wordFor } from "./format.js";
import { rootOf } from "./rows.js";
import { sidesOf } from "./tags.js";

/**
 * @import { Row } from "./rows.js"
 * @import { View } from "./view.js"
 * @typedef {{label: string, at: string, link: Link | null, isPossible?: boolean}} Stop
 *
 * @typedef {object} Actions
 * @property {(symbol: ProgramSymbol) => void} showSymbol
 * @property {(row: Row) => void} zoomTo
 * @property {() => void} close
 */

const PLACES = ["crate", "file", "section", "region"];
const UNDER_THE_SEARCH = 56; // pixels
const MOST_NAMED = 3;
const LONGEST_CHAIN = 40;
const STOPS_ABOVE_OWN = 4;
const FEWEST_STOPS_TO_FOLD = 2;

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
    const { label, isPossible } = link;
    for (const stop of [{ label, at: next?.at ?? "", link, isPossible }, ...inlined]) {
      const last = stops.at(-1);
      if (last?.label === stop.label) last.at = stop.at || last.at;
      else stops.push(stop);
    }
  }
  return stops;
}

/** @type {(label: string, symbol: ProgramSymbol, actions: Actions) => HTMLElement} */
const linkTo = (label, symbol, actions) =>
  button("link name", breakable(label), () => actions.showSymbol(symbol));

/** @type {(stop: Stop, actions: Actions) => HTMLElement} */
function drawStop({ label, at, link, isPossible }, actions) {
  const name = link?.symbol
    ? linkTo(label, link.symbol, actions)
    : make("code", "", breakable(label));
  const root = link?.before ? "" : link?.root || "no reference to it was found";
  const tags = [link ? root : "inlined", isPossible ? "possibly" : ""].filter(Boolean);
  return make("li", "", name, " ", ...tags.map((tag) => make("span", "tag", tag)), placeOf(at));
}

/** An edit can cut the chain at the user's lines, so the way to the last few of those is folded. */
function chainOf(/** @type {Row} */ row, /** @type {Actions} */ actions) {
  const steps = chainInto(row);
  if (!steps.length) {
    const isPadding = row.leaves.every((leaf) => leaf.names.symbol === "[padding]");
    const why = isPadding ? "Padding aligns what follows it." : "It has no symbol of its own.";
    return [make("p", "faint", why)];
  }
  const stops = stopsOf(steps);
  const items = stops.map((stop) => drawStop(stop, actions));
  const own = stops.findLastIndex((stop) => stop.at);
  items[own]?.classList.add("own");
  const first = stops.findIndex((stop, n) => stop.at && n >= own - STOPS_ABOVE_OWN);
  const before = items.splice(0, first >= FEWEST_STOPS_TO_FOLD ? first : 0);
  if (items.length > LONGEST_CHAIN) {
    const left = items.length - LONGEST_CHAIN + 1;
    items.splice(LONGEST_CHAIN / 2, left, make("li", "faint", `… ${counted(left, "step")}`));
  }
  const summary = make("summary", "", `${counted(before.length, "step")} from ${stops[0].label}`);
  return [
    make("h4", "", steps[0].isInBase ? "In base, it was linked through" : "Linked through"),
    before.length ? make("details", "", summary, make("ol", "chain", ...before)) : "",
    make("ol", "chain", ...items),
  ];
}

/** @type {(names: string[], noun: string) => string} */
const listed = (names, noun) =>
  names.length > MOST_NAMED ? counted(names.length, noun) : names.join(", ");

/**
 * Inlining spreads a function's bytes over several crates and files, so a row may be a part of it.
 * @type {(row: Row, actions: Actions) => [string, Node][]}
 */
function wholeOf(row, actions) {
  const [{ symbol, host }] = row.leaves;
  if (row.dimension !== "symbol" || row.name.startsWith("[")) return [];
  if (host && host !== symbol) return [["inside", linkTo(host.label, host, actions)]];
  const whole = rootOf("", symbol.leaves, row.grouping);
  if (!symbol.leaves.length || whole.sizeIn() === row.sizeIn()) return [];
  return [["in all", button("link", whole.amountIn(), () => actions.showSymbol(symbol))]];
}

/** @type {(row: Row, view: View, actions: Actions) => [string, string | Node][]} */
function factsOf(row, view, actions) {
  const isPartial = view.isPartial(row);
  const spaces = SPACES.filter((space) => row.base[space] || row.head[space]);
  /** @type {[string, string | Node][]} */
  const facts = spaces.map((space) => {
    const known = view.isUnchanged ? "no change" : sidesOf(row, space);
    const sides = isPartial ? "matches only" : known;
    return [SPACE_NAMES[space], row.amountIn(space) + (sides ? ` (${sides})` : "")];
  });
  facts.push(...wholeOf(row, actions));
  const symbols = new Set(row.leaves.map((leaf) => leaf.names.symbol));
  if (row.dimension === "field") facts.push(["in", row.leaves[0].symbol.label]);
  else if (row.dimension !== "symbol") facts.push(["holds", counted(symbols.size, "symbol")]);
  for (const place of PLACES.filter((dimension) => dimension !== row.dimension)) {
    const names = [...new Set(row.leaves.map((leaf) => leaf.names[place]))].filter(Boolean);
    const word = wordFor(place, row.grouping);
    if (names.length) facts.push([word, listed(names, word)]);
  }
  return facts;
}

/** The names behind a label are long, so they come last. @param {Row} row */
function namesOf(row) {
  const names = new Set(row.leaves.map((leaf) => leaf.names.symbol));
  if (row.dimension !== "symbol" || names.has(row.label)) return [];
  return [make("h4", "", "Symbol"), make("code", "", breakable(listed([...names], "symbol")))];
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
    const facts = factsOf(row, view, actions).flatMap(([term, text]) => [
      make("dt", "", term),
      make("dd", "", typeof text === "string" ? breakable(text) : text),
    ]);
    this.element.replaceChildren(
      withAttributes(button("close", "×", actions.close), { "aria-label": "Close" }),
      make("h3", "name", breakable(row.label)),
      make("dl", "", ...facts),
      row.children.length ? button("link", "Zoom in", () => actions.zoomTo(row)) : "",
      ...chainOf(row, actions),
      ...namesOf(row),
    );
    this.element.scrollTop = 0;
  }

  /**
   * Scroll to the user's line of the chain, but keep the selected row in the window.
   * @param {HTMLElement | undefined} selected
   */
  showOwnLine(selected) {
    const own = this.element.querySelector(".own");
    if (!own || !selected) return;
    const below = (/** @type {number} */ edge) => own.getBoundingClientRect().bottom - edge;
    this.element.scrollTop += Math.max(below(this.element.getBoundingClientRect().bottom), 0);
    const room = selected.getBoundingClientRect().top - UNDER_THE_SEARCH;
    if (below(innerHeight) > 0) scrollBy(0, Math.max(Math.min(below(innerHeight), room), 0));
  }
}
