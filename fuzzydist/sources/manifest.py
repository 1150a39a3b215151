"""A manifest as a source: a table with `path`, and optionally `label`, `group`, `id`, `version` and `storage_class`."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.sources.labels.files import image_path
from fuzzydist.sources.listing import Record, UnmatchedPaths
from fuzzydist.sources.sheets import SHEET_SUFFIXES, group_name, has_columns, open_sheet, text
from fuzzydist.sources.source import Source, merge_labels
from fuzzydist.storage.location import is_s3, storage
from fuzzydist.storage.threads import map_ahead

_ARCHIVED = {"error_kind": ErrorKind.ARCHIVED, "error": "the object is archived"}


class Manifest(Source):
    description, suffixes = "a .csv or .parquet manifest", SHEET_SUFFIXES
    when_empty = "names no images. Add a row for each below its header"

    def batches(self) -> Iterator[pa.Table]:
        return self.batched(self._checked())

    def _checked(self) -> Iterator[Record]:
        images = map(self._one_image, self.grouped(self._lines()))
        unmatched, total = UnmatchedPaths(), 0
        for remote, run in itertools.groupby(images, lambda image: not image["version"] and is_s3(image["uri"])):
            for image in map_ahead(_with_version, run, 32) if remote else map(_with_version, run):
                total += 1
                if image["error_kind"] == ErrorKind.MISSING:
                    unmatched += UnmatchedPaths.of([image["uri"]])
                yield image
        unmatched.report(total, self.location)

    def _lines(self) -> Iterator[Record]:
        expected = "a path column (for a table of vectors, add --descriptor vectors)"
        with open_sheet(self.location, has_columns("path"), expected) as sheet:
            path, label = sheet.column("path"), sheet.column("label")
            optional = {name: sheet.column(name) for name in ("id", "version", "storage_class")}
            group = sheet.column("group")
            assert path is not None
            for line, cells in sheet.rows:
                record: Record = {name: text(cells[at]) or None for name, at in optional.items() if at is not None}
                if record.pop("storage_class", None) in ("GLACIER", "DEEP_ARCHIVE"):
                    record |= _ARCHIVED
                record["uri"] = image_path(sheet, line, cells[path])
                record["source_labels"] = [] if label is None else sheet.labels(cells[label])
                record["group"] = None if group is None else group_name(cells[group])
                yield record

    def _one_image(self, records: list[Record]) -> Record:
        if len(versions := {record["version"] for record in records}) > 1:
            raise FuzzydistError(f"{self.location} gives {records[0]['uri']} {len(versions)} versions. Keep one.")
        return merge_labels(records)


def _with_version(image: Record) -> Record:
    if image["version"]:
        return image
    try:
        file = storage(image["uri"]).stat(image["uri"])
    except StorageError as error:
        return image | {"error_kind": error.kind, "error": error.cause}
    if file is None:
        return image | {"error_kind": ErrorKind.MISSING, "error": "no such file"}
    return image | {"version": file.version, "size": file.size} | (_ARCHIVED if file.archived else {})
