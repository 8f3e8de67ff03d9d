// The only way that anything reaches the document. A string is always text, and never parsed as markup.

/** @typedef {Node | string | null | false} Child  null and false are left out */

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== null && child !== false);

/** @param {string} namespace */
function builder(namespace) {
  /** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => Element} */
  return (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    element.append(...present(children));
    return element;
  };
}

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/**
 * Makes `shown` equal to `wanted` by changing only what differs, so that a selection, a tooltip and a screen
 * reader's place survive each refresh.
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
function morph(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown instanceof Element && wanted instanceof Element && shown.tagName === wanted.tagName) {
    for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
    morphChildren(shown, wanted);
  } else {
    shown.replaceWith(wanted);
  }
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function morphChildren(shown, wanted) {
  const old = [...shown.childNodes];
  for (const child of [...wanted.childNodes]) {
    const counterpart = old.shift();
    if (counterpart) morph(counterpart, child);
    else shown.append(child);
  }
  for (const extra of old) extra.remove();
}

/**
 * Sets the content of one of the regions in index.html.
 * @param {string} id
 * @param {Child[]} children
 */
export function show(id, children) {
  morphChildren(/** @type {Element} */ (document.getElementById(id)), html("div", {}, ...children));
}
