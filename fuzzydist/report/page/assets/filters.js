// The filters by path and by class, and the notices that say what the page leaves out.

const pathFilter = () => (byId("search").hidden ? "" : byId("search").value.trim().toLowerCase());
const classFilter = () => (byId("only").hidden ? "" : byId("only").value.slice(1));
const isFiltering = () => Boolean(pathFilter() || classFilter());
const modelClassFilter = () => (modelClasses.includes(classFilter()) ? classFilter() : null);
/** A class of the model chooses whole galleries. A path, or a label that only people have given, picks images. */
const filtersSingleImages = () => Boolean(pathFilter() || (classFilter() && !modelClassFilter()));
const matchesPath = (uri) => uri.toLowerCase().includes(pathFilter());

/** `also` gives further classes that a card is shown for. */
function filtered(cards, also = () => []) {
  const only = classFilter();
  const named = (card) => [
    ...also(card),
    ...card.labels,
    ...unsureOf(card),
    ...(card.trainedAs ?? []),
    ...(said(card.id)?.labels ?? []),
  ];
  return cards.filter((card) => matchesPath(card.uri) && (!only || named(card).includes(only)));
}

function drawClassFilter() {
  const [names, chosen] = [classNames(), byId("only").value];
  // The "=" prefix keeps every class's value distinct from that of "All classes".
  const option = (name) => make("option", { value: `=${name}`, selected: chosen === `=${name}` ? "" : null }, name);
  fill(byId("only"), make("option", { value: "" }, "All classes"), names.map(option));
  fill(
    byId("names"),
    names.map((name) => make("option", { value: name })),
  );
}

function setFilters(path, name) {
  byId("search").value = path;
  byId("only").value = name && `=${name}`;
  byId("only").dispatchEvent(new Event("change"));
}

const notice = (...children) => make("p.notice", {}, children);

const wholeTables = new Set(); // the `noun` of each long table that has been shown whole

/** A table of the `first` rows, with a button for the rest. `noun` says what the rows are. */
function longTable(header, rows, first, noun) {
  const element = make("div");
  const showAll = () => {
    wholeTables.add(noun);
    draw();
  };
  const draw = () => {
    const shown = wholeTables.has(noun) ? rows : rows.slice(0, first);
    const more = [`These are ${first} of ${number(rows.length)} ${noun}. `, button(".link", showAll, "List them all")];
    refill(element, table(header, shown), shown.length < rows.length && notice(more));
  };
  draw();
  return element;
}

function filterNotice() {
  if (!isFiltering()) return null;
  const parts = present([
    classFilter() && `the class ${classFilter()}`,
    pathFilter() && `paths with “${pathFilter()}”`,
  ]);
  return notice(
    `Only ${parts.join(", and ")}. `,
    button(".link", () => setFilters("", ""), "Clear the filter"),
  );
}

const exportCommand = (...flags) => code(`fuzzydist export ${shellWords(data.table, "images.csv", ...flags)}`);

/** Say that the page holds only some of the table's images, if that is so. `flags` make `export` list the rest. */
function sampleNotice(...flags) {
  const [shown, all] = data.hasResults ? [resultCards.length, data.scored] : [allCards.length, data.indexed];
  if (data.hasResults ? shown === all : !data.isSample || shown === all) return null;
  return notice(
    `This page holds ${number(shown)} of the table's ${counted(all, "image")}, and the filters search only those. `,
    [
      "For more, run ",
      code(served ? "review" : "report"),
      " with a higher ",
      code("--images"),
      ". The rows of the whole table: ",
    ],
    exportCommand(...(data.hasResults ? flags : ["--columns", "uri"])),
  );
}

/** Return the sections, or else a message: `nothing`, unless the filter is the cause. */
function orEmptyMessage(sections, nothing) {
  if (present([sections]).length) return sections;
  const failed = pathFilter() && data.failures.some(({ files }) => files.some(([uri]) => matchesPath(uri)));
  const pointer = failed && [" A file under ", make("a", { href: "#failures" }, "Failures"), " does."];
  return make("p.empty", {}, isFiltering() ? ["No image on this tab matches the filter.", pointer] : nothing);
}
