// The dialog that says why an image got its scores.

const TALLEST = 400; // pixels
const dialog = byId("explanation");
let opened = null; // the gallery's `cards`, the `place` among them, and the class in `focus`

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
  const own = card.classes[focus];
  const boxes = (card.changed ? [] : (own?.boxes ?? [])).map(([left, top, right, bottom]) =>
    make("span.box", { style: { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` } }),
  );
  const photo = make("div.photo", {}, picture(card), card.picture && boxes);
  // The frames are placed in shares of this element, so it must keep the picture's shape.
  photo.firstChild.onload = ({ target }) => (photo.style.maxWidth = `${(TALLEST * target.naturalWidth) / target.naturalHeight}px`);
  const titled = (control, title) => (control.setAttribute("aria-label", title), control);
  const facts = [
    ["Path", card.uri],
    ["Ranking", card.ranking],
    ["Truth", card.truth && listed(card.truth)],
    ["Trained as", card.taught && `${listed(card.taught)}; the other examples suggest ${card.likely ?? NONE}`],
    ["Corrected", corrections.has(card.uri) && listed(corrections.get(card.uri).labels)],
  ].filter(([, value]) => value);
  refill(
    dialog,
    make(
      "div.bar",
      {},
      make("h2", {}, fileName(card.uri)),
      make("span.quiet", {}, `${place + 1} of ${cards.length}`),
      titled(button("", () => step(1), "›"), "Next"),
      titled(button(".before", () => step(-1), "‹"), "Previous"),
      titled(button("", () => dialog.close(), "✕"), "Close"),
    ),
    make(
      "div.columns",
      {},
      make(
        "div",
        {},
        make("div.stage", {}, photo),
        card.picture && boxes.length > 0 && make("p.quiet", {}, `The frames are where the rules of ${own.name} fired most.`),
        card.changed && make("p.note", {}, "This image has changed since it was scored, or this processor scores it a little differently."),
        make("dl.facts", {}, facts.map(([name, value]) => [make("dt", {}, name), make("dd", {}, value)])),
      ),
      make("div", {}, card.classes.map(scoreRow), own && reasonsFor(own)),
    ),
    labeller([card.uri]),
  );
}

function scoreRow(own, place) {
  const choose = () => {
    opened.focus = place;
    drawExplanation();
  };
  const verdict = own.out ? "ruled out" : `confidence ${own.share.toFixed(2)}`;
  const cells = [make("b", {}, own.name), meter(own.score), make("span", {}, own.score.toFixed(2)), make("span.quiet", {}, verdict)];
  const row = button(own.out ? ".score.out" : ".score", choose, cells);
  row.setAttribute("aria-pressed", place === opened.focus);
  return row;
}

function reasonsFor(own) {
  if (!own.parts) return make("p.quiet", {}, `There is no explanation for ${own.name} on this page.`);
  const terms = own.parts.map(([name, value], place) => {
    const sign = value < 0 ? "− " : place ? "+ " : "";
    return [" ", make("span.term", {}, `${sign}${Math.abs(value).toFixed(2)} `, make("span.quiet", {}, name))];
  });
  return make(
    "div.reasons",
    {},
    own.because && make("p.because", {}, own.because),
    make("p", {}, make("b", {}, `Score ${own.score.toFixed(2)}`), " =", terms),
    own.values.map(([shape, value]) => chart(data.shapes[shape], value)),
    own.values.length > 0 && make("p.quiet", {}, "Bars: the class's examples. Line: its membership. Marker: this image."),
  );
}

/** An attribute's histogram and trapezoid, with the image's value. A null corner is an open side. */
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
