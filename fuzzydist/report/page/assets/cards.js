// The images on the page. A card's `id` is the digest of the image's bytes, so identical files share one.

/** Return a card for an image of which the page knows only what a person said. */
const blankCard = ({ id, uri }) => ({ id, uri, picture: null, label: null, labels: [], classes: [], others: [] });

// A card's `unsure` has the score of each unsure class, best first. It is missing where that was not recorded.
const allCards = data.cards.map((card) => ({
  ...blankCard(card),
  ...card,
  unsure: card.unsure && new Map(card.unsure),
}));
const cardsByUri = new Map(allCards.map((card) => [card.uri, card]));
const cardsById = new Map(allCards.toReversed().map((card) => [card.id, card]));
const resultCards = allCards.filter((card) => card.isResult);
const cardsOf = (section) => section.images.map((place) => allCards[place]);

const modelClasses = data.classes.map(({ name }) => name);
const cardsByTag = new Map(modelClasses.map((name) => [name, []]));
for (const card of resultCards) for (const name of card.labels) cardsByTag.get(name).push(card);

/** Put words in brackets, so that they cannot be taken for a class, even for one with just that name. */
const bracketed = (words) => (modelClasses.includes(`(${words})`) ? bracketed(`(${words})`) : `(${words})`);
const NO_LABEL = bracketed("no label");
const NONE = bracketed("none of these");

const listed = (labels) => labels.join(", ") || NONE;
const sameLabels = (one, other) => one.length === other.length && one.every((name) => other.includes(name));
const unsureOf = (card) => [...(card.unsure?.keys() ?? [])];
const isNoneOfThese = (card) => card.label === null && card.unsure?.size === 0;
const outcomeOf = (card, name) => card.classes.find((outcome) => outcome.name === name);
