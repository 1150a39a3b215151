// The dialog of one tile: the result in plain words, the controls that correct it, and then the figures.

const TALLEST = 340; // pixels
const dialog = byId("explanation");
let opened = null; // the gallery's `stacks`, the open one's `place` among them, and the place of the `chosen` class

const openStack = () => opened.stacks[opened.place];

function openDialog(stacks, place) {
  opened = { stacks, place, chosen: 0 };
  drawDialog();
  if (dialog.open) return;
  if (!history.state) history.pushState("dialog", "");
  lastEntry = { state: history.state, hash: location.hash };
  dialog.showModal();
}

// An open dialog has an entry in the history, so that Back closes it. If it is closed in another way, the entry
// stays, because removing it could undo a click on a tab that comes just after. Back then goes on past it.
let lastEntry = { state: history.state, hash: location.hash };

function onHistoryMove() {
  const leftUnusedEntry = !dialog.open && lastEntry.state && !history.state && lastEntry.hash === location.hash;
  lastEntry = { state: history.state, hash: location.hash };
  if (leftUnusedEntry) history.back();
  dialog.close();
}

function stepDialog(by) {
  if (opened.stacks[opened.place + by]) openDialog(opened.stacks, opened.place + by);
}

function drawDialog() {
  const [stack, { stacks, place, chosen }] = [openStack(), opened];
  const [card] = stack;
  const icon = (title, onclick, text) => make("button", { type: "button", onclick, "aria-label": title }, text);
  const bar = [
    make("h2", {}, fileName(card.uri)),
    quiet(`${number(place + 1)} of ${number(stacks.length)}`),
    icon("Previous", () => stepDialog(-1), "‹"),
    make("button", { type: "button", onclick: () => stepDialog(1), "aria-label": "Next", autofocus: "" }, "›"),
    icon("Close", () => dialog.close(), "✕"),
  ];
  const choose = (next) => {
    opened.chosen = next;
    drawDialog();
  };
  refill(
    dialog,
    make("div.bar", {}, bar),
    make("div.columns", {}, photoColumn(card, card.classes[chosen]), resultColumn(stack)),
    labelControls(stack),
    card.classes.length > 0 && scoresSection(card, chosen, choose),
    factList([["Ranking", card.ranking], ...stack.map(({ uri }, copy) => [copy ? "Near copy" : "Path", uri])]),
  );
}

function factList(pairs) {
  const given = pairs.filter((pair) => pair && pair[1]);
  return make(
    "dl.facts",
    {},
    given.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]),
  );
}

function photoColumn(card, outcome) {
  const frame = ([left, top, right, bottom]) =>
    make("span.box", {
      style: { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` },
    });
  const frames = card.picture && !card.changed ? (outcome?.boxes ?? []).map(frame) : [];
  const photo = make("div.photo", {}, picture(card), frames);
  // The frames are positioned in percent of this element, so it must keep the picture's shape.
  photo.firstChild.onload = ({ target }) =>
    (photo.style.maxWidth = `${(TALLEST * target.naturalWidth) / target.naturalHeight}px`);
  // The thumbnail stays until the real image has come.
  const load = (size) => {
    if (!served || card.changed || !photo.querySelector("img")) return;
    const source = imageSource(card.id, size);
    make("img", { src: source, onload: () => (photo.firstChild.src = source) });
  };
  const stage = make("div.stage", { title: "Click or press Z to zoom" }, photo);
  zoomable(stage, photo, () => load("whole"));
  load("question");
  return make(
    "div",
    {},
    stage,
    frames.length > 0 && make("p.quiet", {}, `The frames are the parts that speak most for ${outcome.name}.`),
    card.changed &&
      make(
        "p.note",
        {},
        "This image has changed since it was scored, or this processor scores it a little differently.",
      ),
  );
}

function resultColumn(stack) {
  const [card] = stack;
  const isScored = card.classes.length > 0;
  const result = isScored
    ? [
        ["Best tag", card.label ?? (isNoneOfThese(card) ? NONE : NO_LABEL)],
        ["Tags", card.labels.join(", ") || "–"],
        ["Unsure", card.unsure?.size > 0 && make("span.unsure", {}, unsureOf(card).join(", "))],
      ]
    : [];
  const suspicion = card.suspicion && !isCorrected(card) && ["Looks like", card.suspicion.likely ?? NONE];
  return make(
    "div.result",
    {},
    factList([...result, ["Truth", card.truth && listed(card.truth)], personsLabel(card), suspicion]),
    isScored && make("p.sentence", {}, cardSentence(card)),
    stack.length > 1 &&
      notice(`A label goes to all ${stack.length} near copies. The ×${stack.length} on the tile shows them apart.`),
    similarExamples(card),
  );
}

function similarExamples(card) {
  if (!card.similar?.length) return null;
  const figures = card.similar.map((place) => {
    const example = data.examples[place];
    const caption = make("figcaption", {}, listed(example.labels), example.modelLabelled && quiet(" model-labelled"));
    return make("figure", { title: example.uri }, picture(allCards[example.card] ?? example), caption);
  });
  const sampled =
    data.checked < data.exampleCount && make("small.quiet", {}, ` of a sample of ${number(data.checked)}`);
  return [make("h3", {}, "The most similar examples", sampled), make("div.similar", {}, figures)];
}
