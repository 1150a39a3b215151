// The tab "Suspect labels": training examples that look like another class.

const openSuspects = () => cardsOf(data.suspects).filter((card) => !isCorrected(card));
const settledSuspects = () => data.suspects.images.length - openSuspects().length;

/** Accepting changes only the two labels that the tile names. */
const suggestedLabels = (card) => withLikelyLabel(card).filter((name) => name !== card.suspicion.doubted);
const withLikelyLabel = ({ trainedAs, suspicion }) => present([trainedAs, suspicion.likely]);

function settleSuspects(cards, labelsOf, outcome) {
  readRecord();
  const open = cards.filter((card) => !isCorrected(card));
  applyLabels(open, labelsOf, outcome, {
    kept: cards.length - open.length,
    remark: cards.length ? "" : "Tick some images first.",
  });
}

const acceptSuggestions = (cards) => settleSuspects(cards, suggestedLabels, "suggestion accepted");
const addSuggestions = (cards) => settleSuspects(cards, withLikelyLabel, "suggested label added");
const keepLabels = (cards) => settleSuspects(cards, (card) => card.trainedAs, "label kept");

function suspectCaption({ suspicion: { likely, doubted } }) {
  const line = (word, name) => name !== null && [quiet(word), make("span", {}, name)];
  return [line("remove", doubted), line("add", likely)].filter(Boolean);
}

function suspectsView() {
  const actions = (cards) => {
    const forTicked = (act) => () => act(cards.filter((card) => ticked.has(card)));
    return [
      button("", forTicked(acceptSuggestions), "Accept for ticked"),
      (data.multiLabel || preferences.severalLabels) && button("", forTicked(addSuggestions), "Only add for ticked"),
      button("", forTicked(keepLabels), "Keep for ticked"),
    ];
  };
  const [cards, settled] = [openSuspects(), settledSuspects()];
  const count = data.suspects.count - settled;
  const suspects = gallery("Labels that look wrong", count, cards, { caption: suspectCaption, whole: true, actions });
  const checked =
    data.checked < data.exampleCount
      ? `${number(data.checked)} of the ${number(data.exampleCount)}`
      : `The ${number(data.checked)}`;
  return [
    data.checked > 0 &&
      lead(
        `${checked} training examples were each judged by the others. These look like another class, the surest first. Accept makes the change that a tile names. Keep confirms its label. Either way, it does not come back.`,
      ),
    cards.length < count &&
      notice("For the rest, settle these and train, or run ", code("report"), " with a higher ", code("--images"), "."),
    settled > 0 &&
      notice(`You have settled ${number(settled)} more. See `, make("a", { href: "#corrections" }, "Your labels"), "."),
    orEmptyMessage(
      suspects,
      data.checked ? "No training label looks wrong." : "The training examples are out of reach.",
    ),
  ];
}
