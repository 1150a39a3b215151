// The one record of what people have said. Every label that the page sets, shows or downloads goes through it.
//
// A statement is about an image's `id`, and has its `uri`, its `labels` and the `time` at which it was made.
// No labels means "none of these". Null in their place means that the label was withdrawn.
// The model's statements come with the page. Later ones, the changes, are in the browser's storage.

const RECORD_KEY = `fuzzydist record ${data.table}`;
const FIRST_RELEASE_KEY = `fuzzydist corrections ${data.table}`;

/** A statement of the model's has a `time` if it is a correction, and none if it is part of a training set. */
const learnt = new Map(data.earlier.map((statement) => [statement.id, statement]));
const knowsModel = data.earlierCount !== null;

/**
 * A stored statement may be `downloaded`, and may have `learntBy`: when a page was made whose model had it.
 * It is kept even then, so that an older page does not download a file without it.
 */
let stored = new Map();
let downloads = { name: null, classes: [] }; // the latest file, and [class, time] for every class in any file
let lastAction = []; // [image, its change before the action]

function readRecord() {
  const saved = readStored(RECORD_KEY);
  if (!saved) return;
  stored = new Map(saved.statements.map((statement) => [statement.id, statement]));
  downloads = saved.downloads;
}

const writeRecord = () => writeStored(RECORD_KEY, { statements: [...stored.values()], downloads });

function openRecord() {
  readRecord();
  adoptFirstReleaseCorrections();
  // A page that could not read an image knew it only by its path.
  for (const statement of [...stored.values()].filter(({ id, uri }) => id === uri && cardsByUri.has(uri))) {
    const { id } = cardsByUri.get(statement.uri);
    stored.delete(statement.id);
    if (!stored.has(id) || stored.get(id).time < statement.time) stored.set(id, { ...statement, id });
  }
  for (const statement of changes().filter(isLearnt)) statement.learntBy = data.made;
  writeRecord();
  if (storageWorks) localStorage.removeItem(FIRST_RELEASE_KEY);
}

/** The first release stored [uri, {labels}] pairs under another key. */
function adoptFirstReleaseCorrections() {
  const idsByPath = new Map(data.earlier.map(({ id, statedPath }) => [statedPath, id]));
  for (const [uri, { labels }] of readStored(FIRST_RELEASE_KEY) ?? []) {
    const id = cardsByUri.get(uri)?.id ?? idsByPath.get(uri) ?? uri;
    if (!learnt.has(id) || !sameLabels(learnt.get(id).labels, labels)) stored.set(id, { id, uri, labels, time: now() });
  }
}

function isLearnt({ id, labels, time }) {
  if (!knowsModel || time > data.made) return false;
  if (labels === null) return !learnt.has(id) && learnt.size === data.earlierCount;
  return Boolean(learnt.get(id)?.time) && sameLabels(learnt.get(id).labels, labels);
}

/** Return the stored statement about an image, if it is news to this page's model. */
function changeOf(id) {
  const statement = stored.get(id);
  if (!statement || (knowsModel && statement.learntBy && statement.learntBy <= data.made)) return null;
  return (learnt.get(id)?.time ?? "") > statement.time ? null : statement;
}

const changes = () => [...stored.keys()].map(changeOf).filter(Boolean);

/** Return the statement that holds for an image, or null. */
function said(id) {
  const statement = changeOf(id) ?? learnt.get(id);
  return statement?.labels ? statement : null;
}

const allSaid = () => [...new Set([...learnt.keys(), ...stored.keys()])].map(said).filter(Boolean);
const isCorrected = (card) => Boolean(said(card.id)?.time);

/** Whether a person has labelled the image: on a page, in a label file, or by making it an example. */
const isSetByPerson = (card) =>
  Boolean(said(card.id) || (card.trainedAs && !card.modelLabelled && !learnt.has(card.id)));

/** Give each image the labels that `labelsOf` returns for it. Null withdraws its label, and UNDO its change. */
function record(images, labelsOf) {
  readRecord(); // another tab may have written it
  const [time, wanted] = [now(), images.map((image) => labelsOf(image))];
  lastAction = images.map((image) => [image, changeOf(image.id)]);
  images.forEach((image, place) => store(image, wanted[place], time));
  writeRecord();
}

const UNDO = Symbol("undo");

/** A change that has been downloaded may have been trained on. So undoing it is a new statement too. */
function store({ id, uri }, wanted, time) {
  const [known, change] = [learnt.get(id), changeOf(id)];
  const labels = wanted === UNDO ? (known?.labels ?? null) : wanted;
  const isAsLearnt = wanted === UNDO || (labels ? known?.time && sameLabels(known.labels, labels) : !known);
  if (!isAsLearnt || change?.downloaded) stored.set(id, { id, uri, labels, time, downloaded: change?.downloaded });
  else if (change) stored.delete(id);
}

function undoLastAction() {
  const before = new Map(lastAction);
  record([...before.keys()], (image) => (before.get(image) ? before.get(image).labels : UNDO));
}

function noteDownload(name) {
  const classes = changes().flatMap(({ labels }) => (labels ?? []).map((label) => [label, now()]));
  downloads = { name, classes: [...new Map([...downloads.classes, ...classes])] };
  for (const statement of changes()) statement.downloaded = true;
  writeRecord();
}
