// The tab "Tagged": each class's counts and threshold, and its images.

const FIRST_CLASSES = 8;
let leastSureFirst = false;

function classTable(classes) {
  const most = Math.max(1, ...classes.map(({ tags }) => tags));
  const chosen = classes.slice(FIRST_CLASSES).filter(({ name }) => name === classFilter());
  const unsure = new Map(data.unsure.map(({ name, count }) => [name, count]));
  const rows = [...new Set([...chosen, ...classes])].map(({ name, tags, labelled, threshold, auditedPrecision }) => [
    toggle(
      ".link",
      classFilter() === name,
      () => setFilters(byId("search").value, classFilter() === name ? "" : name),
      name,
    ),
    meter(tags / most),
    number(tags),
    number(labelled),
    data.unsureCounts ? number(unsure.get(name) ?? 0) : "–",
    typeof threshold === "number" ? thresholdText(threshold) : "–",
    auditedPrecision ? `at least ${percent(auditedPrecision)}` : "–",
  ]);
  const header = [
    "Class",
    "",
    ["In ", code("labels")],
    ["As ", code("label")],
    "Unsure",
    "Threshold",
    "Audited precision",
  ];
  return make("div.classes.figures", {}, longTable(header, rows, FIRST_CLASSES, "classes"));
}

function classGallery({ name, tags }) {
  const score = (card) => (outcomeOf(card, name)?.exact ?? 0) * (leastSureFirst ? 1 : -1);
  const cards = cardsByTag.get(name).toSorted((one, other) => score(one) - score(other));
  return gallery(name, tags, cards, { caption: (card) => tagLines(card, [name]), whole: name === classFilter() });
}

function taggedView() {
  const classes = data.classes.toSorted((one, other) => other.tags - one.tags);
  const only = modelClassFilter();
  const matching = classes
    .filter(({ name, tags }) => tags > 0 && (!only || name === only))
    .filter(({ name }) => !filtersSingleImages() || filtered(cardsByTag.get(name)).length);
  const reorder = (checked) => {
    leastSureFirst = checked;
    drawView();
  };
  const hasThresholds = classes.some(({ threshold }) => typeof threshold === "number");
  return [
    lead(
      hasThresholds && "A class tags an image if it is not ruled out, and its score reaches its threshold. ",
      ["The column ", code("labels"), " has all of an image's tags, and ", code("label"), " its best one. "],
      "Click an image to see why, or to correct it.",
    ),
    classTable(classes),
    sampleNotice(...(only ? [`--class=${only}`] : [])),
    checkbox("Least sure first", leastSureFirst, reorder),
    orEmptyMessage(pagedGalleries(matching, "classes", classGallery), "No image was tagged."),
  ];
}
