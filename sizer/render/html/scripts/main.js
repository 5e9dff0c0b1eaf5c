// Bring the page to life.

import { Address } from "./address.js";
import { all, around, hasFocus, isShortcut } from "./dom.js";
import { Panel } from "./panel.js";

/** The panel that has the focus, or else the first in the window. @param {Panel[]} panels */
function nearest(panels) {
  const open = panels.filter((panel) => panel.isOpen && panel.tabs.length);
  const below = open.find((panel) => panel.element.getBoundingClientRect().bottom > 0);
  return open.find((panel) => hasFocus(panel.element)) ?? below;
}

/** A copied address leads to the row or the image that it names. @param {Panel[]} panels */
function scrollToNamed(panels) {
  const [selected] = all(document, '.row[aria-selected="true"]');
  const isNarrowed = (/** @type {Panel} */ { store: { state } }) =>
    state.q || state.zoom || state.cause;
  if (selected?.checkVisibility()) {
    selected.focus({ preventScroll: true });
    selected.scrollIntoView({ block: "center" });
  } else if (scrollY === 0) {
    const named = panels.find((panel) => panel.store.state.fold === "open");
    (panels.find(isNarrowed)?.explorer?.element ?? named?.element)?.scrollIntoView();
  }
}

async function start() {
  document.documentElement.classList.add("live");
  const address = new Address();
  const panels = all(document, ".panel").map((element) => new Panel(element, address));
  document.addEventListener("click", (event) => {
    const link = around(event, "a[href^='#']");
    const panel = panels.find((each) => `#${each.element.id}` === link?.getAttribute("href"));
    if (!panel) return;
    event.preventDefault();
    panel.visit();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || isShortcut(event) || around(event, "input")) return;
    event.preventDefault();
    nearest(panels)?.focusSearch();
  });
  await Promise.all(panels.map((panel) => panel.draw()));
  scrollToNamed(panels);
  document.documentElement.classList.add("ready");
}

start();
