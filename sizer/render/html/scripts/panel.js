// One build or pair on the page: its fold, its tabs, and the links that lead into its explorer.

import { listOf, Store, withItems } from "./address.js";
import { readSubject } from "./data.js";
import { all, around } from "./dom.js";
import { Explorer } from "./explorer.js";
import { FROM_THE_TOP } from "./toolbar.js";

/** @import { Address } from "./address.js" */

export class Panel {
  /** @type {Explorer | null} */
  explorer = null;
  /** @type {Promise<void> | null} */
  loading = null;

  /**
   * @param {HTMLElement} element
   * @param {Address} address
   */
  constructor(element, address) {
    this.element = element;
    this.store = new Store(address, element.dataset.prefix ?? "");
    this.fold = element instanceof HTMLDetailsElement ? element : null;
    this.startsOpen = this.fold?.open ?? true;
    this.tabs = all(element, "[data-tab]");
    this.folds = [...element.querySelectorAll("details")];
    this.openAtFirst = this.folds.map((fold) => fold.open);
    this.store.listeners.push(() => this.draw());
    element.addEventListener("click", (event) => this.click(event));
  }

  get isOpen() {
    const { fold } = this.store.state;
    return fold ? fold === "open" : this.startsOpen;
  }

  /** The data is unpacked when it first shows, since a check may have many images. */
  async draw() {
    const { tab, cause, unfolded } = this.store.state;
    if (this.fold) this.fold.open = this.isOpen;
    const current = this.tabs.find((each) => each.dataset.tab === tab) ?? this.tabs[0];
    for (const each of this.tabs) each.setAttribute("aria-current", `${each === current}`);
    for (const pane of all(this.element, "[data-pane]")) {
      pane.hidden = pane.dataset.pane !== current.dataset.tab;
    }
    for (const row of all(this.element, "[data-cause]")) {
      row.setAttribute("aria-pressed", `${row.dataset.cause === cause}`);
    }
    for (const [n, fold] of this.folds.entries()) {
      fold.open = this.openAtFirst[n] !== listOf(unfolded).includes(`${n}`);
    }
    if (!this.isOpen || current !== this.tabs[0]) return;
    if (!this.explorer) await this.load();
    this.explorer?.draw();
  }

  load() {
    const [holder] = all(this.element, ".explorer");
    const [data] = all(this.element, "script.data");
    this.loading ??= data
      ? readSubject(data.textContent ?? "").then((subject) => {
          this.explorer = new Explorer(holder, subject, this.store);
        })
      : Promise.resolve();
    return this.loading;
  }

  /** @param {MouseEvent} event */
  async click(event) {
    const target = around(event, "[data-tab], [data-cause], [data-symbol], summary");
    if (!target) return;
    event.preventDefault();
    const { tab, cause, symbol } = target.dataset;
    if (tab !== undefined) this.store.change({ tab: target === this.tabs[0] ? "" : tab });
    else if (cause !== undefined) await this.showCause(cause);
    else if (symbol !== undefined) await this.load().then(() => this.explorer?.findSymbol(symbol));
    else this.toggle(target.parentElement);
  }

  /** @param {string} cause */
  async showCause(cause) {
    await this.load();
    const isShown = this.store.state.cause === cause;
    const q = this.explorer?.subject.start.filter ? " " : "";
    this.store.change({ ...FROM_THE_TOP, q, cause: isShown ? "" : cause });
    if (isShown) return;
    this.explorer?.bringUp();
    this.explorer?.tree.focus();
  }

  /** @param {HTMLElement | null} fold */
  toggle(fold) {
    if (fold === this.fold) {
      this.store.change({ fold: this.isOpen ? "shut" : "open" }, "fold");
      return;
    }
    const { unfolded } = this.store.state;
    const number = [`${this.folds.indexOf(/** @type {HTMLDetailsElement} */ (fold))}`];
    const wasToggled = listOf(unfolded).includes(number[0]);
    const toggled = wasToggled ? withItems(unfolded, [], number) : withItems(unfolded, number);
    this.store.change({ unfolded: toggled }, "fold");
  }

  /** Open it, and go to it. */
  visit() {
    this.store.change({ fold: "open" });
    this.element.scrollIntoView();
    all(this.element, "summary")[0].focus({ preventScroll: true });
  }

  async focusSearch() {
    this.store.change({ tab: "" });
    if (!this.explorer) await this.draw();
    this.explorer?.focusSearch();
  }
}
