// The page's sections. Each returns its elements.

const WIDEST_MATRIX = 30;
const LONGEST_LIST = 100;
let leastSureFirst = false;
let openCell = null;

const lead = (text) => make("p.lead", {}, text);

function orEmptyMessage(galleries, nothing) {
  const filtering = byId("search").value || classFilter();
  return present([galleries]).length ? galleries : make("p.empty", {}, filtering ? "No image here matches the filter." : nothing);
}

function taggedView() {
  const most = Math.max(1, ...data.classes.map(({ count }) => count));
  const only = classFilter();
  const counts = data.classes.map(({ name, count }) => {
    const choose = () => {
      byId("only").value = only === name ? "" : `=${name}`;
      filterChanged();
    };
    return toggle(".count", only === name, choose, make("span", {}, name), meter(count / most), make("span", {}, number(count)));
  });
  const onchange = (event) => {
    leastSureFirst = event.target.checked;
    drawView();
    byId("order").focus();
  };
  const order = make("input", { id: "order", type: "checkbox", checked: leastSureFirst ? "" : null, onchange });
  const galleries = data.classes.map(({ name, count, ...part }) => {
    if (only && only !== name && modelClasses.includes(only)) return null;
    const cards = cardsOf(part).sort((one, other) => (scoreOf(other, name) - scoreOf(one, name)) * (leastSureFirst ? -1 : 1));
    return gallery(name, count, cards, { caption: (card) => [scoreLine(card, name)], whole: Boolean(only) });
  });
  return [
    lead("How many images each class tagged, and a sample of them. Click an image to see why, or to correct it."),
    make("div.counts", {}, counts),
    make("label", {}, order, "Least sure first"),
    orEmptyMessage(galleries, "No image was tagged."),
  ];
}

function overlapsView() {
  const galleries = data.overlaps.map((pair) =>
    gallery(pair.names.join(" + "), pair.count, cardsOf(pair), { caption: (card) => pair.names.map((name) => scoreLine(card, name)) }),
  );
  return [lead("The pairs of classes that most often tag the same image."), orEmptyMessage(galleries, "No image has two tags.")];
}

function groupsView() {
  const actions = (cards) => {
    const label = (labels) => {
      const picked = cards.filter((card) => selected.has(card.uri));
      const chosen = picked.length ? picked : cards.filter((card) => corrections.get(card.uri)?.group !== false);
      // With several labels, the image keeps its tags. It does not keep a `label` that scored too low to be a tag.
      const kept = (uri) => (severalLabels && labels.length ? cardsByUri.get(uri).labels : []);
      correct(chosen.map((card) => card.uri), (uri) => [...new Set([...kept(uri), ...labels])], true);
    };
    return [nameForm("Name group", (name) => label([name])), button("", () => label([]), "None of these")];
  };
  const galleries = data.groups.map((group, place) => gallery(`Group ${place + 1}`, group.count, cardsOf(group), { whole: true, actions }));
  return [
    lead(
      "Unknown and doubtful images with their look-alikes, in groups. A group may be a class that the model lacks. " +
        "Its name goes to the images selected in it, or else to all that you have not corrected one by one.",
    ),
    orEmptyMessage(galleries, "No image is unknown or doubtful."),
  ];
}

function closeView() {
  const caption = (card) => card.classes.slice(0, 2).map(({ name }) => scoreLine(card, name));
  return [
    lead("Images whose first two classes are about equally likely, the closest first."),
    orEmptyMessage(gallery("Close calls", data.close.count, cardsOf(data.close), { caption, whole: true }), "There are no close calls."),
  ];
}

function suspectsView() {
  const line = (word, names) => [quiet(word), make("span", {}, names)];
  const caption = (card) => [line(card.modelLabelled ? "model-labelled" : "labelled", listed(card.trainedAs)), line("looks like", card.likely ?? NONE)];
  const accept = (uri) => cardsByUri.get(uri).proposed;
  const actions = (cards) => {
    const picked = () => cards.map((card) => card.uri).filter((uri) => selected.has(uri));
    return button("", () => correct(picked(), accept), "Accept for selected");
  };
  const suspects = gallery("Labels that look wrong", data.suspects.count, cardsOf(data.suspects), { caption, whole: true, actions });
  return [
    lead(`Each of ${counted(data.checked, "training example")} was judged by the others. These look like another class, the surest first.`),
    orEmptyMessage(suspects, data.checked ? "No training label looks wrong." : "The training examples are out of reach."),
  ];
}

function failuresView() {
  const words = pathFilter();
  const sections = data.failures.map(({ kind, count, examples }) => {
    const rows = examples.filter(([uri]) => uri.toLowerCase().includes(words));
    const size = rows.length < count ? `${rows.length} of ${counted(count, "file")}` : counted(count, "file");
    return rows.length > 0 && make("section.failures", {}, make("h2", {}, kind, " ", make("small.quiet", {}, size)), table(["Path", "Error"], rows));
  });
  return [lead("Files that could not be scored, by cause."), orEmptyMessage(sections, "Every file was read.")];
}

function cellButton(cell, shade) {
  const open = () => {
    openCell = cell;
    drawView();
    byId("cell").scrollIntoView({ block: "nearest" });
    byId("cell").querySelector(".open")?.focus({ preventScroll: true });
  };
  const [truth, label] = cell.names;
  const element = toggle(truth === label ? ".cell.right" : ".cell", cell === openCell, open, number(cell.count));
  element.style.setProperty("--shade", `${Math.round(12 + 48 * Math.sqrt(shade))}%`);
  element.setAttribute("aria-label", `${cellTitle(cell)}: ${cell.count}`);
  return element;
}

const cellTitle = ({ names: [truth, label] }) => `${truth ?? NONE}, labelled ${label ?? "unknown"}`;

function confusion() {
  const truths = [...new Set([...modelClasses, ...data.cells.map((cell) => cell.names[0])])];
  if (truths.length > WIDEST_MATRIX || !data.allCells) {
    const wrong = data.cells.filter(({ names }) => names[0] !== names[1]).slice(0, LONGEST_LIST);
    const rows = wrong.map((cell) => [cell.names[0] ?? NONE, cell.names[1] ?? "unknown", cellButton(cell, cell.count / wrong[0].count)]);
    return [make("h2", {}, "The most frequent confusions"), table(["Truth", "Label", "Images"], rows)];
  }
  const labels = [...modelClasses, null];
  const rows = truths.map((truth) => {
    const rowCells = data.cells.filter((cell) => cell.names[0] === truth);
    const total = rowCells.reduce((sum, cell) => sum + cell.count, 0);
    const cells = labels.map((label) => rowCells.find((cell) => cell.names[1] === label));
    return [truth ?? NONE, ...cells.map((cell) => cell && cellButton(cell, cell.count / total))];
  });
  const header = ["truth ↓  label →", ...labels.map((label) => make("span", {}, label ?? "unknown"))];
  return [make("h2", {}, "Confusion matrix"), make("div.matrix", {}, table(header, rows))];
}

function accuracyView() {
  const rows = data.figures.map(({ name, images, precision, recall }) => [name, number(images), percent(precision), percent(recall)]);
  const figures = [make("h2", {}, "Precision and recall"), table(["Class", "Images", "Precision", "Recall"], rows)];
  const images = openCell && gallery(cellTitle(openCell), openCell.count, cardsOf(openCell));
  return [
    lead(`Against the true labels of ${counted(data.withTruth, "image")}. Click a cell to see its images.`),
    make("div.panels", {}, make("section", {}, confusion()), make("section.figures", {}, figures)),
    make("div", { id: "cell" }, openCell && orEmptyMessage(images, "This page has no room for the images of that cell. Raise --images.")),
  ];
}

function correctionsView() {
  const cards = [...corrections.keys()].map((uri) => cardsByUri.get(uri)).filter(Boolean);
  const discard = () => confirm("Discard all corrections?") && correct([...corrections.keys()], () => null);
  const earlier = earlierLabels.size ? ` The file also holds the ${counted(earlierLabels.size, "label")} that the model had from earlier files.` : "";
  return [
    lead(`Download the labels, then run this beside the file. In a job file, add it under "labels".${earlier}`),
    make("pre", { id: "commands" }, retrainingCommands()),
    corrections.size > 0 && make("p", {}, button("", discard, "Discard all")),
    orEmptyMessage(gallery("Corrected", corrections.size, cards, { whole: true }), corrections.size ? "The corrected images are not on this page." : "Nothing is corrected yet."),
  ];
}

const VIEWS = [
  { id: "tagged", title: "Tagged", draw: taggedView },
  { id: "overlaps", title: "Overlaps", draw: overlapsView },
  { id: "groups", title: "Doubtful", draw: groupsView, count: () => data.unknown + data.doubtful },
  { id: "close", title: "Close calls", draw: closeView, count: () => data.close.count },
  { id: "suspects", title: "Suspect labels", draw: suspectsView, count: () => data.suspects.count },
  { id: "failures", title: "Failures", draw: failuresView, count: () => data.failed },
  data.withTruth && { id: "accuracy", title: "Accuracy", draw: accuracyView },
  { id: "corrections", title: "Corrections", draw: correctionsView, count: () => corrections.size },
].filter(Boolean);
