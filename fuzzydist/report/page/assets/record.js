// The one record of what people have said. Every label that the page sets, shows or downloads goes through it.
//
// A statement is about an image's `id`, and has its `uri`, its `labels` and the `time` at which it was made.
// An empty list of labels means "none of these", and WITHDRAWN stands in place of a label that was taken back.
// The model's statements come with the page. Later ones, the changes, are in the browser's storage.
// A served page comes with all that the label log has, and sends each change there.

const WITHDRAWN = null;
const UNDO = Symbol("undo"); // given in place of labels, it returns an image to what the model has

// An index's page shares the record of the results that its commands make.
const RECORD_KEY = `fuzzydist record ${data.results}`;
const FIRST_RELEASE_KEY = `fuzzydist corrections ${data.results}`;

/**
 * A statement of the model's has a `time` if it is a correction, and none if it is part of a training set.
 * If it is made of answers about single classes, it lists those that were `denied`, and says nothing of any other.
 */
const learnt = new Map(data.earlier.map((statement) => [statement.id, statement]));
const learntWithdrawals = new Map(data.withdrawn); // by id, their times
const knowsModel = data.earlierCount !== null;

/**
 * A stored statement may be `downloaded`, and may have `learntBy`: when a page was made whose model had it.
 * It is kept even then, so that an older page does not download a file without it.
 */
let stored = new Map();
let downloadedName = null;
let lastAction = { time: null, before: new Map() }; // `before` has the change that each of its images had

function readRecord() {
  const saved = !served && readStored(RECORD_KEY);
  if (!saved) return;
  stored = new Map(saved.statements.map((statement) => [statement.id, statement]));
  downloadedName = saved.downloadedName;
}

const writeRecord = () => served || writeStored(RECORD_KEY, { statements: [...stored.values()], downloadedName });

function openRecord() {
  if (served) return;
  readRecord();
  adoptFirstReleaseCorrections();
  // A page that could not read an image knew it only by its path.
  for (const statement of [...stored.values()].filter(({ id, uri }) => id === uri && cardsByUri.has(uri))) {
    const { id } = cardsByUri.get(statement.uri);
    stored.delete(statement.id);
    if (!stored.has(id) || stored.get(id).time < statement.time) stored.set(id, { ...statement, id });
  }
  for (const statement of stored.values()) if (isLearnt(statement)) statement.learntBy ??= data.made;
  writeRecord();
  if (storageWorks) localStorage.removeItem(FIRST_RELEASE_KEY);
}

/** A page of the first release stored [uri, {labels}] pairs under another key. */
function adoptFirstReleaseCorrections() {
  const idsByPath = new Map(data.earlier.map(({ id, uri }) => [uri, id]));
  for (const [uri, { labels }] of readStored(FIRST_RELEASE_KEY) ?? []) {
    const id = cardsByUri.get(uri)?.id ?? idsByPath.get(uri) ?? uri;
    if (!learnt.has(id) || !sameLabels(learnt.get(id).labels, labels)) stored.set(id, { id, uri, labels, time: now() });
  }
}

/** Whether the model has just these labels for an image, as a correction. */
function modelAgrees(id, labels) {
  if (labels === WITHDRAWN) return !learnt.has(id);
  const statement = learnt.get(id);
  return Boolean(statement?.time) && !statement.denied && sameLabels(statement.labels, labels);
}

function isLearnt({ id, labels, time }) {
  if (labels === WITHDRAWN && learntWithdrawals.get(id) >= time) return true; // a file's label may count again
  const wouldBeListed = learnt.size === data.earlierCount || learnt.has(id) || cardsById.has(id);
  return knowsModel && time <= data.made && wouldBeListed && modelAgrees(id, labels);
}

const modelTime = (id) => latest([learnt.get(id)?.time ?? "", learntWithdrawals.get(id) ?? ""]);

/** Return the stored statement about an image, if it is news to this page's model. */
function changeOf(id) {
  const statement = stored.get(id);
  if (!statement || (knowsModel && statement.learntBy && statement.learntBy <= data.made)) return null;
  // At the same time the model wins, because the downloaded row may have been edited by hand.
  return statement.time > modelTime(id) ? statement : null;
}

const changes = () => [...stored.keys()].map(changeOf).filter(Boolean);

/** Return the statement that holds for an image, or null. */
function said(id) {
  const statement = changeOf(id) ?? learnt.get(id);
  return statement?.labels ? statement : null;
}

const allSaid = () => [...new Set([...learnt.keys(), ...stored.keys()])].map(said).filter(Boolean);
const isCorrected = (card) => Boolean(said(card.id)?.time);

/** Return the labels that an example has from its folder or from the teacher, or null. */
const exampleLabels = (card) => (learnt.has(card.id) ? null : (card.trainedAs ?? null));

/** Whether a person has labelled the image: on a page, in a label file, or by making it an example. */
const isSetByPerson = (card) => Boolean(said(card.id) || (exampleLabels(card) && !card.modelLabelled));

/** Give each image what `labelsOf` returns for it: a list of labels, WITHDRAWN or UNDO. */
function record(images, labelsOf) {
  readRecord(); // another tab may have written it
  const wanted = images.map((image) => labelsOf(image));
  // The model's statements may come from a computer whose clock is ahead.
  const afterModel = Date.parse(latest(images.map(({ id }) => modelTime(id)))) + 1 || 0;
  const time = new Date(Math.max(Date.now(), afterModel)).toISOString();
  lastAction = { time, before: new Map(images.map((image) => [image, changeOf(image.id)])) };
  images.forEach((image, place) => store(image, wanted[place], time));
  writeRecord();
  forgetGroupNames(images);
  if (!served) return;
  const sent = (labels) => (labels === UNDO ? { undo: true } : { labels });
  saveChanges(images.map(({ id }, place) => ({ id, ...sent(wanted[place]) })));
}

/** Show on the tiles an answer about one class, which the log has already. */
function noteAnswer({ id, uri }, name, shows) {
  const before = said(id) ?? { labels: [], denied: [] };
  const others = (names) => names.filter((each) => each !== name);
  const labels = [...others(before.labels), ...(shows ? [name] : [])];
  stored.delete(id);
  learnt.set(id, {
    id,
    uri,
    labels,
    denied: before.denied && [...others(before.denied), ...(shows ? [] : [name])],
    time: now(),
  });
}

function store({ id, uri }, wanted, time) {
  const change = changeOf(id);
  const labels = wanted === UNDO ? (learnt.get(id)?.labels ?? WITHDRAWN) : wanted;
  const isNews = wanted !== UNDO && !modelAgrees(id, labels);
  // A change that has been downloaded may have been trained on, so even going back from it must be stated.
  if (isNews || change?.downloaded) stored.set(id, { id, uri, labels, time, downloaded: change?.downloaded });
  else if (change) stored.delete(id);
}

/** An image that has been labelled again since, in another tab, stays as it is. */
function takeBackLastAction() {
  readRecord();
  const { time, before } = lastAction;
  const images = [...before.keys()].filter(({ id }) => (stored.get(id)?.time ?? "") <= time);
  record(images, (image) => (before.get(image) ? before.get(image).labels : UNDO));
}

function noteDownload(name) {
  downloadedName = name;
  for (const statement of changes()) statement.downloaded = true;
  writeRecord();
}
