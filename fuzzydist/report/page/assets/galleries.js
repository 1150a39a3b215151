// Grids of tiles: folding copies into them, ticking them, and moving through them.
// A tile shows a stack: an image's card, followed by those of its near copies.

const FIRST_ROWS = 2; // rows of a gallery shown before "Show all"
const [TILE, GAP] = [150, 10]; // pixels, as in the style sheet
const MOST_CAPTIONS = 6;
const ticked = new Set(); // of cards
const stackOfTile = new WeakMap();
let lastTicked = null; // a card

const tiles = () => [...document.querySelectorAll(".tile")];
const tileOf = (card) => tiles().find((element) => stackOfTile.get(element).includes(card));

/** A class that is no tag of the image is set in italics. */
function scoreLine(card, name) {
  if (card.unsure?.has(name)) return [make("i.unsure", {}, `unsure: ${name}`), quiet(card.unsure.get(name).toFixed(2))];
  return [make(card.labels.includes(name) ? "span" : "i", {}, name), quiet(outcomeOf(card, name)?.score.toFixed(2))];
}

/** Return a line for each of the `first` classes, and then for the image's other tags and unsure classes. */
function tagLines(card, first = []) {
  const names = [...new Set([...first, ...card.labels, ...unsureOf(card)])];
  const more = names.length - MOST_CAPTIONS;
  const lines = names.slice(0, MOST_CAPTIONS).map((name) => scoreLine(card, name));
  if (more > 0) lines.push([quiet(`and ${number(more)} more`)]);
  if (lines.length || !card.classes.length) return lines;
  return [[quiet(isNoneOfThese(card) ? NONE : card.label === null ? NO_LABEL : "no tag")]];
}

/** Copies fold only if the model and people say the same of them, because a label goes to the whole stack. */
function stacked(cards) {
  const stacks = new Map();
  for (const card of cards) {
    const facts = [
      card.label,
      card.labels.toSorted(),
      unsureOf(card).toSorted(),
      card.truth,
      card.trainedAs,
      said(card.id)?.labels,
      card.suspicion,
    ];
    const key = JSON.stringify([card.copyOf ?? card.id, facts]);
    stacks.set(key, [...(stacks.get(key) ?? []), card]);
  }
  return [...stacks.values()];
}

function gallerySize(count, onPage, matching, tileCount) {
  const whole = onPage < count ? `${counted(count, "image")}, ${number(onPage)} on this page` : counted(count, "image");
  const filter = matching < onPage ? `; the filter leaves ${number(matching)}` : "";
  return `${whole}${filter}${tileCount < matching ? `, in ${counted(tileCount, "tile")}` : ""}`;
}

/**
 * A titled grid of the page's `all` out of the table's `count` images, or null if the filter leaves none.
 * `caption` gives the lines under an image, and `actions` the controls for the gallery's cards. `about` is as in `filtered`.
 */
function gallery(
  title,
  count,
  all,
  { caption = tagLines, whole = false, actions = null, isEstimate = false, about } = {},
) {
  const cards = filtered(all, about);
  if (!count || (!cards.length && (all.length || pathFilter()))) return null;
  const stacks = stacked(cards);
  const grid = make("div.grid");
  const more = button("", () => grow(stacks.length).querySelector(".open").focus(), "Show all");
  const grow = (to) => {
    const added = stacks.slice(grid.children.length, to).map((stack) => makeTile(stacks, stack, caption));
    grid.append(...added);
    more.hidden = to >= stacks.length;
    return added[0];
  };
  grow(whole ? stacks.length : FIRST_ROWS * tilesPerRow());
  const tickAll = () => {
    grow(stacks.length);
    const chosen = leastSettled(cards);
    tick(chosen, !chosen.every((card) => ticked.has(card)));
  };
  const size = `${isEstimate ? "about " : ""}${gallerySize(count, all.length, cards.length, stacks.length)}`;
  const tools = cards.length > 0 && make("div.row", {}, actions?.(cards), more, button("", tickAll, "Tick all"));
  return make(
    "section",
    {},
    make("div.bar", {}, make("h2", {}, title, " ", make("small.quiet", {}, size)), tools),
    grid,
  );
}

/** "Tick all" passes over the images that a person has labelled, unless there are no others. */
function leastSettled(cards) {
  const choices = [cards.filter((card) => !isSetByPerson(card)), cards.filter((card) => !isCorrected(card))];
  return choices.find((choice) => choice.length) ?? cards;
}

const GALLERIES_AT_ONCE = 30;
const galleriesShown = new Map(); // by noun, where more have been asked for

/** Return the galleries of the first `items`, with a button for more. `noun` says what the items are. */
function pagedGalleries(items, noun, galleryOf) {
  const shown = galleriesShown.get(noun) ?? GALLERIES_AT_ONCE;
  const showMore = () => {
    galleriesShown.set(noun, shown + GALLERIES_AT_ONCE);
    drawView();
  };
  const more = [`These are ${shown} of ${number(items.length)} ${noun}. `, button(".link", showMore, "Show more")];
  return [items.slice(0, shown).map((item) => galleryOf(item)), items.length > shown && notice(more)];
}

function tilesPerRow() {
  const width = document.body.clientWidth - 2 * parseFloat(getComputedStyle(byId("view")).paddingLeft);
  return Math.max(Math.floor((width + GAP) / (TILE + GAP)), 2);
}

function makeTile(stacks, stack, caption) {
  const [card] = stack;
  const onTick = (event) => {
    const [from, to] = [stacks.findIndex((each) => event.shiftKey && each.includes(lastTicked)), stacks.indexOf(stack)];
    tick(from < 0 ? stack : stacks.slice(Math.min(from, to), Math.max(from, to) + 1).flat(), event.target.checked);
    lastTicked = card;
  };
  const unfold = () => {
    const singles = stack.map((each) => [each]);
    stacks.splice(stacks.indexOf(stack), 1, ...singles);
    const added = singles.map((single) => makeTile(stacks, single, caption));
    element.replaceWith(...added);
    added[0].querySelector(".open").focus();
  };
  const unfolding = { type: "button", onclick: unfold, "aria-label": `Show the ${stack.length} near copies` };
  const element = make(
    "div.tile",
    { title: stack.map(({ uri }) => uri).join("\n") },
    button(".open", () => openDialog(stacks, stacks.indexOf(stack)), picture(card)),
    make("input", { type: "checkbox", tabindex: -1, "aria-label": `Tick ${fileName(card.uri)}`, onclick: onTick }),
    stack.length > 1 && make("button.copies", unfolding, `×${stack.length}`),
    caption(card).map((line) => make("p", {}, line)),
    make("span.badge"),
  );
  stackOfTile.set(element, stack);
  markTile(element);
  return element;
}

/** Return a title and the labels for what people have said of an image, or null. */
function personsLabel(card) {
  const statement = said(card.id);
  if (statement?.denied) {
    return ["Your label", listed([...statement.labels, ...statement.denied.map((name) => `not ${name}`)])];
  }
  if (statement) return [statement.time ? "Your label" : "Label file", listed(statement.labels)];
  if (changeOf(card.id)) return ["Your label", "withdrawn"];
  return card.trainedAs ? [card.modelLabelled ? "Model-labelled" : "Example of", listed(card.trainedAs)] : null;
}

function markTile(element) {
  const stack = stackOfTile.get(element);
  const [isTicked, badge] = [stack.every((card) => ticked.has(card)), element.querySelector(".badge")];
  element.querySelector("input").checked = isTicked;
  element.classList.toggle("ticked", isTicked);
  badge.textContent = personsLabel(stack[0])?.join(": ") ?? "";
  badge.classList.toggle("changed", Boolean(changeOf(stack[0].id)));
}

function tick(cards, isOn) {
  for (const card of cards) isOn ? ticked.add(card) : ticked.delete(card);
  lastTicked = cards[0];
  drawTicks();
}

function clearTicks() {
  const hadFocus = byId("selection").contains(document.activeElement);
  ticked.clear();
  drawTicks();
  if (hadFocus) focusCard(lastTicked);
}

const focusCard = (card) => (tileOf(card)?.querySelector(".open") ?? byId("view")).focus({ preventScroll: true });

function drawTicks() {
  tiles().forEach(markTile);
  const head = make("div.row", {}, make("b", {}, `${number(ticked.size)} ticked`), button("", clearTicks, "Clear"));
  byId("selection").hidden = !ticked.size;
  refill(byId("selection"), ticked.size > 0 && [head, labelControls([...ticked])]);
}

function moveFrom(element, key) {
  const all = tiles();
  const [place, here] = [all.indexOf(element), element.getBoundingClientRect()];
  const ahead = key === "arrowright" || key === "arrowdown" ? all.slice(place + 1) : all.slice(0, place).reverse();
  const inColumn = (other) => Math.abs(other.getBoundingClientRect().left - here.left) < 2;
  const next = key === "arrowleft" || key === "arrowright" ? ahead[0] : (ahead.find(inColumn) ?? ahead[0]);
  next?.querySelector(".open").focus();
}
