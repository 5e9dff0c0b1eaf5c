// One build or pair on the page: its fold, its tabs, and the links that lead into its explorer.

import { listOf, Store, withItems } from "./address.js";
import { readSubject } from "./data.js";
import { all, around, bringIntoView } from "./dom.js";
import { Explorer } from "./explorer.js";
import { keyOf } from "./view.js";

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

  get showsExplorer() {
    return this.isOpen && this.tabs[0]?.getAttribute("aria-current") === "true";
  }

  /** The data is unpacked when it first shows, since a check may have many images. */
  async draw() {
    const { tab, only, unfolded } = this.store.state;
    if (this.fold) this.fold.open = this.isOpen;
    const current = this.tabs.find((each) => each.dataset.tab === tab) ?? this.tabs[0];
    for (const each of this.tabs) each.setAttribute("aria-current", `${each === current}`);
    for (const pane of all(this.element, "[data-pane]")) {
      pane.hidden = pane.dataset.pane !== current.dataset.tab;
    }
    for (const row of all(this.element, ".account [data-only]")) {
      row.setAttribute("aria-pressed", `${row.dataset.only === only}`);
    }
    for (const [n, fold] of this.folds.entries()) {
      fold.open = this.openAtFirst[n] !== listOf(unfolded).includes(`${n}`);
    }
    if (!this.showsExplorer) return;
    if (!this.explorer) await this.load();
    this.explorer?.draw();
  }

  load() {
    const [holder] = all(this.element, ".explorer");
    const [data] = all(this.element, "script.data");
    this.loading ??= data ? this.unpack(data, holder) : Promise.resolve();
    return this.loading;
  }

  /** @type {(data: HTMLElement, holder: HTMLElement) => Promise<void>} */
  async unpack(data, holder) {
    holder.setAttribute("aria-busy", "true");
    this.explorer = new Explorer(holder, await readSubject(data.textContent ?? ""), this.store);
    holder.removeAttribute("aria-busy");
  }

  /** @param {MouseEvent} event */
  async click(event) {
    const target = around(event, "[data-tab], [data-only], [data-symbol], [data-search], summary");
    if (!target || around(event, ".explorer")) return;
    event.preventDefault();
    const { tab } = target.dataset;
    if (tab !== undefined) this.store.change({ tab: target === this.tabs[0] ? "" : tab });
    else if (target.tagName === "SUMMARY") this.toggle(target.parentElement);
    else await this.follow(target);
  }

  /** A second click on a row of the account shows all changes again. @param {HTMLElement} link */
  async follow(link) {
    await this.load();
    const { explorer } = this;
    const { only = "", symbol, search } = link.dataset;
    if (link.getAttribute("aria-pressed") === "true") explorer?.toolbar.leaveExcerpt();
    else if (symbol) explorer?.goTo(keyOf(explorer.subject.symbols[Number(symbol)]));
    else explorer?.goTo(only, search);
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

  /** Scroll to what the address names: a row, the explorer, a tab or just this image. */
  reveal() {
    const { fold, tab, unfolded, ...ofExplorer } = this.store.state;
    const [tabs] = all(this.element, ".tabs");
    if (this.showsExplorer && Object.values(ofExplorer).join("")) this.explorer?.reveal();
    else if (this.isOpen && (tab || unfolded) && tabs) bringIntoView(tabs);
    else this.element.scrollIntoView();
  }

  goBack() {
    if (this.showsExplorer) this.explorer?.goBack();
  }

  async focusSearch() {
    this.store.change({ tab: "" });
    if (!this.explorer) await this.draw();
    this.explorer?.focusSearch();
  }
}
