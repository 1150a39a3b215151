// Ties the review page together: its tabs, its messages and its keys.

// A view shows both filters, unless it names those that it has.
const FAILURES = { id: "failures", title: "Failures", draw: failuresView, count: failureCount, filters: ["search"] };
const CORRECTIONS = {
  id: "corrections",
  title: "Your labels",
  draw: correctionsView,
  count: () => allSaid().filter(({ time }) => time).length,
};
const RESULT_VIEWS = [
  { id: "tagged", title: "Tagged", draw: taggedView },
  { id: "unsure", title: "Unsure", draw: unsureView, count: data.unsureCounts && (() => data.unsureCounts.images) },
  { id: "overlaps", title: "Overlaps", draw: overlapsView },
  { id: "groups", title: "Doubtful", draw: groupsView },
  { id: "suspects", title: "Suspect labels", draw: suspectsView, count: () => data.suspects.count - settledSuspects() },
  FAILURES,
  data.withTruth && { id: "accuracy", title: "Accuracy", draw: accuracyView, filters: [] },
  CORRECTIONS,
].filter(Boolean);
// A live view has its data from the server, and its own keys.
const LIVE_VIEWS = [
  { id: "teach", title: "Teach", draw: teachView, onKey: teachPanel.onKey, isLive: true, filters: [] },
  { id: "check", title: "Check", draw: checkView, onKey: checkPanel.onKey, isLive: true, filters: [] },
];
const INDEX_VIEWS = [{ id: "groups", title: "Groups", draw: groupsView }, FAILURES, CORRECTIONS];
const VIEWS = [...(served ? LIVE_VIEWS : []), ...(data.hasResults ? RESULT_VIEWS : INDEX_VIEWS)];
const hasImages = served?.hasImages ?? true;

const currentView = () => VIEWS.find((view) => `#${view.id}` === location.hash) ?? VIEWS[0];
const drawView = () =>
  refill(byId("view"), filterNotice(), hasImages || currentView().isLive ? currentView().draw() : awaitImages());

function drawTotals() {
  const failed = failureCount(data.failures.filter(({ areExamples }) => !areExamples));
  const total = (count, name, title) => make("div", { title }, make("dt", {}, name), make("dd", {}, number(count)));
  const results = data.hasResults && [
    total(data.scored, "scored", "Rows without an error"),
    total(data.unknown, "with no tag", "Scored rows whose label is empty"),
    total(data.doubtful, "doubtful", "Rows with a label, but no score of 0.8 or more for a possible class"),
  ];
  fill(
    byId("totals"),
    results || total(data.indexed, "indexed", "Rows without an error"),
    total(failed, "failed", "Rows with an error"),
  );
}

function drawFrame() {
  const tabs = VIEWS.map((view) => {
    const attributes = { href: `#${view.id}`, "aria-current": view === currentView() ? "page" : null };
    return make("a", attributes, view.title, hasImages && view.count && make("small", {}, number(view.count())));
  });
  refill(byId("tabs"), tabs);
  for (const id of ["search", "only"]) byId(id).hidden = !(currentView().filters?.includes(id) ?? true);
  drawClassFilter();
  for (const id of ["mode", "keys"]) byId(id).hidden = Boolean(currentView().isLive);
  if (!served) byId("download").disabled = !changes().length;
}

/** The ticks are cleared, so that the next key cannot relabel images that are hidden. */
function showView() {
  ticked.clear();
  fill(byId("status"));
  drawFrame();
  drawView();
  drawTicks();
}

/** Tiles stay where they are, so that the keys go on from there. Only the list of labels is drawn anew. */
function recordChanged() {
  drawFrame();
  if (currentView() === CORRECTIONS && !dialog.open) {
    const tile = document.activeElement.closest(".tile");
    drawView();
    if (tile) focusCard(stackOfTile.get(tile)[0]);
  }
  if (dialog.open) drawDialog();
  drawTicks();
}

function onLabelled({ detail: { cards, message } }) {
  // If the images stayed ticked, they would also get the label meant for the next ones.
  if (!dialog.open) clearTicks();
  recordChanged();
  if (dialog.open && document.activeElement.matches("form input, form button"))
    dialog.querySelector("[autofocus]").focus({ preventScroll: true });
  const dismiss = () => {
    fill(byId("status"));
    focusCard(cards[0]);
  };
  const undo = () => {
    takeBackLastAction();
    recordChanged();
    dismiss();
  };
  const close = make("button.link", { type: "button", onclick: dismiss, "aria-label": "Dismiss" }, "✕");
  const tell = () =>
    fill(byId("status"), make("p", {}, message), cards.length > 0 && button(".link", undo, "Take back"), close);
  if (!served) return tell();
  fill(byId("status"));
  saving.then((isSaved) => isSaved && tell());
}

function onDialogClosed() {
  if (dialog.open) return; // it has been opened again since
  if (currentView() === CORRECTIONS) drawView();
  const element = tileOf(openStack()[0]);
  if (element && byId("view").contains(document.activeElement)) element.querySelector(".open").focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select"))
    return;
  if (currentView().isLive) return currentView().onKey(event);
  const key = event.key.toLowerCase();
  const tile = event.target.closest(".tile");
  const stack = dialog.open ? openStack() : (stackOfTile.get(tile) ?? []);
  const cards = ticked.size && !dialog.open ? [...ticked] : stack;
  if (dialog.open && (key === "arrowleft" || key === "arrowright")) stepDialog(key === "arrowleft" ? -1 : 1);
  else if (dialog.open && key === "z") dialog.querySelector(".zoomable").click();
  else if (tile && key.startsWith("arrow")) moveFrom(tile, key);
  else if (tile && key === " " && !event.target.matches(".copies")) tick(stack, !ticked.has(stack[0]));
  else if (!dialog.open && key === "/") byId("search").focus();
  else if (!dialog.open && key === "escape") clearTicks();
  else if (cards.length && key === "l") {
    if (!dialog.open && !ticked.size) tile.querySelector(".open").click();
    (dialog.open ? dialog : byId("selection")).querySelector("form input").focus();
  } else if (cards.length && keyAction(key)) {
    if (!event.repeat) keyAction(key)(cards);
  } else return;
  event.preventDefault();
}

document.addEventListener("labelled", onLabelled);
document.addEventListener("modechanged", () => (dialog.open ? drawDialog() : drawTicks()));
document.addEventListener("keydown", onKey);
// Firefox clicks a button when Space is released, even if the keydown was cancelled.
document.addEventListener(
  "keyup",
  (event) => event.key === " " && event.target.matches(".open") && event.preventDefault(),
);
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("close", onDialogClosed);
byId("search").addEventListener("input", showView);
byId("only").addEventListener("change", showView);
byId("download")?.addEventListener("click", () => {
  downloadLabels();
  if (currentView() === CORRECTIONS) showView();
  else location.hash = CORRECTIONS.id;
});
addEventListener("popstate", onHistoryMove);
addEventListener("hashchange", () => {
  showView();
  scrollTo(0, 0);
});
// Another tab has changed the record.
addEventListener("storage", ({ key }) => {
  if (key !== RECORD_KEY) return;
  readRecord();
  recordChanged();
});

openRecord();
if (served) connect();
if (hasImages) drawTotals();
fill(byId("mode"), modeSwitch());
showView();
