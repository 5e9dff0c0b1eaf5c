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

/**
 * A link opens each image that it names, and leads to the place that it was copied from.
 * @type {(address: Address, panels: Panel[]) => Promise<void>}
 */
async function arrive(address, panels) {
  const { wasSeen } = address;
  const target = panels.find((panel) => panel.store.wasChangedLast);
  const named = panels.filter(
    ({ store: { state } }) => !state.fold && Object.values(state).join(""),
  );
  const shut = wasSeen ? [] : named.filter((panel) => !panel.isOpen);
  address.settle(shut.map((panel) => [`${panel.store.prefix}fold`, "open"]));
  await Promise.all(panels.map((panel) => panel.draw()));
  // On a reload the rows are drawn too late for some browsers to find their place again.
  if (!wasSeen || scrollY === 0) target?.reveal();
}

async function start() {
  document.documentElement.classList.add("live");
  /** @type {Address} */
  const address = new Address(() => arrive(address, panels));
  /** @type {Panel[]} */
  const panels = all(document, ".panel").map((element) => new Panel(element, address));
  document.addEventListener("click", (event) => {
    const link = around(event, "a[href^='#']");
    const panel = panels.find((each) => `#${each.element.id}` === link?.getAttribute("href"));
    if (!panel) return;
    event.preventDefault();
    panel.visit();
  });
  document.addEventListener("keydown", (event) => {
    if (isShortcut(event) || event.defaultPrevented || around(event, "input")) return;
    if (event.key === "Escape") nearest(panels)?.goBack();
    if (event.key !== "/") return;
    event.preventDefault();
    nearest(panels)?.focusSearch();
  });
  await arrive(address, panels);
  document.documentElement.classList.add("ready");
}

start();
