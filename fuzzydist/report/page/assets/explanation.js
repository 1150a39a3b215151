// The dialog that says why an image got its scores.

const TALLEST = 400; // pixels
const dialog = byId("explanation");
let opened = null; // the gallery's `cards`, the open card's `place` among them, and the number of the class in `focus`

function explain(cards, place) {
  opened = { cards, place, focus: 0 };
  drawExplanation();
  if (!dialog.open) dialog.showModal();
}

function step(by) {
  if (opened.cards[opened.place + by]) explain(opened.cards, opened.place + by);
}

function drawExplanation() {
  const { cards, place, focus } = opened;
  const card = cards[place];
  const outcome = card.classes[focus];
  const boxes = (card.changed ? [] : (outcome?.boxes ?? [])).map(([left, top, right, bottom]) =>
    make("span.box", { style: { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` } }),
  );
  const photo = make("div.photo", {}, picture(card), card.picture && boxes);
  // The boxes are positioned in percent of this element, so it must keep the picture's shape.
  photo.firstChild.onload = ({ target }) => (photo.style.maxWidth = `${(TALLEST * target.naturalWidth) / target.naturalHeight}px`);
  const facts = [
    ["Path", card.uri],
    ["Ranking", card.ranking],
    ["Truth", card.truth && listed(card.truth)],
    [card.modelLabelled ? "Model-labelled as" : "Trained as", card.trainedAs && `${listed(card.trainedAs)}; the other examples suggest ${card.likely ?? NONE}`],
    ["Corrected", corrections.has(card.uri) && listed(corrections.get(card.uri).labels)],
  ].filter(([, value]) => value);
  const iconButton = (kind, title, onclick, icon) => make(kind, { type: "button", onclick, "aria-label": title }, icon);
  const bar = [
    make("h2", {}, fileName(card.uri)),
    quiet(`${place + 1} of ${cards.length}`),
    iconButton("button", "Next", () => step(1), "›"),
    iconButton("button.before", "Previous", () => step(-1), "‹"),
    iconButton("button", "Close", () => dialog.close(), "✕"),
  ];
  const imageColumn = [
    make("div.stage", {}, photo),
    card.picture && boxes.length > 0 && make("p.quiet", {}, `The frames are where the rules of ${outcome.name} fired most.`),
    card.changed && make("p.note", {}, "This image has changed since it was scored, or this processor scores it a little differently."),
    make("dl.facts", {}, facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
  ];
  const scoreColumn = [card.classes.map(scoreRow), outcome && reasonsFor(outcome)];
  const columns = make("div.columns", {}, make("div", {}, imageColumn), make("div", {}, scoreColumn));
  refill(dialog, make("div.bar", {}, bar), columns, labelControls([card.uri]));
}

function scoreRow(outcome, place) {
  const choose = () => {
    opened.focus = place;
    drawExplanation();
  };
  const verdict = outcome.out ? "ruled out" : `confidence ${outcome.confidence.toFixed(2)}`;
  const cells = [make("b", {}, outcome.name), meter(outcome.score), make("span", {}, outcome.score.toFixed(2)), quiet(verdict)];
  return toggle(outcome.out ? ".score.out" : ".score", place === opened.focus, choose, cells);
}

function reasonsFor(outcome) {
  if (!outcome.parts) return make("p.quiet", {}, `There is no explanation for ${outcome.name} on this page.`);
  const terms = outcome.parts.map(([name, value], place) => {
    const sign = value < 0 ? "− " : place ? "+ " : "";
    return [" ", make("span.term", {}, `${sign}${Math.abs(value).toFixed(2)} `, quiet(name))];
  });
  return make(
    "div.reasons",
    {},
    outcome.because && make("p.because", {}, outcome.because),
    make("p", {}, make("b", {}, `Score ${outcome.score.toFixed(2)}`), " =", terms),
    outcome.values.map(([chartNumber, value]) => chart(data.charts[chartNumber], value)),
    outcome.values.length > 0 && make("p.quiet", {}, "Bars: the class's examples. Line: its membership. Marker: this image."),
    outcome.modelLabelled && make("p.quiet", {}, "This class was learnt from model-labelled examples."),
  );
}

/** An attribute's histogram and trapezoid, with the image's value. The corners on an open side are null. */
function chart({ name, trapezoid, span, counts }, value) {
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
  const left = a === null ? [[0, top]] : [[0, floor], [x(start), floor], [x(a), top]];
  const right = b === null ? [[width, top]] : [[x(b), top], [x(end), floor], [width, floor]];
  const figure = (at) => String(Number(at.toPrecision(2)));
  const ticks = [low + margin, high - margin].map((at) => make("text.tick", { x: x(at), y: floor + 14 }, figure(at)));
  const svg = make(
    "svg",
    { viewBox: `0 0 ${width} ${floor + 18}`, role: "img", "aria-label": `${name}: ${value}` },
    make("line.axis", { x1: 0, x2: width, y1: floor, y2: floor }),
    bars,
    make("polyline", { points: [...left, ...right].join(" ") }),
    make("line.value", { x1: x(value), x2: x(value), y1: top - 5, y2: floor }),
    make("text.value", { x: x(value), y: top - 9 }, figure(value)),
    ticks,
  );
  return make("figure", {}, make("figcaption", {}, name), svg);
}
