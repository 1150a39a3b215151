"""A manifest as a source: a table with `path`, and optionally `label`, `group`, `id`, `version` and `storage_class`."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fuzzydist.errors import ErrorKind, FuzzydistError, StorageError
from fuzzydist.option_kinds import split_names
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import account_line
from fuzzydist.sources.container_registry import container_kinds
from fuzzydist.sources.listing import Record, UnmatchedPaths
from fuzzydist.sources.member_cache import MemberCache
from fuzzydist.sources.named_files import ARCHIVED, looked_up, with_real_spellings
from fuzzydist.sources.passed_over import EXCLUDED
from fuzzydist.sources.patterns import PathFilter
from fuzzydist.sources.sheets import SHEET_SUFFIXES, Sheet, fold, group_name, text
from fuzzydist.sources.source import Source, merge_labels
from fuzzydist.sources.tabular.parts import is_table_with, open_table, parquet_parts
from fuzzydist.sources.tabular.paths import RowPaths, has_path_column
from fuzzydist.sources.tabular.row_labels import FLAGS, OTHER_NAMES_OF_LABELS, RowLabels
from fuzzydist.storage.base import IMAGE_SUFFIXES
from fuzzydist.storage.location import parent, storage
from fuzzydist.summary import abridged

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 200
_MOST_UNMATCHED = 0.1  # of the labelled images; fewer have probably just been deleted


class Manifest(Source):
    description, suffixes = "a .csv or .parquet manifest", SHEET_SUFFIXES
    takes_label_columns = True
    when_empty = "names no images. Add a row for each below its header"

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        """A folder is a manifest if it holds no images, and its Parquet parts name some."""
        if is_file:
            return super().recognises(location, is_file, options, cache)
        kinds = container_kinds()
        parts = parquet_parts(location, unless=(*IMAGE_SUFFIXES, *kinds))
        if not parts or kinds[".parquet"].recognises(parts[0], True, options, cache):
            return False
        return is_table_with(parts[0], has_path_column)

    def batches(self) -> Iterator[pa.Table]:
        self.start_listing()
        lines = self.batched(with_real_spellings(self._lines()))
        images = map(self._one_image, self.grouped(lines))
        return self.batched(self._accounted(looked_up(images, self.location, recheck_archived=self.rechecks_archived)))

    def _accounted(self, images: Iterable[Record]) -> Iterator[Record]:
        """Many labels without an image are a fault, if their images may be there under other names."""
        found, labelled, missing, lost = 0, 0, UnmatchedPaths(), 0
        for image in images:
            labelled += bool(image["source_labels"])
            if image.get("error_kind") == ErrorKind.MISSING:
                missing, lost = missing + UnmatchedPaths.of([image["uri"]]), lost + bool(image["source_labels"])
            else:
                found += 1
            yield image
        is_fault = lost > _MOST_UNMATCHED * labelled and _has_more_images(parent(self.location), found)
        remedy = (
            "Its folder has images that it does not name. Correct these paths, delete their rows, or --exclude them"
        )
        self.account.count("paths", "with an image", found)
        line = account_line("paths", "without an image", missing.count, missing.examples, remedy if is_fault else None)
        self.account.extend([line])

    def _lines(self) -> Iterator[Record]:
        expected = "a path column (for a table of vectors, add --descriptor vectors)"
        with open_table(self.location, has_path_column, expected, self.options.encoding) as sheet:
            paths, group, labels = RowPaths(sheet, self.location), sheet.column("group"), self._labels(sheet)
            sample: list[Sequence[Any]] = []
            optional = {name: sheet.column(name) for name in ("id", "version", "storage_class")}
            wanted = PathFilter.of(self.options, parent(self.location))
            excluded = 0
            for line, cells in sheet.rows:
                if len(sample) < _SAMPLE_ROWS:
                    sample.append(cells)
                record: Record = {name: text(cells[at]) or None for name, at in optional.items() if at is not None}
                if record.pop("storage_class", None) in ("GLACIER", "DEEP_ARCHIVE"):
                    record |= ARCHIVED
                record["uri"] = paths.of(line, cells)
                if not wanted.takes(record["uri"]):
                    self.passed_over[EXCLUDED] += 1
                    excluded += 1
                    continue
                record["source_labels"] = labels.of(line, cells)
                record["none_of_these"] = labels.are_all_filled(cells)
                record["group"] = None if group is None else group_name(cells[group])
                yield record
            labels.account_for(self.account, {paths.column, group, *optional.values()})
            self.account.count("rows", EXCLUDED, excluded)
            labels.warn_of_joined_labels(self.location)
            if labels.column is None and not self.options.label_columns:
                self._warn_of_unused_labels(sheet, sample)

    def _labels(self, sheet: Sheet) -> RowLabels:
        asked = split_names(self.options.label_columns)
        if asked and all(sheet.column(name) is None for name in asked):  # as in a job's input, beside its examples
            log.warning("%s has none of the --label-columns, such as %r.", self.location, asked[0])
            asked = []
        return RowLabels(sheet, asked)

    def _warn_of_unused_labels(self, sheet: Sheet, sample: list[Sequence[Any]]) -> None:
        def holds_flags(at: int) -> bool:
            return bool(sample) and all(fold(text(cells[at])) in FLAGS for cells in sample)

        flags = [name for at, name in enumerate(sheet.header) if name and fold(name) != "id" and holds_flags(at)]
        if other := next((name for name in sheet.header if fold(name) in OTHER_NAMES_OF_LABELS), None):
            log.warning("%s has no column label. If %r holds the labels, rename it.", self.location, other)
        elif len(flags) > 1:
            message = "%s has no column label, but columns of 0 and 1. If those are labels, add --label-columns %s."
            log.warning(message, self.location, abridged(flags, 20).replace(", ", ","))

    def _one_image(self, records: list[Record]) -> Record:
        if len(versions := {record["version"] for record in records}) > 1:
            raise FuzzydistError(f"{self.location} gives {records[0]['uri']} {len(versions)} versions. Keep one.")
        return merge_labels(records)


def _has_more_images(folder: str, than: int) -> bool:
    with suppress(StorageError):  # the folder may be closed to the user
        counts = (len(batch.uris) for batch in storage(folder).walk(folder, IMAGE_SUFFIXES))
        return any(total > than for total in itertools.accumulate(counts))
    return False
