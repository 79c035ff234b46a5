// Builds DOM elements. Users' text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const number = (value) => (value == null ? "?" : value.toLocaleString("en"));
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
const place = (file, line) => (line ? `${file}:${line}` : file);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false && child !== "") node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(id, ...children) {
  byId(id).replaceChildren();
  filled(byId(id), {}, children);
}
