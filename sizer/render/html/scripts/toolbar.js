// The explorer's controls, and the lines that say what its rows are.

import { button, make, replaceButtons, withAttributes } from "./dom.js";
import { counted, number, SPACE_NAMES, SPACES, wordFor } from "./format.js";
import { rootOf } from "./rows.js";
import { WHOLE_NAMES } from "./search.js";
import { sidesOf } from "./tags.js";
import { groupingsOf } from "./view.js";

/**
 * @import { Store } from "./address.js"
 * @import { Reading, Term } from "./search.js"
 * @import { View, Zoom } from "./view.js"
 */

/** Rows have other places in another grouping. @type {Partial<State>} */
export const FROM_THE_TOP = { zoom: "", skip: "", row: "", open: "", shut: "" };

/** Such as "1,200 B flash, 16 B RAM". @type {(leaves: Leaf[], grouping: Grouping) => string} */
function totalsOf(leaves, grouping) {
  const total = rootOf("", leaves, grouping);
  const spaces = SPACES.filter((space) => space === grouping.space || total.sizeIn(space));
  const amounts = spaces.map((space) => {
    const sides = sidesOf(total, space);
    return `${total.amountIn(space)} ${SPACE_NAMES[space]}${sides ? ` (${sides})` : ""}`;
  });
  return amounts.join(", ");
}

/** Such as "crate serde" or "3 crates esp_*". @type {(term: Term, grouping: Grouping) => string} */
function titleOf({ way, word, leaves }, grouping) {
  if (way === "is") return `tagged ${word}`;
  if (way === "text") return `names with “${word}”`;
  if (way === "inlined") return `functions with ${word} inlined`;
  if (way === "line") return `all that has code of ${word}`;
  if (way === "like") return `functions with code of ${word}`;
  if (way === "named") return word;
  const names = new Set(
    leaves.map((leaf) => (way === "symbol" ? leaf.symbol.label : leaf.names[way])),
  );
  const noun = wordFor(way, grouping);
  return names.size === 1 ? `${noun} ${[...names][0]}` : `${counted(names.size, noun)} ${word}`;
}

/** @type {(reading: Reading, grouping: Grouping) => string} */
function summaryOf({ terms, leaves }, grouping) {
  const changed = grouping.isChange ? leaves.filter((leaf) => leaf.base !== leaf.head) : leaves;
  const rows = new Set(changed.map((leaf) => `${leaf.names.crate}\n${leaf.symbol.identity}`)).size;
  const isWhole = terms.length === 1 && WHOLE_NAMES.includes(terms[0].way);
  const title = terms.map((term) => titleOf(term, grouping)).join(", ");
  return `${title}: ${isWhole ? "" : `${counted(rows, "row")}, `}${totalsOf(leaves, grouping)}`;
}

/** A diff says so whenever it shows head's sizes without being asked to. @param {View} view */
function noteOn({ isUnchanged, found, scope: { excerpt, subject } }) {
  const isOfHead =
    (isUnchanged && (found || excerpt)) || (subject.isDiff && excerpt?.kind === "saving");
  const why = isUnchanged ? "No change. " : "";
  const note = `${why}These are sizes in head; Esc goes back to the changes.`;
  return isOfHead ? [make("span", "faint", note)] : [];
}

/** @type {(text: string, isChosen: boolean, choose: () => void) => HTMLElement} */
const choice = (text, isChosen, choose) =>
  withAttributes(button("", text, choose), { "aria-pressed": isChosen });

/** @type {(className: string, label: string) => HTMLElement} */
const group = (className, label) =>
  withAttributes(make("div", className), { role: "group", "aria-label": label });

export class Toolbar {
  field = withAttributes(make("input"), {
    type: "text",
    role: "searchbox",
    spellcheck: false,
    autocapitalize: "off",
    "aria-label": "Search",
  });
  spaces = group("switch spaces", "Memory");
  shows = group("switch shows", "Sizes");
  by = withAttributes(make("select"), { "aria-label": "Group by" });
  readings = withAttributes(make("div", "readings"), { role: "status" });
  trail = withAttributes(make("nav", "trail"), { "aria-label": "Zoom" });
  searchBar = make("div", "search", this.field);
  controls = make("div", "controls", this.spaces, this.shows, this.by);

  /**
   * @param {Subject} subject
   * @param {Store} store
   * @param {(changes: Partial<State>, step?: string) => void} refine Keeps the selected row.
   */
  constructor(subject, store, refine) {
    this.store = store;
    this.refine = refine;
    this.field.placeholder = `Search a name, ${wordFor("crate", subject)} or tag ( / )`;
    const names = [...groupingsOf(subject).keys()];
    this.by.append(...names.map((name) => new Option(`by ${wordFor(name, subject)}`, name)));
    this.by.addEventListener("change", () => store.change({ ...FROM_THE_TOP, by: this.by.value }));
    this.field.addEventListener("input", () => this.find(this.field.value, "type"));
  }

  /** @type {(q: string, step?: string) => void} */
  find(q, step = "") {
    // There is nothing to find within one symbol.
    const widened = this.store.state.only.startsWith("symbol-")
      ? { ...FROM_THE_TOP, only: "" }
      : {};
    this.refine({ ...widened, q: this.inAddress(q), zoom: "", skip: "" }, step);
  }

  /** A blank stands for a search that was cleared, where the page starts with one. */
  inAddress(query = "") {
    return query || (this.field.defaultValue ? " " : "");
  }

  leaveExcerpt() {
    this.store.change({ ...FROM_THE_TOP, only: "" });
  }

  /** @type {(view: View, query: string) => void} */
  draw(view, query) {
    const { grouping, excerpt, canShowChange, by } = view.scope;
    if (this.field.value.trim() !== query.trim()) this.field.value = query.trim();
    this.by.value = by;
    this.by.hidden = excerpt?.kind === "symbol";
    this.spaces.hidden = excerpt !== null;
    this.shows.hidden = !canShowChange || view.isUnchanged;
    const spaces = SPACES.map((space) =>
      choice(SPACE_NAMES[space], space === grouping.space, () => this.refine({ space, skip: "" })),
    );
    replaceButtons(this.spaces, spaces);
    replaceButtons(this.shows, [
      choice("change", grouping.isChange, () => this.refine({ show: "", skip: "" })),
      choice("all of head", !grouping.isChange, () => this.refine({ show: "head", skip: "" })),
    ]);
    replaceButtons(this.readings, [
      ...this.chipOf(view),
      ...this.readingsOf(view),
      ...noteOn(view),
    ]);
  }

  /** @param {View} view */
  chipOf({ scope: { excerpt, whole, grouping, subject } }) {
    if (!excerpt) return [];
    const text = `${excerpt.title}: ${totalsOf(whole.leaves, grouping)}`;
    const chip = choice(text, true, () => this.leaveExcerpt());
    const title = subject.isDiff ? "Back to all changes" : "Back to the whole build";
    return [withAttributes(chip, { class: "removable", title })];
  }

  /** @param {View} view */
  readingsOf({ found, scope }) {
    if (!found) return [];
    const chips = found.all.map((reading) =>
      choice(summaryOf(reading, scope.grouping), reading === found.chosen, () =>
        this.find(reading.query),
      ),
    );
    return found.chosen.leaves.length ? chips : [make("span", "", "No match"), ...chips];
  }

  /** @param {Zoom} zoom */
  drawTrail(zoom) {
    const steps = zoom.row.lineage.map((row) =>
      button("", row.label, () => this.refine({ zoom: row.id, skip: "" })),
    );
    if (zoom.skip) steps.push(button("", `${number(zoom.rows.length)} small`, () => {}));
    steps.at(-1)?.setAttribute("aria-current", "location");
    replaceButtons(this.trail, steps);
  }
}
