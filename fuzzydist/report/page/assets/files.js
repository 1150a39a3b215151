// What outlasts the page: the browser's storage, downloaded files, and commands for a shell.

const now = () => new Date().toISOString();
const latest = (times) => times.reduce((one, other) => (other > one ? other : one), "");

let storageWorks = true;

/** Return what is stored under a key, or null. Once the storage has failed, the page's own copy is the newer one. */
function readStored(key) {
  try {
    return storageWorks ? JSON.parse(localStorage.getItem(key)) : null;
  } catch {
    warnUnsaved();
    return null;
  }
}

function writeStored(key, value) {
  try {
    if (storageWorks) localStorage.setItem(key, JSON.stringify(value));
  } catch {
    warnUnsaved();
  }
}

function warnUnsaved() {
  storageWorks = false;
  const text = "This browser does not let the page save your work. Download it before you reload or close the page.";
  byId("notes").append(make("p.note", {}, text));
  addEventListener("beforeunload", (event) => event.preventDefault());
}

/** An apostrophe keeps a spreadsheet from running the cell. `sources/sheets.py` removes it again. */
function csvCell(text) {
  const guard = /^'*[-=+@＝＋－＠[\s]|\s$/.test(text) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

/**
 * Return a file's `text` and `name`. The name has the `time` of the last change and a checksum. So no download takes
 * the place of a different one, and a command that names the file cannot find an outdated one.
 */
function csvFile(stem, time, header, rows) {
  const text = [header, ...rows.map((cells) => cells.map(csvCell))].map((cells) => `${cells.join(",")}\r\n`).join("");
  const stamp = time.slice(0, "2000-01-01T00:00:00".length).replace(/[-:]/g, "").replace("T", "-");
  // Excel misreads UTF-8 without the byte-order mark.
  return { name: `${stem}-${stamp}-${checksum(text)}.csv`, text: /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text };
}

/** The 32-bit FNV-1a hash. */
function checksum(text) {
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, "0");
}

function saveFile({ name, text }) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const shellWords = (...words) => words.map(shellWord).join(" ");

/** Return the lines of `data.commands`, with these words added to `train`. */
function commandLines(...words) {
  const { before, train, after } = data.commands;
  return [...before, `${train} ${shellWords(...words)}`, ...after];
}
