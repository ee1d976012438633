// All elements are made here. A string always becomes a text node, so nothing that a user wrote is read as markup.

/** @typedef {Node | string | false | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

const handlers = ["onclick", "oninput", "onsubmit", "ontoggle", "onpointermove", "onpointerleave"];

/** Makes an element from a name such as "div.card.wide".
 * @param {string} name @param {Attributes} attributes @param {Child[]} children */
export function html(name, attributes = {}, ...children) {
  return make("http://www.w3.org/1999/xhtml", name, attributes, children);
}

/** @param {string} name @param {Attributes} attributes @param {Child[]} children */
export function svg(name, attributes = {}, ...children) {
  return make("http://www.w3.org/2000/svg", name, attributes, children);
}

/** @param {string} space @param {string} name @param {Attributes} attributes @param {Child[]} children */
function make(space, name, attributes, children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(space, tag);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, attribute, value);
    else if (value !== false && value !== undefined) set(element, attribute, value === true ? "" : String(value));
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodesOf(children));
  return element;
}

/** The content policy allows a style only through the object model.
 * @param {Element} element @param {string} attribute @param {string} value */
function set(element, attribute, value) {
  if (attribute === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(attribute, value);
}

/** @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  return children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/** @param {Node} node */
function kindOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.classList[0]} ${node.getAttribute("data-key")}` : "text";
}

/** Makes an element's content the same as the given one, and keeps the nodes that it can: with them stay the focus,
 * a selection, typed text and running animations. Nodes correspond by tag, first class and data-key, in order.
 * @param {Element} parent @param {Child[]} children */
export function patch(parent, ...children) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    const kind = kindOf(old);
    if (!unused.get(kind)?.push(old)) unused.set(kind, [old]);
  }
  const wanted = nodesOf(children).map((fresh) => {
    const old = unused.get(kindOf(fresh))?.pop();
    if (old instanceof Element && fresh instanceof Element) update(old, fresh);
    else if (old && old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old ?? fresh;
  });
  for (const old of [...unused.values()].flat()) old.remove();
  let at = parent.firstChild;
  for (const node of wanted) {
    if (node === at) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
}

/** @param {Element} old @param {Element} fresh */
function update(old, fresh) {
  for (const name of old.getAttributeNames()) {
    // Whether details are open is the reader's choice.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  if (old instanceof HTMLInputElement) old.checked = fresh.hasAttribute("checked");
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) set(old, name, value);
  }
  for (const handler of handlers) Reflect.set(old, handler, Reflect.get(fresh, handler));
  patch(old, [...fresh.childNodes]);
}

/** Drops what has been typed, so that each field shows the value that it was drawn with. patch never does. */
export function resetFields() {
  for (const input of document.querySelectorAll("input")) {
    if (input.type !== "checkbox" && input.value !== input.defaultValue) input.value = input.defaultValue;
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
