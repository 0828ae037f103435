// Builds elements. Whatever comes from the node enters the page here, as text.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | EventListener>} Attributes */

// Control characters, and those that reorder the text around them.
const UNSEEN = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

/** @type {(value: string | number) => string} */
export const visible = (value) => String(value).replace(UNSEEN, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);

/** @type {(children: Child[]) => (Node | string)[]} */
const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child != null && child !== false)
    .map((child) => (child instanceof Node ? child : visible(child)));

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Replaces an element's content. The focus moves to the new element with the same `data-key`, and what was scrolled
 * stays so.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...parent.querySelectorAll(".scrolls")].map((element) => element.scrollLeft);
  parent.replaceChildren(...nodes(children));
  parent.querySelectorAll(".scrolls").forEach((element, index) => (element.scrollLeft = scrolled[index] ?? 0));
  if (focused && !focused.isConnected) {
    const twin = [...parent.querySelectorAll("[data-key]")].find((it) => it.dataset.key === focused.dataset.key);
    (twin ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}
