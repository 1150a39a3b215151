// Grids of images: filtering them, selecting among them and moving through them.

const FIRST_ROWS = 2;
const [TILE, GAP] = [150, 10]; // pixels, as in the style sheet
const selected = new Set();
const cardOfTile = new WeakMap();
let lastPicked = null;

const cardsOf = (part) => part.images.map((place) => data.cards[place]);
const scoreOf = (card, name) => card.classes.find((own) => own.name === name)?.score;
const scored = (card, name) => [make("span", {}, name), make("span.quiet", {}, scoreOf(card, name)?.toFixed(2))];
const usualCaption = (card) => [card.label === null ? [make("span.quiet", {}, "unknown")] : scored(card, card.label)];
const onlyClass = () => byId("only").value.slice(1);

function filtered(cards) {
  const [words, only] = [byId("search").value.trim().toLowerCase(), onlyClass()];
  const named = (card) => [...tagsOf(card), ...(card.taught ?? []), ...(corrections.get(card.uri)?.labels ?? [])];
  return cards.filter((card) => card.uri.toLowerCase().includes(words) && (!only || named(card).includes(only)));
}

/** A titled grid, or nothing where the filter leaves no image. `caption` gives the lines under an image. */
function gallery(title, count, all, { caption = usualCaption, whole = false, actions = null } = {}) {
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
  refill(bar, selected.size > 0 && [head, labeller([...selected])]);
}

function moveFrom(element, key) {
  const tiles = [...document.querySelectorAll(".tile")];
  const [place, here] = [tiles.indexOf(element), element.getBoundingClientRect()];
  const ahead = key === "arrowright" || key === "arrowdown" ? tiles.slice(place + 1) : tiles.slice(0, place).reverse();
  const inColumn = (other) => Math.abs(other.getBoundingClientRect().left - here.left) < 2;
  const next = key === "arrowleft" || key === "arrowright" ? ahead[0] : (ahead.find(inColumn) ?? ahead[0]);
  next?.querySelector(".open").focus();
}
