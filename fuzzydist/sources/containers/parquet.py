"""Parquet files with a column of image bytes. Listing one reads only its other columns.

A member's name is that of its original file, or its row number from 1 if those names are missing or repeat. Its
version is that of the Parquet file, and if its row only names a file, also that file's.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzydist.errors import ErrorKind, ImageError, StorageError
from fuzzydist.options import SourceOptions
from fuzzydist.sources.accounts.account import NOT_READ, USED, AccountLine, account_line
from fuzzydist.sources.container import Container, Member, changed, current_file, no_such_member
from fuzzydist.sources.containers.parquet_columns import ImageColumns
from fuzzydist.sources.listing import Record
from fuzzydist.sources.member_cache import ContainerFile, MemberCache, Members
from fuzzydist.sources.parquet.batches import MAX_RATIO, ROW_BYTES, Allowance, BoundedParquet
from fuzzydist.sources.passed_over import URL_LISTS
from fuzzydist.sources.sheets import URL_COLUMNS, fold, group_name, text
from fuzzydist.sources.source import MAX_BYTES
from fuzzydist.sources.tabular.parts import partition_values
from fuzzydist.storage.location import parent, resolve, storage
from fuzzydist.storage.spool import spooled

FREE_IMAGE_BYTES = 256_000_000  # for a row group's images; more only within `MAX_RATIO` of its size in the file
FREE_CELL_BYTES = 32_000_000  # the same for each other column of the whole file, which a listing holds several times
_ROW_BITS = 32  # a member's offset is its row group, followed by this many bits for its row in there
_GROUP_BYTES = 32 << 20
_BUFFER_BYTES = 8 << 20
_ROWS_AT_ONCE = 16
_LEAST_IMAGE_BYTES = 64
_CONTENTS = pa.schema({"content": pa.large_binary()})
# Each task that has rows of such a row group would otherwise unpack it up to the limit again.
_too_large: dict[tuple[ContainerFile, int], ImageError] = {}


class Parquet(Container):
    description, suffixes = "a .parquet of images", (".parquet",)

    @classmethod
    def recognises(cls, location: str, is_file: bool, options: SourceOptions, cache: MemberCache) -> bool:
        """A table with a column `path` whose files are there is a manifest, whatever else it holds."""
        if not super().recognises(location, is_file, options, cache):
            return False
        if cache.has_images_of(location, options.encoding):
            return True
        with suppress(StorageError), _opened(current_file(location)) as parquet:
            return bool(ImageColumns.of(parquet.table.schema_arrow)) and not _names_files(parquet)
        return False

    @classmethod
    def glance(cls, file: ContainerFile) -> Members | None:
        with suppress(StorageError), _opened(file) as parquet:
            return None if ImageColumns.of(parquet.table.schema_arrow) else cls.scan(file)
        return None

    @classmethod
    def list_members(cls, file: ContainerFile) -> Iterator[Member | str | AccountLine]:
        with _opened(file) as parquet:
            table = parquet.table
            if (columns := ImageColumns.of(table.schema_arrow)) is None:
                has_urls = not set(URL_COLUMNS).isdisjoint(map(fold, table.schema_arrow.names))
                # img2dataset leaves a table of the addresses beside each tar that it has made of them.
                is_downloaded = has_urls and storage(file.uri).stat(f"{file.uri.rpartition('.')[0]}.tar")
                yield URL_LISTS if has_urls and not is_downloaded else ".parquet"
                return
            wanted = (columns.path, columns.id, columns.group, columns.label)
            paths, ids, groups, cells = (_cells(parquet, column) for column in wanted)
            places, without_bytes = list(_places(table, columns)), set(_rows_without_bytes(parquet, columns))
        names = [text(path) for path in paths]
        if not all(names) or len(set(names)) < len(names):
            names = [str(number) for number in range(1, len(names) + 1)]
        partitions = partition_values("", file.uri)
        if columns.label is None and "label" in partitions:
            cells = [partitions["label"]] * len(cells)
        labels = columns.labels(cells) if columns.label or "label" in partitions else None
        has_labels = any(labels or ())  # if not, the file is a test split, and its empty lists say nothing
        used = {column[0] for column in (columns.content, *wanted) if column}
        others = [name for name in table.schema_arrow.names if name not in used]
        yield account_line("columns", USED, len(used), sorted(used))
        yield account_line("columns", NOT_READ, len(others), others)
        yield account_line("rows", USED, labelled := sum(map(bool, labels or ())))
        yield account_line("rows", "with no label", len(places) - labelled)
        for row, (offset, size) in enumerate(places):
            if kind := columns.passed_over_as(text(paths[row])):
                yield kind
                continue
            stated = labels[row] if labels else None
            row_id = text(ids[row] if columns.id else paths[row]) or None
            is_none = has_labels and cells[row] == [] and columns.class_names is not None
            member = Member(names[row], file.version, size, offset, row_id, stated, group_name(groups[row]), is_none)
            yield replace(member, linked=_linked(file.uri, text(paths[row]))) if offset in without_bytes else member

    @classmethod
    def read_member(cls, uri: str, name: str) -> bytes:
        file = current_file(uri)
        if (offset := _offsets_by_name(file).get(name)) is None:
            raise no_such_member(uri, name)
        [content] = _read(file, [offset])
        if isinstance(content, ImageError):
            raise StorageError(content.kind, content.cause, f"{uri}#{name}", "Write the file again")
        return content

    @classmethod
    def are_stored_together(cls, one: Record, other: Record) -> bool:
        return bool(one["offset"] >> _ROW_BITS == other["offset"] >> _ROW_BITS)

    @classmethod
    def extends_group(cls, group: list[Record], member: Record) -> bool:
        return cls.are_stored_together(group[0], member) and (len(group) + 1) * member["size"] <= _GROUP_BYTES

    @classmethod
    def read_group(cls, group: list[Record]) -> Sequence[bytes | ImageError]:
        if (file := current_file(group[0]["origin"])).version != group[0]["version"].partition(" ")[0]:
            return [changed("Parquet file")] * len(group)
        return _read(file, [member["offset"] for member in group])


def _read(file: ContainerFile, offsets: list[int]) -> list[bytes | ImageError]:
    """Return rows of one row group. It can only be read whole, so it is spooled for those who want its other rows."""
    number, rows = offsets[0] >> _ROW_BITS, [offset % (1 << _ROW_BITS) for offset in offsets]
    if (file, number) in _too_large:
        return [_too_large[file, number]] * len(rows)
    with _opened(file) as parquet:
        columns = ImageColumns.of(parquet.table.schema_arrow)
        assert columns
        batches = _contents(parquet, columns, number)
        try:
            if len(rows) == parquet.table.metadata.row_group(number).num_rows:
                whole = [content for batch in batches for content in batch[0].to_pylist()]
                contents = [whole[row] for row in rows]
            else:
                stored = spooled(f"{file.uri} {file.version} {number}", _CONTENTS, batches)["content"]
                contents = [stored[row].as_py() for row in rows]
        except StorageError as error:
            if error.kind == ErrorKind.TOO_LARGE:
                _too_large[file, number] = ImageError(error.kind, error.cause)
            raise
        if None not in contents:
            return contents
        paths = _cells(parquet, columns.path, number)
    return [
        _linked_file(file.uri, text(paths[row])) if content is None else content
        for row, content in zip(rows, contents, strict=True)
    ]


def _linked(uri: str, path: str) -> str | None:
    """Hugging Face's `to_parquet` may write only the path of an image that lies in a file."""
    is_path = path and "\0" not in path and ("://" not in path or path.startswith("s3://"))
    return resolve(parent(uri), path) if is_path else None


def _linked_file(uri: str, path: str) -> bytes | ImageError:
    if (linked := _linked(uri, path)) is None:
        return ImageError(ErrorKind.EMPTY, "its row has neither image bytes nor the path of a file")
    try:
        return storage(linked).read(linked, limit=MAX_BYTES)
    except StorageError as error:
        return ImageError(error.kind, f"its row has no image bytes, and names {error.uri}: {error.cause}")


def _contents(parquet: BoundedParquet, columns: ImageColumns, row_group: int) -> Iterator[pa.RecordBatch]:
    allowance = Allowance(max(FREE_IMAGE_BYTES, MAX_RATIO * parquet.packed_bytes(row_group)))
    for batch in parquet.batches(row_group, [".".join(columns.content)], _ROWS_AT_ONCE, allowance):
        values = batch.column(0).flatten()[0] if len(columns.content) > 1 else batch.column(0)
        yield pa.record_batch([values.cast(pa.large_binary())], schema=_CONTENTS)


def _places(table: pq.ParquetFile, columns: ImageColumns) -> Iterator[tuple[int, int]]:
    """Yield the offset of each row, and the mean size of the images in its row group."""
    for number, rows, chunk in _content_chunks(table, columns):
        yield from ((number << _ROW_BITS | row, chunk.total_uncompressed_size // rows) for row in range(rows))


def _rows_without_bytes(parquet: BoundedParquet, columns: ImageColumns) -> Iterator[int]:
    """Yield their offsets. Only a row group that may have any is read."""
    for number, rows, chunk in _content_chunks(parquet.table, columns):
        if chunk.statistics and chunk.statistics.has_null_count:
            may_have_any = chunk.statistics.null_count > 0
        else:
            may_have_any = chunk.total_uncompressed_size < rows * _LEAST_IMAGE_BYTES
        if not may_have_any:
            continue
        is_null = (each for batch in _contents(parquet, columns, number) for each in batch[0].is_null().to_pylist())
        try:
            yield from (number << _ROW_BITS | row for row, lacks_bytes in enumerate(is_null) if lacks_bytes)
        except StorageError as error:
            if error.kind != ErrorKind.TOO_LARGE:  # its rows get that error when they are read
                raise


def _content_chunks(table: pq.ParquetFile, columns: ImageColumns) -> Iterator[tuple[int, int, pq.ColumnChunkMetaData]]:
    """Yield each row group's number, its number of rows, and the description of its images' column."""
    content = [column.path for column in table.schema].index(".".join(columns.content))
    for number in range(table.num_row_groups):
        yield number, (group := table.metadata.row_group(number)).num_rows, group.column(content)


def _cells(parquet: BoundedParquet, column: tuple[str, ...] | None, row_group: int | None = None) -> list[Any]:
    """Return a column's values, or None for each row if there is no such column."""
    table, allowance = parquet.table, Allowance(max(FREE_CELL_BYTES, MAX_RATIO * parquet.size))
    groups = range(table.num_row_groups) if row_group is None else [row_group]
    rows = sum(max(table.metadata.row_group(number).num_rows, 0) for number in groups)
    parquet.require(rows, allowance.most // ROW_BYTES, "rows")
    if column is None:
        return [None] * rows
    paths = [leaf.path for leaf in table.schema]
    leaves = [path for path in paths if _without_list_levels(path) == ".".join(column)]
    leaves = leaves or [path for path in paths if f"{path}.".startswith(f"{column[0]}.")]
    batches = (batch for number in groups for batch in parquet.batches(number, leaves, 4096, allowance))
    return [_inside(cell, column[1:]) for batch in batches for cell in batch.column(0).to_pylist()]


def _without_list_levels(path: str) -> str:
    return path.replace(".list.element", "").replace(".list.item", "")


def _inside(cell: Any, fields: tuple[str, ...]) -> Any:
    if cell is None or not fields:
        return cell
    if isinstance(cell, list):
        return [_inside(item, fields) for item in cell]
    return _inside(cell.get(fields[0]), fields[1:])


def _names_files(parquet: BoundedParquet) -> bool:
    table = parquet.table
    column = next((name for name in table.schema_arrow.names if fold(name) == "path"), None)
    paths = _cells(parquet, (column,), 0)[:8] if column and table.num_row_groups else []
    files = [resolve(parent(parquet.uri), text(path)) for path in paths if text(path)]
    return any(storage(file).stat(file) for file in files)


@lru_cache(maxsize=64)
def _offsets_by_name(file: ContainerFile) -> dict[str, int]:
    return {member.name: member.offset for member in Parquet.list_members(file) if isinstance(member, Member)}


_reading_footer = threading.Lock()


@lru_cache(maxsize=16)
def _footer(file: ContainerFile) -> pq.FileMetaData:
    with storage(file.uri).open(file.uri, file.size) as raw:
        return pq.read_metadata(raw)


@contextmanager
def _opened(file: ContainerFile) -> Iterator[BoundedParquet]:
    try:
        with _reading_footer:  # or each of a task's threads would fetch it
            footer = _footer(file)
        with storage(file.uri).open(file.uri, file.size) as raw:
            table = pq.ParquetFile(raw, metadata=footer, pre_buffer=False, buffer_size=_BUFFER_BYTES)
            yield BoundedParquet(file.uri, raw, table, file.size)
    except (pa.ArrowException, OSError, ValueError, TypeError, IndexError) as error:
        # Arrow reports damage as an OSError too, but one without a number.
        kind = ErrorKind.UNAVAILABLE if getattr(error, "errno", None) else ErrorKind.DAMAGED
        cause = f"the Parquet file is truncated or damaged: {str(error).strip()[:200]}"
        raise StorageError(kind, cause, file.uri, "Write it again") from error
