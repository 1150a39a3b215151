// Ties the page together: its tabs, filter and keys.

const currentView = () => VIEWS.find((view) => `#${view.id}` === location.hash) ?? VIEWS[0];
const drawView = () => fill(byId("view"), currentView().draw());

function drawFrame() {
  const tabs = VIEWS.map((view) => {
    const attributes = { href: `#${view.id}`, "aria-current": view === currentView() ? "page" : null };
    return make("a", attributes, view.title, view.count && make("small", {}, number(view.count())));
  });
  const focused = [...byId("tabs").children].indexOf(document.activeElement);
  fill(byId("tabs"), tabs);
  tabs[focused]?.focus();
  const only = byId("only").value;
  // The "=" prefix keeps every class's value distinct from that of "All classes".
  const options = classNames().map((name) => make("option", { value: `=${name}`, selected: only === `=${name}` ? "" : null }, name));
  fill(byId("only"), make("option", { value: "" }, "All classes"), options);
  fill(byId("names"), classNames().map((name) => make("option", { value: name })));
  byId("download").disabled = !corrections.size;
  byId("status").textContent = counted(corrections.size, "correction");
}

/** The selection is cleared, so that the next key cannot relabel images that are hidden. */
function filterChanged() {
  drawView();
  clearSelection();
}

function afterCorrection(event) {
  drawFrame();
  if (currentView().id === "corrections" && !document.activeElement.closest(".tile")) drawView();
  if (dialog.open) drawExplanation();
  // If these images stayed selected, they would also get the label meant for the next ones.
  else if (event.type === "corrected" && !severalLabels) selected.clear();
  drawSelection();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select")) return;
  const key = event.key.toLowerCase();
  const tile = event.target.closest(".tile");
  const card = dialog.open ? opened.cards[opened.place] : tile && cardOfTile.get(tile);
  const uris = selected.size && !dialog.open ? [...selected] : card ? [card.uri] : [];
  if (dialog.open && (key === "arrowleft" || key === "arrowright")) step(key === "arrowleft" ? -1 : 1);
  else if (tile && key.startsWith("arrow")) moveFrom(tile, key);
  else if (tile && key === " ") select([card], !selected.has(card.uri));
  else if (!dialog.open && key === "/") byId("search").focus();
  else if (!dialog.open && key === "escape") clearSelection();
  else if (uris.length && key === "l") {
    if (!dialog.open && !selected.size) tile.querySelector(".open").click();
    (dialog.open ? dialog : byId("selection")).querySelector("form input").focus();
  } else if (!uris.length || !labelByKey(key, uris)) return;
  event.preventDefault();
}

document.addEventListener("corrected", afterCorrection);
document.addEventListener("modechanged", afterCorrection);
document.addEventListener("keydown", onKey);
// Firefox clicks a button when Space is released, even if the keydown was cancelled.
document.addEventListener("keyup", (event) => event.key === " " && event.target.matches(".open") && event.preventDefault());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
byId("search").addEventListener("input", filterChanged);
byId("only").addEventListener("change", filterChanged);
byId("download").addEventListener("click", () => {
  download();
  location.hash = "corrections";
});
addEventListener("hashchange", () => {
  drawFrame();
  filterChanged();
  scrollTo(0, 0);
});
// Another tab with this page has corrected something.
addEventListener("storage", (event) => {
  loadCorrections();
  afterCorrection(event);
});

loadCorrections();
drawFrame();
drawView();
