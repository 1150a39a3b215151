"""What a model remembers of the audits drawn from its results.

A sample is spread over one class's scores. Once that class is retrained, the same images are no longer a fair sample
of its new scores, and the audit file alone does not show that.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime

from fuzzydist.audits.pictures import Picture
from fuzzydist.models.files import read_file, write_file
from fuzzydist.models.model import Model
from fuzzydist.storage.location import storage
from fuzzydist.storage.presence import rebased

_LEAST_AGREEMENT = 0.8  # a user may have deleted some rows


@dataclass(frozen=True)
class AuditRecord:
    results: str
    class_files: dict[str, str]  # by class
    images: dict[str, list[str]]  # by class, the `uri` of each image drawn
    drawn: str
    model: str | None = None  # its location then
    pictures: dict[str, list[str | None]] = field(default_factory=dict)  # by `uri`, the version and digest then


def write_record(
    model: str,
    results: str,
    class_files: Mapping[str, str],
    images: dict[str, list[str]],
    pictures: Mapping[str, Picture],
) -> None:
    """A class that is not among the `class_files` has images that were chosen, and not drawn at random."""
    files = {name: class_files[name] for name in images if name in class_files}
    seen = {uri: [each.version, each.digest] for uri, each in pictures.items()}
    record = AuditRecord(results, files, images, datetime.now(UTC).isoformat(), model, seen)
    write_file(model, "audits", json.dumps(asdict(record)).encode(), "json")


def read_records(model: Model) -> list[AuditRecord]:
    """Return the records, oldest first, with the present names of their classes."""
    location = model.location
    names = [name for name, _ in storage(location).children(f"{location}/audits") if name.endswith(".json")]
    records = (AuditRecord(**json.loads(read_file(location, f"audits/{name}"))) for name in names)
    return sorted((_as_now(record, model) for record in records), key=lambda record: record.drawn)


def _as_now(record: AuditRecord, model: Model) -> AuditRecord:
    images: dict[str, list[str]] = {}
    for name, uris in record.images.items():
        images.setdefault(model.renamed.get(name, name), []).extend(uris)
    files = {model.renamed.get(name, name): file for name, file in record.class_files.items()}
    return replace(
        record, results=rebased(record.results, record.model, model.location), class_files=files, images=images
    )


def record_of(records: list[AuditRecord], name: str, listed: set[str]) -> AuditRecord | None:
    """Return the audit that a file's rows for one class come from, or None if they were drawn in another way.

    A file that has grown holds several draws. It is then that of the latest one which drew rows that no other did.
    """
    best, explained = None, set[str]()
    for record in records:
        drawn = set(record.images.get(name, ()))
        shared = drawn & listed
        is_in_file = len(shared) >= _LEAST_AGREEMENT * max(min(len(drawn), len(listed)), 1)
        if is_in_file and (not shared <= explained or drawn == shared == explained):
            best, explained = record, explained | shared
    return best


def outdated_images(records: list[AuditRecord], name: str, listed: set[str], class_file: str) -> set[str]:
    """Return the images whose answers are no fair sample of the class, as it is in `class_file`.

    They were drawn for another training of it, or only by another audit, perhaps while the collection was smaller.
    """
    own = record_of(records, name, listed)
    if own and name in own.class_files:  # a later draw may have needed no answer that the file lacked
        own = record_of([each for each in records if each.class_files.get(name) == class_file], name, listed) or own
    outdated: set[str] = set()
    current: set[str] = set()
    for record in records:
        is_current = record.class_files.get(name) == class_file and (own is None or own is record)
        (current if is_current else outdated).update(record.images.get(name, ()))
    return outdated - current
