// The tab "Accuracy": the results against the truth. Every count opens its images, and no filter applies.

const WIDEST_MATRIX = 30;
const LONGEST_HEADING = 14; // characters; with longer names, the matrix's columns are numbered
const LONGEST_LIST = 100;
let openCell = null; // its `title`, its `count`, and a function that gives its `cards`

function cellButton(cell, shade, kind = ".cell") {
  const open = () => {
    openCell = cell;
    drawView();
    byId("cell").scrollIntoView({ block: "nearest" });
    byId("cell").querySelector(".open")?.focus({ preventScroll: true });
  };
  const element = toggle(kind, cell.title === openCell?.title, open, number(cell.count));
  element.style.setProperty("--shade", `${Math.round(12 + 48 * Math.sqrt(shade))}%`);
  element.ariaLabel = `${cell.title}: ${cell.count}`;
  return element;
}

const isHit = ({ names: [truth, label] }) => truth === label;

function confusionButton(cell, total) {
  const [truth, label] = cell.names;
  const title = `${truth ?? NONE}, labelled ${label ?? NO_LABEL}`;
  return cellButton(
    { title, count: cell.count, cards: () => cardsOf(cell) },
    cell.count / total,
    isHit(cell) ? ".cell.right" : ".cell",
  );
}

function confusionList() {
  const wrong = data.cells.filter((cell) => !isHit(cell));
  const rows = wrong
    .slice(0, LONGEST_LIST)
    .map((cell) => [cell.names[0] ?? NONE, cell.names[1] ?? NO_LABEL, confusionButton(cell, wrong[0].count)]);
  const isCut = rows.length < wrong.length || data.cells.length < data.cellCount;
  return [
    make("h2", {}, "The most frequent confusions"),
    isCut && notice(`These are the first ${rows.length}. `, code("fuzzydist evaluate --json"), " gives them all."),
    table(["Truth", "Best tag", "Images"], rows),
  ];
}

function confusionMatrix(truths) {
  const isNumbered = modelClasses.some((name) => name.length > LONGEST_HEADING);
  const rows = truths.map((truth, place) => {
    const rowCells = data.cells.filter((cell) => cell.names[0] === truth);
    const total = rowCells.reduce((sum, cell) => sum + cell.count, 0);
    const cells = [...modelClasses, null].map((label) => rowCells.find((cell) => cell.names[1] === label));
    const heading = [truth ?? NONE, isNumbered && place < modelClasses.length && quiet(` (${place + 1})`)];
    return [heading, ...cells.map((cell) => cell && confusionButton(cell, total))];
  });
  const severalTruths =
    "An image with several true labels counts once if its label is one of them, and else under each.";
  const headings = [...modelClasses.map((name, place) => (isNumbered ? `(${place + 1})` : name)), NO_LABEL];
  const header = ["truth ↓ best tag →", ...headings.map((heading) => make("span", {}, heading))];
  return [
    make("h2", {}, "Confusion matrix"),
    data.hasSeveralTruths && notice(severalTruths),
    make("div.matrix", {}, table(header, rows)),
  ];
}

function classFigures({ name, images, label, labels, wrong, missed }) {
  const ownTags = (card) => card.modelLabels ?? card.labels;
  const judged = () => resultCards.filter((card) => card.truth);
  const wrongCards = () => judged().filter((card) => ownTags(card).includes(name) && !card.truth.includes(name));
  const missedCards = () => judged().filter((card) => !ownTags(card).includes(name) && card.truth.includes(name));
  const opener = (title, count, cards) =>
    count ? cellButton({ title, count, cards, name }, Math.min(count / (images || 1), 1)) : "0";
  return [
    name,
    opener(`Wrong tags of ${name}`, wrong, wrongCards),
    opener(`Missed images of ${name}`, missed, missedCards),
    number(images),
    ...labels.map(percent),
    ...label.map(percent),
  ];
}

function openCellGallery() {
  const cards = openCell.cards();
  const caption = (card) => [
    ...tagLines(card, present([openCell.name])),
    [quiet("truth"), make("span", {}, listed(card.truth))],
  ];
  return [
    gallery(openCell.title, openCell.count, cards, { caption, whole: true }),
    cards.length < openCell.count && sampleNotice("--columns", "uri,label,labels,source_labels"),
  ];
}

function wrongImages() {
  const { count, rows } = data.wrong;
  const wrong = new Set(rows.map(([uri]) => uri));
  const cards = () => resultCards.filter((card) => wrong.has(card.uri));
  const cut = `These are ${number(rows.length)} of them. `;
  return make(
    "section",
    { id: "wrong" },
    make(
      "h2",
      {},
      "All images with a wrong or a missed tag: ",
      count ? cellButton({ title: "Wrong images", count, cards }, 0.5) : "0",
    ),
    rows.length < count && notice(cut, exportCommand("--columns", "uri,labels,source_labels")),
    count > 0 &&
      longTable(
        ["Path", "Truth", "Tags"],
        rows.map(([uri, truth, tags]) => [uri, listed(truth), tags.join(", ") || "–"]),
        FIRST_FILES,
        "wrong images",
      ),
  );
}

function accuracyView() {
  const truths = [...new Set([...modelClasses, ...data.cells.map((cell) => cell.names[0])])];
  const fitsMatrix = truths.length <= WIDEST_MATRIX && data.cells.length === data.cellCount;
  const header = [
    "Class",
    "Wrong tags",
    "Missed",
    "True images",
    "Precision of tags",
    "Recall of tags",
    "Precision of best tags",
    "Recall of best tags",
  ];
  const figures = [
    make("h2", {}, "Each class"),
    longTable(header, data.figures.map(classFigures), WIDEST_MATRIX, "classes"),
  ];
  return [
    make("h2", { id: "overall" }, `Overall accuracy: ${percent(data.top1)} of the images have a right best tag`),
    lead(
      `Against the true labels of ${counted(data.withTruth, "image")}. Precision is the share of a class's tags that are right, and recall the share of its images that are found. Click a count to see its images.`,
    ),
    make(
      "div.panels",
      {},
      make("section.figures.wrapped", {}, figures),
      make("section", {}, fitsMatrix ? confusionMatrix(truths) : confusionList()),
    ),
    make("div", { id: "cell" }, openCell && openCellGallery()),
    wrongImages(),
  ];
}
