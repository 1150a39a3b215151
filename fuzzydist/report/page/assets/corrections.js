// The user's corrections: kept in the browser's storage, and written as a label file.

const STORAGE_KEY = `fuzzydist corrections ${data.results}`;
const earlierLabels = new Map(data.earlierLabels); // by uri: the labels from the model's label files
const sameLabels = (one, other) => JSON.stringify([...one].sort()) === JSON.stringify([...other].sort());

/** By uri: the image's `labels`, and `group`, which is true if they were given to a whole group at once. */
let corrections = new Map();
const correctedLabels = () => [...corrections.values()].flatMap(({ labels }) => labels);

function loadCorrections() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
    // Drop the corrections that a retrained model has already learnt.
    const learnt = ([uri, { labels }]) => earlierLabels.has(uri) && sameLabels(earlierLabels.get(uri), labels);
    corrections = new Map(stored.filter((entry) => !learnt(entry)));
    if (corrections.size < stored.length) localStorage.setItem(STORAGE_KEY, JSON.stringify([...corrections]));
  } catch {
    warnUnsaved();
  }
}

/** Give each image the labels that `labelsOf` returns for it; null removes its correction. */
function correct(uris, labelsOf, group = false) {
  for (const uri of uris) {
    const labels = labelsOf(uri);
    if (labels) corrections.set(uri, { labels, group });
    else corrections.delete(uri);
  }
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...corrections]));
  } catch {
    warnUnsaved();
  }
  document.dispatchEvent(new Event("corrected"));
}

function warnUnsaved() {
  if (byId("unsaved")) return;
  const text = "This browser does not let the page save corrections. Download them before you reload or close it.";
  byId("notes").append(make("p.note", { id: "unsaved" }, text));
}

/** An apostrophe keeps a spreadsheet from running the cell, and a name in brackets from being a list. `sources/sheets.py` removes it again. */
function csvCell(text) {
  const guard = /^'*[-=+@＝＋－＠[\s]|\s$/.test(text) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

function labelFile() {
  const corrected = [...corrections].map(([uri, { labels }]) => [uri, labels]);
  const rows = [...new Map([...earlierLabels, ...corrected])].flatMap(([uri, labels]) =>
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

/** The commands that learn from the file. A class that training left out is dropped again, unless a correction uses it. */
function retrainingCommands() {
  const used = new Set(correctedLabels());
  const drops = data.leftOut.filter(([name]) => !used.has(name)).map(([, flag]) => ` ${flag}`);
  return data.commands.map((line, place, lines) => line + (place === lines.length - 2 ? drops.join("") : "")).join("\n");
}
