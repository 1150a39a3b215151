// The page's data, and helpers that make elements. `make` builds them all, and never treats a string as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const NONE = "none of these";
const SVG_TAGS = new Set(["svg", "rect", "polyline", "line", "text"]);

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
const fileName = (uri) => uri.slice(uri.lastIndexOf("/") + 1);
const listed = (labels) => labels.join(", ") || NONE;
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `kind` is a tag name followed by CSS classes, such as "p.quiet". An attribute that is null is left out. */
function make(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...present(children));
const button = (kind, onclick, ...children) => make(`button${kind}`, { type: "button", onclick }, children);
const toggle = (kind, pressed, onclick, ...children) => make(`button${kind}`, { type: "button", onclick, "aria-pressed": pressed }, children);
const quiet = (...children) => make("span.quiet", {}, children);
const meter = (share) => make("span.meter", {}, make("span", { style: { width: `${100 * share}%` } }));

function table(header, rows) {
  const head = make("tr", {}, header.map((title) => make("th", { scope: "col" }, title)));
  const body = rows.map((cells) => make("tr", {}, cells.map((cell) => make("td", {}, cell))));
  return make("div.scroll", {}, make("table", {}, make("thead", {}, head), make("tbody", {}, body)));
}

function picture(card) {
  if (!card.picture) return make("span.blank", {}, fileName(card.uri));
  return make("img", { src: `data:image/webp;base64,${card.picture}`, alt: fileName(card.uri), loading: "lazy" });
}
