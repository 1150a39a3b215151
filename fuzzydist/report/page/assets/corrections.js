// The user's corrections: kept in the browser's storage, and written as a label file.

const STORAGE_KEY = `fuzzydist corrections ${data.results}`;
const carried = new Map(data.carried);
const sameLabels = (one, other) => JSON.stringify([...one].sort()) === JSON.stringify([...other].sort());

/** By image: its `labels`, and whether they were given to a whole `group`. */
let corrections = new Map();

function loadCorrections() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
    // The page of a retrained model carries what that model has learnt, which is then no longer pending.
    corrections = new Map(stored.filter(([uri, own]) => !(carried.has(uri) && sameLabels(carried.get(uri), own.labels))));
    if (corrections.size < stored.length) localStorage.setItem(STORAGE_KEY, JSON.stringify([...corrections]));
  } catch {
    warnOfStorage();
  }
}

/** Give each image the labels that `labelsOf` returns for it; null takes its correction back. */
function correct(uris, labelsOf, group = false) {
  for (const uri of uris) {
    const labels = labelsOf(uri);
    if (labels) corrections.set(uri, { labels, group });
    else corrections.delete(uri);
  }
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...corrections]));
  } catch {
    warnOfStorage();
  }
  document.dispatchEvent(new Event("corrected"));
}

function warnOfStorage() {
  if (byId("unsaved")) return;
  const text = "This browser does not let the page save corrections. Download them before you reload or close it.";
  byId("notes").append(make("p.note", { id: "unsaved" }, text));
}

function allStatements() {
  return new Map([...carried, ...[...corrections].map(([uri, own]) => [uri, own.labels])]);
}

/** An apostrophe keeps a spreadsheet from running the cell. `store/labels.py` takes it off again. */
function csvCell(text) {
  const guard = /^'*[-=+@＝＋－＠\s]|\s$/.test(text) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

function labelFile() {
  const rows = [...allStatements()].flatMap(([uri, labels]) =>
    (labels.length ? labels : [""]).map((label) => `${csvCell(uri)},${csvCell(label)}\r\n`),
  );
  const text = `path,label\r\n${rows.join("")}`;
  // Excel misreads UTF-8 without the byte-order mark.
  return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text;
}

function download() {
  const href = URL.createObjectURL(new Blob([labelFile()], { type: "text/csv" }));
  make("a", { href, download: data.file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The commands that learn from the file. A class that was left out stays out, unless it is named anew. */
function retraining() {
  const used = new Set([...corrections.values()].flatMap((own) => own.labels));
  const drops = data.leftOut.filter(([name]) => !used.has(name)).map(([, flag]) => ` ${flag}`);
  return data.commands.map((line, place, lines) => line + (place === lines.length - 2 ? drops.join("") : "")).join("\n");
}
