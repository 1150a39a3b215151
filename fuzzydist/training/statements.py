"""What a model remembers of its label files, so that a correction is applied once and never lost silently."""

import json
import logging
import posixpath
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NotRequired, TypedDict

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.files import read_file, write_file
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import LabelFiles, spellings
from fuzzydist.sources.listing import ID_KEY
from fuzzydist.storage.location import is_s3, parent, resolve
from fuzzydist.storage.whereabouts import is_absent
from fuzzydist.training.examples import EarlierImages, Example

log = logging.getLogger(__name__)


class StoredStatement(TypedDict):
    path: str
    labels: list[str]
    file: str
    index: str
    group: NotRequired[str]
    corrected_at: NotRequired[str]  # when a person said so on the review page
    rows: NotRequired[str]  # the model's file with a copy of the image's row


Statements = dict[str, StoredStatement]  # by the digest of the image


def statements_of(examples: Sequence[Example], earlier: Statements) -> Statements:
    stated: Statements = {}
    for example in examples:
        if statement := example.statement:
            stated[example.digest] = StoredStatement(
                path=statement.path, labels=sorted(example.labels), file=statement.file, index=example.shard.table
            )
            if statement.group:
                stated[example.digest]["group"] = statement.group
            if statement.corrected_at:
                stated[example.digest]["corrected_at"] = statement.corrected_at
            if (before := earlier.get(example.digest)) and "rows" in before:
                stated[example.digest]["rows"] = before["rows"]
                if example.shard.name == before["rows"]:
                    stated[example.digest]["index"] = before["index"]
    return stated


def load_statements(model: Model) -> Statements:
    stated: Statements = json.loads(read_file(model.location, model.statements)) if model.statements else {}
    rebased = cache(model.rebased)
    for each in stated.values():
        each["index"] = rebased(each["index"])
    return stated


def moved_label_files(model: Model, stated: Statements, files: LabelFiles) -> dict[str, str]:
    """Return the new place of each label file that has moved with the model, or has left for another folder."""
    earlier = {each["file"] for each in stated.values()}
    new = {posixpath.basename(file): file for file in files.files if file not in earlier}
    return {
        file: moved
        for file in earlier.difference(files.files)
        if (moved := new.get(posixpath.basename(file))) and (model.rebased(file) == moved or is_absent(file))
    }


def earlier_images(model: Model, stated: Statements, moved: dict[str, str] | None = None) -> EarlierImages:
    """The paths of a label file that has `moved` may be relative, and so have changed with it."""
    digests: dict[str, str] = {}
    for digest, each in stated.items():
        paths = [each["path"]]
        if moved and each["file"] in moved and not each["path"].startswith(ID_KEY):
            paths.append(_beside(each["path"], each["file"], moved[each["file"]]))
        digests |= {spelling: digest for path in paths for spelling in spellings(path)}
    copies = {key: each["rows"] for key, each in stated.items() if "rows" in each}
    return EarlierImages(model.location, digests, copies, {key: each["labels"] for key, each in stated.items()})


def _beside(path: str, old_file: str, new_file: str) -> str:
    """Return what a path that was written relative to one file means in another."""
    if is_s3(path) != is_s3(old_file):
        return path
    return resolve(parent(new_file), posixpath.relpath(f"/{path}", f"/{parent(old_file)}"))


def save_statements(location: str, stated: Statements) -> str | None:
    return write_file(location, "labels", json.dumps(stated).encode(), "json") if stated else None


def require_no_lost_labels(
    before: Statements, now: Statements, files: LabelFiles, indexes: list[str], moved: dict[str, str]
) -> None:
    """Stop if a label file, or the index of its images, was left out. A row deleted from a file only gets a warning."""
    gone = [stated for key, stated in before.items() if key not in now and stated["path"] not in files.withdrawn]
    named = set(files.uris())
    for file, count in Counter(stated["file"] for stated in gone if stated["path"] not in named).items():
        if file not in (*files.files, *moved):
            raise FuzzydistError(
                f"The model would lose {count} labels from {file}. "
                "Name that file with --labels again, or add --refresh to forget them."
            )
        log.warning("%s no longer names %d images that the model was trained with.", moved.get(file, file), count)
    for index, count in Counter(stated["index"] for stated in gone if stated["path"] in named).items():
        if index not in indexes:
            raise FuzzydistError(
                f"The model would lose {count} labelled images of {index}. "
                "Name that index again, or add --refresh to forget them."
            )
