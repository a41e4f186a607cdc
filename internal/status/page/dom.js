// Building the page, and changing it without disturbing what the reader has selected.

export const $ = selector => document.querySelector(selector);

const svgTags = new Set(["svg", "path"]);

// h makes an element. Strings become text, never markup. Children that are false, null or undefined are left out.
export function h(tag, attributes, ...children) {
  const e = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== false) e.setAttribute(name, value);
  e.append(...present(children));
  return e;
}

const present = children => children.flat(Infinity).filter(child => child !== false && child != null);

// update makes an element's content like the given one, and keeps each node that it can. Selected text stays as it is.
export function update(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const node of [...old.childNodes]) if (keyOf(node) && !keys.has(keyOf(node))) node.remove();
  wanted.forEach((node, i) => {
    const there = old.childNodes[i];
    if (there && there.nodeName === node.nodeName && keyOf(there) === keyOf(node)) patch(there, node);
    else old.insertBefore(node, there ?? null);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// A data-key tells the items of a list apart, so that adding one does not rewrite the others.
const keyOf = node => node.dataset?.key;

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, fresh);
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// table makes a table from its headings and rows. A heading that starts with # is of numbers.
export function table(headings, rows) {
  const kind = i => ({ class: headings[i].startsWith("#") && "number" });
  return h("table", {},
    h("tr", {}, headings.map((heading, i) => h("th", kind(i), heading.replace("#", "")))),
    rows.map(cells => h("tr", {}, cells.map((cell, i) => h("td", kind(i), cell)))));
}
