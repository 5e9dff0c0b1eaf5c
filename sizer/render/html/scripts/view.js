// What the explorer shows: the rows that follow from a subject and the state in the address.

import { leavesOfCause } from "./data.js";
import { SPACES, sum } from "./format.js";
import { byArea, rootOf } from "./rows.js";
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

/** @type {(subject: Subject, space: Space) => boolean} */
const changesIn = (subject, space) =>
  subject.leaves.some((leaf) => leaf.space === space && leaf.base !== leaf.head);

/**
 * A diff starts on the space that moved more, as its account does, unless RAM was asked for.
 * @type {(subject: Subject, changed: Space[]) => Space}
 */
function usualSpace({ isDiff, start, leaves }, changed) {
  if (!isDiff) return start.space;
  if (changed.length === 1) return changed[0];
  /** @param {Space} space */
  const moved = (space) =>
    Math.abs(sum(leaves, (leaf) => (leaf.space === space ? leaf.head - leaf.base : 0)));
  return moved("ram") > moved("flash") ? "ram" : start.space;
}

/** The rows before any search. Making them is the slow part, so they outlive a keystroke. */
export class Scope {
  /**
   * @param {Subject} subject
   * @param {State} state
   */
  constructor(subject, state) {
    const changed = SPACES.filter((space) => changesIn(subject, space));
    const usual = usualSpace(subject, changed);
    const groupings = groupingsOf(subject);
    this.cause = subject.causes.find((cause) => cause.key === state.cause) ?? null;
    this.by = groupings.has(state.by) ? state.by : [...groupings.keys()][0];
    this.canShowChange = subject.isDiff && changed.length > 0;

    const { hasRust } = subject;
    const by = groupings.get(this.by) ?? [];
    const isChange = this.canShowChange && state.show !== "head";
    /** @type {Grouping} */
    this.grouping = this.cause
      ? { by: GROUPINGS.crate, space: this.cause.space, isChange: true, hasSides: false, hasRust }
      : {
          by: by.at(-1) === "symbol" ? [...by, "field"] : by,
          space: SPACES.find((space) => space === state.space) ?? usual,
          isChange,
          hasSides: isChange,
          hasRust,
        };
    const leaves = this.cause ? leavesOfCause(subject, this.cause) : subject.leaves;
    const shown = this.grouping.isChange ? leaves : leaves.filter((leaf) => leaf.head);
    this.whole = rootOf("All", shown, this.grouping);
  }
}

export class View {
  /**
   * @param {Scope} scope
   * @param {string} query
   */
  constructor(scope, query) {
    this.scope = scope;
    this.found = query.trim() ? search(scope.whole.leaves, query) : null;
    this.root = this.found
      ? rootOf("Matches", this.found.chosen.leaves, scope.grouping)
      : scope.whole;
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
