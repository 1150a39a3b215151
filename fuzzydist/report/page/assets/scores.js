// The figures behind an image's result: each class's score, its parts with a legend, and its attributes' charts.

const LEGEND = new Map([
  ["base", "where the class's score starts, before the image is looked at"],
  ["likeness", "how much more the whole image is like the class's examples than like other images"],
  ["typicality", "how close the image is to the class's nearest examples"],
  ["rules", "how well parts of the image match details that the class has learnt"],
  ["votes", "the share of the class's rules that fire, which can only rule it out"],
  ["others", "the attributes that are not named here"],
]);

/** `chosen` is the place among the card's classes of the one whose parts are shown. */
function scoresSection(card, chosen, choose) {
  const rows = card.classes.map((outcome, place) => {
    const noTag = card.unsure?.has(outcome.name) ? "unsure" : "no tag";
    const verdict = outcome.out ? "ruled out" : card.labels.includes(outcome.name) ? "tag" : noTag;
    const cells = [
      make("b", {}, outcome.name),
      meter(outcome.score),
      make("span", {}, outcome.score.toFixed(2)),
      quiet(verdict),
    ];
    return toggle(outcome.out ? ".score.out" : ".score", place === chosen, () => choose(place), cells);
  });
  const classes = make("div", {}, make("h3", {}, "Scores"), rows, otherClasses(card));
  return make("div.columns", {}, classes, scoreParts(card, card.classes[chosen]));
}

function otherClasses(card) {
  const items = card.others.map(([name, score, isOut, cause]) =>
    make("li", {}, isOut ? ruledOut(textAt(name), textAt(cause)) : `${textAt(name)} scores ${score.toFixed(2)}.`),
  );
  const summary = make("summary", {}, counted(items.length, "other class", "other classes"));
  const command = code(`fuzzydist explain ${shellWords(data.modelLocation ?? "MODEL", card.uri)} --class NAME`);
  return [
    items.length > 0 && make("details", {}, summary, make("ul", {}, items)),
    card.unlisted > 0 && notice(`For any of the ${number(card.unlisted)} other classes: `, command),
  ];
}

function scoreParts(card, outcome) {
  const title = make("h3", {}, `The score of ${outcome.name}`);
  if (!outcome.parts)
    return make("div", {}, title, make("p.quiet", {}, `There is no explanation for ${outcome.name} on this page.`));
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
  const row = (figure, name, meaning) =>
    make("tr", {}, make("td", {}, figure), make("th", { scope: "row" }, name), make("td.quiet", {}, meaning));
  const parts = outcome.parts.map(([name, value]) =>
    row(signed(value), name, LEGEND.get(name) ?? "an attribute of the image"),
  );
  const total = row(outcome.score.toFixed(2), "score", "their sum, from 0 to 1; each figure is rounded");
  const confidence = row(outcome.confidence.toFixed(2), "confidence", "the class's share among all possible classes");
  return make(
    "div.reasons",
    {},
    title,
    make("p", {}, classSentence(card, outcome)),
    make("table.parts", {}, make("tbody", {}, parts), make("tfoot", {}, total, confidence)),
    outcome.attributes.map((attribute) => chart(data.charts[attribute.chart], attribute)),
    outcome.attributes.length > 0 &&
      make(
        "p.quiet",
        {},
        "The bars count the class's examples, and the marker is this image. Where the line is at the bottom, the class is ruled out.",
      ),
    outcome.modelLabelled && make("p.quiet", {}, "This class was learnt from model-labelled examples."),
  );
}

/** An attribute's histogram and trapezoid, with the image's value. An open side's corners are null. */
function chart({ name, trapezoid, span, counts }, { value, text }) {
  const [width, top, floor] = [400, 20, 66];
  const marks = [...span, value, ...trapezoid.filter((corner) => corner !== null)];
  const margin = 0.08 * (Math.max(...marks) - Math.min(...marks)) || 1;
  const [low, high] = [Math.min(...marks) - margin, Math.max(...marks) + margin];
  const x = (at) => (width * (at - low)) / (high - low);
  const bin = (span[1] - span[0]) / counts.length;
  const bars = counts.map((count, place) => {
    const height = (0.85 * (floor - top) * count) / Math.max(...counts, 1);
    return make("rect", { x: x(span[0] + place * bin), y: floor - height, width: Math.max(x(low + bin), 1), height });
  });
  const [start, a, b, end] = trapezoid;
  const left = a === null ? `0,${top}` : `0,${floor} ${x(start)},${floor} ${x(a)},${top}`;
  const right = b === null ? `${width},${top}` : `${x(b)},${top} ${x(end)},${floor} ${width},${floor}`;
  const tickAt = (at) => make("text.tick", { x: x(at), y: floor + 14 }, Number(at.toPrecision(2)));
  const svg = make(
    "svg",
    { viewBox: `0 0 ${width} ${floor + 18}`, role: "img", "aria-label": `${name}: ${text}` },
    make("line.axis", { x1: 0, x2: width, y1: floor, y2: floor }),
    bars,
    make("polyline", { points: `${left} ${right}` }),
    make("line.value", { x1: x(value), x2: x(value), y1: top - 5, y2: floor }),
    make("text.value", { x: x(value), y: top - 9 }, text),
    [low + margin, high - margin].map(tickAt),
  );
  return make("figure", {}, make("figcaption", {}, name), svg);
}
