// A treemap of two levels. What is too small to see is drawn as one tile, which bounds the work.

const HUES = 7;
const LEAST_TILE = 90; // square pixels
const MOST_TILES = 400; // in one box
const CAPTION = 20;
const LETTER = { width: 6.7, height: 15 };

// The squarified layout of Bruls, Huizing and van Wijk. `nodes` come largest first.
function squarify(nodes, width, height) {
  const scale = (width * height) / total(nodes, "area");
  const areas = nodes.map((node) => node.area * scale);
  const boxes = [];
  let [x, y] = [0, 0];
  while (boxes.length < nodes.length) {
    const upright = width - x >= height - y;
    const side = upright ? height - y : width - x;
    const strip = nextStrip(areas.slice(boxes.length), side);
    const depth = strip.reduce((sum, area) => sum + area) / side;
    let along = 0;
    for (const area of strip) {
      const length = area / depth;
      boxes.push(upright ? [x, y + along, depth, length] : [x + along, y, length, depth]);
      along += length;
    }
    if (upright) x += depth;
    else y += depth;
  }
  return boxes;
}

// Take areas for as long as that makes the most elongated of them squarer.
function nextStrip(areas, side) {
  let [sum, least, most, best, count] = [0, Infinity, 0, Infinity, 0];
  for (const area of areas) {
    [sum, least, most] = [sum + area, Math.min(least, area), Math.max(most, area)];
    const square = (sum / side) ** 2;
    const worst = Math.max(most / square, square / least);
    if (worst > best) break;
    [best, count] = [worst, count + 1];
  }
  return areas.slice(0, count);
}

// Pairs of a node and its box. With `fewest` above 0, zooming into the rest always gets further.
function layOut(parent, width, height, fewest) {
  const all = parent.children.filter((node) => node.area).sort((a, b) => b.area - a.area);
  const large = all.filter((node) => (node.area / parent.area) * width * height >= LEAST_TILE);
  const count = Math.min(Math.max(large.length, fewest), MOST_TILES);
  const paired = (nodes, ...size) => squarify(nodes, ...size).map((box, n) => [nodes[n], box]);
  if (count >= all.length - 1) return paired(all, width, height);

  const rest = restOf(parent, all.slice(count));
  const share = 1 - rest.area / parent.area;
  if (share > 0.8) return paired([...all.slice(0, count), rest], width, height);
  // A large rest gets a side of its own, or the tiles before it would be slivers.
  const [x, y] = width > height ? [width * share, 0] : [0, height * share];
  const others = paired(all.slice(0, count), x || width, y || height);
  return [...others, [rest, [x, y, width - x, height - y]]];
}

// The start of a path repeats its crate; the end tells functions apart.
function labelOf(name, room) {
  const isPath = /::\w+$/.test(name) && !/^[a-z -]+ /.test(name); // not "table in a::b"
  const label = name.length > room && isPath ? name.slice(name.lastIndexOf(":") + 1) : name;
  return label.length > room ? `${label.slice(0, room - 1)}…` : label;
}

class Treemap {
  // `view` is the explorer, which says how to show a node and what choosing one does.
  constructor(view) {
    this.view = view;
    this.nodes = new WeakMap();
    this.element = make("div", "map");
    this.element.setAttribute("role", "group");
    this.element.setAttribute("aria-label", "Treemap");
    this.element.addEventListener("click", (event) => this.choose(event.target));
    this.element.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["pointerover", "focusin"]) {
      this.element.addEventListener(type, (event) => view.describe(this.nodeAt(event.target)));
    }
    this.element.addEventListener("pointerleave", () => view.describe(null));
    new ResizeObserver(() => {
      const { clientWidth, clientHeight } = this.element;
      if (clientWidth !== this.width || clientHeight !== this.height) this.draw(this.root);
    }).observe(this.element);
  }

  draw(root) {
    const hadFocus = this.element.contains(document.activeElement);
    const before = lineage(this.root);
    this.root = root;
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight];
    const tiles = this.width && root.area ? this.tiles(root, this.width, this.height) : [];
    this.element.replaceChildren(...tiles);
    const current = tiles.find((tile) => before.includes(this.nodes.get(tile))) ?? tiles[0];
    if (current) current.tabIndex = 0;
    if (hadFocus) current?.focus({ preventScroll: true });
  }

  tiles(parent, width, height) {
    const outer = parent === this.root;
    const placed = layOut(parent, width, height, outer ? 12 : 0);
    return placed.map(([node, box]) => this.tile(node, box, outer));
  }

  tile(node, [x, y, width, height], outer) {
    const tile = make(outer ? "button" : "span", `tile ${this.colourOf(node)}`);
    this.nodes.set(tile, node);
    const place = { left: x, top: y, width, height };
    for (const [key, pixels] of Object.entries(place)) tile.style[key] = `${pixels}px`;
    const amount = this.view.amount(node.size);
    if (outer) {
      tile.tabIndex = -1;
      tile.setAttribute("aria-label", `${node.name}, ${amount}`);
    }
    const opened = outer && !node.isRest && node.children.length && width > 60 && height > 50;
    if (opened) {
      const fits = (node.name.length + amount.length + 4) * LETTER.width < width - 20;
      const caption = make("span", "caption", make("b", "", node.name), fits ? amount : "");
      const inside = this.tiles(node, width - 6, height - CAPTION - 4);
      tile.classList.add("group");
      tile.append(caption, make("span", "inside", ...inside));
    } else if (width > 52 && height > 20) {
      const columns = Math.floor((width - 10) / LETTER.width);
      const lines = Math.floor((height - 5) / LETTER.height);
      const withAmount = lines > 1 && amount.length <= columns;
      const room = columns * (columns < 24 ? 1 : Math.min(lines - withAmount, 3));
      tile.append(make("span", "label", labelOf(node.name, room)));
      if (withAmount) tile.append(make("span", "amount", amount));
    }
    return tile;
  }

  colourOf(node) {
    const rest = node.isRest ? " rest" : "";
    if (this.view.isDiff) return (node.size > 0 ? "grew" : node.size < 0 ? "shrank" : "") + rest;
    return (node.hue === null ? "" : `hue${node.hue % HUES}`) + rest;
  }

  nodeAt(target) {
    return this.nodes.get(target.closest(".tile")) ?? null;
  }

  choose(target) {
    const node = this.nodes.get(target.closest("button.tile"));
    if (node) this.view.choose(node);
  }

  press(event) {
    const tile = event.target;
    const next = {
      ArrowRight: tile.nextSibling,
      ArrowDown: tile.nextSibling,
      ArrowLeft: tile.previousSibling,
      ArrowUp: tile.previousSibling,
      Home: this.element.firstChild,
      End: this.element.lastChild,
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    if (next) moveTabStop(tile, next);
  }
}
