"""A folder of Parquet parts, as Spark, Daft and Ray Data write it, read as one table."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from fuzzydist.errors import FuzzydistError
from fuzzydist.sources.sheets import HeaderTest, Row, Sheet, fold, open_sheet
from fuzzydist.storage.location import first_entries, is_a_file, storage

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: str, *, unless: tuple[str, ...] = ()) -> list[str]:
    """Return the parts below a folder, sorted. Return none if it has another file with a suffix in `unless`."""
    parts = []
    for found in storage(folder).walk(folder, (".parquet", *unless)):
        if not all(uri.lower().endswith(".parquet") for uri in found.uris):
            return []
        # Such programs keep their own records, and unfinished parts, under names that start with an underscore.
        parts += [uri for uri in found.uris if "/_" not in uri[len(folder) :]]
        if parts and (unread := [*found.unreadable_folders, *found.broken_links]):
            raise FuzzydistError(f"{unread[0]} cannot be listed, and may hold parts of {folder}. Check it.")
    return sorted(parts)


@contextmanager
def open_table(location: str, is_header: HeaderTest, expected: str, encoding: str | None = None) -> Iterator[Sheet]:
    """Open a file, or a folder of parts. Then the sheet's `uri` is that of the part whose rows it is yielding."""
    entries = {} if is_a_file(location) else first_entries(location)
    if not entries:
        with open_sheet(location, is_header, expected, encoding) as sheet:
            yield sheet
        return
    if "_delta_log" in entries:
        raise FuzzydistError(f"{location} is a Delta table, whose parts may be outdated. Export it as Parquet.")
    if not (parts := parquet_parts(location)):
        raise FuzzydistError(
            f"{location} is a folder with neither annotations nor Parquet parts. Name a file with {expected}."
        )
    partitions = list(partition_values(location, parts[0]))
    with open_sheet(parts[0], lambda cells: is_header([*cells, *partitions]), expected) as first:
        header = [*first.header, *(name for name in partitions if name not in first.header)]
    sheet = Sheet(parts[0], header, iter(()), keys=[*first.keys, *partitions])
    sheet.rows = _rows(sheet, location, parts)
    yield sheet


def is_table_with(location: str, is_header: HeaderTest) -> bool:
    with suppress(FuzzydistError), open_sheet(location, is_header, ""):
        return True
    return False


def _rows(whole: Sheet, folder: str, parts: list[str]) -> Iterator[Row]:
    for uri in parts:
        whole.uri, partitions = uri, partition_values(folder, uri)
        with open_sheet(uri, lambda _: True, "") as part:
            names = [fold(name) for name in (*part.header, *partitions)]
            if odd := set(names) ^ set(map(fold, whole.header)):
                raise FuzzydistError(f"Only one of {parts[0]} and {uri} has the column {min(odd)}. Give all the same.")
            first_places = {name: at for at, name in reversed(list(enumerate(names)))}
            order = [first_places[fold(name)] for name in whole.header]
            for number, cells in part.rows:
                row = (*cells, *partitions.values())
                yield number, [row[at] for at in order]


def partition_values(folder: str, part: str) -> dict[str, str | None]:
    """A folder such as `label=coast` holds a column that its parts leave out."""
    pairs = (name.partition("=") for name in part[len(folder) :].split("/")[:-1] if "=" in name)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, _, value in pairs}
