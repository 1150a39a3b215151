// An image's result in plain words.

/** What speaks for a class, by the part of its score that adds most. */
const GROUNDS = new Map([
  ["likeness", (name) => `it looks more like the examples of ${name} than like other images`],
  ["typicality", (name) => `it is very close to some examples of ${name}`],
  ["rules", (name) => `parts of it match details in the examples of ${name}`],
]);

const textAt = (place) => data.texts[place] ?? null;
const ruledOut = (name, cause) => `${name} is ruled out${cause ? `: ${cause}` : ""}.`;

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
  if (typeof threshold !== "number") return `scores ${score.toFixed(2)}, and is no tag`;
  const shown = score < threshold && threshold - exact > 0.005 ? score.toFixed(2) : exact;
  return `scores ${shown}, and a tag needs ${thresholdText(threshold)}`;
}

const thresholdText = (threshold) => String(Number(threshold.toPrecision(4)));

function classSentence(card, outcome) {
  if (card.labels.includes(outcome.name)) return whyTagged(outcome);
  return outcome.out ? ruledOut(outcome.name, textAt(outcome.cause)) : `${outcome.name} ${belowThreshold(outcome)}.`;
}

/** The first of a card's classes is its label, or else the class that comes nearest. */
function cardSentence(card) {
  const [first] = card.classes;
  if (card.labels.includes(first.name)) return whyTagged(first);
  if (!first.out) return `No class fits well enough. The nearest, ${first.name}, ${belowThreshold(first)}.`;
  const cause = textAt(first.cause)?.replace(/ \([^(]*\)$/, ""); // without the figures
  return `No class fits this image.${cause ? ` Even for the nearest, ${first.name}, ${cause}.` : ""}`;
}
