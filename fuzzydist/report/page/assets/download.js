// The label file that holds the record, and the commands that learn from it.

/** Return the image's card. Its `uri` is the statement's, unless the image has moved since. */
function cardOf(statement) {
  const atPath = cardsByUri.get(statement.uri);
  return atPath?.id === statement.id
    ? atPath
    : (cardsById.get(statement.id) ?? { ...blankCard(statement), source: served && imageSource(statement.id) });
}

/** The file holds what the label log lacks. The digest keeps each label with its picture, wherever that moves. */
function labelFile() {
  const changed = changes().toSorted((one, other) => one.time.localeCompare(other.time));
  const rows = changed.flatMap((statement) => {
    const { id, uri, labels, time } = statement;
    const row = (label, withdrawn) => [cardOf(statement).uri, label, time, withdrawn, id === uri ? "" : id];
    return labels ? (labels.length ? labels : [""]).map((label) => row(label, "")) : [row("", "yes")];
  });
  const time = latest(changed.map((statement) => statement.time)) || data.made;
  return csvFile("corrections", time, ["path", "label", "corrected_at", "withdrawn", "digest"], rows);
}

function downloadLabels() {
  readRecord();
  const file = labelFile();
  saveFile(file);
  noteDownload(file.name);
}

/** A label that training left out is dropped again, unless a change gives it. */
function retrainingCommands(file) {
  const given = new Set(changes().flatMap(({ labels }) => labels ?? []));
  const dropped = data.leftOut.filter((name) => !given.has(name));
  return commandLines("--labels", file, ...dropped.map((name) => `--drop=${name}`));
}
