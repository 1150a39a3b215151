// The tab "Check": an audit of one class's tags, which asks until it can promise a precision, or plainly cannot.

const PRECISIONS = [0.7, 0.8, 0.9, 0.95, 0.99];
// `state` is the server's latest reply. `revised` is the earlier question whose answer is being changed.
const checking = { name: null, precision: 0.9, isStarted: false, state: null, last: null, revised: null };

const checkPanel = questionPanel({
  answer: (shows) => attempt(() => checkAnswer(shows)),
  back: () => reviseAnswer(checking.last),
  next: () => reviseAnswer(null),
  onMissing: () => attempt(() => leaveOut(checking.state.questions[0].id)),
});

async function checkAnswer(shows) {
  const { id } = checking.revised ?? checking.state.questions[0];
  await save("audit", { name: checking.name, id, shows });
  checking.last = { id, shows };
  await nextCheck();
}

function reviseAnswer(answer) {
  checking.revised = answer;
  drawView();
}

/** The server leaves out an image that is gone or has changed. One that is only out of reach is asked again. */
async function leaveOut(id) {
  await nextCheck();
  if (checking.state?.questions[0]?.id === id)
    throw new Error("This image cannot be read just now. Reload the page to try again.");
}

async function nextCheck() {
  const { name, precision } = checking;
  try {
    const state = await request("check", { name, precision });
    if (name === checking.name && precision === checking.precision) Object.assign(checking, { state, revised: null });
    for (const { id } of state.questions) make("img", { src: imageSource(id) }); // so that the next ones come at once
  } catch (error) {
    Object.assign(checking, { isStarted: false, state: null });
    throw error;
  } finally {
    drawLive();
  }
}

function setCheck(news) {
  Object.assign(checking, { isStarted: false, state: null, last: null, revised: null }, news);
  drawView();
  if (checking.isStarted) attempt(nextCheck);
}

function checkOutcome({ threshold, tagsGained, text }) {
  const promise = threshold !== null && [
    make("h2", {}, `At least ${percent(checking.precision)} of the tags of ${checking.name} are right`),
    make("p", {}, `That holds with 90% confidence, from a score of ${thresholdText(threshold)}. ${text}`),
    tagsGained > 0 && make("p", {}, `It gains ${counted(tagsGained, "tag")}.`),
    make("p", {}, "Choose Apply to make this the class's threshold."),
  ];
  return make(
    "div.outcome",
    { id: "outcome" },
    promise || [make("h2", {}, "Nothing can be promised"), make("p", {}, text)],
  );
}

function checkQuestion({ questions, answers, right, mostAnswers }) {
  const { name, last, revised } = checking;
  const { id } = revised ?? questions[0];
  checkPanel.show({
    name,
    source: imageSource(id),
    whole: imageSource(id, "whole"),
    given: revised?.shows,
    mayGoBack: Boolean(last) && !revised,
    mayGoOn: Boolean(revised),
    progress: `${number(right)} of ${number(answers)} right so far. It ends by itself, after at most ${number(mostAnswers)}.`,
  });
  return checkPanel.element;
}

function checkView() {
  const names = [...new Set(modelClasses.map(presentName))];
  if (!names.length) return make("p.empty", {}, "There are no tags to check yet. Teach a class, and choose Apply.");
  checking.name ??= names.includes(preferences.taught) ? preferences.taught : names[0];
  const { name, precision, isStarted, state, last, revised } = checking;
  const option = (value) =>
    make("option", { value, selected: value === precision ? "" : null }, `${100 * value}% right`);
  const onchange = ({ target }) => setCheck({ precision: Number(target.value) });
  const hasQuestion = state && (revised || state.questions.length > 0);
  const side = [
    classSelect(names, name, (chosen) => setCheck({ name: chosen })),
    make("select", { "aria-label": "Precision", onchange }, PRECISIONS.map(option)),
    lead("Answer the hard ones too, or the promise would not hold. No class learns from these answers."),
    hasQuestion &&
      state.threshold !== null && [checkOutcome(state), lead("More answers may let the promise cost fewer tags.")],
  ];
  const main = [
    !isStarted &&
      make(
        "div.row",
        {},
        button(".primary", () => setCheck({ isStarted: true }), "Start the check"),
      ),
    isStarted && !state && make("p.empty", {}, "Drawing the tags…"),
    state && (hasQuestion ? checkQuestion(state) : checkOutcome(state)),
    state &&
      !hasQuestion &&
      last &&
      make(
        "div.row",
        {},
        button("", () => reviseAnswer(last), "Change the last answer"),
      ),
  ];
  return make("div.desk", {}, make("div", {}, side), make("div", {}, main));
}
