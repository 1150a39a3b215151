"""Reading all that a training is planned from. Nothing is written here."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from fuzzydist.audits.records import read_records
from fuzzydist.descriptors.recipe import Recipe
from fuzzydist.errors import FuzzydistError
from fuzzydist.labels.importing import import_files
from fuzzydist.labels.log import LabelLog
from fuzzydist.labels.verdicts import Verdict, decoded_verdicts
from fuzzydist.labels.wishes import import_wishes
from fuzzydist.models.files import read_arrays, read_file
from fuzzydist.models.job_labels import for_training, with_present_names
from fuzzydist.models.model import Model
from fuzzydist.models.teaching import Teaching
from fuzzydist.settings import Settings
from fuzzydist.sources.accounts.account import Account, AccountLine
from fuzzydist.sources.labels.files import LabelRow, read_label_file, spellings
from fuzzydist.sources.labels.ranks import Ranks, read_ranks
from fuzzydist.storage.location import locate, locations
from fuzzydist.tables.table import Table, recipe_remedy
from fuzzydist.training.examples import Images, Index, find_images, find_pictures, settle_clips, stored_examples
from fuzzydist.training.word_choice import WordChoice, asked_words

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    location: str
    indexes: list[str]  # those that were named, and then those in which the model has found labelled images before
    recipe: Recipe
    log: LabelLog  # with this training's news, which are not saved yet
    images: Images
    source_labels: bool = True
    lost_labels: Collection[str] = ()  # source labels, as written, whose images are all out of reach
    previous: Model | None = None  # with its classes under their present names
    earlier_examples: Mapping[str, Verdict] | None = None  # those of `previous`, if it lists them
    first_examples: int | None = None  # the number on which its space was fitted, if it has one
    damaged: Collection[str] = ()  # its files
    starts_afresh: bool = False  # whether nothing of it can be built on, or --refresh says so
    news: Collection[str] = ()  # the digests of the images of which this training has heard something new
    input_index: str | None = None  # the index of the job's own input
    collections: Mapping[str, int] = field(default_factory=dict)  # the number of images in some indexes
    ranks: Ranks | None = None  # from --attributes, with the names that it has
    words: WordChoice | None = None
    teaching: Teaching | None = None
    outdated: Collection[str] = ()  # classes that have lost many of their model-labelled examples
    new_clips: Collection[str] = ()  # those whose frames have yet to be chosen
    label_accounts: Mapping[str, list[AccountLine]] = field(default_factory=dict)  # by file of --labels


def read_facts(
    named: Sequence[Index],
    location: str,
    stored: Model | None,
    label_log: LabelLog,
    settings: Settings,
    input_index: Index | None = None,
) -> Facts:
    """`stored` is the model at `location`, and the first of the `named` indexes has its examples.

    What the `settings` have to say is added to the `label_log`.
    """
    asked, recipe = settings.training, _common_recipe(named)
    damaged = stored.damaged_files() if stored else set()
    previous = stored and for_training(stored)
    starts_afresh = bool(asked.refresh or (previous and (previous.recipe != recipe or _lacks_basis(previous, damaged))))
    if damaged:
        log.warning("%d files of %s are damaged or missing. They are made again.", len(damaged), location)
    indexes = [*named, *(_earlier_indexes(previous, named, input_index) if asked.labels or label_log.images else ())]
    logged = len(label_log.unsaved)
    accounts = {file: Account() for file in locations(asked.labels)}
    files = {file: read_label_file(file, account, settings.source.encoding) for file, account in accounts.items()}
    _mark_asked([row for rows in files.values() for row in rows if row.class_name], stored)
    source_labels, words = asked.source_labels, asked_words(settings.words, previous)
    if source_labels is None:
        is_of_keywords = asked.label_keywords and previous is None  # a library's folders are albums, and no classes
        source_labels = not is_of_keywords and _remembered_source_labels(previous, named[0].location)
    has_examples = source_labels or not words
    import_files(label_log, files, partial(find_pictures, indexes, has_examples=has_examples))
    images = find_images(indexes, label_log, source_labels=source_labels, has_examples=has_examples)
    if images.unreadable:
        log.warning("%d labelled images could not be read, and are left out. `status` says why.", images.unreadable)
    written = {label for example in images.from_source.values() for label in example.labels}
    written.update(
        words, previous.classes if previous else (), *(label_log.verdict(k).labels for k in label_log.images)
    )
    known = set(map(label_log.name, written))
    import_wishes(label_log, asked, known, set(map(label_log.name, previous.classes)) if previous else known)
    if previous and previous.recipe == recipe:
        images.kept = stored_examples(location, [file for file in previous.kept_rows if file not in damaged])
    if has_examples:
        _warn_of_edited_examples(named[0], images, label_log)

    collection = sum(index.count_readable() for index in named) if words else 0
    words = {name: each for name, each in words.items() if label_log.name(name) not in label_log.dropped}
    choice = WordChoice.of(words, settings.words, previous, recipe, starts_afresh=starts_afresh, collection=collection)
    if teaching := choice and choice.kept():
        images.taught = stored_examples(location, [teaching.rows])
    examples_file = previous.examples if previous and previous.examples not in damaged else None
    earlier = decoded_verdicts(read_file(location, examples_file)) if examples_file else None
    images, new_clips = settle_clips(images, label_log, {} if starts_afresh else earlier or {})
    shared = read_arrays(location, previous.shared) if previous and not starts_afresh else {}
    every_name = {*known, *label_log.renamed, *label_log.renamed.values()}
    return Facts(
        location,
        [index.location for index in indexes],
        recipe,
        label_log,
        images,
        source_labels,
        named[0].lost_labels() if source_labels else (),
        previous and with_present_names(previous, label_log.renamed),
        earlier,
        int(shared["fitted.shape"][0]) if "space.centre" in shared else None,
        damaged,
        starts_afresh,
        {entry.digest for entry in label_log.unsaved[logged:]},
        input_index.location if input_index else None,
        _background_collection(previous, input_index),
        read_ranks(locate(asked.attributes), every_name) if asked.attributes else None,
        choice,
        teaching or None,
        new_clips=new_clips,
        label_accounts={file: account.lines() for file, account in accounts.items()},
    )


def _mark_asked(answers: Sequence[LabelRow], model: Model | None) -> None:
    if model is None or not answers:
        return
    questions = {(name, uri) for record in read_records(model) for name, uris in record.images.items() for uri in uris}
    for row in answers if questions else ():
        name = model.renamed.get(row.class_name or "", row.class_name)
        row.is_asked = any((name, uri) in questions for uri in spellings(row.path))


def _warn_of_edited_examples(index: Index, images: Images, label_log: LabelLog) -> None:
    found = (images.from_source, images.in_examples, images.gone_examples, images.in_collection, images.kept)
    lost = (label_log.standing(key)[-1] for key in label_log.images if not any(key in each for each in found))
    files = {path: entry for entry in lost if entry.by == "file" for path in entry.paths}
    rows = [LabelRow(path, entry.labels, digest=entry.digest) for path, entry in files.items()]
    if edited := sorted(find_pictures([index], rows).replaced) if rows else []:
        text = (
            "%d examples, such as %s, are other pictures now, and have no label. If theirs still hold, give %s again."
        )
        log.warning(text, len(edited), edited[0], files[edited[0]].file)


def _common_recipe(indexes: Sequence[Index]) -> Recipe:
    first, *others = indexes
    for index in others:
        if (own := index.recipe) != (needed := first.recipe):
            raise FuzzydistError(
                f"{index.location} was built with {own.told_from(needed)}, but {first.location} with "
                f"{needed.told_from(own)}. {recipe_remedy(own, needed, 'name indexes of one recipe')}"
            )
    return first.recipe


def _lacks_basis(model: Model, damaged: Collection[str]) -> bool:
    taught = (model.teaching.rows, model.teaching.texts) if model.teaching else ()
    return any(file in damaged for file in (model.shared, model.background and model.background.file, *taught))


def _earlier_indexes(previous: Model | None, named: Sequence[Index], input_index: Index | None) -> list[Index]:
    """A label goes on counting although the index of its image is no longer named."""
    earlier = {*(previous.indexes if previous else ()), *([input_index.location] if input_index else ())}
    earlier.difference_update(index.location for index in named)
    found = (_index_at(location, input_index) for location in sorted(earlier))
    return [index for index in found if index and index.recipe == named[0].recipe]


def _index_at(location: str, input_index: Index | None) -> Index | None:
    return input_index if input_index and input_index.location == location else Table.find(location, "index")


def _background_collection(previous: Model | None, input_index: Index | None) -> dict[str, int]:
    background = previous and previous.background
    index = _index_at(background.index, input_index) if background and background.is_small else None
    return {index.location: index.count_readable()} if index else {}


def _remembered_source_labels(previous: Model | None, index: str) -> bool:
    if previous is None or previous.source_labels:
        return True
    if index != previous.indexes[0]:
        log.warning("This model takes no classes from folders. If those of %s are classes, add --source-labels.", index)
    return False
