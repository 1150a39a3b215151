// The actions, controls and keys that give images their labels.

const MOST_CHIPS = 24;
let severalLabels = data.multiLabel || data.earlier.some(({ labels, time }) => time && labels.length > 1);

const classNames = () => [...new Set([...modelClasses, ...allSaid().flatMap(({ labels }) => labels)])];
const fold = (name) => name.normalize("NFC").trim().toLowerCase();

/** `train` refuses names that differ only in case or outer spaces. Return the spellings in use, by their folded form. */
function spellings() {
  // A later name wins, so a class that has been renamed takes its new spelling.
  const names = [...modelClasses, ...allSaid().flatMap(({ labels }) => labels), ...data.leftOut, ...data.fixedLabels];
  return new Map(names.map((name) => [fold(name), name]));
}

/** What a person has said comes first, and then the model's tags. A guess that is no tag does not count. */
function currentLabels(card) {
  const tags = severalLabels ? card.labels : card.labels.filter((name) => name === card.label);
  const statement = said(card.id);
  return statement?.denied ? tags : (statement?.labels ?? exampleLabels(card) ?? tags);
}

const allHave = (cards, name) => cards.every((card) => currentLabels(card).includes(name));
const withLabel = (card, name) => [...new Set([...(severalLabels ? currentLabels(card) : []), name])];

/** Tell the page of the last action. `outcome` completes a sentence that starts with the number of images. */
function announce(cards, outcome, remark = "") {
  const detail = { cards, message: `${counted(cards.length, "image")}: ${outcome}. ${remark}` };
  document.dispatchEvent(new CustomEvent("labelled", { detail }));
}

/** Record labels in the spellings that are in use. `kept` images were left out, because a person had labelled them. */
function applyLabels(cards, labelsOf, outcome, kept = 0) {
  const known = spellings();
  const spelt = (card) => [...new Set(labelsOf(card).map((name) => known.get(fold(name)) ?? name))];
  const loses = (card) => isSetByPerson(card) && !sameLabels(currentLabels(card), spelt(card));
  const replaced = cards.length > 1 ? cards.filter(loses).length : 0;
  record(cards, spelt);
  const remarks = [
    kept > 0 && `${counted(kept, "image")} kept the label that a person had set.`,
    replaced > 0 && `This changed ${counted(replaced, "label")} that a person had set.`,
  ];
  announce(cards, outcome, present(remarks).join(" "));
}

const addLabel = (cards, name) => applyLabels(cards, (card) => withLabel(card, name), `labelled ${name}`);
const labelAsNone = (cards) => applyLabels(cards, () => [], "none of these");
const confirmLabels = (cards) => applyLabels(cards, currentLabels, "confirmed");

function undoChanges(cards) {
  const changed = cards.filter(({ id }) => changeOf(id));
  record(changed, () => UNDO);
  announce(changed, "change undone");
}

function withdrawLabels(cards) {
  const labelled = cards.filter(({ id }) => said(id));
  record(labelled, () => WITHDRAWN);
  announce(labelled, "label withdrawn");
}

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

/** A name may come back in another letter case, unless a folder or the teacher has it too. */
function renameLabel(from, typed) {
  const isRespelt = fold(typed) === fold(from) && !data.fixedLabels.includes(from);
  const to = isRespelt ? typed : (spellings().get(fold(typed)) ?? typed);
  const statements = allSaid().filter(({ labels, denied }) => !denied && labels.includes(from));
  const cards = to === from ? [] : statements.map(cardOf);
  record(cards, (card) => [...new Set(said(card.id).labels.map((name) => (name === from ? to : name)))]);
  const remark = data.fixedLabels.includes(from) ? `Its other examples keep the name ${from}.` : "";
  announce(cards, `${from} renamed to ${typed}`, remark);
}

/** A field for a class's name, with a button. */
function nameForm(action, onName, title = "Class") {
  const input = make("input", { list: "names", placeholder: "Class name", "aria-label": title, required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = input.value.normalize("NFC").trim();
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
  const relevant = new Set([
    ...currentLabels(cards[0]),
    ...unsureOf(cards[0]),
    ...cards[0].classes.map(({ name }) => name),
  ]);
  const chip = (key, name, pressed, onclick) =>
    toggle(".chip", pressed, onclick, key && make("kbd", { "aria-hidden": true }, key), name);
  const chips = names.map((name, place) => {
    if (names.length > MOST_CHIPS && place >= 9 && !relevant.has(name)) return null;
    return chip(place < 9 && place + 1, name, allHave(cards, name), () => toggleLabel(cards, name));
  });
  const allNone = cards.every(({ id }) => said(id)?.labels.length === 0 && !said(id).denied);
  const actions = [
    nameForm("Label", (name) => addLabel(cards, name)),
    data.hasResults && button("", () => confirmLabels(cards), "Confirm"),
    cards.some(({ id }) => changeOf(id)) && button("", () => undoChanges(cards), "Undo"),
    cards.some(({ id }) => said(id)) && button("", () => withdrawLabels(cards), "Withdraw"),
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
