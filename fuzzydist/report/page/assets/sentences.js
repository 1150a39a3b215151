// An image's result in plain words.

/** What speaks for a class, by the part of its score that adds most. */
const GROUNDS = new Map([
  ["likeness", (name) => `it looks more like the examples of ${name} than like other images`],
  ["typicality", (name) => `it is very close to some examples of ${name}`],
  ["rules", (name) => `parts of it match details in the examples of ${name}`],
]);

const textAt = (place) => data.texts[place] ?? null;
const ruledOut = (name, cause) => `${name} is ruled out${cause ? `: ${cause}` : ""}.`;
const whyUnsure = (name) => `${name} is unsure: the evidence neither gives nor denies it.`;

function whyTagged({ name, parts = [] }) {
  const [strongest] = parts
    .filter(([part, value]) => GROUNDS.has(part) && value > 0)
    .sort((one, other) => other[1] - one[1]);
  if (strongest) return `Tagged ${name}, mainly because ${GROUNDS.get(strongest[0])(name)}.`;
  return parts.length
    ? `Tagged ${name}, because its measures lie in the range of that class's examples.`
    : `Tagged ${name}.`;
}

/** The score gets more digits where two would not show that it is below the threshold. */
function belowThreshold({ score, exact, threshold }) {
  if (typeof threshold !== "number") return `scores ${score.toFixed(2)}, but is not among the tags`;
  const shown = score < threshold && threshold - exact > 0.005 ? score.toFixed(2) : exact;
  return `scores ${shown}, and a tag needs ${thresholdText(threshold)}`;
}

const thresholdText = (threshold) => String(Number(threshold.toPrecision(4)));

function classSentence(card, outcome) {
  if ((card.modelLabels ?? card.labels).includes(outcome.name)) return whyTagged(outcome);
  if (card.unsure?.has(outcome.name)) return whyUnsure(outcome.name);
  return outcome.out ? ruledOut(outcome.name, textAt(outcome.cause)) : `${outcome.name} ${belowThreshold(outcome)}.`;
}

/** Explain the image's label or, if that is no tag, its first unsure class or else the class with the highest score. */
function cardSentence(card) {
  if (card.modelLabels) return `A person decided the tags. The model's own: ${card.modelLabels.join(", ") || "none"}.`;
  if (card.labels.includes(card.label)) return whyTagged(outcomeOf(card, card.label));
  if (card.unsure?.size) return `No class is a tag, but ${whyUnsure(unsureOf(card)[0])}`;
  const [nearest] = card.classes.toSorted((one, other) => other.exact - one.exact);
  if (nearest.exact === 0) return "No class fits this image.";
  if (!nearest.out) return `No class fits well enough. The nearest, ${nearest.name}, ${belowThreshold(nearest)}.`;
  const cause = textAt(nearest.cause)?.replace(/ \([^(]*\)$/, ""); // without the figures
  return `No class fits this image. The nearest, ${ruledOut(`${nearest.name},`, cause)}`;
}
