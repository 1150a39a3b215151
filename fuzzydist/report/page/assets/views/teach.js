// The tab "Teach": rounds of questions about one class, which learns after each.

const SHOWN_ROUNDS = 8;
// `round` is the server's latest reply, and null while the class learns. `seeds` are images that await a class's name.
const teaching = { name: null, round: null, place: 0, given: new Map(), skipped: new Set(), seeds: [] };

const teachPanel = questionPanel(
  {
    answer: (shows) => attempt(() => teachAnswer(shows)),
    back: () => teachAt(teaching.place - 1),
    next: skipQuestion,
    onMissing: () => attempt(async () => void (await request("task"), skipQuestion())),
  },
  "Skip",
);

async function teachAnswer(shows) {
  const { name, round, place } = teaching;
  await save("answer", { page: served.page, name, id: round.questions[place].id, shows });
  noteAnswer(round.questions[place], name, shows);
  if (teaching.round !== round) return; // another class has been chosen meanwhile
  teaching.given.set(round.questions[place].id, shows);
  if (teaching.place === place) teachAt(place + 1);
}

function skipQuestion() {
  const { id } = teaching.round.questions[teaching.place];
  if (!teaching.given.has(id)) teaching.skipped.add(id);
  teachAt(teaching.place + 1);
}

function teachAt(place) {
  if (place === teaching.round.questions.length) return startRound(teaching.name);
  teaching.place = place;
  drawLive();
}

const drawLive = () => currentView().isLive && drawView();

async function startRound(name) {
  if (name !== teaching.name) teaching.skipped.clear();
  Object.assign(teaching, { name, round: null, place: 0, given: new Map() });
  remember({ taught: name });
  const { given } = teaching;
  await saving; // the labels from the galleries count too
  drawLive();
  await attempt(async () => {
    const round = await request("teach", { name, skipped: [...teaching.skipped] });
    if (teaching.given === given) Object.assign(teaching, { round, name: round.name });
  });
  drawLive();
}

/** Images that a person has labelled with one class go on with that class. For others, its name is asked. */
function startFromImages(cards) {
  if (!cards.length) return announce([], "", "Name the group, or tick some of its images, first.");
  const [first, ...others] = cards.map(({ id }) => said(id)?.labels ?? []);
  const shared = first.filter((name) => others.every((labels) => labels.includes(name)));
  teaching.seeds = shared.length === 1 ? [] : cards;
  if (shared.length === 1) startRound(shared[0]);
  dialog.close();
  location.hash = "teach";
}

async function startFromSeeds(typed) {
  let name = typed;
  for (const image of teaching.seeds) {
    name = await save("answer", { page: served.page, name, id: image.id, shows: true });
    noteAnswer(image, name, true);
  }
  teaching.seeds = [];
  drawFrame();
  await startRound(name);
}

async function startFromWords(typed, description) {
  const name = await request("find", { name: typed, description });
  if (await followTask()) await startRound(name);
}

function seedsForm() {
  const form = nameForm("Find more", (name) => attempt(() => startFromSeeds(name)));
  const cancel = () => {
    teaching.seeds = [];
    drawView();
  };
  const images = teaching.seeds.slice(0, 10).map((card) => make("button", { disabled: "" }, picture(card)));
  queueMicrotask(() => form.querySelector("input").focus());
  const title = teaching.seeds.length > 1 ? "Which class do these images show?" : "Which class does this image show?";
  return [
    make("h2", {}, title),
    make("div.strip", {}, images),
    make("div.row", {}, form, button("", cancel, "Cancel")),
  ];
}

function waysToStart() {
  const link = (id, text) => make("a", { href: `#${id}` }, text);
  const description = make("input", { placeholder: "Description (optional)", "aria-label": "Description" });
  const words = textForm(
    "Find",
    (name) => attempt(() => startFromWords(name, typedIn(description) || name)),
    "New class",
  );
  words.querySelector("input").after(description);
  return make(
    "details",
    { open: classNames().length ? null : "" },
    make("summary", {}, "Start a class"),
    make("p", {}, "From a group: name it under ", link("groups", data.hasResults ? "Doubtful" : "Groups"), "."),
    make("p", {}, "From one image: open it in any gallery, and choose “More like this”."),
    served.hasTeacher
      ? [make("p", {}, "From words. This takes about a minute:"), words]
      : make("p.quiet", {}, "To start from words, install the extra ", code("torch"), "."),
  );
}

function classSelect(names, chosen, onChoice) {
  const option = (name) => make("option", { value: name, selected: name === chosen ? "" : null }, name);
  const onchange = ({ target }) => {
    target.blur(); // so that the keys answer again
    onChoice(target.value);
  };
  return make("select", { "aria-label": "Class", onchange }, names.map(option));
}

function lessonFigures({ tags, unsure, rounds, isSettled, isEstimate }) {
  const about = isEstimate ? "about " : "";
  const rows = rounds.map(({ answers, gained, lost }, place) => [place + 1, answers, gained, lost].map(number));
  return [
    make("p", { id: "lesson" }, `Once applied: ${about}${counted(tags, "tag")}, and ${about}${number(unsure)} unsure.`),
    rows.length > 0 &&
      make("div", { id: "rounds" }, table(["Round", "Answers", "Tags gained", "Tags lost"], rows.slice(-SHOWN_ROUNDS))),
    isSettled &&
      make(
        "p.note",
        { id: "settled" },
        "More answers are hardly worth it: the last ones changed few tags. Choose Apply, and then Check.",
      ),
  ];
}

function roundView() {
  const { name, round, place, given } = teaching;
  if (!round)
    return byId("problem").hasChildNodes()
      ? button("", () => startRound(name), "Try again")
      : make("p.empty", {}, `Learning ${name}…`);
  if (!round.questions.length)
    return make(
      "p.empty",
      {},
      round.lesson
        ? "No image is left to ask about."
        : `${name} has no example yet. Start it from an image, a group or other words.`,
    );
  const { id } = round.questions[place];
  teachPanel.show({
    name,
    source: imageSource(id),
    whole: imageSource(id, "whole"),
    given: given.get(id),
    mayGoBack: place > 0,
    mayGoOn: true,
    progress: `Image ${place + 1} of ${round.questions.length} in this round. ${round.lesson?.slips.includes(id) ? "Your earlier answer was a surprise, so it is asked once more." : "Click it, or press Z, to zoom."}`,
  });
  const small = (image, at) => {
    const word = given.has(image.id) && make("b", {}, given.get(image.id) ? "Yes" : "No");
    return toggle(
      "",
      at === place,
      () => teachAt(at),
      make("img", { src: imageSource(image.id), alt: `Image ${at + 1}` }),
      word,
    );
  };
  return [teachPanel.element, make("div.strip", {}, round.questions.map(small))];
}

function teachView() {
  const names = classNames();
  if (teaching.name === null && names.length && !teaching.seeds.length)
    startRound(names.includes(preferences.taught) ? preferences.taught : names[0]);
  const { name, round, seeds } = teaching;
  const renaming = make(
    "details",
    {},
    make("summary", {}, "Rename this class"),
    textForm("Rename", (to) => renameClass(name, to), "New name"),
  );
  const side = [
    name !== null && classSelect([...new Set([...names, name])], name, startRound),
    round?.lesson && lessonFigures(round.lesson),
    waysToStart(),
    names.includes(name) && renaming,
    !served.hasWholeIndex && notice("The index is too large to hold, so the questions come from a part of it."),
  ];
  const none = make(
    "p.empty",
    {},
    "There is no class yet. Start one, answer a few rounds of questions, and choose Apply.",
  );
  return make(
    "div.desk",
    {},
    make("div", {}, side),
    make("div", {}, seeds.length ? seedsForm() : name === null ? none : roundView()),
  );
}
