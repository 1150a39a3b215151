// One image and one question at a time. An answer counts only for an image that has been seen.

const MOST_MISSING = 5; // pictures in a row that are passed over
const QUESTION_KEYS = new Map(
  Object.entries({ y: "yes", n: "no", arrowleft: "back", backspace: "back", arrowright: "next" }),
);

/** Let a click, or the returned function, enlarge the `content` of a `frame`. It then follows the pointer. */
function zoomable(frame, content, onZoom = null) {
  const follow = ({ clientX, clientY }) => {
    const { left, top } = frame.getBoundingClientRect();
    content.style.transformOrigin = `${clientX - left - content.offsetLeft}px ${clientY - top - content.offsetTop}px`;
  };
  const zoom = () => frame.classList.toggle("zoomed") && onZoom?.();
  frame.classList.add("zoomable");
  frame.classList.remove("zoomed");
  frame.onpointermove = follow;
  frame.onclick = zoom;
  return zoom;
}

/** `actions` has `answer(shows)`, which may take a while, `back` and `next`, and perhaps `onMissing` for a picture. */
function questionPanel(actions, nextTitle = "Next") {
  let [shown, isBusy, zoom, missing] = [null, false, null, 0];
  const onMissing = () => {
    if (++missing < MOST_MISSING) return actions.onMissing?.();
    fill(
      frame,
      make("p.note", {}, "The images cannot be read, or have changed. Check that they are in place, and reload."),
    );
  };
  const answerSeen = async (shows) => {
    const [image, { top, bottom }] = [frame.querySelector("img"), frame.getBoundingClientRect()];
    const isInView = top + bottom > 0 && top + bottom < 2 * innerHeight && asked.getBoundingClientRect().bottom > 0;
    if (!isInView) return element.scrollIntoView();
    if (isBusy || !image || !(image.src.startsWith("data:") || (image.complete && image.naturalWidth))) return;
    isBusy = true;
    try {
      await actions.answer(shows);
    } finally {
      isBusy = false;
    }
  };
  const run = {
    yes: () => answerSeen(true),
    no: () => answerSeen(false),
    back: () => !isBusy && shown.mayGoBack && actions.back(),
    next: () => !isBusy && shown.mayGoOn && actions.next(),
  };
  const key = (text) => make("kbd", { "aria-hidden": true }, text);
  // The second click of a double click would land on the next image.
  const control = (id, kind, ...children) =>
    make(
      `button${kind}`,
      { id, type: "button", onclick: ({ detail }) => (detail < 2 || !kind) && run[id]() },
      children,
    );
  const buttons = {
    back: control("back", "", key("←"), " Back"),
    yes: control("yes", ".answer", key("Y"), " Yes"),
    no: control("no", ".answer", key("N"), " No"),
    next: control("next", "", `${nextTitle} `, key("→")),
  };
  const asked = make("h2", { id: "asked", "aria-live": "polite" });
  const changed = make("p", { id: "changed", role: "alert" });
  const [frame, progress] = [make("div", { id: "picture" }), make("p.quiet", { id: "progress" })];
  const row = make("div.row", {}, Object.values(buttons));
  const element = make("section", { id: "question", tabindex: -1 }, asked, changed, frame, row, progress);

  /** A `question` has a class's `name`, and the `source` of its picture or else a text for the `missing` one. */
  const show = (question) => {
    const isOtherClass = Boolean(shown) && shown.name !== question.name;
    if (isOtherClass || shown?.source !== question.source)
      fill(changed, isOtherClass && `Now the class is ${question.name}.`);
    fill(asked, "Does this image show ", make("b", {}, question.name), "?");
    if (!question.source) fill(frame, make("p.blank", {}, question.missing));
    else if (shown?.source !== question.source) {
      // A file's name could sway the answer.
      const image = make("img", { src: question.source, alt: "The image in question" });
      image.onerror = () => image.isConnected && onMissing();
      image.onload = () => (missing = 0);
      fill(frame, image);
      zoom = zoomable(frame, image, () => question.whole && (image.src = question.whole));
    }
    shown = question;
    for (const id of ["yes", "no"]) {
      buttons[id].ariaPressed = question.given === (id === "yes");
      buttons[id].disabled = !question.source;
    }
    buttons.back.disabled = !question.mayGoBack;
    buttons.next.disabled = !question.mayGoOn;
    fill(progress, question.progress);
    if (element.isConnected && asked.getBoundingClientRect().top < 0) element.scrollIntoView();
  };

  /** A key that is held down would answer for images that nobody has seen. So would Enter on a button. */
  const takeKey = (event) => {
    const pressed = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey || !element.isConnected || element.hidden) return;
    if (QUESTION_KEYS.has(pressed) || (event.repeat && row.contains(event.target) && pressed !== "tab"))
      event.preventDefault();
    if (event.repeat) return;
    if (pressed === "z") zoom?.();
    run[QUESTION_KEYS.get(pressed)]?.();
  };
  return { element, show, onKey: takeKey };
}
