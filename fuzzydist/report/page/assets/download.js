// The label file that holds the record, and the commands that learn from it.

/** Return the image's card. Its `uri` is the statement's, unless the image has moved since. */
function cardOf(statement) {
  const atPath = cardsByUri.get(statement.uri);
  return atPath?.id === statement.id ? atPath : (cardsById.get(statement.id) ?? blankCard(statement));
}

/** The file repeats the model's labels if it can, so that the newest file is all that `train` needs. */
function labelFile() {
  const changed = changes();
  const repeated = data.repeatsEarlier ? data.earlier.filter(({ id }) => !changeOf(id)) : [];
  const given = [...repeated, ...changed.filter(({ labels }) => labels)];
  // Of two statements for one path, the later is about the image that is there now.
  given.sort((one, other) => (one.time ?? "").localeCompare(other.time ?? ""));
  const byPath = new Map(given.map((each) => [changeOf(each.id) ? cardOf(each).uri : each.uri, each]));
  const rows = [...byPath].flatMap(([path, { labels, time }]) =>
    (labels.length ? labels : [""]).map((label) => [path, label, time ?? "", ""]),
  );
  for (const { id, uri, time } of changed.filter(({ labels }) => !labels)) {
    for (const path of new Set([uri, learnt.get(id)?.statedPath ?? uri])) rows.push([path, "", time, "yes"]);
  }
  const time = latest(changed.map((statement) => statement.time)) || data.made;
  return csvFile("corrections", time, ["path", "label", "corrected_at", "withdrawn"], rows);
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
