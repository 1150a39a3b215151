// The page's data, and helpers that make elements. `make` builds them all, and never treats a string as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const SVG_TAGS = new Set(["svg", "rect", "polyline", "line", "text"]);

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
const fileName = (uri) => uri.slice(uri.lastIndexOf("/") + 1);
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
const toggle = (kind, pressed, onclick, ...children) =>
  make(`button${kind}`, { type: "button", onclick, "aria-pressed": pressed }, children);
const quiet = (...children) => make("span.quiet", {}, children);
const code = (text) => make("code", {}, text);
const lead = (...children) => make("p.lead", {}, children);
const meter = (share) => make("span.meter", {}, make("span", { style: { width: `${100 * share}%` } }));

function checkbox(text, checked, onToggle) {
  const onchange = (event) => onToggle(event.target.checked);
  return make("label", {}, make("input", { type: "checkbox", checked: checked ? "" : null, onchange }), text);
}

function table(header, rows) {
  const titles = header.map((title) => make("th", { scope: "col" }, title));
  const tableRow = (cells) =>
    make(
      "tr",
      {},
      cells.map((cell) => make("td", {}, cell)),
    );
  const parts = [make("thead", {}, make("tr", {}, titles)), make("tbody", {}, rows.map(tableRow))];
  return make("div.scroll", {}, make("table", {}, parts));
}

/** `image` has a `uri`, and a `picture` unless it could not be read. */
function picture(image) {
  if (!image.picture && image.source)
    return make("img", { src: image.source, alt: fileName(image.uri), loading: "lazy" });
  if (!image.picture) return make("span.blank", {}, fileName(image.uri));
  return make("img", { src: `data:image/webp;base64,${image.picture}`, alt: fileName(image.uri), loading: "lazy" });
}

/** Replace a container's children. If a control had the focus, the one with its name gets it, or else the container. */
function refill(container, ...children) {
  const controls = () => [...container.querySelectorAll("a, button, input, summary")];
  const nameOf = (control) => control.ariaLabel ?? (control.closest("label") ?? control).textContent;
  const focused = controls().find((control) => control === document.activeElement);
  const name = focused && nameOf(focused);
  fill(container, children);
  if (!focused) return;
  const same = controls().find((control) => nameOf(control) === name && !control.disabled);
  if (!same) container.tabIndex = -1;
  (same ?? container).focus({ preventScroll: true });
}
