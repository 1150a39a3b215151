// The page's requests to `fuzzydist review`. An offline page has no `served`, and makes none.

const served = data.served ?? null;
const withToken = (path) => `${path}${location.search}`;
const imageSource = (id, size = "question") => withToken(`image/${size}/${encodeURIComponent(id)}`);
const POLLING = 400; // milliseconds
const NO_SERVER = "The server does not answer. If it has stopped, start it again, and open its new address.";

/** Return the server's reply, or throw an error whose message can be shown. */
async function request(name, values = {}) {
  let response;
  try {
    response = await fetch(withToken(`api/${name}`), { method: "POST", body: JSON.stringify(values) });
  } catch {
    throw new Error(NO_SERVER);
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const showProblem = (...children) => fill(byId("problem"), children.length > 0 && make("p.note", {}, children));

/** Run an action, and show its error if it has one. Return whether it had none. */
async function attempt(action) {
  try {
    await action();
    if (!unsaved.length) showProblem();
    return true;
  } catch (error) {
    showProblem(error.message);
    return false;
  }
}

/** Send what a person has said. The page says "Saved" only when that is in the log. */
async function save(name, values) {
  fill(byId("saved"), "Saving…");
  try {
    const reply = await request(name, values);
    fill(byId("saved"), unsaved.length > Number(name === "label") ? "Not all saved" : "Saved");
    return reply;
  } catch (error) {
    fill(byId("saved"), "Not saved");
    throw error;
  }
}

const unsaved = []; // lists of changes from the galleries, oldest first
let saving = Promise.resolve(true); // whether all of them have been saved

/** Changes are sent in their order. One that fails stays, and is sent again before the next. */
function saveChanges(changes = []) {
  if (changes.length) unsaved.push(changes);
  saving = saving.then(async () => {
    try {
      for (; unsaved.length; unsaved.shift()) await save("label", { page: served.page, changes: unsaved[0] });
      showProblem();
      return true;
    } catch (error) {
      const text = `Your labels of ${counted(unsaved.flat().length, "image")} are not saved. ${error.message} `;
      const giveUp = () => {
        unsaved.length = 0;
        location.reload();
      };
      showProblem(
        text,
        button(".link", () => saveChanges(), "Try again"),
        " · ",
        button(".link", giveUp, "Discard them"),
      );
      return false;
    }
  });
  return saving;
}

function drawTask(task) {
  byId("apply").disabled = Boolean(task?.is_running);
  if (!task) return;
  const warnings = task.warnings.map((text) => make("p.note", {}, text));
  if (task.is_running)
    fill(byId("task"), make("b", {}, task.title), make("progress", { value: task.share }), quiet(task.line));
  else if (task.error) fill(byId("task"), make("p.note", {}, `${task.title} failed. ${task.error}`), warnings);
  else
    fill(
      byId("task"),
      make("details", {}, make("summary", {}, `${task.title}: done`), make("pre", {}, task.outcome)),
      warnings,
    );
}

/** Show the running task until it ends. Return whether it went well. */
async function followTask() {
  for (;;) {
    const task = await request("task");
    drawTask(task);
    if (!task.is_running) return !task.error;
    await new Promise((resolve) => setTimeout(resolve, POLLING));
  }
}

async function apply() {
  if (!(await saveChanges())) return;
  await request("apply");
  if (!(await followTask())) return;
  history.replaceState(null, "", "#tagged");
  location.reload();
}

/** The page comes without its galleries, because a large collection's take a while. */
function awaitImages() {
  attempt(async () => {
    await request("show_images");
    if (!currentView().isLive) location.reload();
  });
  return make("p.empty", {}, "Preparing the images…");
}

function connect() {
  byId("apply").addEventListener("click", () => attempt(apply));
  addEventListener("beforeunload", (event) => unsaved.length && event.preventDefault());
  drawTask(served.task);
  if (served.task?.is_running) attempt(async () => (await followTask()) && !currentView().isLive && location.reload());
}
