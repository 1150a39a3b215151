"""What a model remembers of its label files, so that a correction is applied once and never lost silently."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.files import read_file, write_file
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.training.examples import Example

log = logging.getLogger(__name__)


class StoredStatement(TypedDict):
    path: str
    labels: list[str]
    file: str
    index: str
    group: NotRequired[str]


Statements = dict[str, StoredStatement]  # by the digest of the image


def statements_of(examples: Sequence[Example]) -> Statements:
    stated: Statements = {}
    for example in examples:
        if statement := example.statement:
            stated[example.digest] = StoredStatement(
                path=statement.path, labels=sorted(example.labels), file=statement.file, index=example.shard.table
            )
            if statement.group:
                stated[example.digest]["group"] = statement.group
    return stated


def load_statements(model: Model) -> Statements:
    stated: Statements = json.loads(read_file(model.location, model.statements)) if model.statements else {}
    return stated


def save_statements(location: str, stated: Statements) -> str | None:
    return write_file(location, "labels", json.dumps(stated).encode(), "json") if stated else None


def require_no_lost_labels(before: Statements, now: Statements, files: LabelFiles, indexes: list[str]) -> None:
    """Stop if a label file, or the index of its images, was left out. A row deleted from a file only gets a warning."""
    gone = [stated for digest, stated in before.items() if digest not in now]
    named = set(files.uris())
    for file, count in Counter(stated["file"] for stated in gone if stated["path"] not in named).items():
        if file not in files.files:
            raise FuzzydistError(
                f"The model would lose {count} labels from {file}. "
                "Name that file with --labels again, or add --refresh to forget them."
            )
        log.warning("%s no longer names %d images that the model was trained with.", file, count)
    for index, count in Counter(stated["index"] for stated in gone if stated["path"] in named).items():
        if index not in indexes:
            raise FuzzydistError(
                f"The model would lose {count} labelled images of {index}. "
                "Name that index again, or add --refresh to forget them."
            )
