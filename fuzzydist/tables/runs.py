"""Run records: one JSON file per run beside its table, so that overlapping runs never write to the same file."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from fuzzydist.errors import StorageError
from fuzzydist.storage.location import storage
from fuzzydist.storage.threads import map_ahead
from fuzzydist.tables.table import EXTRA_FILES

log = logging.getLogger(__name__)

FORMAT = 1
_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{8}\.json")

Outcome = Literal["unfinished", "done", "failed", "stopped"]  # unfinished: still running, or killed outright


@dataclass(frozen=True)
class RunRecord:
    id: str  # its start time and a random part, so that ids sort by time
    started: str
    ended: str | None = None
    outcome: Outcome = "unfinished"
    error: str | None = None
    seconds: float = 0
    model: str | None = None
    version: int | None = None  # of the table, after a run that finished with it
    seen: int = 0
    processed: int = 0
    failed: int = 0
    skipped: int = 0
    failures: dict[str, int] = field(default_factory=dict)  # by `error_kind`
    rate: float = 0  # images processed per second of the whole run
    unknown: int = 0
    classes: dict[str, int] = field(default_factory=dict)
    drift: list[str] = field(default_factory=list)
    steps: dict[str, Any] = field(default_factory=dict)  # the summary of each step that finished
    # These three are as in the summary, and None in the record of an earlier release.
    unsure: dict[str, int] | None = None
    unknown_unsure: int | None = None
    none_of_these: int | None = None
    drift_share: float | None = None
    held_back: str | None = None  # the id of a model that the run trained, and that did not go live
    by: str = "run"  # or "review", for the page's Apply


def write_record(table: str, record: RunRecord) -> None:
    data = json.dumps({"format": FORMAT} | asdict(record), indent=1).encode()
    storage(table).write(f"{table}/{EXTRA_FILES}/runs/{record.id}.json", data)


def read_records(table: str, renamed: Mapping[str, str] | None = None) -> Iterator[RunRecord]:
    """Yield a table's records, the latest first. The classes that have been `renamed` get their present names."""
    folder = f"{table}/{EXTRA_FILES}/runs"
    names = sorted((name for name, _ in storage(folder).children(folder) if _NAME.fullmatch(name)), reverse=True)
    for record in filter(None, map_ahead(_read, (f"{folder}/{name}" for name in names), 4)):
        unsure = record.unsure and _by_present_name(record.unsure, renamed or {})
        yield replace(record, classes=_by_present_name(record.classes, renamed or {}), unsure=unsure)


def _by_present_name(counts: Mapping[str, int], renamed: Mapping[str, str]) -> dict[str, int]:
    present = Counter[str]()
    for name, count in counts.items():
        present[renamed.get(name, name)] += count
    return dict(present)


def _read(uri: str) -> RunRecord | None:
    """A damaged record is left out, as no job depends on it. Keys from a later release are ignored."""
    try:
        stored = json.loads(storage(uri).read(uri))
        if stored["format"] == FORMAT:
            return RunRecord(**{each.name: stored[each.name] for each in fields(RunRecord) if each.name in stored})
        log.warning("The run record %s has format version %s. Upgrade fuzzydist to see it.", uri, stored["format"])
    except (StorageError, ValueError, KeyError, TypeError):
        log.warning("The run record %s cannot be read, and is left out. Delete it if it is damaged.", uri)
    return None
