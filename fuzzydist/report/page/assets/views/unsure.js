// The tab "Unsure": the images that the evidence does not decide, by class, and then those between two classes.

function unsureGallery({ name, count, ...section }) {
  const options = { caption: (card) => tagLines(card, [name]), whole: name === classFilter() };
  return gallery(name, count, cardsOf(section), options);
}

function closeCalls() {
  const leading = (card) => card.classes.slice(0, 2).map(({ name }) => name);
  const options = { caption: (card) => tagLines(card, leading(card)), whole: !data.unsure.length, about: leading };
  const section = gallery("Close calls between two classes", data.close.count, cardsOf(data.close), options);
  section?.lastChild.before(
    notice("The first two classes are about equally likely, the closest first. A class in italics is no tag."),
  );
  return section;
}

function unsureView() {
  const only = modelClassFilter();
  const matching = data.unsure
    .filter(({ name }) => !only || name === only)
    .filter((section) => !filtersSingleImages() || filtered(cardsOf(section)).length);
  const sections = [pagedGalleries(matching, "unsure classes", unsureGallery), closeCalls()];
  if (!data.unsureCounts) return [lead("These results do not record what is unsure."), sampleNotice(), sections];
  return [
    lead(
      "The evidence neither gives these images the class nor denies it. The highest score comes first. ",
      "Give an image its class, or “None of these”, and the next training learns from that.",
    ),
    sampleNotice("--unsure", ...(only ? [`--class=${only}`] : [])),
    orEmptyMessage(sections, "No image is unsure."),
  ];
}
