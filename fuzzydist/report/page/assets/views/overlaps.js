// The tab "Overlaps": the pairs of classes that tag the same images.

const cardsOfPair = ([first, second]) => cardsByTag.get(first).filter((card) => card.labels.includes(second));

function pairGallery({ names, count }) {
  return gallery(names.join(" + "), count, cardsOfPair(names), { caption: (card) => tagLines(card, names) });
}

function overlapsView() {
  const only = modelClassFilter();
  const pairs = data.overlaps.filter(({ names }) => !only || names.includes(only));
  const all = only ? (new Map(data.pairsPerClass).get(only) ?? 0) : data.pairCount;
  const matching = pairs.filter(({ names }) => !filtersSingleImages() || filtered(cardsOfPair(names)).length);
  const flags = [...(only ? [`--class=${only}`] : []), "--columns", "uri,labels"];
  const cut = `This page lists ${number(pairs.length)} of ${counted(all, "pair")}, the most frequent. For all: `;
  const galleries = orEmptyMessage(pagedGalleries(matching, "pairs", pairGallery), "No image has two tags.");
  return [
    lead(`Pairs of classes that tag the same image: ${number(all)}. The most frequent come first.`),
    pairs.length < all && notice(cut, exportCommand(...flags)),
    sampleNotice(...flags),
    only && !all ? make("p.empty", {}, `No image has both ${only} and another tag.`) : galleries,
  ];
}
