// The rows as a tree, with flash and RAM side by side.

import { withItems } from "./address.js";
import { around, breakable, hasFocus, isShortcut, make, withAttributes } from "./dom.js";
import { exact, number, percent, SPACE_NAMES, signed, sum, wordFor } from "./format.js";
import { isInlinedInto, sidesOf, tagsOf } from "./tags.js";

/**
 * @import { Store } from "./address.js"
 * @import { Line } from "./outline.js"
 * @import { View } from "./view.js"
 */

/**
 * The chosen space comes first, beside its sides and its bar.
 * @type {(chosen: Space) => Space[]}
 */
const inOrder = (chosen) => (chosen === "flash" ? ["flash", "ram"] : ["ram", "flash"]);

/** @type {(line: Line, space: Space) => number} */
const sizeOf = (line, space) =>
  sum(line.more.length ? line.more : [line.row], (row) => row.sizeIn(space));

/** @type {(line: Line, view: View, largest: number) => HTMLElement[]} */
function cellsOf(line, view, largest) {
  const { row, more } = line;
  const { space, isChange } = row.grouping;
  /** @param {number} size */
  const toneOf = (size) => (isChange && size ? (size > 0 ? "grew" : "shrank") : "");
  const isPartial = !more.length && view.isPartial(row);
  const name = make(
    "span",
    "name",
    more.length ? `… ${number(more.length)} more` : breakable(row.label),
  );
  const tags = more.length ? [] : tagsOf(row, isPartial).map((tag) => make("span", "tag", tag));
  const before = !more.length && isInlinedInto(row) ? make("span", "faint", "inlined into ") : "";
  const size = sizeOf(line, space);
  const sides = more.length || isPartial ? "" : sidesOf(row);
  const fill = make("span", toneOf(size));
  fill.style.width = percent(Math.min(Math.abs(size), largest), largest);
  const [chosen, other] = inOrder(space).map((each) => {
    const bytes = sizeOf(line, each);
    const text =
      bytes || (each === space && row.areaIn()) ? (isChange ? signed : exact)(bytes) : "";
    return make("span", `size ${each} ${toneOf(bytes)}`, text);
  });
  return [
    make("span", "title", make("span", "", before, name, ...tags)),
    make("span", "sides", isChange || !size ? sides : percent(size, view.scope.whole.sizeIn())),
    chosen,
    make("span", "meter", size ? fill : ""),
    other,
  ];
}

export class Tree {
  heads = make("div", "heads");
  element = withAttributes(make("div", "tree"), { role: "tree", "aria-label": "Rows" });
  /** @type {Line[]} */
  lines = [];
  /** @type {HTMLElement[]} */
  drawn = [];
  /** @type {View | null} */
  view = null;
  shape = "";

  /** @param {Store} store */
  constructor(store) {
    this.store = store;
    this.element.addEventListener("click", (event) => this.click(event));
    this.element.addEventListener("keydown", (event) => this.press(event));
  }

  /** @type {(view: View, lines: Line[], selected: string) => void} */
  draw(view, lines, selected) {
    const hadFocus = hasFocus(this.element);
    const shape = lines.map((line) => `${line.id} ${line.isOpen}`).join();
    if (view !== this.view || shape !== this.shape) {
      [this.view, this.shape, this.lines] = [view, shape, lines];
      this.drawLines(view);
    }
    const current = this.elementOf(selected);
    for (const element of this.drawn) {
      element.setAttribute("aria-selected", `${element === current}`);
      element.tabIndex = element === (current ?? this.drawn[0]) ? 0 : -1;
    }
    if (hadFocus) this.focus();
  }

  /** @param {View} view */
  drawLines(view) {
    const { by, space, isChange, hasSides } = view.scope.grouping;
    const outer = this.lines.filter((line) => line.level === 1 && !line.more.length);
    const largest = Math.max(1, ...outer.map((line) => Math.abs(line.row.sizeIn())));
    this.drawn = this.lines.map((line) => {
      const { row, more, level, index, isOpen } = line;
      const element = make(
        "div",
        more.length ? "row more" : "row",
        ...cellsOf(line, view, largest),
      );
      element.style.setProperty("--level", `${level}`);
      withAttributes(element, {
        role: "treeitem",
        "aria-level": level,
        "aria-posinset": index + 1,
      });
      if (!more.length && row.children.length) element.setAttribute("aria-expanded", `${isOpen}`);
      return element;
    });
    this.element.replaceChildren(...this.drawn);
    this.heads.hidden = !this.drawn.length;
    this.heads.replaceChildren(
      make("span", "", by.map((each) => wordFor(each, view.scope.grouping)).join(", ")),
      make("span", "sides", hasSides ? "base → head" : isChange ? "" : "share"),
      make("b", "size", SPACE_NAMES[space]),
      make("span", "meter"),
      make("span", "size", SPACE_NAMES[inOrder(space)[1]]),
    );
  }

  /** @type {(id: string) => HTMLElement | undefined} */
  elementOf(id) {
    return this.drawn[this.lines.findIndex((line) => line.id === id)];
  }

  /** Focus the selected row, or else the first, and return it. */
  focus() {
    const current = this.drawn.find((element) => element.tabIndex === 0);
    current?.focus({ preventScroll: true });
    return current;
  }

  /** @type {(line: Line | undefined, changes?: Partial<State>) => void} */
  select(line, changes = {}) {
    if (!line) return;
    this.store.change({ row: line.id, ...changes }, "select");
    this.focus()?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Line} line */
  toggle(line) {
    const { open, shut } = this.store.state;
    const ids = [line.id];
    const changes = line.isOpen
      ? { open: withItems(open, [], ids), shut: withItems(shut, ids) }
      : { open: withItems(open, ids), shut: withItems(shut, [], ids) };
    const opens = line.more.length || line.row.children.length;
    this.select(line, opens ? { ...changes, row: line.row.id } : {});
  }

  /** @param {MouseEvent} event */
  click(event) {
    const line = this.lines[this.drawn.indexOf(around(event, ".row") ?? this.element)];
    // Dragging over a name to copy it is not a click.
    if (line && getSelection()?.isCollapsed !== false) this.toggle(line);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { lines } = this;
    const at = this.drawn.findIndex(hasFocus);
    const line = lines[at];
    const parent = () => lines.slice(0, at).findLast((above) => above.level < line.level);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => this.select(lines[at + 1]),
      ArrowUp: () => this.select(lines[at - 1]),
      ArrowRight: () => (line.isOpen ? this.select(lines[at + 1]) : this.toggle(line)),
      ArrowLeft: () => (line.isOpen ? this.toggle(line) : this.select(parent())),
      Home: () => this.select(lines[0]),
      End: () => this.select(lines.at(-1)),
      Enter: () => this.toggle(line),
      " ": () => this.toggle(line),
    };
    if (!line || !(event.key in actions) || isShortcut(event)) return;
    event.preventDefault();
    actions[event.key]();
  }
}
