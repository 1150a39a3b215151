// The offline page of an audit, or of questions that the classes learn from.

const ANSWERS_KEY = `fuzzydist audit ${data.table}`;

const questions = data.classes.flatMap(({ name, draw, images }) =>
  images.map((place, order) => {
    const image = data.images[place];
    return { name, image, order, total: images.length, key: JSON.stringify([name, draw, image.id]) };
  }),
);
let answers = new Map(); // by a question's key: whether the image `shows` the class, and the `time` of the answer
let downloadedName = null;
let current = 0; // the place of the question that is shown; one past the last when none is left

const answerTo = (question) => answers.get(question.key);
const isOpen = (question) => Boolean(question.image.picture) && !answerTo(question);

function readAnswers() {
  answers = new Map(readStored(ANSWERS_KEY) ?? answers);
}

/** Return the place of the first open question from `start` on, or else from the beginning. */
function nextOpen(start) {
  const after = questions.findIndex((question, place) => place >= start && isOpen(question));
  const any = after >= 0 ? after : questions.findIndex(isOpen);
  return any >= 0 ? any : questions.length;
}

function answer(shows) {
  const wasOpen = isOpen(questions[current]);
  readAnswers(); // another tab may have written them
  answers.set(questions[current].key, { shows, time: now() });
  writeStored(ANSWERS_KEY, [...answers]);
  // After going back, the earlier answers are shown in turn. Otherwise only the open questions are.
  const isRevising = !wasOpen && current + 1 < questions.length;
  goTo(isRevising ? current + 1 : nextOpen(current));
}

/** An audit's open question cannot be skipped, because the answered ones must stay a random sample. */
const mayGoOn = () => !data.isAudit || !isOpen(questions[current]);

const panel = questionPanel({
  answer,
  back: () => goTo(current - 1),
  next: () => goTo(current + 1 < questions.length || !data.isAudit ? current + 1 : nextOpen(0)),
});

function goTo(place) {
  current = Math.max(place, 0);
  drawPage();
}

/** Questions without an answer are in the file too, so that it can be finished in a spreadsheet. */
function auditFile() {
  const word = (given) => (given ? (given.shows ? "yes" : "no") : "");
  const rows = questions.map((question) => [question.image.uri, question.name, word(answerTo(question))]);
  const time = latest(questions.map((question) => answerTo(question)?.time ?? ""));
  return csvFile(data.isAudit ? "audit" : "answers", time, ["path", "class", "correct"], rows);
}

function drawQuestion(question) {
  const { name, image, order, total } = question;
  const done = `${number(questions.filter(answerTo).length)} of ${number(questions.length)} answered in all`;
  panel.show({
    name,
    source: image.picture && `data:image/webp;base64,${image.picture}`,
    missing: `${image.uri} could not be read.`,
    given: answerTo(question)?.shows,
    mayGoBack: current > 0,
    mayGoOn: mayGoOn(),
    progress: `Image ${order + 1} of ${total} for this class; ${done}.`,
  });
}

function drawSteps(isFinished) {
  const { name } = auditFile();
  const commands = (id, lines) => make("pre", { id }, lines.join("\n"));
  const state =
    name === downloadedName
      ? ["The latest download, ", code(name), ", is up to date."]
      : make("b", {}, "Download the answers first.");
  const ofAudit = () => [
    lead(state, " In the folder of that file, this gives each class's precision:"),
    commands("evaluate", [`${data.evaluate} --audit ${name}`]),
    data.commands && [
      lead(
        "Where the answers are enough to show it, these set a threshold at which 90% of the tags are right, and tag again:",
      ),
      commands("commands", commandLines("--audit", name)),
    ],
  ];
  const ofQuestions = () => [
    lead(state, " In the folder of that file, these learn from it and tag again. So does ", code("run --labels"), "."),
    commands("commands", commandLines("--labels", name)),
  ];
  const title = questions.some(isOpen) ? "That was the last question" : "Every question is answered";
  refill(
    byId("steps"),
    isFinished && [make("h2", {}, title), button("", () => goTo(current - 1), "Back")],
    data.isAudit ? ofAudit() : ofQuestions(),
  );
}

function drawClasses(shown) {
  const counts = new Map(data.classes.map(({ name }) => [name, 0]));
  for (const { name } of questions.filter(answerTo)) counts.set(name, counts.get(name) + 1);
  const option = ({ name, images }, place) =>
    make(
      "option",
      { value: place, selected: name === shown ? "" : null },
      `${name} (${counts.get(name)} of ${images.length})`,
    );
  fill(byId("class"), data.classes.map(option));
}

function drawPage() {
  const [question, hasAnswers] = [questions[current], questions.some(answerTo)];
  byId("question").hidden = !question;
  byId("steps").hidden = Boolean(question) && downloadedName === null;
  byId("download").disabled = !hasAnswers;
  if (question) drawQuestion(question);
  if (!byId("steps").hidden) drawSteps(!question);
  drawClasses(question?.name);
}

byId("steps").before(panel.element);
if (data.isAudit) {
  const advice =
    "Answer the hard ones too, because leaving them out would bias the figures. You may stop at any point.";
  panel.element.append(make("p.quiet", {}, advice));
}
document.addEventListener("keydown", (event) => {
  if (event.target === byId("class")) return; // letters and arrows choose a class there
  if (questions[current]) panel.onKey(event);
  else if (QUESTION_KEYS.get(event.key.toLowerCase()) === "back" && !event.repeat) goTo(current - 1);
});
// A class that is chosen with the pointer, or with Enter, gives the keys back to the question.
let isPointing = false;
byId("class").addEventListener("pointerdown", () => (isPointing = true));
byId("class").addEventListener("keydown", (event) => event.key === "Enter" && !isPointing && byId("question").focus());
byId("class").addEventListener("blur", () => (isPointing = false));
byId("class").addEventListener("change", (event) => {
  if (isPointing) byId("question").focus();
  const { name } = data.classes[event.target.value];
  const open = questions.findIndex((question) => question.name === name && isOpen(question));
  goTo(open >= 0 ? open : questions.findIndex((question) => question.name === name));
});
byId("download").addEventListener("click", () => {
  readAnswers();
  const file = auditFile();
  saveFile(file);
  downloadedName = file.name;
  drawPage();
  byId("steps").focus();
});
addEventListener("storage", () => {
  readAnswers();
  drawPage();
});

readAnswers();
goTo(nextOpen(0));
