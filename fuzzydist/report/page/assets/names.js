// The names of classes: their spellings, their number keys, and the field in which they are typed.

const fold = (name) => name.normalize("NFC").trim().toLowerCase();

// The user's own choices for this job. They outlast the page, and its model.
const CHOICES_KEY = `fuzzydist choices ${data.results}`;
const preferences = { severalLabels: false, keys: [], groupNames: [], ...readStored(CHOICES_KEY) };

function remember(news) {
  Object.assign(preferences, readStored(CHOICES_KEY), news);
  writeStored(CHOICES_KEY, preferences);
}

// A served page's results keep a class's old name until the renaming has been applied.
const renamedClasses = new Map(served?.renamed);
const presentName = (name) => renamedClasses.get(name) ?? name;

/** Return every class. Those from folders or words come first, and then the others as people have brought them in. */
function classNames() {
  const statements = allSaid().toSorted((one, other) => (one.time ?? "").localeCompare(other.time ?? ""));
  const first = modelClasses.filter((name) => data.fixedLabels.includes(name));
  const names = [...first, ...statements.flatMap(({ labels }) => labels), ...modelClasses, ...(served?.classes ?? [])];
  return [...new Set(names.map(presentName))];
}

/** Return the class of each number key. A class keeps its key, and a new one takes the first that is free. */
function keyedClasses() {
  const names = classNames();
  const keys = Array.from({ length: 9 }, (_, place) =>
    names.includes(preferences.keys[place]) ? preferences.keys[place] : null,
  );
  const others = names.filter((name) => !keys.includes(name));
  const filled = keys.map((name) => name ?? others.shift() ?? null);
  if (filled.some((name, place) => name !== null && name !== preferences.keys[place])) remember({ keys: filled });
  return filled;
}

/** `train` refuses names that differ only in case or outer spaces. Return the spellings in use, by their folded form. */
function spellings() {
  // A later name wins, so a class that has been renamed takes its new spelling.
  const given = allSaid().flatMap(({ labels }) => labels);
  const names = [...modelClasses, ...(served?.classes ?? []), ...given, ...data.leftOut, ...data.fixedLabels];
  return new Map(names.map((name) => [fold(name), presentName(name)]));
}

/** Return the class that is typed in full, or else the only one that starts so, or else null. */
function completed(typed) {
  const known = spellings();
  const started = [...known].filter(([folded]) => folded.startsWith(fold(typed)));
  return known.get(fold(typed)) ?? (started.length === 1 ? started[0][1] : null);
}

const typedIn = (input) => input.value.normalize("NFC").trim();

/** A field for any text, with a button. */
function textForm(action, onText, title) {
  const input = make("input", { placeholder: title, "aria-label": title, required: "" });
  const onsubmit = (event) => {
    event.preventDefault();
    if (typedIn(input)) onText(typedIn(input));
  };
  return make("form.name", { onsubmit }, input, make("button", {}, action));
}

/** A field for a class's name. Enter completes it. A name that is no class yet has a button of its own to confirm it. */
function nameForm(action, onName) {
  const give = (name) => {
    input.value = "";
    drawButtons();
    onName(name);
  };
  const drawButtons = () => {
    const typed = typedIn(input);
    create.hidden = !typed || spellings().has(fold(typed));
    create.textContent = `New class “${typed}”`;
    submit.textContent = !create.hidden && completed(typed) ? `${action}: ${completed(typed)}` : action;
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (typedIn(input) && completed(typedIn(input))) give(completed(typedIn(input)));
    else if (!create.hidden) create.focus();
  };
  const input = make("input", {
    list: "names",
    placeholder: "Class name",
    "aria-label": "Class",
    required: "",
    oninput: drawButtons,
  });
  const [submit, create] = [make("button", {}, action), button(".create", () => give(typedIn(input)))];
  create.hidden = true;
  // If Enter is held down, it must not confirm as well.
  const onkeydown = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  return make("form.name", { onsubmit, onkeydown }, input, submit, create);
}
