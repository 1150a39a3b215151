// The controls and keys that give images their labels.

const MOST_CHIPS = 24;
const cardsByUri = new Map(data.cards.map((card) => [card.uri, card]));
const modelClasses = data.figures.map((each) => each.name);
let severalLabels = data.multiLabel;
const classNames = () => [...new Set([...modelClasses, ...correctedLabels()])];

/** `train` refuses two names that differ only in case or outer spaces, so prefer a spelling that is already in use. */
function knownSpelling(typed) {
  const fold = (name) => name.normalize("NFC").trim().toLowerCase();
  const known = [...classNames(), ...data.leftOut.map(([name]) => name)];
  return known.find((name) => fold(name) === fold(typed)) ?? typed.normalize("NFC").trim();
}

const tagsOf = (card) => [...new Set([card.label, ...card.labels])].filter((name) => name !== null);

function currentLabels(uri) {
  const card = cardsByUri.get(uri);
  const given = severalLabels ? tagsOf(card) : tagsOf(card).slice(0, 1);
  return corrections.get(uri)?.labels ?? card.trainedAs ?? earlierLabels.get(uri) ?? given;
}

const allHave = (uris, name) => uris.every((uri) => currentLabels(uri).includes(name));

function giveLabel(uris, name) {
  if (!severalLabels) return correct(uris, () => [name]);
  const remove = allHave(uris, name);
  correct(uris, (uri) => [...currentLabels(uri).filter((other) => other !== name), ...(remove ? [] : [name])]);
}

function nameForm(action, onName) {
  const input = make("input", { list: "names", placeholder: "Old or new class", "aria-label": "Class", required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = knownSpelling(input.value);
    input.value = "";
    if (name) onName(name);
  };
  return make("form.name", { onsubmit }, input, make("button", {}, action));
}

/** With many classes, a class gets a button only if it has a number key or is relevant to the first image. */
function labelControls(uris) {
  const names = classNames();
  const relevant = new Set(uris.slice(0, 1).flatMap((uri) => [...currentLabels(uri), ...cardsByUri.get(uri).classes.map(({ name }) => name)]));
  const chip = (key, name, pressed, onclick) => toggle(".chip", pressed, onclick, key && make("kbd", { "aria-hidden": true }, key), name);
  const chips = names.map((name, place) => {
    if (names.length > MOST_CHIPS && place >= 9 && !relevant.has(name)) return null;
    return chip(place < 9 && place + 1, name, allHave(uris, name), () => giveLabel(uris, name));
  });
  const allNone = uris.every((uri) => corrections.get(uri)?.labels.length === 0);
  const none = chip("N", "None of these", allNone, () => correct(uris, () => []));
  const onchange = (event) => {
    severalLabels = event.target.checked;
    document.dispatchEvent(new Event("modechanged"));
  };
  const add = (name) => correct(uris, (uri) => [...new Set([...(severalLabels ? currentLabels(uri) : []), name])]);
  const undo = button("", () => correct(uris, () => null), "Undo");
  undo.disabled = !uris.some((uri) => corrections.has(uri));
  const confirmButton = button("", () => correct(uris, currentLabels), "Confirm");
  const mode = make("label", {}, make("input", { type: "checkbox", checked: severalLabels ? "" : null, onchange }), "Several labels");
  const actions = make("div.row", {}, nameForm("Label", add), confirmButton, undo, mode);
  return make("div.labeller", {}, make("div.row", {}, chips, none), actions);
}

/** Replace a container's children. If a control had the focus, give it to the button with the same text, or to the first control. */
function refill(container, ...children) {
  const controls = () => [...container.querySelectorAll("button, input")];
  const focused = document.activeElement;
  const hadFocus = controls().includes(focused);
  fill(container, children);
  if (!hadFocus) return;
  const same = controls().find((control) => control.tagName === "BUTTON" && control.textContent === focused.textContent);
  (same && !same.disabled ? same : controls()[0])?.focus({ preventScroll: true });
}

/** Apply a labelling key to the images. Return false if the key is not one. */
function labelByKey(key, uris) {
  const name = /^[1-9]$/.test(key) && classNames()[key - 1];
  if (name) giveLabel(uris, name);
  else if (key === "n" || key === "0") correct(uris, () => []);
  else if (key === "u") correct(uris, () => null);
  else return false;
  return true;
}
