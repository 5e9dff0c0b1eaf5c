// The search, the treemap, the tree and the selected row, drawn from the state in the address.

import { withItems } from "./address.js";
import { Detail } from "./detail.js";
import { hasFocus, isShortcut, make } from "./dom.js";
import { percent, SPACE_NAMES } from "./format.js";
import { outline, wayTo } from "./outline.js";
import { sidesOf } from "./tags.js";
import { FROM_THE_TOP, Toolbar } from "./toolbar.js";
import { Tree } from "./tree.js";
import { Treemap } from "./treemap.js";
import { keyOf, Scope, View, Zoom } from "./view.js";

/**
 * @import { Store } from "./address.js"
 * @import { Tile } from "./treemap.js"
 */

/**
 * A function that makes its result anew only when its key changes.
 * @template Result
 * @returns {(key: unknown[], create: () => Result) => Result}
 */
function lastOnly() {
  /** @type {{key: unknown[], result: Result} | null} */
  let last = null;
  return (key, create) => {
    if (!last?.key.every((part, n) => part === key[n])) last = { key, result: create() };
    return last.result;
  };
}

export class Explorer {
  /** @type {ReturnType<typeof lastOnly<Scope>>} */
  lastScope = lastOnly();
  /** @type {ReturnType<typeof lastOnly<View>>} */
  lastView = lastOnly();
  /** @type {ReturnType<typeof lastOnly<Zoom>>} */
  lastZoom = lastOnly();
  hint = make("p", "hint");
  empty = make("p", "empty");
  /** @type {Zoom | null} */
  drawn = null;

  /**
   * @param {HTMLElement} element
   * @param {Subject} subject
   * @param {Store} store
   */
  constructor(element, subject, store) {
    this.element = element;
    this.subject = subject;
    this.store = store;
    this.toolbar = new Toolbar(subject, store, (changes, step) => this.refine(changes, step));
    this.toolbar.field.defaultValue = subject.start.filter;
    this.map = new Treemap(
      (tile) => this.choose(tile),
      (tile) => this.describe(tile),
    );
    this.tree = new Tree(store);
    this.detail = new Detail({
      showSymbol: (symbol) => this.goTo(keyOf(symbol)),
      zoomTo: (row) => {
        this.refine({ zoom: row.id, skip: "" });
        this.bringUp();
      },
      close: () => store.change({ row: "" }),
    });
    const { searchBar, controls, readings, trail } = this.toolbar;
    const rows = make("div", "rows", this.tree.heads, this.tree.element, this.empty);
    searchBar.append(controls);
    element.replaceChildren(
      ...[searchBar, readings, trail, this.map.element, this.hint],
      make("div", "columns", rows, this.detail.element),
    );
    element.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {State} state */
  viewOf(state) {
    const { space, by, show, only } = state;
    const query = state.q || this.subject.start.filter;
    const scope = this.lastScope([space, by, show, only], () => new Scope(this.subject, state));
    const view = this.lastView([scope, query], () => new View(scope, query));
    const zoom = this.lastZoom([view, state.zoom, state.skip], () => new Zoom(view, state));
    return { view, zoom, query };
  }

  draw() {
    const { state } = this.store;
    const { view, zoom, query } = this.viewOf(state);
    const hadFocus = hasFocus(this.element);
    const anchor = this.tree.drawn.find(hasFocus)?.getBoundingClientRect().top;
    const hasNewRows = zoom !== this.drawn;
    if (hasNewRows) {
      this.drawn = zoom;
      this.toolbar.draw(view, query);
      this.toolbar.drawTrail(zoom);
      this.describe(null);
    }
    this.map.draw(zoom);
    this.tree.draw(view, outline(view, zoom, state, this.subject.start.top), state.row);
    const selected = state.row ? view.root.find(state.row) : null;
    const isNewlySelected = selected !== this.detail.row;
    this.detail.draw(selected, view);
    const hasNoChange = !zoom.rows.length && view.root.leaves.length > 0;
    this.empty.textContent = hasNoChange ? "None of this changed size." : "";
    this.hint.hidden = this.map.element.hidden;

    // The element that had the focus may be gone, and the keyboard needs somewhere to go on from.
    if (hadFocus && !hasFocus(this.element)) this.tree.focus();
    const moved = this.tree.drawn.find(hasFocus)?.getBoundingClientRect().top;
    if (hasNewRows && anchor !== undefined && moved !== undefined) scrollBy(0, moved - anchor);
    else if (isNewlySelected && hadFocus) this.detail.showOwnLine(this.tree.elementOf(state.row));
  }

  /**
   * Change what shows, and keep the selected row in sight if it is still among that.
   * @type {(changes: Partial<State>, step?: string) => void}
   */
  refine(changes, step = "") {
    const state = { ...this.store.state, ...changes };
    const { view, zoom } = this.viewOf(state);
    const row = state.row ? view.root.find(state.row) : null;
    const isBelow = row !== null && row !== zoom.row && row.lineage.includes(zoom.row);
    const way = isBelow ? wayTo(row, zoom, this.subject.start.top) : [];
    const opened = { open: withItems(state.open, way), shut: withItems(state.shut, [], way) };
    this.store.change({ ...changes, ...opened }, step);
    if (step === "type" && state.q.trim()) this.bringUp("nearest");
  }

  /** Scroll to the top of the explorer, or with "nearest" only if that is above the window. */
  bringUp(how = "start") {
    const isAbove = this.element.getBoundingClientRect().top < 0;
    if (how === "start" || isAbove) this.element.scrollIntoView({ block: "start" });
  }

  /** Follow a link to an excerpt, or to a search. One symbol is selected. */
  goTo(only = "", query = "") {
    const changes = { ...FROM_THE_TOP, tab: "", only, q: this.toolbar.inAddress(query) };
    const { root, scope } = this.viewOf({ ...this.store.state, ...changes }).view;
    const row = scope.excerpt?.kind === "symbol" ? root.children.at(0)?.id : "";
    this.refine({ ...changes, row: row ?? "" });
    this.tree.focus();
    this.reveal();
  }

  /** Scroll to the selected row, with as much of what is above it as fits. */
  reveal() {
    this.bringUp();
    const selected = this.tree.elementOf(this.store.state.row);
    if (!selected) return;
    this.tree.focus();
    if (selected.getBoundingClientRect().bottom > innerHeight) {
      selected.scrollIntoView({ block: "center" });
    }
    selected.scrollIntoView({ block: "nearest" });
    this.detail.showOwnLine(selected);
  }

  /** @param {Tile} tile */
  choose({ row, skip }) {
    if (skip || row.children.length) {
      this.refine({ zoom: row.id, skip: skip ? `${skip}` : "" });
    } else {
      this.refine({ row: row.id });
      this.tree.focus()?.scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {Tile | null} tile */
  describe(tile) {
    const { scope } = this.viewOf(this.store.state).view;
    const { space, isChange } = scope.grouping;
    if (!tile) {
      const area = isChange ? "changed: orange grew, blue shrank" : "used";
      const text = `Area is ${SPACE_NAMES[space]} ${area}. Click a tile to zoom; Esc goes back.`;
      this.hint.replaceChildren(make("span", "", text));
      return;
    }
    const { row, skip, label, amount } = tile;
    const path = [...row.lineage.slice(1).map((step) => step.label), ...(skip ? [label] : [])];
    const share = isChange ? sidesOf(row) : percent(row.sizeIn(), scope.whole.sizeIn());
    this.hint.replaceChildren(
      make("b", "", amount),
      make("code", "", path.join(" › ")),
      make("span", "", skip ? "" : share),
    );
  }

  /** The field stays in the window while the rows scroll, so going to it moves nothing. */
  focusSearch() {
    const { field } = this.toolbar;
    field.focus({ preventScroll: true });
    field.select();
    const { top, bottom } = field.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) this.bringUp();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const isInField = event.target === this.toolbar.field;
    if (isShortcut(event) || event.isComposing) return;
    if (isInField && ["ArrowDown", "Enter", "Escape"].includes(event.key)) {
      event.preventDefault();
      if (event.key === "Escape" && this.toolbar.field.value) this.toolbar.find("");
      this.tree.focus()?.scrollIntoView({ block: "nearest" });
    }
  }

  /** Undo one narrowing: a zoom, then the search, then an excerpt. */
  goBack() {
    const { state } = this.store;
    const { view, zoom } = this.viewOf(state);
    const row = this.tree.lines[this.tree.drawn.findIndex(hasFocus)]?.row.id ?? state.row;
    if (zoom.skip) this.refine({ skip: "", row });
    else if (zoom.row.parent) this.refine({ zoom: zoom.row.parent.id, row });
    else if (view.found) this.toolbar.find("");
    else if (view.scope.excerpt) this.toolbar.leaveExcerpt();
  }
}
