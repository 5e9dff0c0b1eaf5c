// What the explorer shows: the rows that follow from a subject and the state in the address.

import { SPACES, sum } from "./format.js";
import { byArea, hashOf, rootOf } from "./rows.js";
import { search } from "./search.js";

/** @import { Row } from "./rows.js" */

/** The ways to nest rows, by the name that the address has for each. */
const GROUPINGS = {
  crate: ["crate", "symbol"],
  module: ["crate", "module", "symbol"],
  folder: ["directory", "source", "symbol"],
  section: ["section", "crate", "symbol"],
  region: ["region", "section", "crate", "symbol"],
  kind: ["kind", "crate", "symbol"],
  group: ["group", "crate", "symbol"],
  generic: ["generic", "symbol"],
  symbol: ["symbol"],
};

/** The standard ones, after the one that the page was asked for. @param {Subject} subject */
export function groupingsOf(subject) {
  const asked = subject.start.by;
  const standard = Object.entries(GROUPINGS);
  const same = standard.find(([, by]) => by.join() === asked.join());
  return new Map([same ?? [asked.join(", "), asked], ...standard]);
}

/** @param {Leaf} leaf */
const isSame = (leaf) => leaf.base === leaf.head;

/**
 * Whether any row would show a change. Bytes that only moved to another file may give none.
 * @type {(leaves: Leaf[], by: string[]) => boolean}
 */
function showsChange(leaves, by) {
  /** @type {Grouping} */
  const grouping = { by, space: "flash", isChange: true, hasSides: true, hasRust: false };
  return !leaves.every(isSame) && rootOf("", leaves, grouping).children.length > 0;
}

/** What the address calls the excerpt that is one symbol. @param {ProgramSymbol} symbol */
export const keyOf = (symbol) => `symbol-${hashOf(symbol.identity)}`;

/** @type {(subject: Subject, key: string) => Excerpt | null} */
function excerptOf({ excerpts, symbols }, key) {
  const symbol = key.startsWith("symbol-") && symbols.find((each) => keyOf(each) === key);
  if (!symbol) return excerpts.find((excerpt) => excerpt.key === key) ?? null;
  const { label, leaves } = symbol;
  return { key, kind: "symbol", name: label, title: label, space: null, leaves };
}

/**
 * A diff starts on the space that moved more, as its account does, unless RAM was asked for.
 * @type {(leaves: Leaf[], isChange: boolean, asked: Space) => Space}
 */
function usualSpace(leaves, isChange, asked) {
  const shown = leaves.filter((leaf) => !isChange || !isSame(leaf));
  const spaces = SPACES.filter((space) => shown.some((leaf) => leaf.space === space));
  if (spaces.length === 1) return spaces[0];
  /** @param {Space} space */
  const moved = (space) =>
    Math.abs(sum(shown, (leaf) => (leaf.space === space ? leaf.head - leaf.base : 0)));
  return isChange && moved("ram") > moved("flash") ? "ram" : asked;
}

/** A function opens to the crates inlined into it, and a variable to its fields. */
function nestingOf(/** @type {Excerpt} */ { leaves }) {
  const hasOneOwner = leaves.every((leaf) => leaf.names.crate === leaves[0].names.crate);
  return hasOneOwner ? ["symbol"] : ["symbol", "crate"];
}

/** The rows before any search. Making them is the slow part, so they outlive a keystroke. */
export class Scope {
  /** @type {Scope | null} */
  #ofHead = null;

  /**
   * @param {Subject} subject
   * @param {State} state
   */
  constructor(subject, state) {
    const excerpt = excerptOf(subject, state.only);
    const { leaves } = excerpt ?? subject;
    const kind = excerpt?.kind;
    const groupings = groupingsOf(subject);
    this.subject = subject;
    this.state = state;
    this.excerpt = excerpt;
    this.by = groupings.has(state.by) ? state.by : [...groupings.keys()][0];
    const nesting = excerpt && kind === "symbol" ? nestingOf(excerpt) : groupings.get(this.by);
    const by = nesting?.at(-1) === "symbol" ? [...nesting, "field"] : (nesting ?? []);
    const isCompared = subject.isDiff && kind !== "account" && kind !== "saving";
    this.isUnchanged = isCompared && (excerpt ? !showsChange(leaves, by) : leaves.every(isSame));
    this.canShowChange = isCompared && !this.isUnchanged;

    // A symbol that is gone has nothing to show of head.
    const showsHead = state.show === "head" && leaves.some((leaf) => leaf.head);
    const hasSides = this.canShowChange && !showsHead;
    const isChange = hasSides || kind === "account";
    const chosen = SPACES.find((space) => space === state.space);
    const usual = usualSpace(leaves, this.canShowChange, chosen ?? subject.start.space);
    /** @type {Grouping} */
    this.grouping = {
      by,
      space: excerpt ? (excerpt.space ?? usual) : (chosen ?? usual),
      isChange,
      hasSides,
      hasRust: subject.hasRust,
    };
    const shown = isChange ? leaves : leaves.filter((leaf) => leaf.head);
    this.whole = rootOf("All", shown, this.grouping);
  }

  /** @returns {Scope} */
  get ofHead() {
    this.#ofHead ??= new Scope(this.subject, { ...this.state, show: "head" });
    return this.#ofHead;
  }
}

export class View {
  /**
   * @param {Scope} scope
   * @param {string} query
   */
  constructor(scope, query) {
    const excerpts = scope.excerpt ? [] : scope.subject.excerpts;
    this.found = query.trim() ? search(scope.whole.leaves, query, excerpts) : null;
    const matches = this.found?.chosen.leaves;
    const { hasSides, by } = scope.grouping;
    const hasNoChange = hasSides && matches?.length && !showsChange(matches, by);
    this.scope = hasNoChange ? scope.ofHead : scope;
    /** The rows have head's sizes, since they have no change to show. */
    this.isUnchanged = scope.isUnchanged || this.scope !== scope;
    this.root = matches ? rootOf("Matches", matches, this.scope.grouping) : scope.whole;
  }

  /** Whether the search has left out some of a row's bytes. @param {Row} row */
  isPartial(row) {
    if (!this.found || row.dimension === "strings") return false;
    return row.leaves.length < (this.scope.whole.find(row.id)?.leaves.length ?? 0);
  }
}

/** The row that fills the treemap, less the largest `skip` of its children. */
export class Zoom {
  /**
   * @param {View} view
   * @param {State} state
   */
  constructor(view, state) {
    const wanted = view.root.find(state.zoom);
    this.row = wanted?.children.length ? wanted : view.root;
    const skip = Number.parseInt(state.skip, 10);
    const ranked = byArea(this.row);
    this.skip = skip > 0 && skip < ranked.length ? skip : 0;
    this.tiles = ranked.slice(this.skip);
    this.rows = this.skip ? this.tiles : this.row.children;
  }
}
