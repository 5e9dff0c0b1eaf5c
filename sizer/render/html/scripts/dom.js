// Making and finding elements.

/**
 * All text reaches the page through here, so none of it is ever parsed as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} content
 */
export function make(tag, className = "", ...content) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...content);
  return element;
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | number | boolean>} attributes
 */
export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

/** A name that breaks between its parts, where it must break. @param {string} name */
export function breakable(name) {
  const parts = name.split(/(?<=::|[./])/).flatMap((part) => [make("wbr"), part]);
  return make("span", "", ...parts.slice(1));
}

/** @type {(className: string, text: Node | string, onClick: () => void) => HTMLButtonElement} */
export const button = (className, text, onClick) => {
  const element = withAttributes(make("button", className, text), { type: "button" });
  element.addEventListener("click", onClick);
  return element;
};

/** @type {(within: ParentNode, selector: string) => HTMLElement[]} */
export const all = (within, selector) =>
  [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);

/** @type {(event: Event, selector: string) => HTMLElement | null} */
export const around = (event, selector) =>
  event.target instanceof Element ? event.target.closest(selector) : null;

/** @param {Element} element */
export const hasFocus = (element) => element.contains(document.activeElement);

/**
 * Scroll an element to the top, unless it starts in the upper half of the window.
 * @param {Element} element
 */
export function bringIntoView(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) element.scrollIntoView();
}

/** A key that the browser or the system has a use for. @param {KeyboardEvent} event */
export const isShortcut = (event) => event.altKey || event.ctrlKey || event.metaKey;

/**
 * Replace the buttons of a group. If one had the focus, the one in its place gets it.
 * @param {HTMLElement} group
 * @param {HTMLElement[]} buttons
 */
export function replaceButtons(group, buttons) {
  const focused = [...group.children].findIndex(hasFocus);
  group.replaceChildren(...buttons);
  if (focused >= 0) (buttons[focused] ?? buttons.at(-1))?.focus({ preventScroll: true });
}
