// The controls and keys that give images their labels.

const MOST_CHIPS = 24;
const cardsByUri = new Map(data.cards.map((card) => [card.uri, card]));
const modelClasses = data.figures.map((each) => each.name);
let severalLabels = data.multiLabel;

function classNames() {
  return [...new Set([...modelClasses, ...[...corrections.values()].flatMap((own) => own.labels)])];
}

/** `train` refuses two names that differ only in case or outer spaces, so the known spelling wins. */
function spelled(typed) {
  const fold = (name) => name.normalize("NFC").trim().toLowerCase();
  const known = [...classNames(), ...data.leftOut.map(([name]) => name)];
  return known.find((name) => fold(name) === fold(typed)) ?? typed.normalize("NFC").trim();
}

const tagsOf = (card) => [...new Set([card.label, ...card.labels])].filter((name) => name !== null);

function labelsNow(uri) {
  const card = cardsByUri.get(uri);
  const given = severalLabels ? tagsOf(card) : tagsOf(card).slice(0, 1);
  return corrections.get(uri)?.labels ?? card.taught ?? carried.get(uri) ?? given;
}

const allHave = (uris, name) => uris.every((uri) => labelsNow(uri).includes(name));

function giveLabel(uris, name) {
  if (!severalLabels) return correct(uris, () => [name]);
  const remove = allHave(uris, name);
  correct(uris, (uri) => [...labelsNow(uri).filter((other) => other !== name), ...(remove ? [] : [name])]);
}

function nameForm(action, onName) {
  const input = make("input", { list: "names", placeholder: "Old or new class", "aria-label": "Class", required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = spelled(input.value);
    input.value = "";
    if (name) onName(name);
  };
  return make("form.name", { onsubmit }, input, make("button", {}, action));
}

/** With many classes, only those that have a key or concern these images get a button. */
function labeller(uris) {
  const names = classNames();
  const near = new Set(uris.slice(0, 1).flatMap((uri) => [...labelsNow(uri), ...cardsByUri.get(uri).classes.map((own) => own.name)]));
  const chips = names.map((name, place) => {
    if (names.length > MOST_CHIPS && place >= 9 && !near.has(name)) return null;
    const chip = button(".chip", () => giveLabel(uris, name), place < 9 && make("kbd", { "aria-hidden": true }, place + 1), name);
    chip.setAttribute("aria-pressed", allHave(uris, name));
    return chip;
  });
  const none = button(".chip", () => correct(uris, () => []), make("kbd", { "aria-hidden": true }, "N"), "None of these");
  none.setAttribute("aria-pressed", uris.every((uri) => corrections.get(uri)?.labels.length === 0));
  const onchange = (event) => {
    severalLabels = event.target.checked;
    document.dispatchEvent(new Event("modechanged"));
  };
  const add = (name) => correct(uris, (uri) => [...new Set([...(severalLabels ? labelsNow(uri) : []), name])]);
  const undo = button("", () => correct(uris, () => null), "Undo");
  undo.disabled = !uris.some((uri) => corrections.has(uri));
  return make(
    "div.labeller",
    {},
    make("div.row", {}, chips, none),
    make(
      "div.row",
      {},
      nameForm("Label", add),
      button("", () => correct(uris, labelsNow), "Confirm"),
      undo,
      make("label", {}, make("input", { type: "checkbox", checked: severalLabels ? "" : null, onchange }), "Several labels"),
    ),
  );
}

/** Redraw controls, and leave the keyboard's focus in the same place among them. */
function refill(container, ...children) {
  const controls = () => [...container.querySelectorAll("button, input")];
  const focused = document.activeElement;
  const place = controls().indexOf(focused);
  fill(container, children);
  if (place < 0) return;
  const same = controls().find((control) => control.tagName === "BUTTON" && control.textContent === focused.textContent);
  (same && !same.disabled ? same : controls()[0])?.focus({ preventScroll: true });
}

/** Say whether the key was one that labels. */
function labelByKey(key, uris) {
  const name = /^[1-9]$/.test(key) && classNames()[key - 1];
  if (name) giveLabel(uris, name);
  else if (key === "n" || key === "0") correct(uris, () => []);
  else if (key === "u") correct(uris, () => null);
  else return false;
  return true;
}
