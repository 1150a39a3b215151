// The actions, controls and keys that give images their labels.

const MOST_CHIPS = 24;

/** What a person has said comes first, and then the model's tags. A guess that is no tag does not count. */
function currentLabels(card) {
  const statement = said(card.id);
  if (!statement?.denied) return statement?.labels ?? exampleLabels(card) ?? card.labels;
  return [...new Set([...statement.labels, ...card.labels])].filter((name) => !statement.denied.includes(name));
}

const allHave = (cards, name) => cards.every((card) => currentLabels(card).includes(name));
const withLabel = (card, name) => [...new Set([...(preferences.severalLabels ? currentLabels(card) : []), name])];

/** Tell the page of the last action. `outcome` completes a sentence that starts with the number of images. */
function announce(cards, outcome, remark = "") {
  const message = cards.length
    ? `${counted(cards.length, "image")}: ${outcome}. ${remark}`
    : `Nothing has changed. ${remark}`;
  document.dispatchEvent(new CustomEvent("labelled", { detail: { cards, message } }));
}

/** Record labels in the spellings that are in use. `kept` images were left out, because a person had labelled them. */
function applyLabels(cards, labelsOf, outcome, { kept = 0, remark = "" } = {}) {
  const known = spellings();
  const spelt = (card) => [...new Set(labelsOf(card).map((name) => known.get(fold(name)) ?? name))];
  const loses = (card) => isSetByPerson(card) && !isNamedByGroup(card) && !sameLabels(currentLabels(card), spelt(card));
  const replaced = cards.length > 1 ? cards.filter(loses).length : 0;
  record(cards, spelt);
  const remarks = [
    kept > 0 && `${counted(kept, "image")} kept the label that a person had set.`,
    replaced > 0 && `This changed ${counted(replaced, "label")} that a person had set.`,
    remark,
  ];
  announce(cards, outcome, present(remarks).join(" "));
}

const addLabel = (cards, name) => applyLabels(cards, (card) => withLabel(card, name), `labelled ${name}`);
const labelAsNone = (cards) => applyLabels(cards, () => [], "none of these");

/** An image without a tag is confirmed only if its tile says "none of these". */
function confirmLabels(cards) {
  const isDecided = (card) =>
    currentLabels(card).length > 0 ||
    isNoneOfThese(card) ||
    exampleLabels(card) ||
    (said(card.id) && !said(card.id).denied);
  const open = cards.length - cards.filter(isDecided).length;
  const remark = open ? `${counted(open, "image")} had no tag to confirm: choose a class, or “None of these”.` : "";
  applyLabels(cards.filter(isDecided), currentLabels, "confirmed", { remark });
}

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
  if (!preferences.severalLabels || !allHave(cards, name)) addLabel(cards, name);
  else applyLabels(cards, (card) => currentLabels(card).filter((other) => other !== name), `${name} removed`);
}

// By id, the `name` that an image has from its group, or null for none of these, and how many images were `named` with it.
const groupNames = new Map(preferences.groupNames);

function isNamedByGroup({ id }) {
  const [name, labels] = [groupNames.get(id)?.name, said(id)?.labels];
  return name === null ? labels?.length === 0 : Boolean(labels?.includes(name));
}

/** An image that is labelled by itself is no longer its group's to rename. */
function forgetGroupNames(images) {
  if (images.filter(({ id }) => groupNames.delete(id)).length) remember({ groupNames: [...groupNames] });
}

/**
 * Give a group a class's name, or null for "none of these", in place of the name that it had.
 * An image that a person has labelled by itself stays as it is, and so does one that was named in a smaller part of the group.
 */
function labelGroup(cards, name) {
  readRecord();
  const mayRename = (card) => isNamedByGroup(card) && groupNames.get(card.id).named >= cards.length;
  const free = cards.filter((card) => !isSetByPerson(card) || mayRename(card));
  const earlier = new Map(groupNames);
  const labelsOf = (card) =>
    name === null ? [] : withLabel(card, name).filter((each) => each === name || each !== earlier.get(card.id)?.name);
  applyLabels(free, labelsOf, name === null ? "none of these" : `labelled ${name}`, {
    kept: cards.length - free.length,
  });
  for (const { id } of free) groupNames.set(id, { name, named: cards.length });
  remember({ groupNames: [...groupNames] });
}

/** A name may come back in another letter case, unless a folder or the teacher has it too. */
function renameLabel(from, typed) {
  if (served) return renameClass(from, typed);
  const isRespelt = fold(typed) === fold(from) && !data.fixedLabels.includes(from);
  const to = isRespelt ? typed : (spellings().get(fold(typed)) ?? typed);
  const statements = allSaid().filter(({ labels, denied }) => !denied && labels.includes(from));
  const cards = to === from ? [] : statements.map(cardOf);
  record(cards, (card) => [...new Set(said(card.id).labels.map((name) => (name === from ? to : name)))]);
  const remark = data.fixedLabels.includes(from) ? `Its other examples keep the name ${from}.` : "";
  announce(cards, `${from} renamed to ${typed}`, remark);
}

async function renameClass(name, to) {
  if (!(await saveChanges()) || !(await attempt(() => save("rename", { name, to })))) return;
  remember({ keys: preferences.keys.map((each) => (each === name ? to : each)), taught: to });
  location.reload();
}

function modeSwitch() {
  const element = checkbox("Several labels", preferences.severalLabels, (checked) => {
    remember({ severalLabels: checked });
    for (const other of document.querySelectorAll(".mode input")) other.checked = checked;
    document.dispatchEvent(new Event("modechanged"));
  });
  element.classList.add("mode");
  return element;
}

/** With many classes, a class gets a button only if it has a number key or is relevant to the first image. */
function labelControls(cards) {
  const keys = keyedClasses();
  const names = [...new Set([...present(keys), ...classNames()])];
  const relevant = new Set([
    ...currentLabels(cards[0]),
    ...unsureOf(cards[0]),
    ...cards[0].classes.map(({ name }) => name),
  ]);
  const chip = (key, name, pressed, onclick) =>
    toggle(".chip", pressed, onclick, key && make("kbd", { "aria-hidden": true }, key), name);
  const chips = names.map((name) => {
    if (names.length > MOST_CHIPS && !keys.includes(name) && !relevant.has(name)) return null;
    return chip(keys.includes(name) && keys.indexOf(name) + 1, name, allHave(cards, name), () =>
      toggleLabel(cards, name),
    );
  });
  const allNone = cards.every(({ id }) => said(id)?.labels.length === 0 && !said(id).denied);
  const actions = [
    nameForm("Label", (name) => addLabel(cards, name)),
    data.hasResults && button("", () => confirmLabels(cards), "Confirm"),
    cards.some(({ id }) => changeOf(id)) && button("", () => undoChanges(cards), "Undo"),
    cards.some(({ id }) => said(id)) && button("", () => withdrawLabels(cards), "Withdraw"),
    modeSwitch(),
    served && button("", () => startFromImages(cards), "More like this"),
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
  const name = /^[1-9]$/.test(key) && keyedClasses()[key - 1];
  return name ? (cards) => toggleLabel(cards, name) : KEY_ACTIONS.get(key);
}
