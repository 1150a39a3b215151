// Grids of images: filtering them, selecting among them and moving through them.

const FIRST_ROWS = 2; // rows of a gallery shown before "Show all"
const [TILE, GAP] = [150, 10]; // pixels, as in the style sheet
const selected = new Set();
const cardOfTile = new WeakMap();
let lastPicked = null;

const cardsOf = (part) => part.images.map((place) => data.cards[place]);
const scoreOf = (card, name) => card.classes.find((each) => each.name === name)?.score;
const scoreLine = (card, name) => [make("span", {}, name), quiet(scoreOf(card, name)?.toFixed(2))];
const defaultCaption = (card) => [card.label === null ? [quiet("unknown")] : scoreLine(card, card.label)];
const pathFilter = () => byId("search").value.trim().toLowerCase();
const classFilter = () => byId("only").value.slice(1);

function filtered(cards) {
  const [words, only] = [pathFilter(), classFilter()];
  const named = (card) => [...tagsOf(card), ...(card.trainedAs ?? []), ...(corrections.get(card.uri)?.labels ?? [])];
  return cards.filter((card) => card.uri.toLowerCase().includes(words) && (!only || named(card).includes(only)));
}

/** A titled grid, or null if the filter leaves no image. `caption` gives the lines under an image. */
function gallery(title, count, all, { caption = defaultCaption, whole = false, actions = null } = {}) {
  const cards = filtered(all);
  if (!cards.length) return null;
  const grid = make("div.grid");
  const more = button("", () => grow(cards.length), `Show all ${cards.length}`);
  const grow = (to) => {
    const from = grid.children.length;
    grid.append(...cards.slice(from, to).map((card, offset) => tile(cards, from + offset, caption(card))));
    more.hidden = to >= cards.length;
  };
  const width = document.querySelector("header").clientWidth - 2 * parseFloat(getComputedStyle(byId("view")).paddingLeft);
  grow(whole ? cards.length : FIRST_ROWS * Math.max(Math.floor((width + GAP) / (TILE + GAP)), 2));
  const pickAll = () => {
    grow(cards.length);
    select(cards, !cards.every((card) => selected.has(card.uri)));
  };
  const size = cards.length < count ? `${number(cards.length)} of ${counted(count, "image")}` : counted(count, "image");
  const tools = make("div.row", {}, actions?.(cards), more, button("", pickAll, "Select all"));
  return make("section", {}, make("div.bar", {}, make("h2", {}, title, " ", make("small.quiet", {}, size)), tools), grid);
}

function tile(cards, place, lines) {
  const card = cards[place];
  const onclick = (event) => {
    const from = event.shiftKey ? cards.indexOf(lastPicked) : -1;
    lastPicked = card;
    select(from < 0 ? [card] : cards.slice(Math.min(from, place), Math.max(from, place) + 1), event.target.checked);
  };
  const element = make(
    "div.tile",
    { title: card.uri },
    button(".open", () => explain(cards, place), picture(card)),
    make("input", { type: "checkbox", tabindex: -1, "aria-label": `Select ${fileName(card.uri)}`, onclick }),
    lines.map((line) => make("p", {}, line)),
    make("span.badge"),
  );
  cardOfTile.set(element, card);
  markTile(element);
  return element;
}

function markTile(element) {
  const { uri } = cardOfTile.get(element);
  element.querySelector("input").checked = selected.has(uri);
  element.classList.toggle("selected", selected.has(uri));
  element.querySelector(".badge").textContent = corrections.has(uri) ? `→ ${listed(corrections.get(uri).labels)}` : "";
}

function select(cards, chosen) {
  for (const { uri } of cards) chosen ? selected.add(uri) : selected.delete(uri);
  drawSelection();
}

function clearSelection() {
  selected.clear();
  drawSelection();
}

function drawSelection() {
  document.querySelectorAll(".tile").forEach(markTile);
  const bar = byId("selection");
  bar.hidden = !selected.size;
  const head = make("div.row", {}, make("b", {}, `${number(selected.size)} selected`), button("", clearSelection, "Clear"));
  refill(bar, selected.size > 0 && [head, labelControls([...selected])]);
}

function moveFrom(element, key) {
  const tiles = [...document.querySelectorAll(".tile")];
  const [place, here] = [tiles.indexOf(element), element.getBoundingClientRect()];
  const ahead = key === "arrowright" || key === "arrowdown" ? tiles.slice(place + 1) : tiles.slice(0, place).reverse();
  const inColumn = (other) => Math.abs(other.getBoundingClientRect().left - here.left) < 2;
  const next = key === "arrowleft" || key === "arrowright" ? ahead[0] : (ahead.find(inColumn) ?? ahead[0]);
  next?.querySelector(".open").focus();
}
