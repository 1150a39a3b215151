"""The images that an audit is about: drawing a sample from a result table, and matching the answers to its rows."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fuzzydist.audits.answers import Answers, answered, listed_uris
from fuzzydist.audits.estimates import ClassAudit
from fuzzydist.audits.pictures import Picture, scored_pictures
from fuzzydist.audits.records import AuditRecord, outdated_images, read_records, record_of
from fuzzydist.audits.strata import STRATA, allocate, stratum_of
from fuzzydist.errors import FuzzydistError
from fuzzydist.fuzzy.features import BoolArray, FloatArray
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import spellings
from fuzzydist.sources.listing import UnmatchedPaths
from fuzzydist.summary import abridged
from fuzzydist.tables.features import KeySet
from fuzzydist.tables.origin import moved_images
from fuzzydist.tables.results import label_mask, scored_classes, tagging_scores, with_model_tags
from fuzzydist.tables.table import Table

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4096
_COLUMNS = ["uri", "version", "error_kind", "model", "labels", "model_labels", "scores", "confidences"]


@dataclass(frozen=True)
class Batch:
    uris: pa.Array
    versions: list[str]
    classes: list[str]
    scores: FloatArray  # (images, classes), negative where a class is ruled out
    tagged: BoolArray  # (images, classes)


class Population:
    """The scored rows of a result table, with the model's own tags, and without the images that are gone.

    If the `model` is known, a class counts only as that model has it now.
    """

    def __init__(self, table: Table, model: Model | None) -> None:
        self.table, self.model = table, model
        self._class_files: dict[str, dict[str, str]] = {}

    def draw(self, per_class: int, seed: int) -> dict[str, list[str]]:
        """Return each class's sample in random order, so that the first few of a class are a fair sample too."""
        sizes: dict[str, list[int]] = defaultdict(lambda: [0] * STRATA)
        # Each stratum keeps the images with the smallest random keys.
        kept: dict[tuple[str, int], list[tuple[int, str]]] = defaultdict(list)
        for batch in self.batches():
            uris = batch.uris.to_pylist()
            # A key leaves out the image's folder, so a collection gives the same sample wherever it is.
            names = (f"{uri.rpartition('/')[2]} {version}" for uri, version in zip(uris, batch.versions, strict=True))
            keys = np.array([random_key(f"{seed} {name}") for name in names], np.uint64)
            order = np.argsort(keys)
            for name, strata in zip(batch.classes, stratum_of(batch.scores[order]).T, strict=True):
                for stratum in np.unique(strata).tolist():
                    rows = order[strata == stratum]
                    sizes[name][stratum] += len(rows)
                    smallest = kept[name, stratum]
                    rows = rows[keys[rows] < smallest[-1][0]] if len(smallest) == per_class else rows
                    smallest += [(int(keys[row]), uris[row]) for row in rows[:per_class]]
                    smallest[:] = sorted(smallest)[:per_class]
        sample = {}
        for name in sorted(sizes):
            counts = allocate(np.array(sizes[name]), per_class)
            drawn = [entry for stratum, count in enumerate(counts) for entry in kept[name, stratum][:count]]
            sample[name] = [uri for _, uri in sorted(drawn, key=lambda entry: random_key(str(entry[0])))]
        return sample

    def match(self, listed: Answers, file: str, *, refuse_all: bool = True) -> dict[str, ClassAudit]:
        """Return the audit of each class that has usable answers, and warn of the other answers.

        With `refuse_all`, it is an error if no answer is about any image or class of the table.
        """
        answers = answered(listed)
        paths = sorted({path for of_class in answers.values() for path in of_class})
        path_of = {spelling: path for path in paths for spelling in spellings(path)}
        moved = moved_images(self.table, path_of)
        drawn_as = {uri: uri for uri in path_of} | {new: old for old, new in moved.items()}
        wanted = KeySet(drawn_as)
        records = read_records(self.model) if self.model else []
        outdated = {
            name: outdated_images(records, name, listed_uris(listed[name]), trained.file)
            for name, trained in (self.model.classes.items() if self.model else ())
            if name in answers
        }
        pictures = scored_pictures(self.table, drawn_as) if any(each.pictures for each in records) else {}
        pictures = {drawn_as[uri]: picture for uri, picture in pictures.items()}
        for name, unusable in outdated.items():
            unusable |= _replaced_since(record_of(records, name, listed_uris(listed[name])), pictures)
        sizes = {name: np.zeros((2, STRATA), np.int64) for name in answers}
        found: dict[str, list[tuple[float, bool, bool]]] = defaultdict(list)
        matched: set[str] = set()
        for batch in self.batches():
            uris = {row: drawn_as[batch.uris[row].as_py()] for row in np.flatnonzero(wanted.has(batch.uris)).tolist()}
            matched.update(path_of[uri] for uri in uris.values())
            for name, scores, tagged in zip(batch.classes, batch.scores.T, batch.tagged.T, strict=True):
                if name not in answers:
                    continue
                sizes[name] += np.bincount(tagged * STRATA + stratum_of(scores), minlength=2 * STRATA).reshape(2, -1)
                found[name] += [
                    (scores[row], tagged[row], answers[name][path_of[uri]])
                    for row, uri in uris.items()
                    if path_of[uri] in answers[name] and uri not in outdated.get(name, ())
                ]
        UnmatchedPaths.of([path for path in paths if path not in matched]).report(
            len(paths), file, self.table.location, refuse_all=refuse_all
        )
        known = self.model.classes if self.model else found
        if unknown := [name for name in answers if name not in known]:
            message = f"{file} has answers for {abridged(unknown, 5)}, and the model has no such class."
            if refuse_all and len(unknown) == len(answers):
                raise FuzzydistError(f"{message} Check the spelling.")
            log.warning("%s", message)
        counted = {name: len(rows) for name, rows in found.items() if rows}
        unused = {name: len(matched & answers[name].keys()) - count for name, count in counted.items()}
        _warn_of_unused(file, {name: count for name, count in unused.items() if count > 0})
        return {
            name: ClassAudit(sizes[name], *map(np.array, zip(*rows, strict=True)))
            for name, rows in found.items()
            if rows
        }

    def batches(self) -> Iterator[Batch]:
        for rows in map(with_model_tags, self.table.scan_present(_COLUMNS)):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = rows.slice(start, _ROWS_AT_ONCE)
                part = part.filter(pc.is_null(part["error_kind"]))
                for model_id in pc.unique(part["model"]).to_pylist():
                    yield self._batch(part.filter(pc.equal(part["model"], model_id)), model_id)

    def _batch(self, rows: pa.Table, model_id: str) -> Batch:
        classes = scored_classes(rows)
        current = np.isin(classes, self._current(classes, model_id))
        scores, tagged = tagging_scores(rows, classes), label_mask(rows["labels"], classes)
        names = [name for name, is_current in zip(classes, current, strict=True) if is_current]
        return Batch(
            rows["uri"].combine_chunks(), rows["version"].to_pylist(), names, scores[:, current], tagged[:, current]
        )

    def _current(self, classes: Sequence[str], model_id: str) -> list[str]:
        """Return those of the classes that have the same file in this version of the model as they have now."""
        if self.model is None:
            return list(classes)
        if model_id not in self._class_files:
            self._class_files[model_id] = self.model.class_files(model_id)
        then = self._class_files[model_id]
        return [name for name, trained in self.model.classes.items() if then.get(name) == trained.file]


def _replaced_since(record: AuditRecord | None, pictures: Mapping[str, Picture]) -> set[str]:
    then = {uri: Picture(str(version), key) for uri, (version, key) in record.pictures.items()} if record else {}
    return {uri for uri, picture in pictures.items() if uri in then and picture.differs_from(then[uri])}


def _warn_of_unused(file: str, by_class: Mapping[str, int]) -> None:
    if by_class:
        log.warning(
            "%s answers in %s do not count (%s). They are of another draw, or their images have been replaced since.",
            *(f"{sum(by_class.values()):,}", file, abridged([f"{n:,} of {name}" for name, n in by_class.items()], 5)),
        )


def random_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
