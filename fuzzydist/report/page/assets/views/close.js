// The tab "Close calls": images that lie between two classes.

function closeView() {
  const caption = (card) =>
    tagLines(
      card,
      card.classes.slice(0, 2).map(({ name }) => name),
    );
  return [
    lead("Images whose first two classes are about equally likely, the closest first. A class in italics is no tag."),
    data.close.images.length < data.close.count && sampleNotice("--top", "2"),
    orEmptyMessage(
      gallery("Close calls", data.close.count, cardsOf(data.close), { caption, whole: true }),
      "There are no close calls.",
    ),
  ];
}
