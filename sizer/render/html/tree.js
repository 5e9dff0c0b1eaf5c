// The rows as a tree. A row's element is made only when it shows, a page of them at a time.

const PAGE = 100;
const FIRST_PAGE = 15; // inside a row, so that the rows after it stay in sight
const OPENED_AT_FIRST = 120; // rows that a search or a diff shows without a click

class Tree {
  constructor(view) {
    this.view = view;
    this.entries = new WeakMap();
    this.element = make("div", "tree");
    this.element.setAttribute("role", "tree");
    this.element.setAttribute("aria-label", view.by.join(", "));
    this.element.addEventListener("click", (event) => this.click(event));
    this.element.addEventListener("keydown", (event) => this.press(event));
  }

  draw(root, opened) {
    this.largest = root.children.reduce((most, node) => Math.max(most, Math.abs(node.size)), 1);
    this.element.replaceChildren(...this.page(root, 1, 0));
    const first = this.element.firstChild;
    if (first) first.tabIndex = 0;
    const limit = opened ? this.element.childElementCount + OPENED_AT_FIRST : 0;
    for (let row = first; row && this.element.childElementCount < limit; row = row.nextSibling) {
      this.open(row);
    }
  }

  page(parent, level, start) {
    const end = start + (start || level === 1 ? PAGE : FIRST_PAGE);
    const nodes = parent.children.slice(start, end);
    const rows = nodes.map((node, n) => this.row({ node, parent, level, index: start + n }));
    const rest = parent.children.slice(end);
    if (rest.length) {
      const node = { name: `… ${number(rest.length)} more`, size: total(rest, "size") };
      rows.push(this.row({ node, parent, level, index: end, isMore: true }));
    }
    return rows;
  }

  row(entry) {
    const { node, parent, level, index, isMore } = entry;
    const row = make("div", isMore ? "row more" : "row", ...this.cells(node));
    this.entries.set(row, entry);
    row.tabIndex = -1;
    row.style.setProperty("--level", level);
    row.setAttribute("role", "treeitem");
    row.setAttribute("aria-level", level);
    row.setAttribute("aria-posinset", index + 1);
    row.setAttribute("aria-setsize", parent.children.length);
    if (node.children?.length) row.setAttribute("aria-expanded", false);
    return row;
  }

  cells(node) {
    const { isDiff } = this.view;
    const tone = isDiff && node.size ? (node.size > 0 ? "grew" : "shrank") : "";
    const fill = make("span", tone);
    fill.style.width = percent(Math.min(Math.abs(node.size), this.largest), this.largest);
    const tags = [node.kind !== "code" && node.kind, node.remark].filter(Boolean);
    const title = [make("span", "name", node.name), ...tags.map((tag) => make("span", "tag", tag))];
    return [
      make("span", "title", ...title),
      make("span", "detail", isDiff ? sides(node) : percent(node.size, this.view.whole.size)),
      make("span", `size ${tone}`, this.view.amount(node.size)),
      make("span", "meter", fill),
    ];
  }

  levelOf(row) {
    return this.entries.get(row)?.level ?? 0;
  }

  open(row) {
    if (row.getAttribute("aria-expanded") !== "false") return;
    const { node, level } = this.entries.get(row);
    row.setAttribute("aria-expanded", true);
    row.after(...this.page(node, level + 1, 0));
  }

  close(row) {
    row.setAttribute("aria-expanded", false);
    while (this.levelOf(row.nextSibling) > this.levelOf(row)) row.nextSibling.remove();
  }

  // Returns the first of the new rows.
  showMore(row) {
    const { parent, level, index } = this.entries.get(row);
    const rows = this.page(parent, level, index);
    row.replaceWith(...rows);
    return rows[0];
  }

  activate(row) {
    if (this.entries.get(row).isMore) this.select(this.showMore(row));
    else if (row.getAttribute("aria-expanded") === "true") this.close(row);
    else this.open(row);
  }

  select(row) {
    this.element.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    row.setAttribute("aria-selected", true);
    moveTabStop(this.element.querySelector('[tabindex="0"]'), row);
  }

  // Select one of the outermost rows.
  reveal(node) {
    const rows = this.element.children;
    const find = () => [...rows].find((row) => this.entries.get(row).node === node);
    while (!find()) this.showMore(this.element.lastChild);
    this.select(find());
  }

  click(event) {
    const row = event.target.closest(".row");
    if (!row) return;
    this.select(row);
    // Dragging over a name to copy it is not a click.
    if (getSelection().isCollapsed) this.activate(row);
  }

  parentOf(row) {
    let above = row;
    while (above && this.levelOf(above) >= this.levelOf(row)) above = above.previousSibling;
    return above;
  }

  press(event) {
    const row = event.target;
    const expanded = row.getAttribute("aria-expanded");
    const go = (other) => other && this.select(other);
    const action = {
      ArrowDown: () => go(row.nextSibling),
      ArrowUp: () => go(row.previousSibling),
      ArrowRight: () => (expanded === "true" ? go(row.nextSibling) : this.open(row)),
      ArrowLeft: () => (expanded === "true" ? this.close(row) : go(this.parentOf(row))),
      Home: () => go(this.element.firstChild),
      End: () => go(this.element.lastChild),
      Enter: () => this.activate(row),
      " ": () => this.activate(row),
    }[event.key];
    if (!action || !this.entries.has(row) || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}

function sides(node) {
  if (typeof node.base !== "number") return "";
  return `${number(node.base)} → ${number(node.base + node.size)}`;
}
