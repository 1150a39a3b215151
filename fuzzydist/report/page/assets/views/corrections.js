// The tab "Your labels": the record of every round, and how to train with it.

function trainingSteps() {
  if (served)
    return lead("Each label goes into the job's log at once. Apply learns from them, and so does the next run.");
  if (!changes().length)
    return lead("Nothing new is labelled. Label some images, and this tab shows how to train with them.");
  const { name } = labelFile();
  const state =
    name === downloadedName
      ? ["The latest download, ", code(name), ", is up to date."]
      : make("b", {}, "Download the labels first: no file has your latest changes.");
  return [
    lead(
      state,
      " Run these commands in the folder of that file.",
      " The job then keeps the labels, and the file is not needed again.",
    ),
    make("pre", { id: "commands" }, retrainingCommands(name).join("\n")),
  ];
}

function renamingTable(statements) {
  const counts = new Map();
  for (const name of statements.flatMap(({ labels }) => labels)) counts.set(name, (counts.get(name) ?? 0) + 1);
  const rows = [...counts].map(([name, count]) => [
    name,
    number(count),
    textForm("Rename", (to) => renameLabel(name, to), `New name for ${name}`),
  ]);
  return (
    rows.length > 0 &&
    make("details.renaming", {}, make("summary", {}, "Rename a label"), table(["Label", "Images", "New name"], rows))
  );
}

function correctionsView() {
  const section = (title, statements, actions) => {
    const cards = statements.toSorted((one, other) => (other.time ?? "").localeCompare(one.time ?? "")).map(cardOf);
    return gallery(title, cards.length, cards, { actions });
  };
  const undoAll = (cards) => button("", () => undoChanges(cards), "Undo all");
  const earlier = data.earlier.filter(({ id }) => !changeOf(id));
  const sections = [
    section(
      served ? "Given just now" : "Not yet learnt",
      changes().filter(({ labels }) => labels),
      undoAll,
    ),
    section(
      "Withdrawn",
      changes().filter(({ labels }) => !labels),
      undoAll,
    ),
    section(
      served ? "Given earlier" : "Learnt in earlier rounds",
      earlier.filter(({ time }) => time),
    ),
    section(
      "From other label files",
      earlier.filter(({ time }) => !time),
    ),
  ];
  const cut = `This page lists ${number(learnt.size)} of the model's ${counted(data.earlierCount ?? 0, "label")}.`;
  const lacksPictures = !served && data.hasPictures && earlier.some(({ id, time }) => time && !cardsById.has(id));
  return [
    trainingSteps(),
    learnt.size < data.earlierCount && notice(`${cut} `, code("fuzzydist labels"), " lists them all."),
    lacksPictures &&
      notice("Some images are shown by name only. A higher ", code("--images"), " gives more of them a picture."),
    present(sections).length > 0 && lead("To take a label back, tick or open its image, and choose Withdraw."),
    renamingTable(allSaid()),
    orEmptyMessage(sections, "No image has a label of yours yet."),
  ];
}
