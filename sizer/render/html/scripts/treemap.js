// A treemap of two levels. What is too small to see is drawn as one tile, which bounds the work.

import { all, around, hasFocus, isShortcut, make, withAttributes } from "./dom.js";
import { exact, number, signed, sum } from "./format.js";
import { byArea } from "./rows.js";
import { layOut } from "./squarify.js";

/**
 * @import { Row } from "./rows.js"
 * @import { Box } from "./squarify.js"
 * @import { Zoom } from "./view.js"
 * @typedef {{row: Row, skip: number, label: string, amount: string}} Tile
 * With `skip`, a tile stands for the row's children after that many.
 */

const HUES = 7;
const FEWEST_OUTER_TILES = 12;
const CAPTION = 20;
const LETTER = { width: 6.7, height: 15 };

/**
 * The start of a path repeats its crate; the end tells functions apart.
 * @type {(name: string, room: number) => string}
 */
function fitted(name, room) {
  const isPath = /::\w+$/.test(name) && !/^[a-z -]+ /.test(name); // not "table in a::b"
  const label = name.length > room && isPath ? name.slice(name.lastIndexOf(":") + 1) : name;
  return label.length > room ? `${label.slice(0, room - 1)}…` : label;
}

/** @type {(row: Row, size: number) => string} */
function colourOf(row, size) {
  if (row.grouping.isChange) return size > 0 ? "grew" : size < 0 ? "shrank" : "";
  const [root, outermost] = row.lineage;
  if (!outermost || row.name.startsWith("[") || outermost.name.startsWith("[")) return "";
  return `hue${root.children.indexOf(outermost) % HUES}`;
}

export class Treemap {
  element = withAttributes(make("div", "map"), { role: "group", "aria-label": "Treemap" });
  /** @type {WeakMap<Element, Tile>} */
  tiles = new WeakMap();
  /** @type {Zoom | null} */
  zoom = null;
  size = "";

  /**
   * @param {(tile: Tile) => void} choose
   * @param {(tile: Tile | null) => void} describe
   */
  constructor(choose, describe) {
    /** @type {(event: Event, selector: string) => Tile | null} */
    const tileAt = (event, selector) =>
      this.tiles.get(around(event, selector) ?? this.element) ?? null;
    this.element.addEventListener("click", (event) => {
      const tile = tileAt(event, "button.tile");
      if (tile) choose(tile);
    });
    this.element.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["pointerover", "focusin"]) {
      this.element.addEventListener(type, (event) => describe(tileAt(event, ".tile")));
    }
    this.element.addEventListener("pointerleave", () => describe(null));
    new ResizeObserver(() => this.zoom && this.draw(this.zoom)).observe(this.element);
  }

  /** @param {Zoom} zoom */
  draw(zoom) {
    this.element.hidden = !zoom.tiles.length;
    this.element.classList.toggle("low", zoom.row.grouping.isChange || zoom.tiles.length === 1);
    const { clientWidth: width, clientHeight: height } = this.element;
    if (zoom === this.zoom && this.size === `${width} ${height}`) return;
    const hadFocus = hasFocus(this.element);
    const cameFrom = this.zoom?.row.lineage.map((row) => row.id) ?? [];
    [this.zoom, this.size] = [zoom, `${width} ${height}`];
    const drawn = width ? this.level(zoom.row, zoom.tiles, [width, height], true) : [];
    this.element.replaceChildren(...drawn);
    /** @param {HTMLElement} each */
    const wasOpen = (each) => {
      const tile = this.tiles.get(each);
      return tile && !tile.skip && cameFrom.includes(tile.row.id);
    };
    const current = drawn.find(wasOpen) ?? drawn[0];
    if (current) current.tabIndex = 0;
    if (hadFocus) current?.focus({ preventScroll: true });
  }

  /** @type {(parent: Row, rows: Row[], size: number[], isOuter: boolean) => HTMLElement[]} */
  level(parent, rows, [width, height], isOuter) {
    const weights = rows.map((row) => row.areaIn());
    const { boxes, rest } = layOut(weights, width, height, isOuter ? FEWEST_OUTER_TILES : 0);
    const drawn = boxes.map((box, n) => {
      const row = rows[n];
      const tile = { row, skip: 0, label: row.label, amount: row.amountIn() };
      return this.tile(tile, colourOf(row, row.sizeIn()), box, isOuter);
    });
    if (!rest) return drawn;
    const small = rows.slice(boxes.length);
    const size = sum(small, (row) => row.sizeIn());
    const tile = {
      row: parent,
      skip: (isOuter ? (this.zoom?.skip ?? 0) : 0) + Math.max(boxes.length, 1),
      label: `${number(small.length)} small`,
      amount: (parent.grouping.isChange ? signed : exact)(size),
    };
    return [...drawn, this.tile(tile, `rest ${colourOf(parent, size)}`, rest, isOuter)];
  }

  /** @type {(tile: Tile, colour: string, box: Box, isOuter: boolean) => HTMLElement} */
  tile(tile, colour, [left, top, width, height], isOuter) {
    const { row, label, amount } = tile;
    const element = make(isOuter ? "button" : "span", `tile ${colour}`);
    this.tiles.set(element, tile);
    for (const [side, pixels] of Object.entries({ left, top, width, height })) {
      element.style.setProperty(side, `${pixels}px`);
    }
    if (isOuter) withAttributes(element, { tabindex: -1, "aria-label": `${label}, ${amount}` });
    if (isOuter && !tile.skip && width > 60 && height > 50 && row.children.length) {
      const columns = Math.floor((width - 10) / (LETTER.width + 0.6));
      const beside = label.length + amount.length + 2 < columns ? amount : "";
      const caption = make("span", "caption", make("b", "", fitted(label, columns)), beside);
      const inside = this.level(row, byArea(row), [width - 6, height - CAPTION - 4], false);
      element.classList.add("group");
      element.append(caption, make("span", "inside", ...inside));
    } else if (width > 52 && height > 20) {
      const columns = Math.floor((width - 10) / LETTER.width);
      const lines = Math.floor((height - 5) / LETTER.height);
      const withAmount = lines > 1 && amount.length <= columns;
      const room = columns * (columns < 24 ? 1 : Math.min(withAmount ? lines - 1 : lines, 3));
      // A plain path would wrap inside a word, and reads better as its last part.
      const text = fitted(label, /^\w+(::\w+)+$/.test(label) ? columns : room);
      element.append(make("span", "label", text));
      if (withAmount) element.append(make("span", "amount", amount));
    }
    return element;
  }

  /** The map is one stop for Tab, and the arrow keys move within it. @param {KeyboardEvent} event */
  press(event) {
    const tiles = all(this.element, "button.tile");
    const at = tiles.findIndex(hasFocus);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowRight: at + 1,
      ArrowDown: at + 1,
      ArrowLeft: at - 1,
      ArrowUp: at - 1,
      Home: 0,
      End: tiles.length - 1,
    };
    if (!(event.key in moves) || isShortcut(event)) return;
    event.preventDefault();
    const next = tiles[moves[event.key]];
    if (!next) return;
    for (const tile of tiles) tile.tabIndex = tile === next ? 0 : -1;
    next.focus({ preventScroll: true });
  }
}
