// The tab "Overlaps": the pairs of classes that tag the same images.

const PAIRS_AT_ONCE = 24;
let pairsShown = PAIRS_AT_ONCE;

function overlapsView() {
  const only = modelClasses.includes(classFilter()) ? classFilter() : null;
  const pairs = data.overlaps.filter(({ names }) => !only || names.includes(only));
  const all = only ? (new Map(data.pairsPerClass).get(only) ?? 0) : data.pairCount;
  const cardsOfPair = ([first, second]) => cardsByTag.get(first).filter((card) => card.labels.includes(second));
  const matching = pairs.filter(({ names }) => !pathFilter() || filtered(cardsOfPair(names)).length);
  const galleries = matching
    .slice(0, pairsShown)
    .map(({ names, count }) =>
      gallery(names.join(" + "), count, cardsOfPair(names), { caption: (card) => tagLines(card, names) }),
    );
  const showMore = () => {
    pairsShown += PAIRS_AT_ONCE;
    drawView();
  };
  const flags = [...(only ? [`--class=${only}`] : []), "--columns", "uri,labels"];
  const cut = `This page lists ${number(pairs.length)} of ${counted(all, "pair")}, the most frequent. For all: `;
  const more = matching.length > pairsShown && [
    `These are ${pairsShown} of ${counted(matching.length, "pair")}. `,
    button(".link", showMore, "Show more pairs"),
  ];
  return [
    lead(
      `${counted(all, "pair")} of classes ${all === 1 ? "is" : "are"} in `,
      code("labels"),
      " together. The most frequent come first.",
    ),
    pairs.length < all && notice(cut, exportCommand(...flags)),
    sampleNotice(...flags),
    only && !all
      ? make("p.empty", {}, `No image has both ${only} and another tag.`)
      : orEmptyMessage(galleries, "No image has two tags."),
    more && notice(more),
  ];
}
