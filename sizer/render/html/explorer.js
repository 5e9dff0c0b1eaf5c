// A search field, a treemap, a tree and the causes, for one report or diff.

const CAUSES_AT_FIRST = 5;

class Explorer {
  constructor(holder, data) {
    this.isDiff = data.causes !== null;
    this.by = data.by;
    this.whole = readRow([data.name, 0, "", "", null, data.rows], null, null);
    this.whole.size = total(this.whole.children, "size");

    this.field = make("input");
    Object.assign(this.field, { type: "search", spellcheck: false });
    this.field.placeholder = "Search names and kinds ( / )";
    this.field.setAttribute("aria-label", "Search names and kinds");
    this.field.addEventListener("input", () => this.search());
    this.trail = make("nav", "trail");
    this.trail.setAttribute("aria-label", "Zoom");
    this.found = make("span", "found");
    this.found.setAttribute("role", "status");
    this.hint = make("p", "hint");
    this.map = new Treemap(this);
    this.tree = new Tree(this);

    const titles = this.isDiff ? ["base → head", "change"] : ["share", "size"];
    const head = [this.by.join(", "), ...titles].map((title) => make("span", "", title));
    this.panel = make(
      "div",
      "panel",
      make("div", "tools", this.trail, this.found, this.field),
      this.map.element,
      this.hint,
      make("div", "heads", ...head),
      this.tree.element,
    );
    this.panel.addEventListener("keydown", (event) => this.press(event));
    holder.replaceChildren(...this.causes(data.causes ?? []), this.panel);
    this.search();
  }

  amount(size) {
    return this.isDiff ? signed(size) : exact(size);
  }

  search() {
    const words = searchable(this.field.value).split(/\s+/).filter(Boolean);
    const nothing = { ...this.whole, size: 0, area: 0, children: [] };
    const root = words.length ? (matching(this.whole, words) ?? nothing) : this.whole;
    const count = countLeaves(root);
    const summary = count ? `${counted(count, "row")}, ${this.amount(root.size)}` : "No match";
    this.isSearching = words.length > 0;
    this.found.textContent = this.isSearching ? summary : "";
    this.zoom(root);
  }

  zoom(node) {
    const focused = document.activeElement;
    this.current = node;
    this.trail.replaceChildren(
      ...lineage(node).map((step) => button("", step.name, () => this.zoom(step))),
    );
    this.trail.lastChild.setAttribute("aria-current", "location");
    this.map.draw(node);
    this.tree.draw(node, this.isSearching || this.isDiff);
    this.describe(null);
    // The element that had the focus is gone, and the keyboard needs somewhere to go on from.
    if (!focused.isConnected && document.activeElement === document.body) {
      this.map.element.querySelector('[tabindex="0"]')?.focus({ preventScroll: true });
    }
  }

  choose(node) {
    if (node.children.length) this.zoom(node);
    else this.tree.reveal(node);
  }

  describe(node) {
    if (!node) {
      const key = this.isDiff ? "Area is bytes changed: orange grew, blue shrank. " : "";
      this.hint.replaceChildren(make("span", "", `${key}Click a tile to zoom; Esc goes back.`));
      return;
    }
    const path = lineage(node).slice(1).filter((step) => step === node || !step.isRest);
    const detail = this.isDiff ? sides(node) : percent(node.size, this.whole.size);
    const facts = [detail, node.kind, node.remark].filter(Boolean).join(" · ");
    this.hint.replaceChildren(
      make("b", "", this.amount(node.size)),
      make("code", "", path.map((step) => step.name).join(" › ")),
      make("span", "", facts),
    );
  }

  press(event) {
    if (event.target === this.field) {
      const first = this.tree.element.firstChild;
      if (!first || !["ArrowDown", "Enter"].includes(event.key)) return;
      event.preventDefault();
      this.tree.select(first);
    } else if (event.key === "Escape" && this.current.parent) {
      this.zoom(this.current.parent);
    }
  }

  causes(causes) {
    if (!causes.length) return [];
    const list = make("ul", "causes");
    const more = button("link", "", () => show(PAGE));
    const show = (count) => {
      const start = list.childElementCount;
      list.append(...causes.slice(start, start + count).map((cause) => this.cause(cause)));
      const left = causes.length - list.childElementCount;
      more.textContent = `… ${number(left)} more`;
      more.hidden = !left;
    };
    show(CAUSES_AT_FIRST);
    return [make("h3", "", "Pulled in by"), list, more];
  }

  cause([source, others, target, bytes]) {
    const find = button("link name", target, () => {
      this.field.value = target;
      this.search();
      this.field.focus();
      this.panel.scrollIntoView({ block: "nearest" });
    });
    const also = others ? ` and ${number(others)} more` : "";
    const reference = make("span", "", make("code", "", source), `${also} → `, find);
    const keeps = `keep${others ? "" : "s"} ${exact(bytes)} linked`;
    return make("li", "", reference, make("span", "", keeps));
  }
}

function start() {
  const data = JSON.parse(document.getElementById("data").textContent);
  document.querySelectorAll(".explorer").forEach((holder, n) => {
    const build = () => new Explorer(holder, data[n]);
    const fold = holder.closest("details:not([open])");
    if (fold) fold.addEventListener("toggle", build, { once: true });
    else build();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    const near = event.target.closest("details[open]")?.querySelector("input");
    const field = near ?? document.querySelector(":is(main, details[open]) > .explorer input");
    if (!field) return;
    event.preventDefault();
    field.focus();
  });
}

start();
