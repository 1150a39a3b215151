// The tab "Tagged": each class's counts and threshold, and its images.

const FIRST_CLASSES = 8;
let leastSureFirst = false;
let leastScore = null; // of the images shown; null shows the tagged ones

function classTable(classes) {
  const most = Math.max(1, ...classes.map(({ tags }) => tags));
  const chosen = classes.slice(FIRST_CLASSES).filter(({ name }) => name === classFilter());
  const unsure = new Map(data.unsure.map(({ name, count }) => [name, count]));
  const rows = [...new Set([...chosen, ...classes])].map(
    ({ name, tags, labelled, threshold, auditedPrecision, audit }) => [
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
      auditedPrecision ? `at least ${percent(auditedPrecision)}` : audit ? "no promise" : "–",
    ],
  );
  const header = ["Class", "", "Tagged", "Best tag", "Unsure", "Threshold", "Audited precision"];
  const audits = classes.filter(({ name, audit }) => audit && (!classFilter() || name === classFilter()));
  return [
    make("div.classes.figures", {}, longTable(header, rows, FIRST_CLASSES, "classes")),
    audits.slice(0, FIRST_CLASSES).map(({ name, audit }) => notice(`The audit of ${name}: ${audit}`)),
  ];
}

function classGallery({ name, tags }) {
  const score = (card) => (outcomeOf(card, name)?.exact ?? 0) * (leastSureFirst ? 1 : -1);
  const reaches = (card) => outcomeOf(card, name)?.out === false && outcomeOf(card, name).exact >= leastScore;
  const cards = (leastScore === null ? cardsByTag.get(name) : resultCards.filter(reaches)).toSorted(
    (one, other) => score(one) - score(other),
  );
  const options = { caption: (card) => tagLines(card, [name]), whole: name === classFilter(), about: () => [name] };
  if (leastScore === null) return gallery(name, tags, cards, options);
  return gallery(`${name}, from a score of ${leastScore.toFixed(2)}`, cards.length, cards, options);
}

/** It only changes what is shown. `redraw` leaves the slider alone, so that it can be dragged. */
function scoreSlider(redraw) {
  const set = (score) => {
    leastScore = score;
    fill(value, score === null ? "the tags" : score.toFixed(2));
    reset.hidden = score === null;
    redraw();
  };
  const [value, reset] = [quiet(), button(".link", () => set(null), "Show the tags")];
  const range = { type: "range", min: 0, max: 1, step: 0.01, value: leastScore ?? 0.25, "aria-label": "Lowest score" };
  const slider = make("input", { ...range, oninput: ({ target }) => set(target.valueAsNumber) });
  set(leastScore);
  return make("div.row", {}, "Lowest score", slider, value, reset);
}

function taggedView() {
  const classes = data.classes.toSorted((one, other) => other.tags - one.tags);
  const only = modelClassFilter();
  const matching = () =>
    classes
      .filter(({ name, tags }) => (tags > 0 || leastScore !== null) && (!only || name === only))
      .filter(({ name }) => !filtersSingleImages() || filtered(cardsByTag.get(name)).length);
  const reorder = (checked) => {
    leastSureFirst = checked;
    drawView();
  };
  const galleries = make("div");
  const drawGalleries = () =>
    fill(
      galleries,
      orEmptyMessage(
        pagedGalleries(matching(), "classes", classGallery),
        leastScore === null ? "No image was tagged." : "No image on this page scores so high.",
      ),
    );
  const hasThresholds = classes.some(({ threshold }) => typeof threshold === "number");
  return [
    lead(
      hasThresholds && "A class tags an image if it is not ruled out, and its score reaches its threshold. ",
      "An image may have several tags, and the one with the highest score is its best. ",
      "Click an image to see why, or to correct it.",
    ),
    classTable(classes),
    sampleNotice(...(only ? [`--class=${only}`] : [])),
    make("div.row.view-options", {}, checkbox("Least sure first", leastSureFirst, reorder), scoreSlider(drawGalleries)),
    galleries,
  ];
}
