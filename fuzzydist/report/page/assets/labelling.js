// The actions, controls and keys that give images their labels.

const MOST_CHIPS = 24;
let severalLabels = data.multiLabel || data.earlier.some(({ labels, time }) => time && labels.length > 1);

const classNames = () => [...new Set([...modelClasses, ...allSaid().flatMap(({ labels }) => labels)])];
const fold = (name) => name.normalize("NFC").trim().toLowerCase();

/** `train` refuses two names that differ only in case or outer spaces, so prefer a spelling that is already in use. */
function knownSpelling(typed, except = null) {
  const known = [...classNames(), ...data.leftOut].filter((name) => name !== except);
  return known.find((name) => fold(name) === fold(typed)) ?? typed.normalize("NFC").trim();
}

/** What a person has said comes first, and then the model's tags. A guess that is no tag does not count. */
function currentLabels(card) {
  const tags = severalLabels ? card.labels : card.labels.filter((name) => name === card.label);
  return said(card.id)?.labels ?? ((!learnt.has(card.id) && card.trainedAs) || tags);
}

const allHave = (cards, name) => cards.every((card) => currentLabels(card).includes(name));
const withLabel = (card, name) => [...new Set([...(severalLabels ? currentLabels(card) : []), name])];

/** Record labels, and tell the page. `outcome` completes a sentence that starts with the number of images. */
function applyLabels(cards, labelsOf, outcome, kept = 0) {
  record(cards, labelsOf);
  const keptText = kept ? ` ${counted(kept, "image")} kept the label that a person had set.` : "";
  const detail = { cards, message: `${counted(cards.length, "image")}: ${outcome}.${keptText}` };
  document.dispatchEvent(new CustomEvent("labelled", { detail }));
}

const addLabel = (cards, name) => applyLabels(cards, (card) => withLabel(card, name), `labelled ${name}`);
const labelAsNone = (cards) => applyLabels(cards, () => [], "none of these");
const confirmLabels = (cards) => applyLabels(cards, currentLabels, "confirmed");
const undoChanges = (cards) =>
  applyLabels(
    cards.filter(({ id }) => changeOf(id)),
    () => UNDO,
    "change undone",
  );
const withdrawLabels = (cards) =>
  applyLabels(
    cards.filter(({ id }) => said(id)),
    () => null,
    "label withdrawn",
  );

function toggleLabel(cards, name) {
  if (!severalLabels || !allHave(cards, name)) addLabel(cards, name);
  else applyLabels(cards, (card) => currentLabels(card).filter((other) => other !== name), `${name} removed`);
}

/** Give a group a class's name, or null for "none of these". An image that a person has labelled stays as it is. */
function labelGroup(cards, name) {
  readRecord();
  const free = cards.filter((card) => !isSetByPerson(card));
  const labelsOf = (card) => (name === null ? [] : withLabel(card, name));
  applyLabels(free, labelsOf, name === null ? "none of these" : `labelled ${name}`, cards.length - free.length);
}

function renameLabel(from, to) {
  const cards = allSaid()
    .filter(({ labels }) => labels.includes(from))
    .map(cardOf);
  const renamed = (card) => [...new Set(said(card.id).labels.map((name) => (name === from ? to : name)))];
  applyLabels(cards, renamed, `${from} renamed to ${to}`);
}

/** A field for a class's name, with a button. A name that is being `replaced` may come back in another letter case. */
function nameForm(action, onName, replaced = null) {
  const title = replaced === null ? "Class" : `New name for ${replaced}`;
  const input = make("input", { list: "names", placeholder: "Class name", "aria-label": title, required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = knownSpelling(input.value, replaced);
    input.value = "";
    if (name) onName(name);
  };
  return make("form.name", { onsubmit }, input, make("button", {}, action));
}

function modeSwitch() {
  const element = checkbox("Several labels", severalLabels, (checked) => {
    severalLabels = checked;
    for (const other of document.querySelectorAll(".mode input")) other.checked = checked;
    document.dispatchEvent(new Event("modechanged"));
  });
  element.classList.add("mode");
  return element;
}

/** With many classes, a class gets a button only if it has a number key or is relevant to the first image. */
function labelControls(cards) {
  const names = classNames();
  const relevant = new Set([...currentLabels(cards[0]), ...cards[0].classes.map(({ name }) => name)]);
  const chip = (key, name, pressed, onclick) =>
    toggle(".chip", pressed, onclick, key && make("kbd", { "aria-hidden": true }, key), name);
  const chips = names.map((name, place) => {
    if (names.length > MOST_CHIPS && place >= 9 && !relevant.has(name)) return null;
    return chip(place < 9 && place + 1, name, allHave(cards, name), () => toggleLabel(cards, name));
  });
  const allNone = cards.every(({ id }) => said(id)?.labels.length === 0);
  const action = (text, isPossible, act) => isPossible && button("", () => act(cards), text);
  const actions = [
    nameForm("Label", (name) => addLabel(cards, name)),
    action("Confirm", data.hasResults, confirmLabels),
    action(
      "Undo",
      cards.some(({ id }) => changeOf(id)),
      undoChanges,
    ),
    action(
      "Withdraw",
      cards.some(({ id }) => said(id)),
      withdrawLabels,
    ),
    modeSwitch(),
  ];
  const none = chip("N", "None of these", allNone, () => labelAsNone(cards));
  return make("div.labeller", {}, make("div.row", {}, chips, none), make("div.row", {}, actions));
}

const KEY_ACTIONS = new Map([
  ["n", labelAsNone],
  ["0", labelAsNone],
  ["c", data.hasResults && confirmLabels],
  ["u", undoChanges],
  ["w", withdrawLabels],
]);

/** Return the action of a labelling key, which takes cards. Any other key has none. */
function keyAction(key) {
  const name = /^[1-9]$/.test(key) && classNames()[key - 1];
  return name ? (cards) => toggleLabel(cards, name) : KEY_ACTIONS.get(key);
}
